"""Real instruments' files against answers that were established without lasear."""

import json

import numpy as np
import pytest

from helpers import ROOT, shared
from importing import imported, refused

ANSWERS = ROOT.parent / "shared/scope-files/expected.json"
FILES = (
    json.loads(ANSWERS.read_text())["files"] if ANSWERS.exists() else [{"path": "expected.json"}]
)


def assert_values(volts, answer):
    found = [*volts[0, :3], volts.min(), volts.max()]
    expected = [*answer["first_values"], answer["min"], answer["max"]]
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("answer", FILES, ids=lambda answer: answer["path"])
def test_a_real_file_gives_its_known_answers(answer, tmp_path):
    path, channels = shared(f"scope-files/{answer['path']}"), answer["channels"]
    options = ["--channel", channels[0]] if len(channels) > 1 else []
    found = imported(tmp_path, path, *options)
    tags, volts = found.tags[0], np.array(found.volts)

    assert volts.shape == (answer["n_waveforms"], answer["samples_per_waveform"])
    assert found.rate_hz == pytest.approx(answer["sample_rate_hz"], rel=2e-4)
    assert found.unit == answer["unit"]
    assert tags.meta.get("channel") == channels[0]
    assert tags.meta.get("start_s", 0) == pytest.approx(answer["t0_s"] or 0, rel=1e-5, abs=1e-15)
    assert_values(volts, answer)
    np.testing.assert_array_equal(imported(tmp_path, path, "--channel", 1).volts, volts)
    if "second_channel" in answer:
        second = np.array(imported(tmp_path, path, "--channel", channels[1]).volts)
        assert_values(second, answer["second_channel"])
    if len(channels) > 1:
        message = refused(tmp_path, path)
        assert all(name in message for name in [*channels, "--channel"])
