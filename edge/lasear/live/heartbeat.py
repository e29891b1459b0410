"""The permit as a signal: a square wave that holds an external timer open.

A pin outlives its process, so a steady level proves nothing. Only the deciding loop makes edges.
`python -m lasear.live.heartbeat URL` drives an output low, as the service does after any exit.
"""

import math
import re
import sys
import time
from pathlib import Path
from typing import Protocol

from lasear.errors import LasearError
from lasear.files import home_expanded

EDGES_PER_TIMER = 8  # four rising edges in each period of the timer
SURE_HOLD = 0.75  # the stated time is the timer's longest; this share of it is its shortest


class Pins(Protocol):
    """The permit output and the inputs beside it. It opens low. Trouble is an OSError."""

    def set(self, high: bool) -> None: ...

    def get(self, name: str) -> bool | None:
        """The level of "readback", "pedal" or "arm"; None if it is not wired."""

    def close(self) -> None: ...


class EdgeLog:
    """`file:PATH`: no hardware. Each edge appends a line: the Unix time, and 1 or 0."""

    def __init__(self, path: Path) -> None:
        if path.is_file():
            with path.open("rb") as earlier:
                if not re.fullmatch(rb"([\d.]+ [01]\n)?", earlier.readline(64)):
                    raise LasearError(f"{path} exists and is no log of edges; choose another name")
        self._file = path.open("ab", buffering=0)

    def set(self, high: bool) -> None:
        self._file.write(b"%.6f %d\n" % (time.time(), high))

    def get(self, name: str) -> bool | None:
        return None

    def close(self) -> None:
        self._file.close()


def split_url(url: str) -> tuple[str, str]:
    """The scheme of a permit output, "gpio" or "file", and the rest."""
    scheme, _, rest = url.partition(":")
    if scheme.lower() not in ("gpio", "file") or not rest:
        raise LasearError(f"the permit output {url!r} is neither gpio:CHIP?line=N nor file:PATH")
    return scheme.lower(), rest


def open_pins(url: str) -> Pins:
    scheme, rest = split_url(url)
    if scheme == "file":
        return EdgeLog(home_expanded(rest))
    from lasear.live.gpio import GpioPins

    return GpioPins(url)


class Heartbeat:
    def __init__(self, pins: Pins, timer_s: float) -> None:
        self.step_s = timer_s / EDGES_PER_TIMER
        self._pins = pins
        self._timer_s = timer_s
        self._high = False
        self._edge_s = -math.inf
        self._holds_until_s = math.inf  # when the timer drops out; never, while it is not held

    def lapsed(self, now_s: float) -> bool:
        """Whether the timer may have dropped out, so that another edge would restart the beam."""
        return now_s > self._holds_until_s

    def beat(self, now_s: float) -> None:
        """Make the next edge if it is due, having checked that the last one reached the wire."""
        if now_s - self._edge_s < self.step_s:
            return
        if self._pins.get("readback") not in (None, self._high):
            raise OSError(f"it reads back {'low' if self._high else 'high'}, against its setting")
        self._set(now_s, not self._high)
        if self._high:  # many timers restart on rising edges alone
            self._holds_until_s = now_s + SURE_HOLD * self._timer_s

    def rest(self, now_s: float) -> None:
        self._holds_until_s = math.inf
        if self._high:
            self._set(now_s, False)

    def _set(self, now_s: float, high: bool) -> None:
        self._high, self._edge_s = high, now_s  # first, so that a failing pin is not tried forever
        self._pins.set(high)


if __name__ == "__main__":
    try:
        open_pins(sys.argv[1]).close()
    except (LasearError, OSError) as error:
        sys.exit(f"lasear: {error}")
