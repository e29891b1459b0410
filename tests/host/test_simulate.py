import subprocess
import sys
from collections import Counter
from itertools import groupby

import numpy as np
import pytest
from scipy import signal

from helpers import json_of, refusal
from lasear import Recording
from lasear_host.dataset import Dataset
from lasear_host.simulate import RIG, TISSUES, Simulation

US = RIG.sample_rate_hz / 1e6


def gated(simulation):
    return Dataset.gate(RIG, simulation, len(simulation))


def volts(frame):
    return (frame.samples - frame.samples[: RIG.noise_samples].mean()) * frame.volts_per_count


def by_place(simulation):
    return {(tags.specimen, tags.hole, tags.pulse): frame.samples for tags, frame in simulation}


def fingerprints(data):
    """For each class: its count, then the medians of onset, peak, and the three bands' levels."""
    bands = np.add.reduceat(data.spectra, [0, 128, 256], axis=1) / 128
    table = np.column_stack([data.onsets, data.peaks_v, bands])
    return {
        name: [rows.sum(), *np.median(table[rows], axis=0)]
        for i, name in enumerate(data.classes)
        if (rows := data.usable & (data.labels == i)).any()
    }


@pytest.fixture(scope="module")
def ordinary():
    return gated(Simulation(10, 2, 40))


@pytest.fixture(scope="module")
def foreign():
    return gated(Simulation(5, 1, 10, foreign=True))


@pytest.fixture(scope="module")
def layered():
    return gated(Simulation(10, 1, 30, layered=True))


# By class: usable pulses, onset, peak, and the low, mid and high bands.
FROZEN = {
    "ordinary": {
        "fat": [800, 1338, 1.946, 35.98, 7.315, 0.532],
        "hard_bone": [800, 1342, 3.89, 42.84, 8.406, 0.6524],
        "muscle": [800, 1289, 2.356, 42.23, 8.427, 0.6133],
        "skin": [800, 1306, 2.714, 37.23, 8.186, 0.6482],
        "soft_bone": [800, 1314, 3.236, 53.5, 9.112, 0.6633],
    },
    "layered": {
        "fat": [157, 1348, 2.218, 41.64, 8.955, 0.6353],
        "hard_bone": [432, 1330, 4.201, 46.92, 9.482, 0.7569],
        "muscle": [161, 1261, 2.561, 44.64, 9.714, 0.7375],
        "soft_bone": [150, 1307, 3.331, 49.99, 9.434, 0.6932],
    },
    "foreign": {
        "air": [50, 1391, 0.0943, 0.5894, 0.4641, 0.1133],
        "gain_down": [50, 1297, 0.7135, 11.5, 1.729, 0.1281],
        "gain_up": [42, 1302.5, 14.81, 244.2, 47.92, 3.564],
        "loose_cable": [31, 1320, 2.496, 31.27, 6.998, 1.31],
        "metal": [50, 1174.5, 3.308, 5.545, 1.667, 0.2093],
        "water": [50, 1140.5, 4.404, 93.98, 28.69, 2.06],
    },
}


@pytest.mark.parametrize("name", FROZEN)
def test_the_output_is_as_it_was_calibrated(name, request):
    """After any change that moves these, `make calibration` must pass again."""
    found = fingerprints(request.getfixturevalue(name))
    # FFTs round differently from one processor to the next, which can move a count or an onset.
    assert found == {label: pytest.approx(row, rel=2e-3) for label, row in FROZEN[name].items()}


def test_a_soft_bone_pulse_looks_like_the_papers_figure():
    frames = [volts(f) for tags, f in Simulation(10, 1, 6) if tags.label == "soft_bone"]
    peak = np.median(np.abs(frames).max(axis=1))
    envelope = np.median(np.abs(signal.hilbert(frames)), axis=0)

    def loudest(start_us, end_us):
        return envelope[int(start_us * US) : int(end_us * US)].max()

    assert 2.3 < peak < 3.7
    assert np.median(np.abs(frames)[:, : int(140 * US)].max(axis=1)) < 0.005 * peak
    assert 160 < np.argmax(envelope > 0.05 * peak) / US < 170
    assert loudest(310, 340) < 0.4 * loudest(165, 200)
    ring = int(340 * US)
    assert 385 < (ring + envelope[ring:].argmax()) / US < 420 and 2 < loudest(340, 650) < 3
    assert 0.01 * peak < loudest(650, 1000) < 0.1 * peak
    assert loudest(1500, 2200) < 0.005 * peak


def test_its_spectrum_has_the_papers_peaks(ordinary):
    rows = ordinary.labels == ordinary.classes.index("soft_bone")
    spectrum = ordinary.spectra[rows].mean(axis=0)
    khz = np.arange(len(spectrum)) * RIG.bin_hz / 1e3
    peaks = signal.find_peaks(spectrum, prominence=0.025 * spectrum.max())[0]
    assert khz[peaks] == pytest.approx([25, 62, 190, 350], rel=0.05)
    assert khz[spectrum.argmax()] == pytest.approx(62, abs=2)
    assert spectrum[khz > 500].max() < 0.03 * spectrum.max()


def test_no_ordinary_pulse_is_faulted_or_comes_near_full_scale(ordinary, layered):
    assert not ordinary.rejected and not layered.rejected
    assert ordinary.peaks_v.max() < 0.7 * RIG.full_scale_v


