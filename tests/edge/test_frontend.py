from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.signal import medfilt

from helpers import ringing, shared
from lasear import Fault, FrontEnd, LasearError, Rig, median_abs
from lasear.rig import fft_length

pytestmark = pytest.mark.filterwarnings("ignore:kernel_size exceeds")

PAPER = Rig()
kernels = st.integers(0, 15).map(lambda half: 2 * half + 1)
seeds = st.integers(0, 2**32 - 1)


def reference(frame, rig):
    """The paper's front end after removing the offset: onset, window and spectrum."""
    x = frame.astype(np.float64)
    offset = x[: rig.noise_samples].mean()
    x -= offset if frame.dtype.kind == "f" else offset.round()
    median = medfilt(abs(x), rig.median_kernel)
    fired = np.flatnonzero(median > rig.threshold_factor * median[: rig.noise_samples].max())
    if not len(fired):
        return None, None, None
    window = x[fired[0] :][: rig.window_samples]
    if len(window) < rig.window_samples:
        return fired[0], None, None
    return fired[0], window, abs(np.fft.rfft(np.hamming(len(window)) * window))[rig.bins]


def assert_matches_reference(pulse, frame, rig):
    onset, window, spectrum = reference(frame, rig)
    assert pulse.onset == onset
    if window is None:
        assert pulse.fault == (Fault.SILENT if onset is None else Fault.CUT_SHORT)
    elif pulse.fault != Fault.CLIPPED:
        np.testing.assert_allclose(pulse.window, window, rtol=1e-6, atol=1e-9 * abs(window).max())
        assert abs(pulse.spectrum - spectrum).max() <= 1e-5 * spectrum.max()


@st.composite
def rigs(draw):
    kernel, noise, window = draw(kernels), draw(st.integers(8, 400)), draw(st.integers(32, 1500))
    return Rig(
        sample_rate_hz=1e6,
        frame_us=noise + window + draw(st.integers(100, 600)),
        noise_us=noise,
        window_us=window,
        median_kernel=kernel,
        threshold_factor=draw(st.sampled_from([0.8, 1, 2.5, 5])),
        band_hz=(draw(st.sampled_from([0, 1e4])), draw(st.sampled_from([1e5, 3.3e5, 5e5, 1e6]))),
    )


@given(arrays(np.int16, st.integers(1, 400)), kernels)
def test_median_of_counts_equals_scipy(x, kernel):
    assert np.array_equal(median_abs(x, kernel), medfilt(abs(x.astype(float)), kernel))


@given(seeds, st.sampled_from([np.float32, np.float64]), kernels | st.just(255))
def test_median_of_floats_equals_scipy(seed, dtype, kernel):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rng.integers(1, 700)).astype(dtype)
    found = median_abs(x, kernel)
    assert found.dtype == dtype
    assert np.array_equal(found, medfilt(abs(x), kernel))


def test_median_of_the_lowest_count_does_not_wrap():
    assert median_abs(np.full(30, -32768, np.int16))[15] == 32768


@settings(max_examples=400)
@given(
    rigs(),
    seeds,
    st.sampled_from([0, 1, 20]),
    st.sampled_from([0, 3, -20000, 20000]),
    st.sampled_from(["<i2", ">i2", "<i4", "<f4", "<f8"]),
    st.sampled_from(["first", "last that fits", "too late", "anywhere"]),
)
def test_any_rig_matches_scipy(rig, seed, noise, offset, dtype, where):
    rng = np.random.default_rng(seed)
    last = rig.frame_samples - rig.window_samples
    arrival = {
        "first": rig.noise_samples,
        "last that fits": last,
        "too late": rng.integers(last + 1, rig.frame_samples),
        "anywhere": rng.integers(rig.noise_samples, last + 1),
    }[where]
    frame = (ringing(rig, rng, tone=0.2, noise=noise, arrival=arrival) + offset).astype(dtype)
    pulse = FrontEnd(rig).process(frame)
    if pulse.fault == Fault.ALREADY_SOUNDING:
        assert rig.noise_samples < 64  # too few samples to tell a level from chance
    else:
        assert_matches_reference(pulse, frame, rig)


@pytest.mark.parametrize("length", sorted({fft_length(n) for n in range(16, 4200, 3)}))
def test_spectrum_of_every_length_matches_numpy(length):
    rig = Rig(sample_rate_hz=1e6, window_us=length, gated=True)
    window = np.random.default_rng(length).normal(size=length)
    expected = abs(np.fft.rfft(np.hamming(length) * window))
    assert abs(FrontEnd(rig).process(window).spectrum - expected).max() < 2e-6 * expected.max()


@pytest.mark.parametrize("scale", [1e-30, 1e-4, 1e25])
def test_the_papers_rig_gives_3000_samples_and_385_bins_in_volts(scale):
    frame = ringing(PAPER, np.random.default_rng(0))
    pulse = FrontEnd(PAPER).process(frame, volts_per_count=scale)
    _, window, spectrum = reference(frame, PAPER)
    assert (len(pulse.window), len(pulse.spectrum)) == (3000, 385)
    np.testing.assert_allclose(pulse.window, scale * window, rtol=1e-6)
    np.testing.assert_allclose(pulse.spectrum, scale * spectrum, atol=1e-5 * scale * spectrum.max())
    assert pulse.peak_v == pytest.approx(scale * abs(window).max(), rel=1e-6, abs=0)
    assert pulse.noise_v == pytest.approx(scale * frame[:750].std(), rel=1e-6, abs=0)


