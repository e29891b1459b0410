"""What `check` and `record` tell the person at the laser about one shot."""

import math

import numpy as np
from msgspec import Struct

from lasear.frame import Frame
from lasear.frontend import Fault, FrontEnd
from lasear.rig import Rig

SOUND_MM_PER_US = 0.343  # in air at 20 °C
_SOUNDING_RATIO = 3  # of the noise samples' RMS to that of the frame's quietest stretch

REMEDIES = {
    Fault.SILENT: "aim the sensor at the cut, raise the gain, or check its cable",
    Fault.CUT_SHORT: "lengthen frame_us, or move the sensor nearer",
    Fault.CLIPPED: "lower the gain, or choose a wider input range",
    Fault.ALREADY_SOUNDING: "move the sensor away, or raise pretrigger_us",
    Fault.NOT_FINITE: "the digitizer sends NaN or infinity; check its scaling",
}


class Shot(Struct, frozen=True):
    """A level that a fault left unmeasured is NaN."""

    fault: Fault | None
    onset: int | None
    distance_mm: float  # that sound covers from the trigger to the onset
    peak_v: float
    noise_v: float
    offset_v: float
    threshold_v: float
    range_v: float  # where it would clip; infinite if nothing says
    sound_in_noise: bool  # even where it came too early for the front end to see it begin

    @classmethod
    def of(cls, frame: Frame, front_end: FrontEnd) -> "Shot":
        rig, samples = front_end.rig, frame.samples
        pulse = front_end.process(samples, frame.volts_per_count, frame.full_scale_v)
        step_v = abs(frame.volts_per_count)
        range_v = frame.full_scale_v or rig.full_scale_v or math.inf
        quietest = _quietest_rms(samples, rig.noise_samples)
        if samples.dtype.kind != "f":
            range_v = min(range_v, np.iinfo(samples.dtype).max * step_v)
            quietest = max(quietest, 0.5)  # one flickering count is no sound
        return cls(
            pulse.fault,
            pulse.onset,
            math.nan if pulse.onset is None else distance_mm(pulse.onset, rig),
            pulse.peak_v,
            pulse.noise_v,
            pulse.offset_v,
            pulse.threshold_v,
            range_v,
            pulse.fault is Fault.ALREADY_SOUNDING
            or 0 < _SOUNDING_RATIO * quietest * step_v < pulse.noise_v,
        )

    @property
    def problem(self) -> str | None:
        if self.sound_in_noise and self.fault in (None, Fault.SILENT):
            return f"sound in the noise samples: {REMEDIES[Fault.ALREADY_SOUNDING]}"
        return self.fault and f"{self.fault}: {REMEDIES[self.fault]}"

    def __str__(self) -> str:
        return self.problem or (
            f"peak {volts(self.peak_v):>9}   noise {volts(self.noise_v):>9}   "
            f"{self.distance_mm:5.1f} mm"
        )


def distance_mm(onset: float, rig: Rig) -> float:
    return (onset / rig.sample_rate_hz * 1e6 - rig.pretrigger_us) * SOUND_MM_PER_US


def volts(value: float) -> str:
    size, unit = (value * 1000, "mV") if abs(value) < 1 else (value, "V")
    return f"{size:.{2 if abs(size) < 10 else 1}f} {unit}"


def _quietest_rms(samples: np.ndarray, stretch: int) -> float:
    stretches = samples[: len(samples) // stretch * stretch].reshape(-1, stretch)
    with np.errstate(invalid="ignore", over="ignore"):
        return float(stretches.std(axis=1, dtype=float).min(initial=math.inf))
