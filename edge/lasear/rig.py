"""The rig: how frames are captured and where the front end looks in them."""

import math
from functools import cache
from pathlib import Path

import msgspec

from lasear.errors import LasearError

RATE_TOLERANCE = 2e-4
MAX_FRAME_SAMPLES = 1 << 24
MAX_WINDOW_SAMPLES = 1 << 20
MIN_WINDOW_SAMPLES = 16
MIN_NOISE_SAMPLES = 8
MAX_MEDIAN_KERNEL = 255


class Rig(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The defaults are the paper's."""

    sample_rate_hz: float = 7_812_500.0
    frame_us: float = 2300.0
    pretrigger_us: float = 0.0  # of the frame, captured before the trigger
    full_scale_v: float | None = None
    pulse_interval_ms: float = 500.0
    noise_us: float = 96.0  # always the frame's first samples
    window_us: float = 384.0
    median_kernel: int = 11
    threshold_factor: float = 5.0
    band_hz: tuple[float, float] = (0.0, 1e6)  # both ends included
    gated: bool = False  # each frame is a window that someone else's gate has cut

    def __post_init__(self) -> None:
        for name in (
            "sample_rate_hz",
            "frame_us",
            "full_scale_v",
            "pulse_interval_ms",
            "noise_us",
            "window_us",
            "threshold_factor",
        ):
            value = getattr(self, name)
            if value is not None and not 0 < value < 1e15:
                raise LasearError(f"{name} is {value}; it must be a positive number")
        if not 0 <= self.pretrigger_us < math.inf:
            raise LasearError(f"pretrigger_us is {self.pretrigger_us}; it must be 0 or more")
        if not 0 <= self.band_hz[0] < self.band_hz[1] < math.inf:
            raise LasearError(f"band_hz is {list(self.band_hz)}; it must be [low, high], from 0 up")
        if self.frame_samples > MAX_FRAME_SAMPLES:
            raise LasearError(
                f"a frame of {self.frame_samples:,} samples is past the limit of "
                f"{MAX_FRAME_SAMPLES:,}"
            )
        require_median_kernel(self.median_kernel)

    @classmethod
    def load(cls, path: Path | str, **unless_given: float) -> "Rig":
        """Read a rig file. `unless_given` holds values for the settings that it leaves out."""
        try:
            settings = msgspec.toml.decode(Path(path).read_text(encoding="utf-8-sig"))
            return msgspec.convert(unless_given | {k.lower(): v for k, v in settings.items()}, cls)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise LasearError(f"{path} is not a valid rig file: {error}") from error

    def samples_in(self, duration_us: float) -> int:
        return round(duration_us * self.sample_rate_hz / 1e6)

    @property
    def frame_samples(self) -> int:
        return self.samples_in(self.frame_us)

    @property
    def noise_samples(self) -> int:
        return self.samples_in(self.noise_us)

    @property
    def window_samples(self) -> int:
        """`window_us` in samples, rounded to a length that the FFT takes."""
        return fft_length(self.samples_in(self.window_us))

    @property
    def bin_hz(self) -> float:
        return self.sample_rate_hz / self.window_samples

    @property
    def bins(self) -> range:
        """The FFT bins that lie in the band, up to half the sample rate."""
        low, high = (edge / self.bin_hz for edge in self.band_hz)
        slack = 1e-6  # an edge that falls on a bin includes it, however the division rounded
        return range(math.ceil(low - slack), min(int(high + slack), self.window_samples // 2) + 1)

    def ungated(self) -> "Rig":
        """The rig for a digitizer's frames. A gated one knows no frame, so it gets the paper's."""
        if not self.gated:
            return self
        paper = Rig()
        frame_us = max(self.frame_us, paper.frame_us * (self.window_us / paper.window_us))
        return msgspec.structs.replace(self, gated=False, frame_us=frame_us)

    def why_unusable(self, frame_samples: int | None = None) -> str | None:
        """Why the front end cannot work with this rig, or on frames of this length; else None."""
        noise, window = 0 if self.gated else self.noise_samples, self.window_samples
        at_rate = f"samples at {self.sample_rate_hz:.10g} Hz"
        shortest = max(MIN_WINDOW_SAMPLES, self.median_kernel)
        if not shortest <= window <= MAX_WINDOW_SAMPLES:
            return f"window_us is {window} {at_rate}; it must be {shortest} to {MAX_WINDOW_SAMPLES}"
        if not self.gated and not MIN_NOISE_SAMPLES <= noise <= MAX_WINDOW_SAMPLES:
            return (
                f"noise_us is {noise} {at_rate}; "
                f"it must be {MIN_NOISE_SAMPLES} to {MAX_WINDOW_SAMPLES}"
            )
        if not self.bins:
            return f"band_hz holds no frequency of a window of {window} {at_rate}"
        if frame_samples is not None and frame_samples < noise + window:
            return (
                f"frames of {frame_samples} samples are too short for the rig, whose noise_us and "
                f"window_us need {noise + window}"
            )
        return None

    def has_rate(self, sample_rate_hz: float) -> bool:
        return math.isclose(self.sample_rate_hz, sample_rate_hz, rel_tol=RATE_TOLERANCE)

    def require_rate(self, sample_rate_hz: float, of: str) -> None:
        if not self.has_rate(sample_rate_hz):
            raise LasearError(
                f"{of} has a sample rate of {sample_rate_hz:.10g} Hz, "
                f"but {self.sample_rate_hz:.10g} Hz is expected; "
                "use a rig file or a model of the same rate"
            )

    def differences(self, other: "Rig") -> list[str]:
        """The settings that make `other` another rig: those that shape a window and spectrum."""
        shaping = ("pretrigger_us", "noise_us", "window_us", "median_kernel", "threshold_factor")
        found = [] if self.has_rate(other.sample_rate_hz) else ["sample_rate_hz"]
        found += [name for name in shaping if getattr(self, name) != getattr(other, name)]
        return found + ([] if tuple(self.band_hz) == tuple(other.band_hz) else ["band_hz"])


def require_median_kernel(kernel: int) -> None:
    if kernel not in range(1, MAX_MEDIAN_KERNEL + 1, 2):
        raise LasearError(f"median_kernel is {kernel}; it must be odd, 1 to {MAX_MEDIAN_KERNEL}")


@cache
def fft_length(samples: int) -> int:
    """The nearest length with no prime factor above 5; of two as near, the shorter."""
    bits = max(samples, 1).bit_length()
    odd_parts = [3**i * 5**j for i in range(bits) for j in range(bits) if 3**i * 5**j < 2 << bits]
    lengths = (
        odd << max((samples // odd).bit_length() - k, 0) for odd in odd_parts for k in (0, 1)
    )
    return min(lengths, key=lambda length: (abs(length - samples), length))
