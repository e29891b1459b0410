"""Writes a recording from a thread of its own, so that a slow disk never holds up a pulse."""

import time
from collections.abc import Sequence
from contextlib import suppress
from queue import Empty
from threading import Thread

from lasear.backlog import Backlog, give_way
from lasear.errors import LasearError
from lasear.frame import Frame
from lasear.recording import LogEntry, Recording, Tags

COMMIT_EVERY_S = 0.1
BACKLOG_BYTES = 32 << 20  # nine seconds of the paper's frames at 100 Hz
_ENTRY_BYTES = 1024  # about what a log entry takes in memory

_Batch = tuple[tuple[Tags, Frame] | None, Sequence[LogEntry]]


class Recorder:
    """Takes over an open recording. `add` and `log` neither wait nor raise: watch `failure`.

    After a failure nothing more is written, so a recording may end early but has no gap.
    Leaving the block writes what is left, closes the recording and raises the failure, if any.
    """

    def __init__(self, recording: Recording) -> None:
        self.path = recording.path
        self.failure: str | None = None
        self._recording = recording
        self._backlog: Backlog[_Batch] = Backlog(BACKLOG_BYTES)
        self._writer = Thread(target=self._write, name="recorder")

    def __enter__(self) -> "Recorder":
        self._writer.start()
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        self._backlog.end()
        self._writer.join()
        if self.failure and raised is None:
            raise LasearError(f"the recording ends early, and is good up to there: {self.failure}")

    @property
    def crowded(self) -> bool:
        return self._backlog.crowded and not self.failure

    def add(self, tags: Tags, frame: Frame, entries: Sequence[LogEntry] = ()) -> None:
        """Keep a pulse, and in the same commit some log entries. Leave its samples unchanged."""
        self._offer(((tags, frame), entries), frame.samples.nbytes)

    def log(self, entry: LogEntry) -> None:
        self._offer((None, [entry]), 0)

    def _offer(self, batch: _Batch, frame_bytes: int) -> None:
        size_bytes = frame_bytes + _ENTRY_BYTES * (1 + len(batch[1]))
        if not self.failure and not self._backlog.offer(batch, size_bytes):
            self.failure = f"{self.path}: the disk fell {BACKLOG_BYTES >> 20} MB behind"

    def _write(self) -> None:
        try:
            with self._recording:
                give_way()
                while self._write_until(time.monotonic() + COMMIT_EVERY_S):
                    self._recording.commit()
        except Exception as error:  # of any kind: nobody else would notice this thread's death
            self.failure = str(error) or repr(error)

    def _write_until(self, commit_s: float) -> bool:
        """Write what comes until then. False once there is no more to come."""
        with suppress(Empty):
            while (left_s := commit_s - time.monotonic()) > 0:
                if (batch := self._backlog.take(left_s)) is None:
                    return False
                pulse, entries = batch
                if pulse:
                    self._recording.append(*pulse)
                for entry in entries:
                    self._recording.log(entry)
        return True
