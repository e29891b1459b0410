"""The board's code in a process of its own, on LiteRT and on tflite-runtime 2.14."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from exported import exported, unseen
from helpers import ROOT
from lasear import Classifier

BOARD = """
import json, sys
import numpy as np
from lasear.modelfile import ModelFile

def loaded():
    return sorted({name.partition(".")[0] for name in sys.modules})

ModelFile(sys.argv[2])
report = {"after_reading": loaded(), "answers": []}

from lasear import Classifier

for path in sys.argv[2:]:
    for backend in ("tflite-float", "tflite-int8"):
        classifier = Classifier.load(path, backend)
        results = [classifier.push(frame) for frame in np.load(sys.argv[1])]
        report["answers"].append([list(r.probabilities.values()) for r in results if r.tissue])
peak_kb = [line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")]
print(json.dumps(report | {"after_running": loaded(), "peak_mb": int(peak_kb[0]) / 1024}))
"""


def on_board(python, models, tmp_path):
    np.save(tmp_path / "frames.npy", unseen())
    done = subprocess.run(
        [python, "-c", BOARD, tmp_path / "frames.npy", *models],
        env=os.environ | {"PYTHONPATH": str(ROOT / "edge")},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def test_a_board_process_is_quiet_small_and_loads_no_training_library(tmp_path):
    report = on_board(sys.executable, [exported("cnn-fcnn", 10).path], tmp_path)
    assert "ai_edge_litert" not in report["after_reading"]
    assert not {"torch", "scipy", "onnx", "onnxruntime"} & set(report["after_running"])
    assert report["peak_mb"] < 100


def test_tflite_runtime_gives_the_same_answers(tmp_path):
    if not (python := os.environ.get("LASEAR_TFLITE_PYTHON")):
        pytest.skip("set LASEAR_TFLITE_PYTHON to a Python with tflite-runtime 2.14 and NumPy 1")
    networks = "cnn-fcnn", "cnn-time", "cnn-fft", "fcnn-pca", "ann", "sequential"
    models = [exported(network, 10).path for network in networks]
    report = on_board(python, models, tmp_path)
    assert "tflite_runtime" in report["after_running"]
    answers = iter(report["answers"])
    for path in models:
        for backend, tolerance in (("tflite-float", 1e-4), ("tflite-int8", 0.02)):
            classifier = Classifier.load(path, backend)
            results = [classifier.push(frame) for frame in unseen()]
            expected = [list(r.probabilities.values()) for r in results if r.tissue]
            np.testing.assert_allclose(next(answers), expected, atol=tolerance)
