"""What a run tells the world: its lines, its remarks and its recording. Nothing here waits."""

from collections.abc import Callable

import msgspec

from lasear.frame import Frame
from lasear.judge import Decision
from lasear.live.printer import Printer
from lasear.recorder import Recorder
from lasear.recording import LogEntry, Tags

_LOGGED = (
    *("hole", "pulse", "tissue", "probabilities", "fault"),
    *("stop_score", "suspect", "permit", "state", "reason", "latency_us", "compute_us"),
)


class Journal:
    def __init__(
        self,
        lines: Printer,
        remarks: Printer,
        as_line: Callable[[Decision], str],
        recorder: Recorder | None,
    ) -> None:
        self.remark = remarks.print
        self.pulses = 0  # whose frames have ended
        self._lines = lines
        self._as_line = as_line
        self._recorder = recorder
        self._held: list[LogEntry] = []

    @property
    def recording_failure(self) -> str | None:
        return self._recorder.failure if self._recorder else None

    @property
    def unread(self) -> bool:
        """Whether standard output has failed, as when its reader has left."""
        return self._lines.failure is not None

    @property
    def crowded(self) -> bool:
        return self._lines.crowded or (self._recorder is not None and self._recorder.crowded)

    def log(self, entry: LogEntry) -> None:
        # A decision comes before its frame's tail. It waits for the frame, so that no reader finds
        # one without the other, and later entries wait too, because replay needs their order.
        if entry.kind == "decision" or (self._held and entry.kind != "alive"):
            self._held.append(entry)
        elif self._recorder:
            self._recorder.log(entry)

    def decided(self, time_s: float, decision: Decision) -> None:
        self._lines.print(self._as_line(decision))
        fields = msgspec.to_builtins(decision)
        data = {name: fields.get(name) for name in _LOGGED}
        self.log(LogEntry("decision", time_s, data, self.pulses + 1))

    def keep(self, tags: Tags, frame: Frame) -> None:
        """The frame of the last decision has ended."""
        self.pulses += 1
        if self._recorder:
            self._recorder.add(tags, frame, self._held)
        self._held = []
