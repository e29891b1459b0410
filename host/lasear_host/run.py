"""A training run: a folder that holds a trained network, or as much of one as has been trained.

`run.npz` is written first, without weights, and again when training ends. Checkpoints lie beside it
in between.
"""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from lasear.errors import LasearError
from lasear.rig import Rig
from lasear_host.arrays import load_arrays, part, save_arrays, under
from lasear_host.dataset import Dataset
from lasear_host.designs import Design
from lasear_host.network import Network
from lasear_host.splits import holdouts
from lasear_host.training import Epoch, best_epoch, fit, set_weights, training_runs, weights_of


class Recipe(Struct, frozen=True):
    """All that decides a run's result, besides the data."""

    design: Design
    seed: int
    max_epochs: int
    group_by: str = "specimen"


class About(Struct, frozen=True, kw_only=True):
    recipe: Recipe
    data_digest: str
    data_paths: list[str]  # the recording: relative to the run's folder, then absolute
    rig: Rig
    classes: list[str]
    simulated: bool
    train_specimens: list[str]
    validation_specimens: list[str]
    windows_per_epoch: int
    history: list[Epoch] = []  # empty until training ends


@dataclass(frozen=True)
class Run:
    folder: Path
    about: About
    network: Network

    @classmethod
    def load(cls, folder: Path) -> "Run":
        if not (folder / "run.npz").is_file():
            raise LasearError(f"{folder} is not a training run; `lasear train` makes one")
        about, arrays = load_arrays(folder / "run.npz", About)
        if not about.history:
            raise LasearError(f"{folder} is unfinished; repeat its `lasear train` to resume it")
        network = Network(about.recipe.design, about.rig, len(about.classes))
        set_weights(network, part("weights", arrays))
        return cls(folder, about, network.eval())

    @property
    def validation_accuracy(self) -> float | None:
        return self.about.history[best_epoch(self.about.history)].validation_accuracy

    def recording(self, moved_to: Path | None = None) -> tuple[Path, Dataset]:
        """The recording that was trained on, which must be as it was."""
        known = [self.folder / path for path in self.about.data_paths]
        path = moved_to or next((path for path in known if path.is_file()), None)
        if path is None:
            raise LasearError(f"the run's recording is no longer at {known[-1]}; pass --data")
        data = Dataset.load(path)
        if data.digest != self.about.data_digest:
            raise LasearError(
                f"{path} is not as it was when {self.folder} was trained; train again"
            )
        return path, data


def train(
    data: Dataset, source: Path, recipe: Recipe, folder: Path, overwrite: bool = False
) -> Run:
    """Train into `folder`, or finish the same training there if it was interrupted."""
    split = holdouts(data, recipe.group_by)[0]
    windows = len(training_runs(data, recipe.design.span, split.train))
    if not len(data.runs(recipe.design.span, split.validation)):
        raise LasearError(
            f"no validation hole has {recipe.design.span} usable pulses; choose fewer --waves"
        )
    about = About(
        recipe=recipe,
        data_digest=data.digest,
        data_paths=[os.path.relpath(source.resolve(), folder.resolve()), str(source.resolve())],
        rig=data.rig,
        classes=data.classes,
        simulated=data.simulated,
        train_specimens=np.unique(data.specimens[split.train]).tolist(),
        validation_specimens=np.unique(data.specimens[split.validation]).tolist(),
        windows_per_epoch=windows,
    )
    _claim(folder, about, overwrite)
    network, history = fit(
        data, recipe.design, split, recipe.seed, recipe.max_epochs, folder / "checkpoint-0.npz"
    )
    about = replace(about, history=history)
    save_arrays(folder / "run.npz", about, under("weights", weights_of(network)))
    _drop_checkpoints(folder)
    return Run(folder, about, network)


def _claim(folder: Path, about: About, overwrite: bool) -> None:
    """Begin a run in `folder`, unless this very run is waiting there to be resumed."""
    if (folder / "run.npz").exists() and not overwrite:
        found, _ = load_arrays(folder / "run.npz", About)
        if found.history:
            raise LasearError(
                f"{folder} holds a finished run; choose another name, or pass --force"
            )
        if (found.recipe, found.data_digest) != (about.recipe, about.data_digest):
            raise LasearError(
                f"{folder} holds an unfinished run with other data or settings; repeat those to "
                f"resume it, or pass --force"
            )
    else:
        _drop_checkpoints(folder)
    save_arrays(folder / "run.npz", about, {})


def _drop_checkpoints(folder: Path) -> None:
    for checkpoint in folder.glob("checkpoint-*.npz"):
        checkpoint.unlink()
