"""Folds that never put one specimen on two sides."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from lasear.errors import LasearError
from lasear.recording import Tags
from lasear_host.dataset import UNLABELLED, Dataset

MOST_FOLDS = 5


@dataclass(frozen=True)
class Split:
    """Masks over a data set's rows. With only two folds, a split that tests has no validation."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def groups_of(data: Dataset, by: str = "specimen") -> np.ndarray:
    """Each row's group, from 0: its specimen, or all specimens joined by a day or an animal."""
    groups = np.unique(data.specimens, return_inverse=True)[1]
    if by == "specimen":
        return groups
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    values = np.unique([_tag(tags, by) for tags in data.tags], return_inverse=True)[1]
    links = coo_array((np.ones(len(data)), (groups, values))).tocsr()
    return connected_components(links @ links.T)[1][groups]


def folds_of(data: Dataset, by: str = "specimen") -> np.ndarray:
    """Each row's fold, from 0. It depends on no seed or model, so every model gets the same."""
    if len(data.classes) < 2:
        raise LasearError(
            f"the pulses carry {len(data.classes)} distinct labels; at least 2 are needed"
        )
    groups = groups_of(data, by)
    counted = data.usable & (data.labels != UNLABELLED)
    pulses = np.zeros((groups.max() + 1, len(data.classes)))
    np.add.at(pulses, (groups[counted], data.labels[counted]), 1)
    folds = _stated_folds(data, groups) if by == "specimen" else None
    if folds is None:
        folds = _spread(pulses)[groups]
    for label, name in enumerate(data.classes):
        own = data.labels == label
        if len(np.unique(folds[counted & own])) < 2:
            raise LasearError(
                f"too few specimens to split: '{name}' has usable pulses in "
                f"{np.count_nonzero(pulses[:, label])} group by {by}, and every class needs 2 or "
                f"more, in different folds{_faults_among(data, own)}"
            )
    return folds


def rotations(data: Dataset, by: str = "specimen") -> list[Split]:
    """The paper's rotation: each fold tests once, the one before it validates, the rest train."""
    folds = folds_of(data, by)
    count = folds.max() + 1
    splits = []
    for tested in range(count):
        test = folds == tested
        # A rare class may lie in just these two folds; then the next fold back validates.
        candidates = (folds == (tested - back) % count for back in range(1, count))
        validation = next(
            (rows for rows in candidates if _holds_every_class(data, ~test & ~rows)),
            np.zeros(len(data), bool),
        )
        splits.append(Split(~test & ~validation, validation, test))
    return splits


def holdouts(data: Dataset, by: str = "specimen") -> list[Split]:
    """Each fold validates once and the rest train. The first is the split of a shipped model."""
    folds = folds_of(data, by)
    nothing = np.zeros(len(data), bool)
    return [Split(folds != fold, folds == fold, nothing) for fold in range(folds.max() + 1)]


def _spread(pulses: np.ndarray) -> np.ndarray:
    """A fold for each row of (groups, classes) pulse counts, evening out every class."""
    count = np.clip(np.count_nonzero(pulses, axis=0).max(), 1, MOST_FOLDS)
    shares = pulses / np.maximum(pulses.sum(axis=0), 1)
    held, folds = np.zeros((count, pulses.shape[1])), np.zeros(len(pulses), int)
    for group in np.argsort(-shares.max(axis=1), kind="stable"):
        folds[group] = np.lexsort((held.sum(axis=1).round(9), (held @ shares[group]).round(9)))[0]
        held[folds[group]] += shares[group]
    return folds


def _stated_folds(data: Dataset, groups: np.ndarray) -> np.ndarray | None:
    """The folds that the recording itself gives every specimen, as the authors' data does."""
    if not all("fold" in tags.meta for tags in data.tags):
        return None
    folds = np.unique([str(tags.meta["fold"]) for tags in data.tags], return_inverse=True)[1]
    if len(set(zip(groups.tolist(), folds.tolist(), strict=True))) > groups.max() + 1:
        raise LasearError("the recording's `fold` column puts one specimen in two folds")
    return folds


def _faults_among(data: Dataset, rows: np.ndarray) -> str:
    """Under a rig file that does not fit, it is the gate that leaves a class without specimens."""
    faults = Counter(data.faults[row] for row in np.flatnonzero(rows & ~data.usable))
    if 2 * faults.total() < rows.sum():
        return ""
    named = ", ".join(f"{count:,} {fault}" for fault, count in faults.most_common())
    return f"; of its {rows.sum():,} pulses the gate rejects {named}, so check the rig file"


def _holds_every_class(data: Dataset, rows: np.ndarray) -> bool:
    return bool(np.isin(range(len(data.classes)), data.labels[rows & data.usable]).all())


def _tag(tags: Tags, name: str) -> str:
    value = tags.day if name == "day" else tags.meta.get(name)
    if value is None:
        raise LasearError(
            f"specimen '{tags.specimen}' has no {name}; give one in the manifest when importing"
        )
    return str(value)
