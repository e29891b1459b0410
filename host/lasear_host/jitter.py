"""Windows as they might have been with the rig set a little differently."""

import numpy as np

from lasear.rig import Rig

# Standard deviations.
GAIN_DB = 1.5
AIR_LOSS_DB = 1.0  # at the top of the band; 6 mm of air at 1 MHz
ONSET_SHARE = 0.002  # of the window


def jittered(windows: np.ndarray, rig: Rig, rng: np.random.Generator) -> np.ndarray:
    """Each of (windows, samples) with another gain, distance and onset."""
    count, length = windows.shape
    gain_db, loss_db, shift = rng.standard_normal((3, count, 1), np.float32).clip(-2.5, 2.5)

    margin = int(2.5 * ONSET_SHARE * length) + 2
    padded = np.pad(windows, [(0, 0), (margin, margin)])
    starts = margin - 1 + np.rint(ONSET_SHARE * length * shift[:, 0]).astype(int)
    x = np.lib.stride_tricks.sliding_window_view(padded, length + 2, 1)[np.arange(count), starts]

    # Air loss grows with the square of frequency, as the response of a second difference does.
    top = np.sin(np.pi * rig.bins[-1] / length) or 1.0
    curvature = (10 ** (-AIR_LOSS_DB * loss_db / 20) - 1) / np.float32(-4 * top**2)
    gain = 10 ** (GAIN_DB * gain_db / 20)
    return gain * ((1 - 2 * curvature) * x[:, 1:-1] + curvature * (x[:, 2:] + x[:, :-2]))
