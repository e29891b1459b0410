import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lasear import Frame, LasearError, Recording, Rig, Tags
from lasear.recording import LogEntry, holes
from lasear.rig import fft_length


def fill(recording, count=12):
    rng = np.random.default_rng(0)
    for i in range(count):
        tags = Tags(specimen="s", hole=str(i // 4), pulse=i % 4, label="fat", meta={"mj": i})
        pulse_id = recording.append(tags, Frame(rng.integers(-99, 99, 3000, np.int16), 0.25))
        recording.log(LogEntry("decision", i, {"permit": True}, pulse_id))


def contents(path):
    with Recording.open(path) as recording:
        pulses = [
            (pulse.tags, pulse.frame.samples.tobytes(), pulse.frame.volts_per_count)
            for pulse in recording.pulses()
        ]
        return recording.rig, pulses, list(recording.entries())


@pytest.fixture
def path(tmp_path):
    with Recording.create(tmp_path / "a b#?.pulses", Rig()) as recording:
        fill(recording)
    return tmp_path / "a b#?.pulses"


@pytest.mark.parametrize("dtype", ["i1", "u2", "<i2", ">i2", "i4", "f4", "f8"])
def test_frames_come_back_as_they_went_in(tmp_path, dtype):
    samples = np.random.default_rng(0).uniform(0, 120, 200).astype(dtype)[::2]
    tags = Tags(specimen="é'; --", hole="1", pulse=0, simulated=True)
    with Recording.create(tmp_path / "r", Rig()) as recording:
        recording.append(tags, Frame(samples, np.float32(0.5), 2))
    with Recording.open(tmp_path / "r") as recording:
        pulse = recording.pulse(1)
    assert pulse.frame.samples.dtype.name == samples.dtype.name
    assert np.array_equal(pulse.frame.samples, samples)
    assert (pulse.tags, pulse.frame.volts_per_count, pulse.frame.full_scale_v) == (tags, 0.5, 2)


def test_pulses_group_into_holes(path):
    with Recording.open(path) as recording:
        assert [len(hole) for hole in holes(recording.tags())] == [4, 4, 4]


def test_a_failed_write_leaves_things_as_they_were(path):
    before = contents(path)
    for opened in (Recording.create(path, Rig(), overwrite=True), Recording.open(path, write=True)):
        with pytest.raises(KeyboardInterrupt), opened as recording:
            fill(recording)
            raise KeyboardInterrupt
    with pytest.raises(LasearError, match="exists"), Recording.create(path, Rig()):
        pass
    assert contents(path) == before
    assert list(path.parent.iterdir()) == [path]


def test_a_changed_byte_is_refused_or_changes_nothing(path):
    whole, before, refused = path.read_bytes(), contents(path), 0
    used = np.flatnonzero(np.frombuffer(whole, np.uint8))
    rng = np.random.default_rng(0)
    for at in [*range(110), *rng.choice(used[used < 70_000], 400), *rng.choice(used, 50)]:
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        try:
            assert contents(path) == before, at
        except LasearError:
            refused += 1
    assert refused > 200


@pytest.mark.parametrize("lost", [1, 100, 8192, 50_000])
def test_a_truncated_recording_is_refused(path, lost):
    path.write_bytes(path.read_bytes()[:-lost])
    with pytest.raises(LasearError, match="truncated"):
        contents(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("PRAGMA user_version = 99", "upgrade lasear"),
        ("PRAGMA application_id = 0", "not a recording"),
        ("DELETE FROM frames WHERE id = 5", "row 5 of its frames is missing"),
        ("DELETE FROM frames WHERE id = 12", "damaged"),
        ("DELETE FROM log WHERE id = 5", "damaged"),
        ("UPDATE tags SET body = replace(body, 'fat', 'bone') WHERE id = 3", "pulse 3"),
    ],
)
def test_an_edited_recording_is_refused(path, change, message):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(change)
    with pytest.raises(LasearError, match=message):
        contents(path)


def test_a_live_recording_is_readable_and_ends_as_one_file(tmp_path):
    with Recording.begin(tmp_path / "r", Rig()) as live:
        Recording.open(tmp_path / "r").close()  # a reader that comes and goes first
        fill(live, 3)
        live.commit()
        assert len(contents(tmp_path / "r")[1]) == 3
        with pytest.raises(LasearError, match="in use"):
            Recording.begin(tmp_path / "r", Rig(), overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["r"]


def test_a_side_file_that_outlived_its_recording_never_enters_a_new_one(tmp_path):
    path, side = tmp_path / "r", tmp_path / "r-wal"
    with Recording.begin(path, Rig()) as live:
        fill(live)
        live.commit()
        left_by_a_kill = side.read_bytes()
    path.unlink()
    side.write_bytes(left_by_a_kill)
    with pytest.raises(LasearError, match="r-wal holds the last writes"):
        Recording.begin(path, Rig())
    assert side.read_bytes() == left_by_a_kill
    with Recording.create(path, Rig(), overwrite=True) as recording:
        fill(recording, 2)
    assert len(contents(path)[1]) == 2


@given(st.integers(1, 20_000))
def test_a_window_is_rounded_to_the_nearest_length_of_twos_threes_and_fives(samples):
    lengths = [2**i * 3**j * 5**k for i in range(16) for j in range(10) for k in range(7)]
    assert fft_length(samples) == min(sorted(lengths), key=lambda n: abs(n - samples))


@pytest.mark.parametrize(
    "text", ["window_us = -1", "windw_us = 3", "median_kernel = 4", "band_hz = [5, 1]", "= 3"]
)
def test_a_bad_rig_file_is_refused(tmp_path, text):
    (tmp_path / "rig.toml").write_text(text)
    with pytest.raises(LasearError, match="rig"):
        Rig.load(tmp_path / "rig.toml")
