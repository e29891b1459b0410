"""Every network, from raw frames through every back end, against the trained torch module."""

import numpy as np
import pytest
from msgspec.structs import replace

import tones
from exported import export_from, exported, unseen
from helpers import invoke, ringing
from lasear import Classifier, Frame, Recording, Rig, Tags
from lasear.backends import CPU_BACKENDS
from lasear.modelfile import ModelFile
from lasear_host.dataset import Dataset
from lasear_host.designs import DESIGNS, Conv, design_of
from lasear_host.simulate import Simulation


def assert_back_ends_follow_torch(model, frames):
    one_hole = [(Tags(specimen="s", hole="1", pulse=i), frame) for i, frame in enumerate(frames)]
    data = Dataset.gate(model.data.rig, one_hole, len(frames))
    runs = data.runs(model.run.about.recipe.design.span, pure=False)
    expected = np.exp(model.run.network.log_probabilities(data, runs))
    for name, backend in CPU_BACKENDS.items():
        classifier = Classifier.load(model.path, name, data.rig.gated)
        results = [classifier.push(frame.samples, frame.volts_per_count) for frame in frames]
        blind = classifier.blind_pulses
        assert [bool(r.tissue) for r in results] == [False] * blind + [True] * (len(frames) - blind)
        found = [list(results[row].probabilities.values()) for row in runs[:, -1]]
        error = np.abs(found - expected)
        assert error.max() < 1e-3 if backend.precision == "float" else error.mean() < 0.02, name


@pytest.mark.parametrize("waves", [1, 2, 10])
@pytest.mark.parametrize("network", DESIGNS)
def test_each_network_gives_its_trained_answers(network, waves):
    assert_back_ends_follow_torch(exported(network, waves), [Frame(x, 1e-4) for x in unseen()])


@pytest.mark.parametrize(
    ("rig", "design", "classes"),
    [
        (Rig(window_us=45, band_hz=(2e5, 9e5)), design_of("cnn-fcnn", 3, "mid"), 2),
        (replace(tones.RIG, window_us=18), design_of("cnn-time", 2), 7),
        (tones.RIG, replace(design_of("cnn-fcnn", 3), convs=(Conv(3, 2, 2),) * 5, hidden=()), 3),
        (tones.RIG, replace(design_of("cnn-time", 4), convs=(Conv(1, 256, 128),)), 3),
        (tones.RIG, design_of("fcnn-pca", 3, "20e3:90e3"), 4),
    ],
    ids=["band above 0 Hz", "tiny window", "five convolutions", "one pooled step", "PCA of a band"],
)
def test_other_rigs_designs_and_numbers_of_classes(rig, design, classes, tmp_path):
    rng = np.random.default_rng(0)
    with Recording.create(tmp_path / "d.pulses", rig) as recording:
        for label, specimen, pulse in np.ndindex(classes, 3, 8):
            tags = Tags(specimen=f"{label}-{specimen}", hole="1", pulse=pulse, label=f"t{label}")
            tone = ringing(
                rig, rng, tone=(label + 1) / (classes + 1), amplitude=rng.normal(8e3, 800)
            )
            recording.append(tags, Frame(tone * 1e-3))
        frames = [pulse.frame for pulse in recording.pulses(1, 16)]
    assert_back_ends_follow_torch(export_from(tmp_path / "d.pulses", design, tmp_path), frames)


def test_a_model_of_gated_windows_takes_windows_or_whole_frames(tmp_path):
    pulses = tones.tones()
    data = tones.gated(pulses)
    rig = replace(tones.RIG, gated=True, frame_us=tones.RIG.window_us)
    with Recording.create(tmp_path / "d.pulses", rig) as recording:
        for tags, window in zip(data.tags, data.windows, strict=True):
            recording.append(tags, Frame(window))
    model = export_from(tmp_path / "d.pulses", design_of("cnn-fcnn", 1), tmp_path)
    of_window = Classifier.load(model.path, gated=True).push(data.windows[0])
    of_frame = Classifier.load(model.path).push(pulses[0][1].samples, 1e-4)
    assert of_window.probabilities == pytest.approx(of_frame.probabilities, abs=1e-5)
    live = Classifier.load(model.path).rig  # it tells a digitizer how much to capture
    assert live.frame_samples >= data.onsets.max() + live.window_samples
    source = f"replay:{tones.written(tmp_path / 'whole.pulses', pulses)}"
    assert "nan" not in invoke("check", "--model", model.path, "--source", source).stdout


def test_the_papers_network_at_full_size_passes_in_int8(tmp_path):
    source = Simulation(specimens=3, holes=1, pulses=60).write(tmp_path / "d.pulses")
    model = export_from(source, design_of("cnn-fcnn", 10), tmp_path, epochs=2)
    manifest = ModelFile(model.path).manifest
    assert manifest.default_backend == "tflite-int8"
    assert manifest.simulated
    assert min(score.agreement for score in manifest.scores.values()) >= 0.98
    assert manifest.scores["tflite-float"].balanced_accuracy == pytest.approx(
        model.run.about.validation_accuracy
    )
