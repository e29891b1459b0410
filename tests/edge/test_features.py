import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import spectrogram
from scipy.stats import moment

from lasear import Rig
from lasear.features import Features
from lasear_host.designs import SEQUENTIAL

CHOSEN = SEQUENTIAL.features


def reference(window, features):
    power, cells = np.mean(window**2), []
    for grid in features.grids:
        length, bins, bands = grid["length"], grid["bins"], grid["bands"]
        taper = np.hamming(length)
        for segment in range(grid["segments"]):
            part = window[segment * grid["hop"] :][:length]
            *_, amplitudes = spectrogram(
                part, 1, taper, detrend=False, scaling="spectrum", mode="magnitude"
            )
            squares = (amplitudes[grid["first_bin"] :][:bins, 0] * taper.sum()) ** 2 / length
            edges = np.arange(1, bands) * bins // bands
            cells += [band.mean() / power for band in np.split(squares, edges)]
    lag, parts = features.spike_lag, CHOSEN.spike_segments
    spikes = np.convolve(window, [1, *[0] * (lag - 1), -2, *[0] * (lag - 1), 1], "valid")
    spikes = spikes[: len(spikes) // parts * parts].reshape(parts, -1) / np.sqrt(power)
    second, third, fourth = (moment(spikes, order, axis=1, center=0) for order in (2, 3, 4))
    second += 1e-9
    shapes = np.column_stack([np.log1p(fourth / second**2), third / second**1.5])
    return [*np.log(np.add(cells, CHOSEN.floor)), *shapes.ravel(), np.log(power)]


@given(
    st.integers(16, 3500),
    st.sampled_from([(0, 1e6), (0, 1.3e5), (1e5, 2e5), (4e5, 5e5)]),
    st.sampled_from([1e-20, 1, 1e20]),
)
def test_features_of_any_rig_match_scipy(samples, band_hz, scale):
    rig = Rig(sample_rate_hz=1e6, window_us=samples, band_hz=band_hz)
    features, rng = Features(rig, CHOSEN), np.random.default_rng(samples)
    fade = np.exp(-np.linspace(0, 8, rig.window_samples))
    windows = (scale * fade * rng.normal(size=(2, rig.window_samples))).astype(np.float32)
    expected = [reference(window.astype(float), features) for window in windows]
    np.testing.assert_allclose(features.of(windows), expected, atol=1e-3)  # float32 near the floor


def test_gain_moves_only_the_last_feature():
    window = np.random.default_rng(0).normal(size=3000)
    quiet, loud = Features(Rig(), CHOSEN).of(np.stack([window, 10 * window]))
    np.testing.assert_allclose(loud - quiet, [0] * (len(loud) - 1) + [np.log(100)], atol=1e-4)


def test_a_window_of_zeros_has_finite_features():
    assert np.isfinite(Features(Rig(), CHOSEN).of(np.zeros((1, 3000)))).all()
