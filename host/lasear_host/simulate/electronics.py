"""The cable, the amplifier and the digitizer. None of them knows what the laser hit."""

import numpy as np

from lasear_host.simulate.acoustics import RIG

FULL_SCALE_V = float(RIG.full_scale_v or 0)
VOLTS_PER_COUNT = FULL_SCALE_V / 32767
AMPLIFIER_NOISE_V = 0.003  # RMS; it arises in the first stage, so it follows the gain
DIGITIZER_NOISE_V = 0.0006
OFFSET_COUNTS = 12


def digitize(volts: np.ndarray, rng: np.random.Generator, gain: float = 1.0) -> np.ndarray:
    """Noisy int16 counts. `gain` is the amplifier's, relative to its usual setting."""
    counts = rng.standard_normal(volts.shape, np.float32)
    counts *= float(np.hypot(gain * AMPLIFIER_NOISE_V, DIGITIZER_NOISE_V)) / VOLTS_PER_COUNT
    counts += volts * (gain / VOLTS_PER_COUNT)
    counts += OFFSET_COUNTS
    return np.rint(counts, out=counts).clip(-32768, 32767, out=counts).astype(np.int16)


def through_loose_cable(volts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A contact that chatters, a few times a millisecond.

    While it is open, the gap is a small capacitor that passes only a trace of the fastest changes,
    and the bare input picks up the room. Each make or break discharges the cable with a click.
    """
    click = np.exp(-np.arange(RIG.samples_in(40)) / RIG.samples_in(5))
    heard = np.empty_like(volts)
    for frame, sound in zip(heard, volts, strict=True):
        switches = rng.random(len(sound)) < 1 / RIG.samples_in(150)
        is_open = (np.cumsum(switches) + rng.integers(2)) % 2 == 1
        pickup = rng.normal(0, 4 * AMPLIFIER_NOISE_V, len(sound))
        frame[:] = np.where(is_open, 0.3 * np.diff(sound, prepend=0) + pickup, sound)
        for start in np.flatnonzero(switches):
            tail = frame[start : start + len(click)]
            tail += rng.normal(0, 0.5) * click[: len(tail)]
    return heard
