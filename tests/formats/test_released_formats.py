"""Files that a release wrote must open, whole, in every later one. Never write these again.

Each folder holds 30 pulses of `tones`, and two small networks trained on them: run and model.
"""

import shutil
from pathlib import Path

import pytest

from helpers import json_lines, json_of
from lasear import Recording
from lasear.backends import CPU_BACKENDS
from lasear.recording import LogEntry


@pytest.fixture(params=["v1"])
def folder(request, tmp_path):
    return shutil.copytree(Path(__file__).parent / request.param, tmp_path / "released")


def assert_names_the_tones(model, folder, *options):
    lines = json_lines("classify", model, folder / "data.pulses", *options)
    assert [line["tissue"] == line["label"] for line in lines if line["pulse"]] == [True] * 24


def test_a_recording_opens_with_its_log(folder):
    info = json_of("info", folder / "data.pulses")
    assert (info["classes"], info["samples"]) == ({"bone": 10, "fat": 10, "skin": 10}, 700)
    with Recording.open(folder / "data.pulses") as recording:
        assert list(recording.entries()) == [(1, LogEntry("note", 1.5, {"text": "kept"}, 3))]


@pytest.mark.parametrize("name", ["sequential", "paper"])
def test_a_model_answers_on_every_back_end(folder, name):
    for backend in CPU_BACKENDS:
        assert_names_the_tones(folder / f"{name}.lasear", folder, "--backend", backend)


@pytest.mark.parametrize("name", ["sequential", "paper"])
def test_a_training_run_exports(folder, name):
    json_of("export", folder / name, "--out", folder / "again.lasear")
    assert_names_the_tones(folder / "again.lasear", folder)
