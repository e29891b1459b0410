"""Prints from a thread of its own, so that a blocked terminal or pipe never holds up a decision."""

from threading import Thread

import click

from lasear.backlog import Backlog, give_way

BACKLOG_BYTES = 4 << 20


class Printer:
    """A line that finds the backlog full is dropped, and counted."""

    def __init__(self, *, err: bool = False) -> None:
        self.dropped = 0
        self.failure: OSError | None = None
        self._err = err
        self._backlog: Backlog[str] = Backlog(BACKLOG_BYTES)
        self._writer = Thread(target=self._write, name="printer", daemon=True)
        self._writer.start()

    @property
    def crowded(self) -> bool:
        return self._backlog.crowded

    def print(self, line: str) -> None:
        self.dropped += not self._backlog.offer(line, len(line))

    def finish(self, timeout_s: float) -> bool:
        """Print what is left. False if that is not done after the timeout."""
        self._backlog.end()
        self._writer.join(timeout_s)
        return not self._writer.is_alive()

    def _write(self) -> None:
        try:
            give_way()
            while (line := self._backlog.take()) is not None:
                click.echo(line, err=self._err)
        except OSError as error:
            self.failure = error
