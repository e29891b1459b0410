"""Scores a model file as a board will run it: raw frames, one by one, through `Classifier`."""

from collections.abc import Callable

import numpy as np

from lasear.backends import CPU_BACKENDS
from lasear.classifier import Classifier
from lasear.errors import LasearError
from lasear.frame import Frame
from lasear.modelfile import ModelFile, Score
from lasear.progress import progress
from lasear_host.dataset import Dataset
from lasear_host.scores import balanced_accuracy, confusion_of

LEAST_AGREEMENT = 0.98
MOST_LOSS = 0.005


def score(
    model: ModelFile,
    data: Dataset,
    frame_of: Callable[[int], Frame],
    runs: np.ndarray,
    trained: np.ndarray,
) -> dict[str, Score]:
    """Each back end's score on `runs`, to which the trained network answered `trained`."""
    rows, last = np.unique(runs), runs[:, -1]
    scores = {}
    for backend in CPU_BACKENDS:
        classifier = Classifier(model, backend, data.rig.gated)
        predicted, hole = np.full(len(data), -1), None
        for row in progress(rows, f"scoring {backend}"):
            if hole != data.holes[row]:
                hole = data.holes[row]
                classifier.reset()
            frame = frame_of(row)
            full_scale_v = frame.full_scale_v or data.rig.full_scale_v
            odds = classifier.push(frame.samples, frame.volts_per_count, full_scale_v).probabilities
            if odds:
                predicted[row] = data.classes.index(max(odds, key=odds.__getitem__))
        agreement = float(np.mean(predicted[last] == trained))
        if predicted[last].min() < 0 or (backend.endswith("float") and agreement < LEAST_AGREEMENT):
            raise LasearError(
                f"{backend} gives only {agreement:.1%} of the trained network's answers, so "
                "nothing was exported; train again, with a lower rate if the loss diverged"
            )
        confusion = confusion_of(data.labels[last], predicted[last], len(data.classes))
        scores[backend] = Score(balanced_accuracy(confusion), agreement, len(runs))
    return scores


def shortfall(scores: dict[str, Score], backend: str) -> str | None:
    """Why an int8 back end may not stand in for float; None if it may."""
    int8, exact = scores[backend], scores[backend.replace("int8", "float")]
    loss = exact.balanced_accuracy - int8.balanced_accuracy
    if int8.agreement < LEAST_AGREEMENT:
        return (
            f"it agrees with float on {int8.agreement:.1%} of answers, under {LEAST_AGREEMENT:.0%}"
        )
    if loss > MOST_LOSS + 1e-9:
        return f"it loses {100 * loss:.2f} points of accuracy, more than {100 * MOST_LOSS:g}"
    return None
