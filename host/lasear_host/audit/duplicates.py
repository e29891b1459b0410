"""Pulses stored twice, perhaps rescaled, inverted or rounded on the way.

Two captures differ by at least their noise, however alike the sounds. So a pair is one capture if,
at the best scale, much less than the noise is left between them.
"""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from lasear_host.audit.finding import Finding, listed
from lasear_host.dataset import Dataset

_DIMENSIONS = 8  # of the fingerprint: few enough for a tree, enough to keep a million apart
_NEAR = 0.08  # between the unit spectra of copies; rounding a faint pulse moves it by half that
_LAGS = (0, -1, 1, -2, 2)  # rounding can move the onset
_BATCH_SAMPLES = 1 << 20


def duplicates(data: Dataset) -> Iterator[Finding]:
    first, second = _candidates(data)
    alike = _one_capture(data, first, second)
    first, second = first[alike], second[alike]
    across = data.specimens[first] != data.specimens[second]
    if across.any():
        pairs = zip(data.specimens[first[across]], data.specimens[second[across]], strict=True)
        names = sorted({" = ".join(sorted(pair)) for pair in pairs})
        example = " and ".join(_place(data, rows[across][0]) for rows in (first, second))
        yield Finding(
            "duplicates",
            "error",
            f"{across.sum():,} pulses are copies, as they are or rescaled, of a pulse in another "
            f"specimen ({listed(names)}), such as {example}. A model would be tested on what it "
            f"was trained on; discard the copies.",
        )
    if not across.all():
        example = " and ".join(_place(data, rows[~across][0]) for rows in (first, second))
        yield Finding(
            "duplicates",
            "note",
            f"{(~across).sum():,} pulses are copies of another in the same specimen, such as "
            f"{example}. They cannot cross a split, but they count twice.",
        )


def _candidates(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of rows: each pulse with the one whose spectrum is nearest in shape, if it is near."""
    lengths = np.sqrt(np.einsum("ij,ij->i", data.spectra, data.spectra))
    rows = np.flatnonzero(data.usable & (lengths > 0))
    if len(rows) < 2:
        return rows[:0], rows[:0]
    axes = np.random.default_rng(0).normal(0, _DIMENSIONS**-0.5, (len(data.rig.bins), _DIMENSIONS))
    prints = (data.spectra @ axes.astype(np.float32))[rows] / lengths[rows, None]
    # Equal points first: a tree takes quadratic time on them.
    points, kept, same = np.unique(prints, axis=0, return_index=True, return_inverse=True)
    # An approximate search will do, since a copy lies many times nearer than any other pulse.
    nearest = KDTree(points).query(points, k=2, eps=3, distance_upper_bound=_NEAR)[1][:, 1]
    found = nearest < len(points)
    pairs = np.concatenate([
        np.column_stack([kept[same.ravel()], np.arange(len(rows))]),
        np.column_stack([kept[found], kept[nearest[found]]]),
    ])  # fmt: skip
    pairs = np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]], axis=1), axis=0)
    return rows[pairs[:, 0]], rows[pairs[:, 1]]


def _one_capture(data: Dataset, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    alike = np.zeros(len(first), bool)
    size, margin = data.rig.window_samples, max(_LAGS)
    step = _BATCH_SAMPLES // size + 1
    for start in range(0, len(first), step):
        batch = slice(start, start + step)
        a = data.windows[first[batch], margin:-margin].astype(float)
        others = data.windows[second[batch]].astype(float)
        power = np.einsum("ij,ij->i", a, a)
        noise_v = _floor_v(a) if data.rig.gated else data.noises_v[first[batch]]
        # Half the noise; but more than float32's rounding, and little of the pulse itself.
        allowed = np.clip(a.shape[1] * (noise_v / 2) ** 2, 1e-10 * power, 0.04 * power)
        for lag in _LAGS:
            b = others[:, margin + lag : size - margin + lag]
            b_power = np.einsum("ij,ij->i", b, b)
            alike[batch] |= np.einsum("ij,ij->i", a, b) ** 2 > (power - allowed) * b_power
    return alike


def _floor_v(windows: np.ndarray) -> np.ndarray:
    """The RMS of white noise under a sound that leaves a quarter of all frequencies quiet."""
    taper = np.hanning(windows.shape[1])
    power = np.quantile(np.abs(np.fft.rfft(windows * taper)) ** 2, 0.25, axis=1)
    return np.sqrt(power / (-np.log(0.75) * (taper**2).sum()))  # a bin's power is exponential


def _place(data: Dataset, row: int) -> str:
    tags = data.tags[row]
    return f"{tags.specimen} hole {tags.hole} pulse {tags.pulse}"
