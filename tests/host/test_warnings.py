"""What the scoring commands say when their figure covers less than it seems to."""

import json

from msgspec.structs import replace

from exported import exported
from helpers import invoke
from tones import tones, written


def test_crossval_names_a_class_whose_holes_are_too_short_to_score(tmp_path):
    pulses = [(tags, frame) for tags, frame in tones(2) if tags.label != "fat" or tags.pulse < 4]
    path = written(tmp_path / "a.pulses", pulses)
    result = invoke("crossval", path, "--max-epochs", 1, "--json")
    assert "leaves out fat" in result.stderr
    assert list(json.loads(result.stdout)["class_accuracy"]) == ["bone", "skin"]


def test_overcut_says_that_no_pulse_has_the_allowed_label(tmp_path):
    options = exported("sequential").path, "--allow", "bone", "--false-stop-rate", 0.9
    for spelling, warns in (("bone", False), ("Bone", True)):
        pulses = [
            (
                replace(tags, specimen="new", pulse=i, label=tags.label.replace("bone", spelling)),
                frame,
            )
            for i, (tags, frame) in enumerate(tones(1, seed=1))
        ]
        path = written(tmp_path / f"{warns}.pulses", pulses)
        result = invoke("overcut", path, *options)
        assert (result.exit_code, "labelled bone" in result.stderr) == (0, warns), result.stderr
