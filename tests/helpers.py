"""What tests of every layer share: the command line, the outside files and a plain pulse."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from lasear.cli import main

ROOT = Path(__file__).parent.parent
LASEAR = [sys.executable, "-m", "lasear"]


def shared(name):
    """A file of the folder `shared` beside the checkout. Skips the test where it is absent."""
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"needs the outside file ../shared/{name}")
    return path


def invoke(*arguments, stdin=None):
    """Run a command in this process. An exception that would be a traceback fails the test."""
    words = [str(argument) for argument in arguments]
    return CliRunner().invoke(main, words, stdin, catch_exceptions=False, prog_name="lasear")


def json_lines(*arguments):
    result = invoke(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def json_of(*arguments):
    (result,) = json_lines(*arguments)
    return result


def refusal(*arguments):
    """The single line with which a command refuses."""
    result = invoke(*arguments)
    assert result.exit_code != 0, result.stdout
    (line,) = result.stderr.splitlines()
    return line


def spawn(*arguments, **options):
    """Start a command as a real process, with its output piped."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.Popen([*LASEAR, *map(str, arguments)], **options)


def ringing(rig, rng, *, tone=0.06, amplitude=8000, noise=10, arrival=None):
    """An int16 frame of noise, then a decaying tone. `tone` is a fraction of the band's top."""
    arrival = int(1.7 * rig.noise_samples) if arrival is None else arrival
    frame = rng.normal(0, noise, rig.frame_samples)
    age = np.arange(rig.frame_samples - arrival)
    phase = 2 * np.pi * tone * rig.band_hz[1] / rig.sample_rate_hz * age
    frame[arrival:] += amplitude * np.exp(-3 * age / rig.window_samples) * np.cos(phase)
    return np.clip(frame.round(), -32768, 32767).astype(np.int16)
