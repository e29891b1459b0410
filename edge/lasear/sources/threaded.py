"""A source for a driver whose calls block: they run in a thread, and reading never waits on one."""

import queue
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator
from contextlib import closing, suppress

from lasear.errors import LasearError
from lasear.sources import (
    OPENING_S,
    STALL_S,
    Beginning,
    Event,
    Finished,
    LinkChange,
    LinkEvent,
    Origin,
)

_SIGN_OF_LIFE_S = 0.1
_RETRY_S = 0.2
_MAX_WAITING = 32  # events; past this the device waits for the reader


class LinkDownError(Exception):
    """Raised by `capture` to say why it must start afresh."""

    def __init__(self, change: LinkChange, message: str) -> None:
        super().__init__(message)
        self.change = change


class ThreadedSource(ABC):
    """Write `capture`; this adds the deadlines, the reconnection and their events."""

    origin = Origin.LIVE
    simulated = False

    def __init__(self, name: str) -> None:
        """Start capturing, and wait until the device is set up. Call it last in a subclass."""
        self.connected = True
        self._name = name
        self._from_device: queue.Queue[Event | Exception | None] = queue.Queue(_MAX_WAITING)
        self._events: deque[Event] = deque()
        self._arriving: Beginning | None = None
        self._abandoned_s: float | None = None  # `heard_s` of a frame already given up
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_capturing, name=name, daemon=True)
        self._thread.start()
        try:
            first = self._from_device.get(timeout=OPENING_S)
        except queue.Empty:
            first = TimeoutError(f"no answer in {OPENING_S:g} s")
        if isinstance(first, Exception):
            self.close()
            if isinstance(first, LasearError):
                raise first
            raise LasearError(f"{name} cannot be opened: {first}") from first
        self._accept(first)

    @abstractmethod
    def capture(self) -> Generator[Event | None, None, None]:
        """Open and set up the device, then yield its events; None at once and whenever idle.

        An exception takes the link down, and this is called again until it yields.
        """

    def read(self, timeout_s: float) -> Event | None:
        deadline_s = time.monotonic() + timeout_s
        while not self._events:
            wait_s = min(max(deadline_s - time.monotonic(), 0), _SIGN_OF_LIFE_S)
            try:
                self._accept(self._from_device.get(timeout=wait_s))
            except queue.Empty:
                if time.monotonic() - self._alive_s > STALL_S:
                    self._disconnect(LinkChange.STALLED, f"no answer for {STALL_S:g} s")
            if time.monotonic() >= deadline_s:
                break
        return self._events.popleft() if self._events else None

    def close(self) -> None:
        self._closing.set()
        self._thread.join(OPENING_S)

    def _accept(self, item: Event | Exception | None) -> None:
        self._alive_s = time.monotonic()
        if isinstance(item, Exception):
            usual = LinkChange.STALLED if isinstance(item, TimeoutError) else LinkChange.UNPLUGGED
            self._disconnect(item.change if isinstance(item, LinkDownError) else usual, str(item))
            return
        if not self.connected:
            self.connected = True
            self._events.append(LinkEvent(LinkChange.RECONNECTED, f"{self._name} is back"))
        if isinstance(item, Beginning | Finished):
            if item.heard_s == self._abandoned_s:
                return
            self._arriving = item if isinstance(item, Beginning) else None
        if item is not None:
            self._events.append(item)

    def _disconnect(self, change: LinkChange, why: str) -> None:
        if self.connected:
            self.connected = False
            self._events.append(LinkEvent(change, f"{self._name}: {why}"))
        if begun := self._arriving:
            self._events.append(Finished(begun.frame, begun.heard_s, begun.tags, change))
            self._arriving, self._abandoned_s = None, begun.heard_s

    def _keep_capturing(self) -> None:
        while not self._closing.is_set():
            try:
                self._capture_once()
            except Exception as error:  # drivers raise anything, and all of it means the same
                self._hand_over(error)
            self._closing.wait(_RETRY_S)

    def _capture_once(self) -> None:
        next_sign_s = 0.0
        with closing(self.capture()) as events:
            for event in events:
                if self._closing.is_set():
                    return
                if event is not None or time.monotonic() >= next_sign_s:
                    next_sign_s = time.monotonic() + _SIGN_OF_LIFE_S
                    self._hand_over(event)
        raise ConnectionError("the capture ended")

    def _hand_over(self, item: Event | Exception | None) -> None:
        while not self._closing.is_set():
            with suppress(queue.Full):
                self._from_device.put(item, timeout=_SIGN_OF_LIFE_S)
                return
