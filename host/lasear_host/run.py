"""A training run: a folder that holds a trained network, or as much of one as has been trained.

`run.npz` is written first without weights, and again when training ends. Checkpoints lie beside it
in between.
"""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict, replace

from lasear.classifier import UNKNOWN
from lasear.errors import LasearError
from lasear.novelty import Novelty
from lasear.rig import Rig
from lasear.stoprule import Evidence
from lasear_host import sequential
from lasear_host.arrays import load_arrays, part, save_arrays, under
from lasear_host.dataset import UNLABELLED, Dataset
from lasear_host.designs import Design
from lasear_host.evidence import evidence_of, resolved_classes
from lasear_host.network import Network
from lasear_host.sequential import SequentialNetwork
from lasear_host.splits import Split, holdouts
from lasear_host.training import Epoch, accuracy_of, fit, set_weights, training_runs, weights_of


class Recipe(Struct, frozen=True):
    """All that decides a run's result, besides the data."""

    design: Design
    seed: int
    max_epochs: int
    group_by: str = "specimen"
    cross_fit: bool = True  # whether a paper's network may train on further folds, for evidence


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
    validation_accuracy: float | None = None


@dataclass(frozen=True)
class Run:
    folder: Path
    about: About
    network: Network | SequentialNetwork
    evidence: Evidence

    @classmethod
    def load(cls, folder: Path) -> "Run":
        if not (folder / "run.npz").is_file():
            raise LasearError(f"{folder} is not a training run; `lasear train` makes one")
        about, arrays = load_arrays(folder / "run.npz", About)
        if not about.history:
            raise LasearError(f"{folder} is unfinished; repeat its `lasear train` to resume it")
        design = about.recipe.design
        kind = SequentialNetwork if design.features else Network
        network = kind(design, about.rig, len(about.classes)).eval()
        set_weights(network, part("weights", arrays))
        if isinstance(network, SequentialNetwork):
            network.novelty = Novelty(**part("novelty", arrays))
        return cls(folder, about, network, Evidence(about.classes, **part("evidence", arrays)))

    def arrays(self) -> dict[str, np.ndarray]:
        """What a model file needs besides the network."""
        arrays = under("evidence", {name: getattr(self.evidence, name) for name in Evidence.ARRAYS})
        if isinstance(self.network, SequentialNetwork):
            arrays |= under("novelty", asdict(self.network.novelty))
        return arrays

    def recording(self, moved_to: Path | None = None) -> tuple[Path, Dataset]:
        """The recording that was trained on, which must be as it was."""
        known = [self.folder / path for path in self.about.data_paths]
        path = moved_to or next((path for path in known if path.is_file()), None)
        if path is None:
            raise LasearError(f"the run's recording is no longer at {known[-1]}; pass --data")
        data = Dataset.load(path)
        if data.digest != self.about.data_digest:
            raise LasearError(f"{path} has changed since {self.folder} was trained; train again")
        return path, data


def validation_runs(data: Dataset, design: Design, rows: np.ndarray) -> np.ndarray:
    """Full windows or, for a model that also answers on fewer pulses, the longest there are."""
    runs = data.runs(design.span, rows)
    for span in range(design.span, design.blind_pulses, -1):
        if not len(runs):
            runs = data.runs(span, rows, pure=False)
            runs = runs[data.labels[runs[:, -1]] != UNLABELLED]
    if not len(runs):
        raise LasearError(
            f"no validation hole has {design.span} usable pulses; choose fewer --waves"
        )
    return runs


def train(
    data: Dataset, source: Path, recipe: Recipe, folder: Path, overwrite: bool = False
) -> Run:
    """Train into `folder`, or finish the same training there if it was interrupted."""
    if UNKNOWN in data.classes:
        raise LasearError(f"'{UNKNOWN}' is an answer of its own, so no tissue may have that label")
    design, splits = recipe.design, holdouts(data, recipe.group_by)
    split = splits[0]
    windows = len(training_runs(data, design.blind_pulses + 1, split.train))
    validation = validation_runs(data, design, split.validation)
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
    if design.features:
        network, history, evidence = _train_sequential(data, recipe, splits)
    else:
        network, history, evidence = _train_paper(data, recipe, splits, folder)
    accuracy = accuracy_of(data, validation, network.log_probabilities(data, validation))
    run = Run(
        folder, replace(about, history=history, validation_accuracy=accuracy), network, evidence
    )
    save_arrays(folder / "run.npz", run.about, under("weights", weights_of(network)) | run.arrays())
    _drop_checkpoints(folder)
    return run


_Trained = tuple[Network | SequentialNetwork, list[Epoch], Evidence]


def _train_sequential(data: Dataset, recipe: Recipe, splits: list[Split]) -> _Trained:
    pairs = [(split.train, split.validation) for split in splits]
    fitted = sequential.fit(
        data, recipe.design, splits[0].train, pairs, recipe.seed, recipe.max_epochs
    )
    evidence = evidence_of(data, np.ones(len(data), bool), fitted.held_out)
    return fitted.network, fitted.history, evidence


def _train_paper(data: Dataset, recipe: Recipe, splits: list[Split], folder: Path) -> _Trained:
    """The first split gives the network. Further ones train only while the stop rule needs them."""
    design, max_epochs = recipe.design, recipe.max_epochs
    resolvable = resolved_classes(data, data.runs(design.span)) if recipe.cross_fit else 0
    answers, judged = np.zeros((len(data), len(data.classes))), np.zeros(len(data), bool)
    trained = []
    for fold, split in enumerate(splits):
        checkpoint = folder / f"checkpoint-{fold}.npz"
        network, history = fit(data, design, split, recipe.seed, max_epochs, checkpoint)
        trained.append((network, history))
        max_epochs = len(trained[0][1])
        if len(runs := data.runs(design.span, split.validation)):
            answers[runs[:, -1]] = network.log_probabilities(data, runs)
        judged |= split.validation
        if resolved_classes(data, data.runs(design.span, judged)) >= resolvable:
            break
    rows = judged & ~data.usable
    rows[data.runs(design.span, judged)[:, -1]] = True
    return *trained[0], evidence_of(data, rows, answers)


def _claim(folder: Path, about: About, overwrite: bool) -> None:
    """Begin a run in `folder`, unless this very run is waiting there to be resumed."""
    if (folder / "run.npz").exists() and not overwrite:
        found, _ = load_arrays(folder / "run.npz", About)
        if found.history:
            raise LasearError(f"{folder} holds a finished run; name another, or pass --force")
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
