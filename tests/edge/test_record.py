"""`lasear record`, as a real process with its keys on a terminal or a pipe."""

import json
import os
import signal
import subprocess
import termios
from contextlib import contextmanager

import numpy as np
import pytest

from helpers import json_lines, json_of, refusal, ringing, spawn
from lasear.recording import Recording
from lasear.rig import Rig
from link_faults import Digitizer, flip, write_recording

RIG = Rig()
GOOD, LOUD = (ringing(RIG, np.random.default_rng(0), amplitude=a) for a in (8000, 60_000))
NAMES = ("--label", "bone", "--specimen", "femur 1")


def stored(path):
    with Recording.open(path) as recording:
        return list(recording.pulses(discarded=True))


@contextmanager
def recording(folder, stdin):
    """Yield the digitizer, the process, and a wait for its next notice of some kind."""
    out = folder / "d.pulses"
    with (
        Digitizer(folder, RIG) as device,
        spawn("record", out, "--source", device.url, *NAMES, "--json", stdin=stdin) as process,
    ):

        def notice(kind):
            return next(n for n in map(json.loads, process.stdout) if n.get("kind") == kind)

        try:
            notice("hole")
            yield device, process, notice
        finally:
            process.kill()


@pytest.mark.parametrize("make_stdin", [os.pipe, lambda: os.openpty()[::-1]], ids=["pipe", "tty"])
def test_one_key_a_hole(tmp_path, make_stdin):
    stdin, keyboard = make_stdin()
    settings = os.isatty(stdin) and termios.tcgetattr(stdin)
    with recording(tmp_path, stdin) as (device, process, notice):

        def fire(samples, **how):
            device.fire(samples, 0.001, **how)
            return notice("pulse")

        assert "bad" not in fire(GOOD)
        assert fire(LOUD)["message"].startswith("clipped: lower the gain")
        os.write(keyboard, b"  \n")  # a hole with no pulse is not counted
        assert notice("hole")["hole"] == "2"
        fire(GOOD)
        os.write(keyboard, b"d")
        assert (notice("discarded")["hole"], notice("hole")["hole"]) == ("2", "3")
        fire(GOOD)
        os.write(keyboard, b" D")  # an afterthought
        assert notice("discarded")["hole"] == "3"
        assert fire(GOOD, spoil=flip(-10))["message"] == "damaged: bad checksum"
        os.write(keyboard, b"q")
        assert process.wait(30) == 0
        tally = json.loads(process.stdout.read())
    assert settings == (os.isatty(stdin) and termios.tcgetattr(stdin))
    os.close(stdin), os.close(keyboard)

    assert (tally["holes"], tally["pulses"], tally["discarded_holes"]) == (4, 5, 2)
    assert [path.name for path in tmp_path.iterdir()] == ["d.pulses"]
    pulses = stored(tmp_path / "d.pulses")
    assert [(p.tags.hole, p.tags.pulse, p.tags.discarded) for p in pulses] == [
        ("1", 0, False),
        ("1", 1, False),
        ("2", 0, True),
        ("3", 0, True),
        ("4", 0, False),
    ]
    assert {(p.tags.label, p.tags.specimen, p.tags.simulated) for p in pulses} == {
        ("bone", "femur 1", False)
    }
    assert np.array_equal(pulses[1].frame.samples, LOUD)
    assert pulses[4].tags.meta == {"damage": "bad checksum"}
    history = json_of("label", tmp_path / "d.pulses", "--history")["history"]
    assert [edit["after"]["number"] for edit in history] == [2, 3]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_finishes_cleanly_and_the_end_of_stdin_does_not(tmp_path, ending):
    with recording(tmp_path, subprocess.DEVNULL) as (device, process, notice):
        device.fire(GOOD)
        notice("pulse")
        second = "record", tmp_path / "d.pulses", "--source", device.url, *NAMES, "--append"
        assert "is in use" in refusal(*second)
        process.send_signal(ending)
        assert process.wait(30) == 0
    assert len(stored(tmp_path / "d.pulses")) == 1


def test_with_no_pulse_no_file_is_left(tmp_path):
    with recording(tmp_path, subprocess.PIPE) as (_, process, _):
        _, errors = process.communicate("q", 30)
    assert process.returncode == 1 and "no pulse came" in errors
    assert not list(tmp_path.iterdir())


def test_appending_continues_the_holes_and_simulated_survives(tmp_path):
    data = write_recording(tmp_path / "in.pulses", RIG, [GOOD] * 3, simulated=True)
    command = ("record", out := tmp_path / "out.pulses", "--source", f"replay:{data}", *NAMES)
    json_lines(*command, "--meta", "Animal = pig 3")
    assert "--append" in refusal(*command)
    (tmp_path / "rig.toml").write_text("noise_us = 50")
    assert "differs in noise_us" in refusal(*command, "--append", "--rig", tmp_path / "rig.toml")
    json_lines(*command, "--append", "--pulses", 2)
    tags = [pulse.tags for pulse in stored(out)]
    assert [t.hole for t in tags] == ["1", "1", "1", "2", "2"]
    assert all(t.simulated and t.day and t.time_s for t in tags)
    assert tags[0].meta == {"animal": "pig 3"}


def test_a_source_that_fails_to_open_replaces_nothing(tmp_path):
    out = write_recording(tmp_path / "d.pulses", RIG, [GOOD])
    assert "serial port" in refusal("record", out, "--source", "serial:absent", *NAMES, "--force")
    assert len(stored(out)) == 1
