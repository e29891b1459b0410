"""How loud, how noisy and how late a set of pulses is: what `check` compares between days."""

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike


class Level(Struct, frozen=True):
    low: float  # the 5th percentile
    median: float
    high: float  # the 95th

    @classmethod
    def of(cls, values: ArrayLike) -> "Level":
        return cls(*np.percentile(np.asarray(values, float), [5, 50, 95]).tolist())


class Levels(Struct, frozen=True):
    peak_v: Level
    noise_v: Level
    onset: Level  # in samples from the frame's start

    @classmethod
    def of(cls, peaks_v: ArrayLike, noises_v: ArrayLike, onsets: ArrayLike) -> "Levels":
        """Of one or more usable pulses."""
        return cls(Level.of(peaks_v), Level.of(noises_v), Level.of(onsets))
