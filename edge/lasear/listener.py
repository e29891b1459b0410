"""Joins the front end to a runner: makes the vectors that a network reads, and runs it."""

import numpy as np
from msgspec import structs
from numpy.typing import ArrayLike

from lasear.features import Features, FeatureSet
from lasear.frontend import Fault, FrontEnd
from lasear.native import floats, lib
from lasear.rig import Rig
from lasear.runner import Runner

_ONSET, _NOISE_RMS = lib.LASEAR_ONSET, lib.LASEAR_NOISE_RMS


class Listener:
    """After `hear`, `onset` is the pulse's, and `answered` says if the runner has outputs."""

    def __init__(self, rig: Rig, runner: Runner, features: FeatureSet | None) -> None:
        front_end = FrontEnd(rig, spectrum="spectrum" in runner.sources)
        latest = front_end.latest
        assert latest.window is not None and latest.spectrum is not None
        buffers = {"window": latest.window, "spectrum": latest.spectrum}
        self._pairs = None
        if "pair_spectrum" in runner.sources:
            self._pairs = _Pairs(rig, latest.window)
            buffers["pair_spectrum"] = self._pairs.spectrum
        self.features = Features(rig, features) if features else None
        if self.features:
            buffers["features"] = self.features.latest
        runner.listen(buffers)
        self._window = floats(latest.window)
        self._runner = runner
        self._scan = front_end.scan
        self._levels = latest.row.data
        self.onset: int | None = None
        self.answered = False

    def hear(
        self, samples: ArrayLike, volts_per_count: float, full_scale_v: float | None
    ) -> Fault | None:
        runner = self._runner
        if runner.unprepared:  # before the front end overwrites the last wave
            runner.prepare()
        fault = self._scan(samples, volts_per_count, full_scale_v)
        onset = int(self._levels[_ONSET])
        self.onset = onset if onset >= 0 else None
        if self.features and not fault:
            self.features.scan(self._window)
        self.answered = not fault and (self._pairs is None or self._pairs.add()) and runner.push()
        return fault

    @property
    def noise_v(self) -> float:
        return self._levels[_NOISE_RMS]

    def reset(self) -> None:
        self._runner.reset()
        if self._pairs:
            self._pairs.begun = False


class _Pairs:
    """The spectrum of the mean of two successive windows."""

    def __init__(self, rig: Rig, window: np.ndarray) -> None:
        self._front_end = FrontEnd(structs.replace(rig, gated=True, full_scale_v=None))
        self._window = window
        self._sum = np.zeros_like(window)
        assert self._front_end.latest.spectrum is not None
        self.spectrum = self._front_end.latest.spectrum
        self.begun = False

    def add(self) -> bool:
        """Take the window in the buffer. Returns whether it had one before it to pair with."""
        paired, self.begun = self.begun, True
        if paired:
            self._sum += self._window
            self._front_end.scan(self._sum, 0.5)
        self._sum[:] = self._window
        return paired
