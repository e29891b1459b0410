import csv

import h5py
import numpy as np
import pytest
import scipy.io

from helpers import json_of, refusal
from importing import Contents, imported
from lasear import Frame, Recording, Rig, Tags
from lasear_host import converting

RIG = Rig(sample_rate_hz=625_000.5, noise_us=20, full_scale_v=2.5)
SUFFIXES = [".npz", ".mat", ".h5", ".csv"]
COUNTS = np.random.default_rng(0).integers(-32768, 32768, (5, 33)).astype(np.int16)
PLAIN = [
    (Tags(specimen="s", hole="01", pulse=i, label="fat", simulated=True), Frame(row, 0.1 + i / 3))
    for i, row in enumerate(COUNTS)
]
AWKWARD = [
    (
        Tags(specimen="=1+1", hole="'=a", pulse=0, label='@é, "x"\n;', day="-1"),
        Frame(COUNTS[0], 0.1, 3),
    ),
    (
        Tags(
            specimen="豚",
            hole="1",
            pulse=4,
            time_s=1.7e9 + 0.1,
            simulated=True,
            meta={"a": [1, "b"]},
        ),
        Frame(np.float32([0.1, np.nan, np.inf, 1e-30])),
    ),
    (Tags(specimen="豚", hole="1", pulse=5, discarded=True), Frame(np.float64([0.1, 1 / 3]))),
    (Tags(specimen="豚", hole="1", pulse=6), Frame(COUNTS[0, :0])),
]


def recorded(path, pulses):
    with Recording.create(path, RIG) as recording:
        for tags, frame in pulses:
            recording.append(tags, frame)
    return path


def exactly(frame):
    return frame.samples.dtype, frame.samples.tobytes(), frame.volts_per_count, frame.full_scale_v


@pytest.mark.parametrize("pulses", [PLAIN, PLAIN[:1], AWKWARD], ids=["plain", "one", "awkward"])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_round_trip_loses_nothing(suffix, pulses, tmp_path):
    source = recorded(tmp_path / "source.pulses", pulses)
    out = tmp_path / f"out{suffix}"
    assert json_of("convert", source, out)["simulated"]
    original, again = Contents(source), imported(tmp_path, out)
    assert (again.rig, again.unit, again.tags) == (RIG, "V", original.tags)
    assert list(map(exactly, again.frames)) == list(map(exactly, original.frames))


@pytest.mark.parametrize(
    ("suffix", "load"),
    [
        (".npz", np.load),
        (".h5", h5py.File),
        (".mat", lambda p: scipy.io.loadmat(p, squeeze_me=True)),
    ],
)
def test_other_programs_read_the_exchange_layout(suffix, load, tmp_path, monkeypatch):
    monkeypatch.setattr(converting, "_BLOCK_BYTES", 2 * COUNTS[0].nbytes)
    json_of("convert", recorded(tmp_path / "a.pulses", PLAIN), out := tmp_path / f"out{suffix}")
    arrays = load(out)
    np.testing.assert_array_equal(arrays["waves"], COUNTS, strict=True)
    np.testing.assert_array_equal(arrays["volts_per_count"], 0.1 + np.arange(5) / 3)
    assert np.array(arrays["sample_rate_hz"]) == RIG.sample_rate_hz
    assert np.array(arrays["simulated"])
    assert np.array(arrays["label"]).astype(str).tolist() == ["fat"] * 5


def test_a_spreadsheet_meets_no_formula(tmp_path):
    json_of("convert", recorded(tmp_path / "a.pulses", AWKWARD), out := tmp_path / "out.csv")
    with out.open(encoding="utf-8-sig", newline="") as file:
        row = next(csv.DictReader(file))
    assert [row[name][:2] for name in ("specimen", "label", "day")] == ["'=", "'@", "'-"]


def test_nothing_is_overwritten_unasked(tmp_path):
    source = recorded(tmp_path / "a.pulses", PLAIN)
    (out := tmp_path / "out.npz").write_text("mine")
    assert "--force" in refusal("convert", source, out)
    assert ".h5" in refusal("convert", source, tmp_path / "out.xlsx")
    assert out.read_text() == "mine"
    assert json_of("convert", source, out, "--force")["pulses"] == 5
