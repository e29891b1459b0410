"""Gathers what a model said of unseen specimens, from which the stop rule sets its threshold."""

import numpy as np

from lasear.stoprule import FALSE_STOP_RATE, STRETCH_PULSES, Evidence
from lasear_host.dataset import UNLABELLED, Dataset

MOST_STRETCHES = 600  # of each class: the rule replays them at every load


def evidence_of(data: Dataset, rows: np.ndarray, log_probabilities: np.ndarray) -> Evidence:
    """From a mask of the rows that were answered or faulted, and the answers of all rows."""
    kept = np.flatnonzero(rows & (data.labels != UNLABELLED))
    labels = data.labels[kept]
    begins = (np.diff(data.holes[kept], prepend=-1) != 0) | (np.diff(labels, prepend=-1) != 0)
    age = np.arange(len(kept)) - np.flatnonzero(begins)[np.cumsum(begins) - 1]
    stretches = np.cumsum(age % STRETCH_PULSES == 0) - 1

    chosen = np.zeros(len(kept), bool)
    for label in range(len(data.classes)):
        own = np.random.default_rng(0).permutation(np.unique(stretches[labels == label]))
        sizes = np.bincount(stretches)[own]
        chosen |= np.isin(stretches, own[np.cumsum(sizes) <= MOST_STRETCHES * STRETCH_PULSES])
    answers = np.where(data.usable[kept, None], log_probabilities[kept], np.nan)
    return Evidence(
        data.classes,
        answers[chosen].astype(np.float32),
        labels[chosen].astype(np.int32),
        stretches[chosen].astype(np.int32),
    )


def resolved_classes(data: Dataset, runs: np.ndarray) -> int:
    """For how many classes the answers to these runs would resolve the default false-stop rate."""
    return int((np.bincount(data.labels[runs[:, -1]]) >= STRETCH_PULSES / FALSE_STOP_RATE).sum())
