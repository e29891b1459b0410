"""From an instrument's numbers to a frame that still shows where it clipped."""

from fractions import Fraction

import numpy as np

from lasear.errors import LasearError
from lasear.frame import Frame
from lasear.rig import MAX_FRAME_SAMPLES

_OVER_RANGE = 9e36  # Keysight and SCPI write 9.9e37 where others write infinity
_MAX_RATIO_TERM = 10_000


def frame_of(samples: np.ndarray, gain: float = 1.0, offset: float = 0.0) -> Frame:
    """The frame of `samples` x `gain` + `offset`. Counts stay counts unless there is an offset."""
    if not (np.isfinite(gain) and gain != 0 and np.isfinite(offset)):
        raise LasearError(f"its scale is {gain} with an offset of {offset}; it is damaged")
    if samples.dtype.kind == "f":
        return _with_marks_clipped(samples * gain + offset if (gain, offset) != (1, 0) else samples)
    if offset == 0:
        return Frame(samples, gain)
    # A float32 keeps apart all counts of 16 bits, unless the offset dwarfs them.
    narrow = samples.itemsize <= 2 and abs(offset / gain) < 2**20
    dtype = np.float32 if narrow else np.float64
    rails = [abs(float(dtype(rail * gain + offset))) for rail in _rails_touched(samples)]
    return Frame((samples * gain + offset).astype(dtype), 1.0, min(rails, default=0) or None)


def resampled(frame: Frame, from_hz: float, to_hz: float) -> Frame:
    from scipy.signal import resample_poly

    ratio = Fraction(to_hz / from_hz).limit_denominator(_MAX_RATIO_TERM)
    exact = abs(ratio * from_hz / to_hz - 1) < 5e-5
    if not exact or ratio > _MAX_RATIO_TERM or len(frame.samples) * ratio > MAX_FRAME_SAMPLES:
        raise LasearError(f"{from_hz:.10g} Hz is too far from {to_hz:.10g} Hz to resample")
    volts = frame.samples * float(frame.volts_per_count)
    smooth = resample_poly(volts, ratio.numerator, ratio.denominator, padtype="mean")
    limits = [abs(rail * frame.volts_per_count) for rail in _rails_touched(frame.samples)]
    if frame.full_scale_v and np.abs(volts).max() >= frame.full_scale_v * (1 - 1e-6):
        limits.append(frame.full_scale_v)
    # The filter rounds off a clipped peak, which must still touch full scale.
    full_scale_v = min(*limits, float(np.abs(smooth).max())) if limits else frame.full_scale_v
    return Frame(smooth.astype(np.float32), 1.0, full_scale_v)


def _rails_touched(samples: np.ndarray) -> list[int]:
    if samples.dtype.kind == "f":
        return []
    limits = np.iinfo(samples.dtype)
    return [rail for rail in (limits.min, limits.max) if rail in samples]


def _with_marks_clipped(samples: np.ndarray) -> Frame:
    """Over-range marks become a full scale just above every true value."""
    magnitudes = np.abs(samples)
    marked = magnitudes > np.float32(_OVER_RANGE)
    if not marked.any():
        return Frame(samples)
    level = samples.dtype.type(1.001 * magnitudes[magnitudes <= _OVER_RANGE].max(initial=0) or 1)
    return Frame(np.where(marked, np.copysign(level, samples), samples), 1.0, float(level))
