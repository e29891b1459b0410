"""A serial digitizer that a test drives by hand, and every way in which its link can fail.

with Digitizer(tmp_path, rig) as device:     # then open `device.url`, here or in a process
    device.fire(samples)
    FAULTS["flipped byte"].inject(device, samples)
"""

import random
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from lasear.emulators.serial import PseudoTerminal
from lasear.frame import Frame
from lasear.recording import Recording, Tags
from lasear.sources import Finished, LinkChange, LinkEvent
from lasear.sources.protocol import KEEP_ALIVE_S, Encoder


class Digitizer:
    """Sends keep-alives by itself, and passes for a live device unless given `flags`.

    With no reader, what it sends is lost, as on a real line. With one, `fire` returns when the port
    has taken the frame; so a test that also reads must keep frames under 4 kB or fire in a thread.
    """

    def __init__(self, folder, rig, flags=0):
        self._link = folder / "ttyLASEAR"  # stable, as in /dev/serial/by-id
        self.url = f"serial:{self._link}"
        self.encoder = Encoder(rig.sample_rate_hz, flags)
        self.stalled = False
        self._rig = rig
        self._terminal = None
        self._lock = threading.RLock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_alive, daemon=True)

    def __enter__(self):
        self.replug()
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._thread.join()
        self.unplug()

    def fire(self, samples, volts_per_count=1.0, full_scale_v=None, *, tags=None, spoil=None):
        """Send a frame. `spoil` maps its bytes to those that arrive."""
        with self._lock:
            frame = Frame(samples, volts_per_count, full_scale_v)
            data = b"".join(self.encoder.frame(frame, tags))
            self.send(spoil(data) if spoil else data)

    def send(self, data):
        with self._lock, suppress(BrokenPipeError):
            if self._terminal and not self.stalled:
                self._terminal.write(data)

    def lose_trigger(self):
        with self._lock:
            self.encoder.triggers += 1

    def reset(self):
        with self._lock:
            self.encoder = Encoder(self._rig.sample_rate_hz, self.encoder.flags)
            self.send(self.encoder.keep_alive())

    def unplug(self):
        with self._lock:
            if self._terminal:
                self._link.unlink()
                self._terminal.close()
                self._terminal = None

    def replug(self):
        with self._lock:
            self._terminal = PseudoTerminal()
            self._link.symlink_to(self._terminal.path)

    def stall(self):
        self.stalled = True

    def resume(self):
        self.stalled = False

    def change_rate(self):
        self.encoder.sample_rate_hz = self._rig.sample_rate_hz / 2

    def restore_rate(self):
        self.encoder.sample_rate_hz = self._rig.sample_rate_hz

    def _keep_alive(self):
        while not self._closing.wait(KEEP_ALIVE_S / 2):
            with self._lock:
                self.send(self.encoder.keep_alive())


# Each spoils a frame at byte `at`. 200 lies in the first chunk, and -200 in the frame's tail.
def flip(at=200):
    return lambda data: data[:at] + bytes([data[at] ^ 0x10]) + data[at:][1:]


def drop(at=200, count=7):
    return lambda data: data[:at] + data[at:][count:]


def insert(at=200, count=7):
    return lambda data: data[:at] + random.Random(0).randbytes(count) + data[at:]


class LinkFault(NamedTuple):
    change: LinkChange  # what the source reports first
    inject: Callable  # (device, samples)
    repair: Callable | None = None  # (device), where the fault lasts; RECONNECTED then follows


def _firing(spoil):
    return lambda device, samples: device.fire(samples, spoil=spoil)


FAULTS = {
    "flipped byte": LinkFault(LinkChange.CRC, _firing(flip())),
    "dropped bytes": LinkFault(LinkChange.CRC, _firing(drop())),
    "inserted bytes": LinkFault(LinkChange.CRC, _firing(insert())),
    "damaged tail": LinkFault(LinkChange.CRC, _firing(flip(-10))),
    "garbage between frames": LinkFault(LinkChange.GARBAGE, _firing(insert(0, 100))),
    "repeated frame": LinkFault(LinkChange.REPEATED, _firing(lambda data: data * 2)),
    "skipped frame": LinkFault(LinkChange.SKIPPED, _firing(lambda data: b"")),
    "lost trigger": LinkFault(LinkChange.LOST_TRIGGER, lambda device, _: device.lose_trigger()),
    "device reset": LinkFault(LinkChange.RESET, lambda device, _: device.reset()),
    "unplugged": LinkFault(
        LinkChange.UNPLUGGED, lambda device, _: device.unplug(), Digitizer.replug
    ),
    "stalled": LinkFault(LinkChange.STALLED, lambda device, _: device.stall(), Digitizer.resume),
    "changed rate": LinkFault(
        LinkChange.RATE_CHANGED, lambda device, _: device.change_rate(), Digitizer.restore_rate
    ),
}


def read_until(source, wanted, within_s=30):
    """The source's events up to the first for which `wanted` is true."""
    events, deadline_s = [], time.monotonic() + within_s
    while not events or not wanted(events[-1]):
        assert time.monotonic() < deadline_s, events[-5:]
        if (event := source.read(0.05)) is not None:
            events.append(event)
    return events


def changes(events):
    return [event.change for event in events if isinstance(event, LinkEvent)]


def finished(events):
    return [event for event in events if isinstance(event, Finished)]


def is_a(kind):
    """For `read_until`: an event of this class, or a link event with this change."""
    if isinstance(kind, LinkChange):
        return lambda event: changes([event]) == [kind]
    return lambda event: isinstance(event, kind)


def write_recording(path, rig, frames, **tags):
    """A recording of one hole, from frames or bare samples."""
    with Recording.create(path, rig) as recording:
        for pulse, frame in enumerate(frames):
            recording.append(
                Tags(**{"specimen": "s1", "hole": "1", "pulse": pulse, "label": "bone"} | tags),
                frame if isinstance(frame, Frame) else Frame(frame),
            )
    return path
