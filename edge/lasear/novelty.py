"""Whether a pulse sounds unlike everything that a model was trained on."""

import numpy as np
from msgspec import Struct


class Novelty(Struct, frozen=True):
    """The usual range of four cues. It works in float, whatever the back end.

    Two cues measure the shape of the sound: how far out it lies along the directions in which
    training pulses varied, and how much of it lies in none of them. The other two are its loudness
    and the noise before it, which moves with the amplifier's gain whatever the tissue.
    """

    mean: np.ndarray  # (features,)
    gain: np.ndarray  # (features,): to a variance of 1; 0 for the loudness
    axes: np.ndarray  # (directions, features), orthonormal
    precisions: np.ndarray  # (directions,): 1 / variance along each
    limits: np.ndarray  # (4, 2): the lowest and highest usual value of each cue

    def cues(self, features: np.ndarray, noise_v: float) -> tuple[float, float, float, float]:
        shape = (features - self.mean) * self.gain
        along = self.axes.dot(shape)
        inside, outside = along.dot(along * self.precisions), shape.dot(shape) - along.dot(along)
        return float(inside), float(outside), float(features[-1]), noise_v

    def strange(self, features: np.ndarray, noise_v: float) -> bool:
        """A window that was gated elsewhere has NaN for its noise, which is past no limit."""
        cues = zip(self.cues(features, noise_v), self.limits.tolist(), strict=True)
        return any(cue < low or cue > high for cue, (low, high) in cues)

    def beyond(self, cues: np.ndarray) -> np.ndarray:
        """Which rows of (pulses, 4) cues are strange."""
        return np.asarray(((cues < self.limits[:, 0]) | (cues > self.limits[:, 1])).any(axis=1))
