"""Learns what is usual, from ordinary pulses alone. `lasear.novelty` applies it."""

import numpy as np

from lasear.novelty import Gauge, Novelty

DIRECTIONS = 32
TAIL_MARGIN = 1.4  # past the 99th percentile, in units of its distance from the median
LEAST_MARGIN_DB = 6.0  # of loudness and noise, around their medians


def fit_novelty(features: np.ndarray) -> Novelty:
    """The shape of the training pulses, with no limits yet."""
    mean, gain = features.mean(axis=0), 1 / (features.std(axis=0) + np.float32(0.1))
    gain[-1] = 0
    shapes = (features - mean) * gain
    variances, axes = np.linalg.eigh((shapes.T @ shapes).astype(float) / len(shapes))
    return Novelty(
        mean=mean,
        gain=gain,
        axes=np.ascontiguousarray(axes.T[-DIRECTIONS:], np.float32),
        precisions=(1 / (variances[-DIRECTIONS:] + 1e-2)).astype(np.float32),
        limits=np.tile([-np.inf, np.inf], (4, 1)),
    )


def cues_of(novelty: Novelty, features: np.ndarray, noises_v: np.ndarray) -> np.ndarray:
    """(pulses, 4)"""
    cues = np.empty((len(features), 4))
    gauge = Gauge(novelty, pulse := np.empty_like(novelty.mean))
    for row, noise_v in enumerate(noises_v.tolist()):
        pulse[:] = features[row]
        cues[row] = gauge.cues(noise_v)
    return cues


def usual_limits(held_out: np.ndarray, cues: np.ndarray) -> np.ndarray:
    """(4, 2), from the cues of held-out pulses and, where nothing was fitted, of all pulses.

    One pulse in thousands may pass a limit, which is too rare to count in a few specimens. So each
    limit is extrapolated from the body of its cue's distribution, on a log scale.
    """
    limits = np.tile([-np.inf, np.inf], (4, 1))
    for cue in (0, 1):
        limits[cue, 1] = np.exp(_range(np.log(np.maximum(held_out[:, cue], 1e-3)), np.log(2))[1])
    power_margin = LEAST_MARGIN_DB / 10 * np.log(10)
    limits[2] = _range(cues[:, 2], power_margin)
    if (cues[:, 3] > 0).all():  # gated windows bring no noise samples
        limits[3] = np.exp(_range(np.log(cues[:, 3]), power_margin / 2))
    return limits


def _range(values: np.ndarray, least_margin: float) -> np.ndarray:
    low, median, high = np.percentile(values, [1, 50, 99])
    margins = (1 + TAIL_MARGIN) * np.array([median - low, high - median])
    return median + np.maximum(margins, least_margin) * [-1, 1]
