"""The front end: from a raw frame to its gated window and spectrum, or to a named fault."""

import math
from enum import Enum
from threading import Lock

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from lasear.errors import LasearError
from lasear.native import aligned_floats, ffi, floats, lib, plan
from lasear.rig import MAX_FRAME_SAMPLES, Rig, require_median_kernel


class Fault(str, Enum):
    """Why a pulse cannot be judged."""

    SILENT = "silent"
    CUT_SHORT = "cut short"
    CLIPPED = "clipped"
    ALREADY_SOUNDING = "already sounding"
    NOT_FINITE = "not finite"

    @property
    def awaits_samples(self) -> bool:
        """Whether the rest of a frame could still change this outcome of its beginning."""
        return self in (Fault.SILENT, Fault.CUT_SHORT)

    def __str__(self) -> str:
        return self.value


_BY_CODE = {getattr(lib, f"LASEAR_{fault.name}"): fault for fault in Fault}
_FAULTS = tuple(_BY_CODE.get(code) for code in range(len(Fault) + 1))
_NATIVE_TYPES = {
    np.dtype(np.int16): lib.LASEAR_INT16,
    np.dtype(np.float32): lib.LASEAR_FLOAT32,
    np.dtype(np.float64): lib.LASEAR_FLOAT64,
}
_WINDOW = lib.LASEAR_WINDOW
_process, _from_buffer = lib.lasear_process, ffi.from_buffer


def _level(index: int, doc: str) -> property:
    return property(lambda pulse: float(pulse.row[index]), doc=doc)


class Pulse(Struct, eq=False, gc=False):
    """What the front end made of a frame, in volts. A level left unmeasured by a fault is NaN."""

    fault: Fault | None
    window: np.ndarray | None  # with the offset removed; None on a fault
    spectrum: np.ndarray | None  # unnormalised magnitudes; None on a fault
    row: np.ndarray  # as csrc/frontend.h lays it out

    offset_v = _level(lib.LASEAR_OFFSET, "The mean of the noise samples.")
    noise_v = _level(lib.LASEAR_NOISE_RMS, "Their RMS about that mean.")
    threshold_v = _level(lib.LASEAR_THRESHOLD, "The level at which the gate fires.")
    peak_v = _level(lib.LASEAR_PEAK, "The largest magnitude in the window.")

    @property
    def onset(self) -> int | None:
        """The window's first sample in the frame; None if the gate did not fire."""
        onset = int(self.row[lib.LASEAR_ONSET])
        return onset if onset >= 0 else None


class Batch(Struct, eq=False):
    """The fields of `Pulse` for many frames, a row each. A faulted frame's arrays are undefined."""

    faults: list[Fault | None]
    onsets: np.ndarray  # -1 where the gate did not fire
    offsets_v: np.ndarray
    noises_v: np.ndarray
    peaks_v: np.ndarray
    windows: np.ndarray
    spectra: np.ndarray


