"""A linear classifier, asked what it should not be able to answer."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from scipy.special import bdtrc, stdtr

from lasear.errors import LasearError
from lasear.progress import progress
from lasear.recording import Recording
from lasear_host.audit.finding import Finding
from lasear_host.dataset import UNLABELLED, Dataset
from lasear_host.splits import MOST_FOLDS, folds_of, groups_of

# Honest specimens differ too, so a gap is normal, and wide with few of them. It is a warning when
# the random split also hides four fifths of the errors.
LEAST_GAP, LEAST_ERROR_RATIO = 0.25, 5
LEAST_EXCESS = 0.05  # of the noise's accuracy over chance
SPECTRUM_BANDS, NOISE_BANDS = 64, 12
_BATCH_SAMPLES = 1 << 20


def split_gap(data: Dataset) -> Iterator[Finding]:
    """How much of the accuracy of a random split is lost on new specimens."""
    try:
        rows, folds = _scored(data)
    except LasearError as error:
        message = f"No classifier was tried on this recording: {error}."
        yield Finding("specimens", "note", message)
        return
    if folds.max() + 1 < MOST_FOLDS:
        message = f"The specimens fill only {folds.max() + 1} folds, so every score is uncertain."
        yield Finding("specimens", "note", message)
    features, labels = _log_bands(data.spectra, SPECTRUM_BANDS)[rows], data.labels[rows]
    # Shuffling within each class keeps the size and the balance of every fold.
    shuffled, rng = folds.copy(), np.random.default_rng(0)
    for label in range(len(data.classes)):
        shuffled[labels == label] = rng.permutation(folds[labels == label])
    honest, mixed = (_balanced(_right(features, labels, f), labels) for f in (folds, shuffled))
    # The most that chance among the pulses could add to the gap: three standard errors.
    luck = 3 * np.sqrt(0.5 * (1 / np.bincount(labels)).sum()) / len(data.classes)
    wide = bool(mixed - honest >= LEAST_GAP + luck)
    serious = wide and 1 - honest >= LEAST_ERROR_RATIO * (1 - mixed)
    yield Finding(
        "split_gap",
        "warning" if serious else "note",
        f"A linear model of the spectrum scores {mixed:.0%} when pulses are split at random and "
        f"{honest:.0%} when specimens are (chance is {1 / len(data.classes):.0%})."
        + serious
        * (
            " It recognises the specimen or the sitting more than the class. Trust no score from "
            "a random split, and record more specimens."
        ),
    )


def noise_probe(path: Path, data: Dataset) -> Iterator[Finding]:
    """Whether the samples before the sound arrives name the class of a new specimen."""
    if data.rig.gated:
        return
    try:
        rows, folds = _scored(data)
    except LasearError:
        return  # `split_gap` has said so
    labels, chance = data.labels[rows], 1 / len(data.classes)
    right = _right(_noise_features(path, data, rows), labels, folds)
    accuracy = _balanced(right, labels)

    # A specimen's pulses succeed or fail together, so the error is taken over specimens.
    specimens = np.unique(groups_of(data)[rows], return_inverse=True)[1]
    shares = np.bincount(specimens, (right - accuracy) * chance / np.bincount(labels)[labels])
    error = np.sqrt((shares**2).sum() * len(shares) / (len(shares) - 1))
    by_specimen = stdtr(len(shares) - 1, (chance - accuracy) / max(error, 1e-12))
    # A few specimens can agree by luck; so the pulses, taken as independent, must show it too.
    pulses = int(len(data.classes) ** 2 / (1 / np.bincount(labels)).sum())
    by_pulse = bdtrc(int(accuracy * pulses) - 1, pulses, chance)
    serious = bool(accuracy >= chance + LEAST_EXCESS and by_specimen < 1e-3 and by_pulse < 1e-6)
    yield Finding(
        "noise",
        "warning" if serious else "note",
        f"A linear model that hears only the noise before the onset scores {accuracy:.0%} on new "
        f"specimens (chance is {chance:.0%})."
        + serious
        * (
            " The classes were recorded in different conditions, and part of any score comes "
            "from that. Record them in mixed order, on one set-up."
        ),
    )


def _scored(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """A mask of the usable, labelled rows, and their folds as cross-validation has them."""
    folds = folds_of(data) if len(data) else np.zeros(0, int)
    rows = data.usable & (data.labels != UNLABELLED)
    if not rows.any():
        raise LasearError("it has no usable pulse with a label")
    return rows, folds[rows]


def _noise_features(path: Path, data: Dataset, rows: np.ndarray) -> np.ndarray:
    """The offset, the crest factor and the spectrum of each row's noise samples."""
    size = data.rig.noise_samples
    blocks = []
    with Recording.open(path) as recording:
        pulses = progress(recording.pulses(), "hearing the noise", len(data))
        frames = (pulse.frame for pulse, kept in zip(pulses, rows, strict=True) if kept)
        noises = (frame.samples[:size].astype(float) * frame.volts_per_count for frame in frames)
        while batch := list(islice(noises, _BATCH_SAMPLES // size + 1)):
            offsets_v = np.mean(batch, axis=1, keepdims=True)
            noise = batch - offsets_v
            crest = np.abs(noise).max(axis=1) / np.maximum(noise.std(axis=1), 1e-30)
            spectra = np.abs(np.fft.rfft(noise * np.hanning(size)))
            blocks.append(np.column_stack([offsets_v, crest, _log_bands(spectra, NOISE_BANDS)]))
    return np.concatenate(blocks)


def _log_bands(spectra: np.ndarray, most: int) -> np.ndarray:
    """Log sums over bands that widen with frequency."""
    starts = np.unique(
        (np.linspace(0, 1, most, endpoint=False) ** 2 * spectra.shape[1]).astype(int)
    )
    return np.log(np.maximum(np.add.reduceat(spectra, starts, axis=1), 1e-30), dtype=float)


def _right(features: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Whether a linear discriminant, fitted on the other folds, names each row's class."""
    right = np.zeros(len(labels), bool)
    for fold in np.unique(folds):
        test = folds == fold
        x, y = features[~test], labels[~test]
        centre, spread = x.mean(axis=0), x.std(axis=0)
        spread[np.ptp(x, axis=0) == 0] = np.inf
        x = (x - centre) / spread
        means = np.stack([x[y == label].mean(axis=0) for label in range(labels.max() + 1)])
        x -= means[y]
        # The ridge shrinks as the rows come to outnumber the features.
        covariance = (x.T @ x + (x.shape[1] + 1e-3 * len(x)) * np.eye(x.shape[1])) / len(x)
        weights = np.linalg.solve(covariance, means.T)
        scores = (features[test] - centre) / spread @ weights - (means.T * weights).sum(axis=0) / 2
        right[test] = scores.argmax(axis=1) == labels[test]
    return right


def _balanced(right: np.ndarray, labels: np.ndarray) -> float:
    return float((np.bincount(labels, right) / np.bincount(labels)).mean())
