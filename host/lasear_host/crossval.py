"""Cross-validation: train on each split, and score the specimens that it never saw."""

import time

import numpy as np
from msgspec import Struct

from lasear.errors import LasearError
from lasear_host import sequential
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
    unknown: int = 0  # how many of those pulses it took for unknown sounds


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
    unknown_rate: float  # such answers are scored on their best known class
    pulses_rejected: int
    faults: dict[str, int]


def answer_split(
    data: Dataset, design: Design, split: Split, seed: int = 0, max_epochs: int = MAX_EPOCHS
) -> Answers:
    started = time.perf_counter()
    runs = data.runs(design.span, split.test)
    if not len(runs):
        return Answers([], [], 0, 0)
    if design.features:
        # It stops early on nothing, so once validation has calibrated it, it learns from that too.
        holdout = split.train, split.validation if split.validation.any() else split.train
        fitted = sequential.fit(data, design, ~split.test, [holdout], seed, max_epochs)
        scores, history = fitted.network.log_probabilities(data, runs), fitted.history
        unknown = int(fitted.network.judge(data, runs[:, -1])[1].sum())
    else:
        network, history = fit(data, design, split, seed, max_epochs)
        scores, unknown = network.log_probabilities(data, runs), 0
    predicted, seconds = scores.argmax(axis=1).tolist(), time.perf_counter() - started
    return Answers(runs[:, -1].tolist(), predicted, len(history), seconds, unknown)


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
        unknown_rate=sum(fold.unknown for fold in answers) / len(rows),
        pulses_rejected=int((~data.usable).sum()),
        faults=data.rejected,
    )
