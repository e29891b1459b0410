"""A recording's pulses and their pace, for replay and the emulators."""

import math
import time
from collections.abc import Iterator
from itertools import count

from lasear.errors import LasearError
from lasear.frame import Frame
from lasear.recording import Recording, Tags

LEAD_S = 0.1  # an emulator's reader opens its other parts in this time, so no pulse waits for that


class Playback:
    """Each pulse once it is due. One that is taken late delays the rest, so none is lost."""

    def __init__(
        self,
        recording: Recording,
        rate_hz: float = math.inf,
        loop: bool = False,
        lead_s: float = 0.0,
    ) -> None:
        kept = [tags.simulated for _, tags in recording.tags() if not tags.discarded]
        if not kept:
            raise LasearError(f"{recording.path} has no pulses to play")
        if recording.rig.gated:
            raise LasearError(
                f"{recording.path} holds windows that were already cut out, not a digitizer's "
                "frames; use `lasear classify` on it"
            )
        self.rig = recording.rig
        self.simulated = any(kept)
        self.total = None if loop else len(kept)
        self.taken = 0
        self.late = 0  # taken more than a pulse interval late: a real device might have lost them
        self._interval_s = 1 / rate_hz
        self._lead_s = lead_s
        self._pulses = _pulses(recording, loop)
        self._next = next(self._pulses, None)
        self.restart_clock()

    @property
    def finished(self) -> bool:
        return self._next is None

    def restart_clock(self) -> None:
        self._due_s = time.monotonic() + self._lead_s

    def wait_s(self) -> float:
        """The time until the next pulse is due."""
        return max(self._due_s - time.monotonic(), 0.0)

    def take(self) -> tuple[Frame, Tags]:
        assert self._next is not None
        self._due_s += self._interval_s
        if self._due_s < time.monotonic():
            self.late += 1
            self._due_s = time.monotonic() + self._interval_s
        self.taken += 1
        pulse, self._next = self._next, next(self._pulses, None)
        return pulse


def _pulses(recording: Recording, loop: bool) -> Iterator[tuple[Frame, Tags]]:
    for _ in count() if loop else range(1):
        for pulse in recording.pulses():
            frame, tags = pulse.frame, pulse.tags
            full_scale_v = frame.full_scale_v or recording.rig.full_scale_v
            truth = Tags(
                specimen=tags.specimen,
                hole=tags.hole,
                pulse=tags.pulse,
                label=tags.label,
                simulated=tags.simulated,
            )
            yield Frame(frame.samples, frame.volts_per_count, full_scale_v), truth
