import numpy as np
import pytest

from helpers import json_of
from live_runs import TONES, write_holes


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def folder(tmp_path_factory):
    """With a name short enough for a Unix socket."""
    return tmp_path_factory.mktemp("r")


def trained(folder, *options, **tags):
    holes = [[tissue] * (130 if tissue == "bone" else 30) for tissue in TONES for _ in range(10)]
    data = write_holes(folder / "tones.pulses", holes, np.random.default_rng(0), **tags)
    json_of("train", data, "--out", folder / "run", "--max-epochs", 4, *options)
    json_of("export", folder / "run", "--out", folder / "tones.lasear")
    return folder / "tones.lasear"


@pytest.fixture(scope="session")
def tone_model(tmp_path_factory):
    """The default model. Its pulses are not marked simulated, so it may drive a fake gpio: pin."""
    return trained(tmp_path_factory.mktemp("tones"))


@pytest.fixture(scope="session")
def slow_model(tmp_path_factory):
    """It answers from the tenth pulse, and its pulses are marked simulated."""
    options = ("--model", "fcnn-fft", "--waves", 10)
    return trained(tmp_path_factory.mktemp("slow"), *options, simulated=True)
