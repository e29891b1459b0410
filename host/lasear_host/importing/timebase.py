"""The sample rate that a column of times gives."""

from itertools import pairwise

import numpy as np

from lasear.errors import LasearError


def is_even(times: np.ndarray) -> bool:
    """Whether a column with no name rises as a time axis does."""
    steps = np.diff(times.astype(float, copy=False))
    return len(steps) > 1 and steps.mean() > 0 and np.ptp(steps) < 0.5 * steps.mean()


def segment_starts(times: np.ndarray) -> list[int]:
    """Where the waveforms of a sequence begin: where time starts again, or leaps at equal spans."""
    steps = times[1:] - times[:-1]
    if len(steps) < 2 or steps.max() <= 3 * steps.min():
        return [0]
    usual = np.median(steps)
    if starts := (np.flatnonzero(steps < -3 * abs(usual)) + 1).tolist():
        return [0, *starts]
    starts = [0, *(np.flatnonzero(steps > 10 * usual) + 1).tolist()]
    lengths = {stop - start for start, stop in pairwise([*starts, len(times)])}
    return starts if usual > 0 and len(lengths) == 1 else [0]


def interval_of(times: np.ndarray, stated: float | None) -> float | None:
    """The step of `times`, or the `stated` one where that is the same with more digits."""
    times = times.astype(float, copy=False)
    if len(times) < 2:
        return stated
    steps = times[1:] - times[:-1]
    interval = float(times[-1] - times[0]) / len(steps)
    shortest, longest = steps.min(), steps.max()
    if not interval > 0 or shortest < 0:
        raise _uneven(times, int(np.argmin(steps)))
    if not 0.5 * interval < shortest <= longest < 1.5 * interval:
        # Times printed with too few digits make many odd steps, yet never stray from one line.
        odd = np.abs(steps - interval) >= 0.5 * interval
        index = np.arange(len(times))
        interval, start = map(float, np.polyfit(index, times, 1))
        strays = np.abs(times - start - interval * index).max() > 0.75 * longest
        if odd.sum() <= 3 or strays or (shortest > 0 and longest > 2.01 * interval):
            raise _uneven(times, int(np.argmax(np.abs(steps - np.median(steps)))))
    rounding = (longest - shortest) / len(steps) + 1e-9 * interval
    return stated if stated and abs(stated - interval) <= rounding else interval


def _uneven(times: np.ndarray, step: int) -> LasearError:
    return LasearError(
        f"its time goes from {times[step]:.9g} to {times[step + 1]:.9g} after sample {step + 1}, "
        "unlike its other steps; evenly spaced samples are expected, with no row missing"
    )
