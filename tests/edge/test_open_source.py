"""URLs, replay, a lab's own scheme, and the thread that keeps a blocking driver off the loop."""

import queue
from contextlib import closing

import numpy as np
import pytest

from lasear.errors import LasearError
from lasear.frame import Frame
from lasear.rig import Rig
from lasear.sources import Beginning, End, Finished, LinkChange, Origin, open_source
from lasear.sources.threaded import ThreadedSource
from link_faults import changes, finished, is_a, read_until, write_recording

RIG = Rig()
SAMPLES = np.arange(30, dtype=np.int16).reshape(3, 10)


class Scripted(ThreadedSource):
    """Yields what is put in `script`, and hangs in between."""

    def __init__(self, url, rig):
        self.script = queue.Queue()
        super().__init__(url)

    def capture(self):
        yield None
        while True:
            yield self.script.get()

    def close(self):
        self._closing.set()
        self.script.put(None)
        super().close()


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("/dev/ttyACM0", "none of redpitaya:, replay:, serial:, spectrum:"),
        ("serial:", "no address"),
        ("serial:absent?baud=fast", "Expected `int`"),
        ("serial:absent?buad=9600", "unknown field `buad`; it takes baud, stall_ms"),
        ("replay:absent?rate=0", "> 0"),
        ("replay:absent", "no recording at absent"),
        ("replay:~absent/d", "no recording at ~absent/d"),
        ("redpitaya://127.0.0.1:port", "not HOST or HOST:PORT"),
    ],
)
def test_a_bad_url_is_refused(url, message):
    with pytest.raises(LasearError, match=message):
        open_source(url, RIG)


def test_replay_gives_each_pulse_with_its_truth_and_ends(tmp_path):
    data = write_recording(tmp_path / "Day 1 #2.pulses", RIG, SAMPLES, simulated=True)
    with closing(open_source(f"replay://{data}", RIG)) as source:
        assert (source.origin, source.simulated) == (Origin.REPLAYED, True)
        *pulses, end = (source.read(0) for _ in range(4))
    assert np.array_equal([event.frame.samples for event in pulses], SAMPLES)
    assert [event.tags.pulse for event in pulses] == [0, 1, 2]
    assert end == End()
    with pytest.raises(LasearError, match="sample rate"):
        open_source(f"replay:{data}", Rig(sample_rate_hz=1e6))


def test_a_paced_replay_keeps_a_pulse_until_it_is_due(tmp_path):
    data = write_recording(tmp_path / "d.pulses", RIG, SAMPLES)
    with closing(open_source(f"replay:{data}?rate=0.0001", RIG)) as source:
        assert isinstance(source.read(0), Finished)
        assert source.read(0.01) is None


def test_a_lab_adds_a_scheme_with_an_entry_point(tmp_path, monkeypatch):
    (tmp_path / "our_scope.py").write_text("def connect(url, rig): return url, rig")
    (info := tmp_path / "our_scope-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: our_scope\nVersion: 1")
    (info / "entry_points.txt").write_text("[lasear.sources]\nscope = our_scope:connect")
    monkeypatch.syspath_prepend(tmp_path)
    assert open_source("scope:7", RIG) == ("scope:7", RIG)


def test_a_driver_that_hangs_is_a_stall_and_its_frame_is_not_finished_twice():
    with closing(Scripted("the scope", RIG)) as source:
        source.script.put(Beginning(Frame(SAMPLES[0, :4]), 1.0))
        events = read_until(source, is_a(Finished))
        assert not source.connected
        source.script.put(Finished(Frame(SAMPLES[0]), 1.0))
        source.script.put(Finished(Frame(SAMPLES[1]), 2.0))
        events += read_until(source, is_a(Finished))
    assert changes(events) == [LinkChange.STALLED, LinkChange.RECONNECTED]
    assert [
        (event.heard_s, len(event.frame.samples), event.damage) for event in finished(events)
    ] == [
        (1.0, 4, LinkChange.STALLED),
        (2.0, 10, None),
    ]
