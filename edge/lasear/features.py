"""Log time-frequency features of one window, from the C front end."""

import numpy as np
from msgspec import Struct, structs

from lasear.native import aligned_floats, ffi, floats, lib, plan
from lasear.rig import Rig, fft_length

_log_power_of = lib.lasear_log_power_of


class Grid(Struct, frozen=True, forbid_unknown_fields=True):
    """Half-overlapping segments across the window's first `share`, each cut into even bands."""

    share: float
    segments: int
    bands: int  # fewer where a segment has fewer bins in the rig's band

    def on(self, rig: Rig) -> dict[str, int]:
        """A `lasear_grid`."""
        covered = max(int(self.share * rig.window_samples), 16)
        # The FFT is fastest on multiples of 8.
        eighths = fft_length(2 * covered // (self.segments + 1) // 8)
        while 8 * eighths > covered or fft_length(eighths) != eighths:
            eighths -= 1
        length = 8 * eighths
        bins = structs.replace(rig, window_us=length / rig.sample_rate_hz * 1e6).bins
        first_bin = min(bins.start, length // 2)
        return {
            "length": length,
            "hop": (covered - length) // max(self.segments - 1, 1),
            "segments": self.segments,
            "first_bin": first_bin,
            "bins": max(len(bins), 1),
            "bands": min(max(len(bins), 1), self.bands),
        }


class FeatureSet(Struct, frozen=True, forbid_unknown_fields=True):
    grids: tuple[Grid, ...]
    floor: float  # relative to the window's power; quieter cells all look alike
    spike_segments: int  # parts of the window whose spikiness is measured


class Features:
    """Each cell's log share of the window's power, the spikiness, and last that power's log."""

    def __init__(self, rig: Rig, chosen: FeatureSet) -> None:
        self.grids = [grid.on(rig) for grid in chosen.grids]
        cells = sum(grid["segments"] * grid["bands"] for grid in self.grids)
        self.count = cells + 2 * chosen.spike_segments + 1
        self._samples = samples = rig.window_samples
        half_period = samples // (2 * rig.bins[-1] or 1)  # at the top of the band
        self.spike_lag = min(half_period, samples // 4)
        grids = ffi.new("lasear_grid[]", self.grids)
        settings = samples, grids, len(grids), chosen.floor, chosen.spike_segments, self.spike_lag
        features = ffi.new("lasear_features *", settings)
        self._plan = plan(lib.lasear_log_power_size, lib.lasear_log_power_init, features)
        self.latest = aligned_floats(self.count)
        self._latest = floats(self.latest)

    def of(self, windows: np.ndarray) -> np.ndarray:
        """(windows, count) from (windows, samples)."""
        windows = np.ascontiguousarray(windows, np.float32).reshape(-1, self._samples)
        out = np.empty((len(windows), self.count), np.float32)
        _log_power_of(self._plan, floats(out), floats(windows), len(windows))
        return out

    def scan(self, window: object) -> None:
        """Overwrite `latest`, allocating nothing. `window` is a pointer from `native.floats`."""
        _log_power_of(self._plan, self._latest, window, 1)