def altered(index, value, dtype=np.int16):
    frame = ringing(PAPER, np.random.default_rng(1)).astype(dtype)
    frame[index] = value
    return frame


FAULTY = {
    "noise alone": (ringing(PAPER, np.random.default_rng(1), amplitude=0), Fault.SILENT),
    "flat": (np.full(17969, 0.3), Fault.SILENT),
    "empty": (np.zeros(0, np.int16), Fault.CUT_SHORT),
    "late": (ringing(PAPER, np.random.default_rng(1), arrival=16000), Fault.CUT_SHORT),
    "top count": (altered(2000, 32767), Fault.CLIPPED),
    "bottom count": (altered(2000, -32768), Fault.CLIPPED),
    "NaN in the noise": (altered(5, np.nan, np.float32), Fault.NOT_FINITE),
    "NaN past the noise": (altered(752, np.nan, np.float32), Fault.NOT_FINITE),
    "infinity in the window": (altered(4000, np.inf, np.float64), Fault.NOT_FINITE),
    "too large for float32": (altered(4000, 1e300, np.float64), Fault.NOT_FINITE),
    "NaN in the tail": (altered(5000, np.nan, np.float32), None),
    "clipped tail": (altered(5000, 32767), None),
    "bottom count before the onset": (altered(1000, -32768), None),
}


@pytest.mark.parametrize(("frame", "fault"), FAULTY.values(), ids=FAULTY)
def test_faults_are_named_and_a_beginning_never_contradicts_the_whole(frame, fault):
    front_end = FrontEnd(PAPER)
    whole = front_end.process(frame)
    assert whole.fault == fault
    assert (whole.window is None) == (fault is not None)
    for count in range(0, len(frame), 7):
        early = front_end.process(frame[:count])
        if early.fault is None:
            assert np.array_equal(early.spectrum, whole.spectrum)
        elif not early.fault.awaits_samples:
            assert early.fault == fault


def test_the_samples_up_to_the_windows_end_are_enough():
    frame, front_end = ringing(PAPER, np.random.default_rng(2)), FrontEnd(PAPER)
    end = front_end.process(frame).onset + 3000
    assert front_end.process(frame[:end]).fault is None
    assert front_end.process(frame[: end - 1]).fault == Fault.CUT_SHORT


@pytest.mark.parametrize("arrival", [400, 700, 742, 746, 749])
@pytest.mark.parametrize("amplitude", [200, 8000])
def test_a_wave_inside_the_noise_samples_is_already_sounding(arrival, amplitude):
    frame = ringing(PAPER, np.random.default_rng(3), arrival=arrival, amplitude=amplitude)
    assert FrontEnd(PAPER).process(frame).fault == Fault.ALREADY_SOUNDING


def test_a_stated_full_scale_is_touched_by_its_top_count():
    scale = 1 / 8192
    for count, fault in [(8190, None), (8191, Fault.CLIPPED), (-8191, Fault.CLIPPED)]:
        frame = altered(2000, count)
        assert FrontEnd(PAPER).process(frame, scale, 8191 * scale).fault == fault
        assert FrontEnd(Rig(full_scale_v=8191 * scale)).process(frame, scale).fault == fault


def test_a_batch_equals_its_frames_one_by_one():
    rng = np.random.default_rng(4)
    frames = np.stack([ringing(PAPER, rng, amplitude=a) for a in (500, 0, 9000, 40000)])
    scales, front_end = [1, 2, 3, 4], FrontEnd(PAPER)
    batch = front_end.process_batch(frames, scales)
    assert batch.faults == [None, Fault.SILENT, None, Fault.CLIPPED]
    for i in (0, 2):
        pulse = front_end.process(frames[i], scales[i])
        assert batch.onsets[i] == pulse.onset
        assert np.array_equal(batch.windows[i], pulse.window)
        assert np.array_equal(batch.spectra[i], pulse.spectrum)


def test_threads_may_share_a_front_end():
    rng, front_end = np.random.default_rng(5), FrontEnd(PAPER)
    frames = [ringing(PAPER, rng, tone=tone) for tone in np.linspace(0.05, 0.5, 8)] * 200
    with ThreadPoolExecutor(4) as pool:
        pulses = list(pool.map(front_end.process, frames))
    for frame, pulse in zip(frames, pulses, strict=True):
        assert np.array_equal(pulse.spectrum, front_end.process(frame).spectrum)


@pytest.mark.parametrize("frame", [np.zeros((2, 9000)), np.zeros(9000, complex), "text"])
def test_what_is_no_frame_is_refused(frame):
    with pytest.raises(LasearError):
        FrontEnd(PAPER).process(frame)


@pytest.mark.parametrize(
    ("name", "most_faulted"),
    [("plant_clicks", 0.02), ("impact_echo", 0.05), ("pencil_break", 0.01)],
)
def test_real_pulses_match_scipy_and_few_are_faulted(name, most_faulted):
    rig, waves = Rig.load(shared(f"data/{name}.toml")), np.load(shared(f"data/{name}.npz"))["waves"]
    pulses = list(map(FrontEnd(rig).process, waves))
    assert np.mean([pulse.fault is not None for pulse in pulses]) <= most_faulted
    for frame, pulse in zip(waves, pulses, strict=True):
        if pulse.fault != Fault.ALREADY_SOUNDING:
            assert_matches_reference(pulse, frame, rig)
