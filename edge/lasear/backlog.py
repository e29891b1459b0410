"""The hand-over from the deciding loop to a thread that may be slow."""

import os
import sys
from queue import SimpleQueue
from typing import Generic, TypeVar

T = TypeVar("T")


def give_way() -> None:
    """At real-time priority, put the calling thread one step below the deciding loop.

    No lower: an ordinary process could preempt it in turn, while it holds the interpreter's lock.
    """
    if sys.platform == "linux" and (priority := os.sched_getparam(0).sched_priority) > 1:
        os.sched_setparam(0, os.sched_param(priority - 1))


class Backlog(Generic[T]):
    """A queue bounded in bytes, from one thread to one other. The giver never waits."""

    def __init__(self, limit_bytes: int) -> None:
        self._limit_bytes = limit_bytes
        self._items: SimpleQueue[tuple[T | None, int]] = SimpleQueue()
        self._given_bytes = self._taken_bytes = 0  # each has one writer, so neither needs a lock

    @property
    def crowded(self) -> bool:
        return self._given_bytes - self._taken_bytes > self._limit_bytes / 2

    def offer(self, item: T, size_bytes: int) -> bool:
        """Add the item, unless the backlog is past its limit."""
        if self._given_bytes - self._taken_bytes > self._limit_bytes:
            return False
        self._given_bytes += size_bytes
        self._items.put((item, size_bytes))
        return True

    def end(self) -> None:
        self._items.put((None, 0))

    def take(self, timeout_s: float | None = None) -> T | None:
        """The oldest item, or None at the end. Raises `queue.Empty` after the timeout."""
        item, size_bytes = self._items.get(timeout=timeout_s)
        self._taken_bytes += size_bytes
        return item
