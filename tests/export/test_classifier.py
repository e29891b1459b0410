import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tones
from exported import export_from, exported, unseen
from lasear import Classifier, Fault, Frame, LasearError
from lasear.classifier import UNKNOWN
from lasear_host.designs import design_of

NETWORKS = ["cnn-fcnn", "ann", "sequential"]
FRAMES = unseen()
FAULTY = {
    Fault.SILENT: np.zeros(700, np.int16),
    Fault.CUT_SHORT: FRAMES[0][:300],
    Fault.CLIPPED: np.clip(FRAMES[0] * 100.0, -32768, 32767).astype(np.int16),
    Fault.NOT_FINITE: np.where(np.arange(700) == 300, np.nan, FRAMES[0] * 1e-4),
}


def load(network="cnn-fcnn", **options):
    return Classifier.load(exported(network).path, **options)


def test_it_names_each_tone_once_it_has_heard_enough():
    classifier = load()
    tissues = [classifier.push(frame).tissue for frame in FRAMES]
    assert tissues[:4] == [None, None, None, "bone"]
    assert (tissues[7], tissues[15], tissues[23]) == ("bone", "fat", "skin")


@pytest.mark.parametrize("network", NETWORKS)
@settings(max_examples=15)
@given(st.lists(st.lists(st.sampled_from(["prepare", *FAULTY]), max_size=3), min_size=12))
def test_neither_prepare_nor_faults_between_pulses_change_an_answer(network, gaps):
    undisturbed, classifier = load(network), load(network)
    for frame, gap in zip(FRAMES, gaps, strict=False):
        for event in gap:
            if event == "prepare":
                classifier.prepare()
            else:
                result = classifier.push(FAULTY[event])
                assert (result.fault, result.tissue, result.probabilities) == (event, None, None)
        assert classifier.push(frame) == undisturbed.push(frame)


@pytest.mark.parametrize("network", NETWORKS)
def test_growing_beginnings_end_in_the_whole_frames_answer(network):
    whole, early = load(network), load(network)
    for frame in FRAMES:
        results = (early.push(frame[:count]) for count in range(0, 700, 64))
        assert next(r for r in results if not r.fault) == whole.push(frame)


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("prepared", [False, True])
def test_reset_forgets_the_hole_before(network, prepared):
    used, fresh = load(network), load(network)
    for frame in FRAMES:
        used.push(frame)
    if prepared:
        used.prepare()
    used.reset()
    assert [used.push(frame) for frame in FRAMES] == [fresh.push(frame) for frame in FRAMES]


def test_the_caller_may_reuse_its_frame_buffer():
    reusing, plain, buffer = load(), load(), np.empty_like(FRAMES[0])
    for frame in FRAMES:
        buffer[:] = frame
        assert reusing.push(buffer) == plain.push(frame)
        buffer[:] = 0


def test_counts_take_the_training_scale_and_floats_are_volts():
    stated, counts, volts = (load(backend="tflite-float") for _ in range(3))
    for frame in FRAMES:
        expected, of_volts = stated.push(frame, 1e-4), volts.push(frame * 1e-4)
        assert counts.push(frame) == expected
    assert of_volts.probabilities == pytest.approx(expected.probabilities, abs=1e-3)


def model_of(frames_of, folder):
    pulses = [(tags, frames_of(tags, frame.samples)) for tags, frame in tones.tones()]
    source = tones.written(folder / "d.pulses", pulses)
    return Classifier.load(export_from(source, design_of("fcnn-fft", 1), folder, epochs=1).path)


def test_counts_need_their_scale_if_training_had_several(tmp_path):
    classifier = model_of(lambda tags, x: Frame(x, 1e-4 * (1 + tags.pulse % 2)), tmp_path)
    with pytest.raises(LasearError, match="pass volts_per_count"):
        classifier.push(FRAMES[0])
    assert classifier.push(FRAMES[0], 1e-4).tissue


def test_the_training_full_scale_holds_until_another_is_stated(tmp_path):
    classifier = model_of(lambda _, x: Frame(x, 1e-4, full_scale_v=0.5), tmp_path)
    assert classifier.push(FRAMES[0] * 3).fault is Fault.CLIPPED
    assert classifier.push(FRAMES[0] * 3, full_scale_v=2).fault is None


def test_a_sound_that_overflows_the_network_is_unknown_and_passes():
    classifier, fresh = load(backend="tflite-float"), load(backend="tflite-float")
    for frame in FRAMES[:4]:
        classifier.push(frame)
    result = classifier.push(FRAMES[4] * 1e33)
    assert result.fault or result.tissue == UNKNOWN
    later = [(classifier.push(frame), fresh.push(frame)) for frame in FRAMES[5:10]]
    assert later[-1][0] == later[-1][1]


def test_an_unknown_back_end_is_refused_with_the_choices():
    with pytest.raises(LasearError, match=r"no back end 'gpu'.*tflite-int8.*onnx-tensorrt"):
        load(backend="gpu")


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.parametrize("listed", [False, True], ids=["not built in", "will not start"])
def test_a_gpu_back_end_never_falls_back_to_the_cpu(listed, monkeypatch):
    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        pytest.skip("this ONNX Runtime has CUDA")
    if listed:
        monkeypatch.setattr(
            onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"]
        )
    with pytest.raises(LasearError, match="cannot start its CUDAExecutionProvider"):
        load(backend="onnx-cuda")


def test_a_gpu_back_end_runs_the_float_graphs_on_the_provider_that_it_names(monkeypatch):
    class OnTheCpu(onnxruntime.InferenceSession):
        def __init__(self, graph, options, providers):
            super().__init__(graph, options, ["CPUExecutionProvider"])
            self.get_providers = lambda: providers

    on_cpu = load(backend="onnx-float")
    monkeypatch.setattr(onnxruntime, "InferenceSession", OnTheCpu)
    monkeypatch.setattr(
        onnxruntime, "get_available_providers", lambda: ["TensorrtExecutionProvider"]
    )
    on_gpu = load(backend="onnx-tensorrt")
    assert [on_gpu.push(frame) for frame in FRAMES] == [on_cpu.push(frame) for frame in FRAMES]