class FrontEnd:
    """The gate and spectrum of one rig. No frame's result depends on an earlier frame.

    `process` returns arrays of its own and may be called from any thread. `scan` allocates none:
    it overwrites `latest`, and is for the one thread of a hot path.
    """

    def __init__(self, rig: Rig, *, spectrum: bool = True) -> None:
        if reason := rig.why_unusable():
            raise LasearError(f"the rig cannot be used: {reason}")
        self.rig = rig
        bins = len(rig.bins) if spectrum else 0
        settings = {
            "noise_samples": 0 if rig.gated else rig.noise_samples,
            "window_samples": rig.window_samples,
            "median_kernel": rig.median_kernel,
            "threshold_factor": rig.threshold_factor,
            "first_bin": rig.bins.start,
            "bins": bins,
        }
        self._plan = plan(
            lib.lasear_front_end_size, lib.lasear_front_end_init, ffi.new("lasear_rig *", settings)
        )
        self._window = slice(_WINDOW, _WINDOW + rig.window_samples)
        self._spectrum = slice(self._window.stop, self._window.stop + bins)
        row = aligned_floats(self._spectrum.stop)
        self.latest = Pulse(None, row[self._window], row[self._spectrum], row)
        self._row = floats(row)
        self._range = ffi.new("lasear_range *")
        self._range_of: tuple[object, ...] = ()
        self._lock = Lock()

    def process(
        self, frame: ArrayLike, volts_per_count: float = 1.0, full_scale_v: float | None = None
    ) -> Pulse:
        """Gate a frame, or its beginning: counts or volts, in one dimension."""
        with self._lock:
            fault = self.scan(frame, volts_per_count, full_scale_v)
            row = self.latest.row.copy()
        if fault is None:
            return Pulse(None, row[self._window], row[self._spectrum], row)
        return Pulse(fault, None, None, row)

    def scan(
        self, frame: ArrayLike, volts_per_count: float = 1.0, full_scale_v: float | None = None
    ) -> Fault | None:
        """Like `process`, but returns only the fault and leaves the rest in `latest`."""
        samples = np.asarray(frame, order="C")
        dtype = samples.dtype
        if samples.ndim != 1 or (count := len(samples)) > MAX_FRAME_SAMPLES:
            raise _bad_shape(samples, "one dimension")
        if (dtype, volts_per_count, full_scale_v) != self._range_of:
            self._range[0] = self._limits(dtype, volts_per_count, full_scale_v)
            self._range_of = (dtype, volts_per_count, full_scale_v)
        kind = _NATIVE_TYPES.get(dtype)
        if kind is None:
            samples, kind = _widened(samples)
        code = _process(self._plan, self._row, _from_buffer(samples), count, kind, self._range)
        return _FAULTS[code]

    def process_batch(
        self,
        frames: ArrayLike,
        volts_per_count: ArrayLike = 1.0,
        full_scale_v: float | None = None,
    ) -> Batch:
        """Gate frames of one length, a row each, in one call. The scale is one, or one per row."""
        samples = np.asarray(frames, order="C")
        if samples.ndim != 2 or samples.shape[1] > MAX_FRAME_SAMPLES:
            raise _bad_shape(samples, "a row for each frame")
        scales = np.broadcast_to(volts_per_count, len(samples)).tolist()
        limits = {scale: self._limits(samples.dtype, scale, full_scale_v) for scale in set(scales)}
        kind = _NATIVE_TYPES.get(samples.dtype)
        if kind is None:
            samples, kind = _widened(samples)
        rows = np.empty((len(samples), self._spectrum.stop), np.float32)
        codes = ffi.new("uint8_t[]", len(samples))
        ranges = [limits[scale] for scale in scales]
        with self._lock:
            lib.lasear_process_batch(
                self._plan, floats(rows), codes, _from_buffer(samples), *samples.shape, kind, ranges
            )
        return Batch(
            faults=[_FAULTS[code] for code in codes],
            onsets=rows[:, lib.LASEAR_ONSET].astype(int),
            offsets_v=rows[:, lib.LASEAR_OFFSET],
            noises_v=rows[:, lib.LASEAR_NOISE_RMS],
            peaks_v=rows[:, lib.LASEAR_PEAK],
            windows=rows[:, self._window],
            spectra=rows[:, self._spectrum],
        )

    def _limits(
        self, dtype: np.dtype, volts_per_count: float, full_scale_v: float | None
    ) -> tuple[float, float, float]:
        """A `lasear_range`: the tighter of the integer type's limits and the full scale."""
        if dtype.kind not in "iuf":
            raise LasearError(f"a frame holds counts or volts, not {dtype}")
        if not 0 < abs(volts_per_count) < math.inf:
            raise LasearError(f"volts_per_count is {volts_per_count}; it must be finite and not 0")
        stated = full_scale_v or self.rig.full_scale_v or math.inf
        # A hair inside, so that the top count touches full scale however the division rounds.
        highest = stated / abs(volts_per_count) * (1 - 1e-6)
        if dtype.kind == "f":
            return volts_per_count, -highest, highest
        limits = np.iinfo(dtype)
        return volts_per_count, max(-highest, limits.min), min(highest, limits.max)


def median_abs(x: ArrayLike, kernel: int = 11) -> np.ndarray:
    """The running median of |x|, padded with zeros. Counts give float64, which holds |-32768|."""
    require_median_kernel(kernel)
    given = np.asarray(x)
    if given.ndim != 1:
        raise _bad_shape(given, "one dimension")
    wide = np.ascontiguousarray(given, np.float64)
    out = np.empty_like(wide)
    lib.lasear_median_abs(
        _from_buffer("double[]", out), _from_buffer("double[]", wide), len(wide), kernel
    )
    return out.astype(given.dtype, copy=False) if given.dtype.kind == "f" else out


def _widened(samples: np.ndarray) -> tuple[np.ndarray, int]:
    kind = lib.LASEAR_FLOAT64 if samples.dtype.kind == "f" else lib.LASEAR_WIDE_COUNTS
    return samples.astype(np.float64), kind


def _bad_shape(samples: np.ndarray, expected: str) -> LasearError:
    return LasearError(
        f"found samples of shape {samples.shape}; expected {expected}, "
        f"of at most {MAX_FRAME_SAMPLES:,} samples"
    )
