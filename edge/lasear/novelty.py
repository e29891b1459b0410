"""Whether a pulse sounds unlike everything that a model was trained on."""

from operator import gt, lt

import numpy as np
from msgspec import Struct

from lasear.errors import LasearError
from lasear.native import ffi, floats, lib

_distances = lib.lasear_distances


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

    def beyond(self, cues: np.ndarray) -> np.ndarray:
        """Which rows of (pulses, 4) cues are strange."""
        return np.asarray(((cues < self.limits[:, 0]) | (cues > self.limits[:, 1])).any(axis=1))


class Gauge:
    """Measures the cues of whatever pulse is in `features`, a buffer that others fill."""

    def __init__(self, novelty: Novelty, features: np.ndarray) -> None:
        count, directions = len(features), len(novelty.precisions)
        arrays = novelty.mean, novelty.gain, novelty.axes, novelty.precisions
        if [array.size for array in arrays] != [count, count, directions * count, directions]:
            raise LasearError("the model's limits for unknown sounds do not fit its features")
        # Kept, since the struct alone would not keep the arrays alive.
        self._pointers = [floats(array) for array in (*arrays, np.empty(count, np.float32))]
        self._usual = ffi.new("lasear_usual *", (count, directions, *self._pointers))
        self._features, self._last = floats(features), count - 1
        self._out = ffi.new("float[2]")
        self._lows, self._highs = novelty.limits.T.tolist()

    def cues(self, noise_v: float) -> tuple[float, float, float, float]:
        _distances(self._usual, out := self._out, self._features)
        return out[0], out[1], self._features[self._last], noise_v

    def strange(self, noise_v: float) -> bool:
        """A window that was gated elsewhere has NaN for its noise, which is past no limit."""
        cues = self.cues(noise_v)
        return any(map(lt, cues, self._lows)) or any(map(gt, cues, self._highs))