def test_the_noise_floor_does_not_know_the_tissue(ordinary):
    floors = np.bincount(ordinary.labels, ordinary.noises_v) / np.bincount(ordinary.labels)
    assert floors.max() / floors.min() < 1.005


def test_a_pulse_does_not_depend_on_the_sizes_asked_for():
    small, large = by_place(Simulation(1, 1, 18, seed=3)), by_place(Simulation(2, 2, 35, seed=3))
    for place, samples in small.items():
        # A row's FFT may round differently with other rows beside it.
        assert np.abs(samples - large[place].astype(int)).max() <= 1


def test_a_seed_repeats_and_another_gives_other_specimens_of_the_same_tissues(ordinary):
    first, again = by_place(Simulation(1, 1, 3)), by_place(Simulation(1, 1, 3))
    assert all(np.array_equal(first[place], again[place]) for place in first)
    other = gated(Simulation(10, 1, 20, seed=1))
    assert not set(other.specimens) & set(ordinary.specimens)

    def centres(data):
        return np.array([np.log(data.spectra[data.labels == i]).mean(axis=0) for i in range(5)])

    distances = np.linalg.norm(centres(other)[:, None] - centres(ordinary), axis=2)
    assert distances.min() > 0
    assert distances.diagonal().mean() < 0.5 * distances[~np.eye(5, dtype=bool)].mean()


@pytest.mark.parametrize("pulses", [2, 3, 10, 41])
def test_a_layered_hole_is_bone_and_then_one_other_tissue(pulses):
    boundaries, lower = set(), Counter()
    tagged = (tags for tags, _ in Simulation(2, 2, pulses, layered=True))
    for _, hole in groupby(tagged, lambda tags: (tags.specimen, tags.hole)):
        labels = [tags.label for tags in hole]
        boundary = labels.count("hard_bone")
        assert labels == ["hard_bone"] * boundary + [labels[-1]] * (pulses - boundary)
        assert 0.25 <= boundary / pulses <= 0.75
        boundaries.add(boundary)
        lower[labels[-1]] += 1
    assert lower == {"soft_bone": 4, "muscle": 4, "fat": 4}
    assert len(boundaries) >= pulses // 8


def test_the_sound_changes_at_the_first_pulse_with_the_lower_label(layered):
    """Bone's burst dies away soonest, so the level of its end against its start tells the layer."""
    start, _, end = np.split(layered.windows[:, : int(180 * US)], [int(40 * US), int(90 * US)], 1)
    late = np.log(end.std(axis=1) / start.std(axis=1))
    boundaries = np.flatnonzero((np.diff(layered.labels) != 0) & (np.diff(layered.holes) == 0)) + 1
    far_above, above, first, below = (late[boundaries + step].mean() for step in (-5, -1, 0, 5))
    assert below - far_above > 0.3
    assert abs(above - far_above) < 0.3 * (below - far_above) < first - far_above


def test_a_changed_gain_moves_the_sound_and_the_noise_by_12_db_or_more(ordinary, foreign):
    for label, sign in (("gain_up", 1), ("gain_down", -1)):
        rows = foreign.labels == foreign.classes.index(label)
        for levels, least_db in (("peaks_v", 11), ("noises_v", 9)):  # the digitizer's noise stays
            ratio = np.median(getattr(foreign, levels)[rows]) / np.median(getattr(ordinary, levels))
            assert sign * 20 * np.log10(ratio) > least_db


def test_no_specimen_name_is_shared_between_the_sets(ordinary, layered, foreign):
    names = [name for data in (ordinary, layered, foreign) for name in set(data.specimens)]
    assert len(set(names)) == len(names) == 50 + 30 + 30


def test_the_command_writes_marked_counts_with_their_scale(tmp_path):
    path = tmp_path / "new" / "set.pulses"
    sizes = ["--specimens", 2, "--holes", 2, "--pulses", 3, "--seed", 7]
    assert json_of("simulate", path, *sizes)["pulses"] == 60
    with Recording.open(path) as recording:
        assert recording.rig == RIG
        for stored, (tags, frame) in zip(recording.pulses(), Simulation(2, 2, 3, 7), strict=True):
            assert stored.tags == tags and tags.simulated and tags.label in TISSUES
            assert stored.frame.samples.dtype == np.int16 and len(frame.samples) == 17_969
            assert np.array_equal(stored.frame.samples, frame.samples)
            assert stored.frame.full_scale_v == pytest.approx(32767 * stored.frame.volts_per_count)
    assert "--force" in refusal("simulate", path, *sizes)


def test_the_default_size_is_the_papers():
    assert len(Simulation()) == 25_000


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--pulses", 0], "--pulses"),
        (["--layered", "--pulses", 1], "each layer"),
        (["--layered", "--foreign"], "one of them"),
        (["--specimens", 10**9], "past the limit"),
    ],
)
def test_an_impossible_request_is_refused_and_leaves_nothing(options, cause, tmp_path):
    assert cause in refusal("simulate", tmp_path / "set.pulses", *options)
    assert not list(tmp_path.iterdir())


def test_simulating_and_auditing_load_no_training_library():
    code = (
        "import sys, lasear_host.simulate, lasear_host.audit;"
        "sys.exit('torch' in sys.modules or 'sklearn' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
