"""Small trained and exported models, made once in each test process."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from msgspec.structs import replace

import tones
from lasear_export.build import build_model
from lasear_host.dataset import Dataset
from lasear_host.designs import design_of
from lasear_host.run import Recipe, Run, train

_FOLDER = TemporaryDirectory()


class Exported(NamedTuple):
    path: Path
    run: Run
    data: Dataset


def export_from(source, design, folder, epochs=3):
    data = Dataset.load(source)
    recipe = Recipe(replace(design, batch=16, rate=3e-3), 0, epochs, cross_fit=False)
    run = train(data, source, recipe, folder / "run")
    build_model(run, source, data, folder / "model.lasear")
    return Exported(folder / "model.lasear", run, data)


@cache
def tones_recording():
    return tones.written(Path(_FOLDER.name) / "tones.pulses", tones.tones(pulses=16))


def exported(network="cnn-fcnn", waves=4):
    """A model of the three tones. Tests share it, so none may change its files."""
    return _exported(network, waves)


@cache
def _exported(network, waves):
    folder = Path(_FOLDER.name) / f"{network}-{waves}"
    return export_from(tones_recording(), design_of(network, waves), folder)


def unseen(count=24, seed=1):
    """Frames of every tone in turn, each for eight pulses."""
    frames = [frame for _, frame in tones.tones(specimens=1, pulses=8, seed=seed)]
    return [frame.samples for frame in frames[:count]]
