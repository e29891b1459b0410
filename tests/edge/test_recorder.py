import os
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from helpers import json_of
from lasear import recorder as recorder_module
from lasear.errors import LasearError
from lasear.frame import Frame
from lasear.recorder import Recorder
from lasear.recording import LogEntry, Recording, Tags
from lasear.rig import Rig

# Forks a writer for each path it is given, so that a hundred of them pay for one start of Python.
# A writer notes when it hands over each pulse; after its kill, this prints when that came.
KILLER = """
import os, signal, sys, time
import numpy as np
from lasear.frame import Frame
from lasear.recorder import Recorder
from lasear.recording import LogEntry, Recording, Tags
from lasear.rig import Rig

def write(path, begun):
    given = open(path + ".given", "wb", 0)
    with Recorder(Recording.begin(path, Rig())) as recorder:
        os.write(begun, b"!")
        for n in range(6000):
            entry = LogEntry("decision", 0.0, {}, n + 1)
            frame = Frame(np.full(3000, n, np.int16))
            recorder.add(Tags(specimen="s", hole="1", pulse=n), frame, [entry])
            given.write(b"%f " % time.monotonic())
            time.sleep(0.02)

for path, life_s in zip(sys.argv[1::2], sys.argv[2::2]):
    ready, begun = os.pipe()
    if not (writer := os.fork()):
        write(path, begun)
        os._exit(1)
    os.close(begun)
    os.read(ready, 1)
    time.sleep(float(life_s))
    print(time.monotonic(), flush=True)
    os.kill(writer, signal.SIGKILL)
    assert os.waitpid(writer, 0)[1] == signal.SIGKILL
"""


def pulse(n):
    return Tags(specimen="s", hole="1", pulse=n), Frame(np.full(3000, n, np.int16))


def assert_no_gap(path):
    """Returns the number of pulses."""
    with Recording.open(path) as recording:
        kept = [(p.tags.pulse, *set(p.frame.samples.tolist())) for p in recording.pulses()]
    assert kept == [(n, n) for n in range(len(kept))]
    return len(kept)


def test_a_hundred_kills_each_lose_at_most_the_last_second(tmp_path):
    seeded = random.Random(0)
    lives_s = {tmp_path / f"{n}.pulses": seeded.uniform(0, 1.6) for n in range(100)}

    def kill_each(paths):
        words = [str(word) for path in paths for word in (path, lives_s[path])]
        times = subprocess.check_output([sys.executable, "-c", KILLER, *words]).split()
        return zip(paths, map(float, times), strict=True)

    with ThreadPoolExecutor(10) as killers:
        shares = killers.map(kill_each, [list(lives_s)[n::10] for n in range(10)])
        killed_s = dict(kill for share in shares for kill in share)

    owed_in_all = 0
    for path in lives_s:
        given_s = path.with_suffix(".pulses.given").read_text().split()
        owed = sum(float(time_s) < killed_s[path] - 1 for time_s in given_s)
        kept = json_of("info", path)["pulses"]
        assert {p.suffix for p in tmp_path.glob(f"{path.name}*")} == {".pulses", ".given"}
        assert assert_no_gap(path) == kept >= owed
        with Recording.open(path) as recording:
            assert [e.pulse_id for _, e in recording.entries()] == list(range(1, kept + 1))
        owed_in_all += owed
    assert owed_in_all > 100


def test_a_clean_close_keeps_everything_in_one_file(tmp_path):
    path = tmp_path / "run.pulses"
    with Recorder(Recording.begin(path, Rig())) as recorder:
        recorder.log(LogEntry("settings", 0.0))
        for n in range(50):
            recorder.add(*pulse(n), [LogEntry("decision", 1.0, {}, n + 1)])
    assert list(tmp_path.iterdir()) == [path]
    assert assert_no_gap(path) == 50
    with Recording.open(path) as recording:
        assert [e.pulse_id for _, e in recording.entries()] == [None, *range(1, 51)]


def test_a_stuck_disk_never_blocks_and_ends_the_recording_without_a_gap(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder_module, "BACKLOG_BYTES", 1 << 20)
    recording, unstuck = Recording.begin(tmp_path / "run.pulses", Rig()), threading.Event()
    append = recording.append
    monkeypatch.setattr(recording, "append", lambda *pulse: unstuck.wait(60) and append(*pulse))
    with pytest.raises(LasearError, match="fell 1 MB behind"), Recorder(recording) as recorder:
        for n in range(1000):
            recorder.add(*pulse(n))
            if recorder.failure:
                unstuck.set()
    assert 100 < assert_no_gap(tmp_path / "run.pulses") < 200


def test_at_real_time_priority_the_writer_runs_just_below_its_caller(tmp_path, monkeypatch):
    lowered = []
    monkeypatch.setattr(os, "sched_getparam", lambda _: os.sched_param(40))
    monkeypatch.setattr(os, "sched_setparam", lambda _, to: lowered.append(to.sched_priority))
    with Recorder(Recording.begin(tmp_path / "run.pulses", Rig())):
        pass
    assert lowered == [39]
