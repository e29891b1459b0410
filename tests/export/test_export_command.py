import json
import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from ai_edge_litert.interpreter import Interpreter

from exported import exported, tones_recording
from helpers import invoke, json_of, refusal
from lasear import Classifier
from lasear.backends import CPU_BACKENDS
from lasear.modelfile import ModelFile, Score
from lasear_export import quantize
from lasear_export.graph import Grid
from lasear_export.scoring import shortfall


def test_export_scores_every_back_end_and_repeats_to_the_byte(tmp_path):
    found = json_of("export", exported().run.folder, "--out", tmp_path / "m.lasear")
    assert found["default_backend"] == "tflite-int8"
    perfect = {"balanced_accuracy": 1, "agreement": 1, "answers": 3 * (16 - 3)}
    assert found["scores"] == dict.fromkeys(CPU_BACKENDS, perfect)
    assert (tmp_path / "m.lasear").read_bytes() == exported().path.read_bytes()


def test_a_model_whose_int8_disagrees_defaults_to_float_and_says_so(tmp_path, monkeypatch):
    run = exported("cnn-time", 1).run
    monkeypatch.setattr(quantize, "calibrate", lambda *_: Grid(50.0, 0))
    result = invoke("export", run.folder, "--out", tmp_path / "m.lasear")
    assert result.exit_code == 0
    assert "tflite-int8 failed its check: it agrees with float on" in result.stderr
    assert "defaults to float" in result.stderr
    assert Classifier.load(tmp_path / "m.lasear").backend == "tflite-float"


def test_linear_layers_stay_float_if_that_lets_the_convolutions_pass(tmp_path, monkeypatch):
    run = exported().run
    monkeypatch.setattr(quantize, "_HEADROOM", 1e4)  # ruins the linear layers alone
    invoke("export", run.folder, "--out", tmp_path / "m.lasear")
    manifest = ModelFile(tmp_path / "m.lasear").manifest
    assert manifest.default_backend == "tflite-int8"
    assert "linear layers" in manifest.provenance["int8_keeps_in_float"]


@pytest.mark.parametrize(
    ("accuracy", "agreement", "why"),
    [(0.795, 0.98, None), (0.9, 0.979, "agrees"), (0.794, 0.99, "loses 0.60 points")],
)
def test_the_limits_of_the_int8_check(accuracy, agreement, why):
    scores = {"onnx-int8": Score(accuracy, agreement, 1000), "onnx-float": Score(0.8, 1, 1000)}
    found = shortfall(scores, "onnx-int8")
    assert why in found if why else found is None


def test_nothing_is_overwritten_unasked_and_inputs_never(tmp_path):
    (out := tmp_path / "m.lasear").write_text("mine")
    run = exported().run.folder
    assert "--force" in refusal("export", run, "--out", out)
    assert out.read_text() == "mine"
    data = shutil.copy(tones_recording(), tmp_path / "moved.pulses")
    assert "is an input" in refusal("export", run, "--data", data, "--out", data, "--force")
    assert invoke("export", run, "--data", data, "--out", out, "--force").exit_code == 0
    assert ModelFile(out).manifest.provenance["recording"] == "moved.pulses"


def test_a_folder_that_is_no_run_is_refused(tmp_path):
    assert "not a training run" in refusal("export", tmp_path, "--out", tmp_path / "m.lasear")
    assert not list(tmp_path.iterdir())


def plain_logits(path, inputs):
    if path.suffix == ".onnx":
        return onnxruntime.InferenceSession(path).run(["logits"], inputs)[0].ravel()
    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    for tensor in interpreter.get_input_details():
        interpreter.set_tensor(tensor["index"], inputs[tensor["name"]][None])
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).ravel()


@pytest.mark.parametrize(
    ("network", "waves"), [("cnn-fcnn", 4), ("cnn-time", 1), ("cnn-fft", 2), ("fcnn-pca", 2)]
)
def test_plain_files_take_the_torch_modules_inputs_and_give_its_logits(network, waves, tmp_path):
    _, run, data = exported(network, waves)
    found = json_of("export", run.folder, "--out", tmp_path / "m.lasear", "--plain", tmp_path / "p")
    tensors = run.network.inputs(data, data.runs(waves)[:1])
    with torch.no_grad():
        expected = run.network(*tensors).numpy().ravel()
    named = zip(("window", "spectrum"), tensors, strict=True)
    inputs = {name: x.numpy() for name, x in named if x is not None}
    assert len(found["plain"]) == 4
    for path in (tmp_path / "p").iterdir():
        tolerance = (0.05 if path.stem == "int8" else 1e-4) * np.ptp(expected)
        np.testing.assert_allclose(plain_logits(path, inputs), expected, atol=tolerance)

    model = onnx.load(tmp_path / "p" / "int8.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert json.loads(model.doc_string)["classes"] == ["bone", "fat", "skin"]
    constants = {c.name: onnx.numpy_helper.to_array(c) for c in model.graph.initializer}
    zeros = [constants[n.input[2]] for n in model.graph.node if n.op_type.endswith("izeLinear")]
    assert zeros
    assert all(zero.dtype == np.int8 and not zero.any() for zero in zeros), "as TensorRT needs"


def test_bench_times_each_stage_and_back_end_at_both_paces():
    options = "--pulses", 20, "--paced-pulses", 2, "--interval-ms", 1
    found = json_of("bench", exported().path, *options)
    stages = {("front end", None)} | {(s, b) for s in ("push", "prepare") for b in CPU_BACKENDS}
    for paced, pulses in ((False, 20), (True, 2)):
        rows = [row for row in found["timings"] if row["paced"] == paced]
        assert {(row["stage"], row["backend"]) for row in rows} == stages
        assert all(0 < r["p50_us"] <= r["p99_us"] <= r["max_us"] for r in rows)
        assert {row["pulses"] for row in rows} == {pulses}
    text = invoke("bench", exported("sequential").path, "--pulses", 5, "--paced-pulses", 0).stdout
    assert "of the 500 ms interval" in text
