"""Accuracy, where classes are uneven and errors cluster by specimen."""

import numpy as np


def confusion_of(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Counts, with the truth in rows."""
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


def recalls(confusion: np.ndarray) -> np.ndarray:
    """Each class's accuracy, over any leading dimensions; NaN for a class with no example."""
    with np.errstate(invalid="ignore"):
        return confusion.diagonal(axis1=-2, axis2=-1) / confusion.sum(axis=-1)


def balanced_accuracy(confusion: np.ndarray) -> float:
    """The mean accuracy of the classes that occur."""
    return float(np.nanmean(recalls(confusion)))


def bootstrap_interval(confusions: np.ndarray, draws: int = 2000) -> tuple[float, float]:
    """A 95 % interval of balanced accuracy, from redrawing the (groups, classes, classes) given.

    Pulses of one specimen err together, so redrawing pulses would claim far too narrow a one.
    """
    groups = len(confusions)
    weights = np.random.default_rng(0).multinomial(groups, np.full(groups, 1 / groups), draws)
    accuracies = np.nanmean(recalls(np.tensordot(weights, confusions, 1)), axis=1)
    low, high = np.percentile(accuracies, [2.5, 97.5])
    return float(low), float(high)
