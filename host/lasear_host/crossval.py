"""Cross-validation: train on each split, and score the specimens that it never saw."""

import time

import numpy as np
from msgspec import Struct

from lasear.errors import LasearError
from lasear_host.dataset import Dataset
from lasear_host.designs import Design
from lasear_host.scores import balanced_accuracy, bootstrap_interval, confusion_of, recalls
from lasear_host.splits import Split, groups_of
from lasear_host.training import MAX_EPOCHS, fit


class Answers(Struct, frozen=True):
    """What one split's model said of its test runs."""

    rows: list[int]  # each run's newest pulse
    predicted: list[int]
    epochs: int
    seconds: float


class Fold(Struct, frozen=True):
    train: list[str]  # specimens
    validation: list[str]
    test: list[str]
    windows: int
    balanced_accuracy: float | None  # None where no test hole is long enough
    epochs: int
    seconds: float


class Report(Struct, frozen=True):
    model: str
    waves: int
    simulated: bool
    balanced_accuracy: float
    interval: tuple[float, float]  # 95 %, bootstrapped over specimens, days or animals
    classes: list[str]
    class_accuracy: dict[str, float]
    confusion: list[list[int]]  # the truth in rows
    specimen_accuracy: dict[str, float]
    folds: list[Fold]
    windows: int
    pulses_rejected: int
    faults: dict[str, int]


def answer_split(
    data: Dataset, design: Design, split: Split, seed: int = 0, max_epochs: int = MAX_EPOCHS
) -> Answers:
    started = time.perf_counter()
    network, history = fit(data, design, split, seed, max_epochs)
    runs = data.runs(design.span, split.test)
    predicted = network.log_probabilities(data, runs).argmax(axis=1) if len(runs) else runs[:, 0]
    seconds = time.perf_counter() - started
    return Answers(runs[:, -1].tolist(), predicted.tolist(), len(history), seconds)


def report_of(
    data: Dataset, design: Design, splits: list[Split], answers: list[Answers], by: str = "specimen"
) -> Report:
    """Pool the folds' answers. Balanced accuracy is that of the pooled confusion matrix."""
    rows = np.array([row for fold in answers for row in fold.rows], int)
    if not len(rows):
        raise LasearError(f"no test hole has {design.span} usable pulses; choose fewer --waves")
    predicted = np.zeros(len(data), int)
    predicted[rows] = [label for fold in answers for label in fold.predicted]

    def confusion(among: np.ndarray | list[int]) -> np.ndarray:
        return confusion_of(data.labels[among], predicted[among], len(data.classes))

    def apart(keys: np.ndarray) -> dict[str, np.ndarray]:
        ordered = rows[np.argsort(keys[rows], kind="stable")]
        names, starts = np.unique(keys[ordered], return_index=True)
        return dict(zip(names.tolist(), map(confusion, np.split(ordered, starts[1:])), strict=True))

    def names(mask: np.ndarray) -> list[str]:
        return np.unique(data.specimens[mask]).tolist()

    pooled = confusion(rows)
    folds = [
        Fold(
            train=names(split.train),
            validation=names(split.validation),
            test=names(split.test),
            windows=len(fold.rows),
            balanced_accuracy=balanced_accuracy(confusion(fold.rows)) if fold.rows else None,
            epochs=fold.epochs,
            seconds=fold.seconds,
        )
        for split, fold in zip(splits, answers, strict=True)
    ]
    return Report(
        model=design.name,
        waves=design.waves,
        simulated=data.simulated,
        balanced_accuracy=balanced_accuracy(pooled),
        interval=bootstrap_interval(np.stack(list(apart(groups_of(data, by)).values()))),
        classes=data.classes,
        class_accuracy={
            name: float(recall)
            for name, recall in zip(data.classes, recalls(pooled), strict=True)
            if np.isfinite(recall)
        },
        confusion=pooled.tolist(),
        specimen_accuracy={
            name: float(counts.trace() / counts.sum())
            for name, counts in apart(data.specimens).items()
        },
        folds=folds,
        windows=len(rows),
        pulses_rejected=int((~data.usable).sum()),
        faults=data.rejected,
    )
