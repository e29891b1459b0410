import os
import re
import shlex
import shutil
import subprocess

import pytest

from helpers import invoke, json_of, refusal
from lasear.commands.run import run
from lasear.live.heartbeat import open_pins

HOSTILE = "a b\"c'd\\e%n$HOME${X};\nExecStartPre=false ü"
needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")


@pytest.fixture
def service(tone_model, folder, monkeypatch):
    monkeypatch.chdir(folder)
    (folder / "rig.toml").write_text(
        "sample_rate_hz = 1e6\nnoise_us = 300\nwindow_us = 1500\nband_hz = [0, 2e5]"
    )
    (folder / HOSTILE).mkdir()
    return [
        *("service", tone_model, "--source", "serial:/dev/ttyACM0?baud=9600&stall_ms=300"),
        *("--allow", "bone", "--permit", "gpio:pinctrl-rp1?line=17&pedal=22", "--rig", "rig.toml"),
        *("--timer-ms", 80, "--shutter-ms", 20, "--record-in", HOSTILE, "--user", "daemon"),
    ]


def command_of(unit, key):
    """Read a command line by the rules of systemd.service(5)."""
    (line,) = re.findall(f"^{key}=(.*)$", unit, re.MULTILINE)
    assert not re.search(r"[%$]", re.sub(r"%%|\$\$", "", line))
    words = shlex.split(line.replace("%%", "%").replace("$$", "$"))
    return [os.fsdecode(word.encode().decode("unicode_escape").encode("latin-1")) for word in words]


def test_the_unit_starts_the_run_that_was_described(service, tone_model, folder):
    unit = invoke(*service).stdout
    _, *start = command_of(unit, "ExecStart")
    assert start[:3] == ["-m", "lasear", "run"]
    options = run.make_context("run", start[3:]).params
    assert {name: value for name, value in options.items() if value} == {
        "model": tone_model,
        "source": "serial:/dev/ttyACM0?baud=9600&stall_ms=300",
        "allow": ("bone",),
        "permit": "gpio:pinctrl-rp1?line=17&pedal=22",
        "rig": folder / "rig.toml",
        "timer_ms": 80,
        "shutter_ms": 20,
        "record_in": folder / HOSTILE,
        "socket": folder / "/run/lasear/arm.sock",
        "lock_memory": True,
    }
    assert command_of(unit, "ExecStopPost")[2:] == ["lasear.live.heartbeat", options["permit"]]
    assert {"Type=notify", "WatchdogSec=2", "CPUSchedulingPolicy=fifo"} < set(unit.splitlines())
    assert "\nExecStartPre" not in unit


def test_a_relative_url_keeps_its_meaning(service, folder):
    unit = json_of(*service, "--permit", "file:edges")["unit"]
    assert f"--permit=file:{folder}/edges" in command_of(unit, "ExecStart")


def test_a_permit_file_may_lie_in_the_home_folder(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    open_pins("file:~/edges").close()
    assert (folder / "edges").exists()


@needs_systemd
def test_systemd_accepts_the_unit(service, folder):
    json_of(*service, "--out", "lasear.service", "--group", "daemon")
    words = ["systemd-analyze", "verify", folder / "lasear.service"]
    verdict = subprocess.run(words, capture_output=True, text=True)
    assert verdict.returncode == 0
    assert "lasear" not in verdict.stdout + verdict.stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--user", "pi\nExecStartPre=false"], "cannot name a user"),
        (["--allow", "steel"], "steel"),
        (["--timer-ms", 400], "must fit in"),
        (["--permit", "gpio:pinctrl-rp1"], "not of the form"),
        (["--source", "/dev/ttyACM0"], "starts with none of"),
        (["--source", "serial:/dev/ttyACM0?buad=9600"], "it takes baud"),
        (["--out", "rig.toml"], "exists"),
    ],
)
def test_a_unit_that_would_fail_is_not_written(options, words, service, folder):
    assert words in refusal(*service, "--out", "lasear.service", *options)
    assert not (folder / "lasear.service").exists()
