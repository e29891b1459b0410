"""Where frames come from: one small interface, and the URLs that name its implementations.

A lab adds its own scheme with an entry point in the group `lasear.sources`, which names a
callable `(url, rig) -> Source`.
"""

from collections.abc import Callable
from enum import Enum
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Protocol

from msgspec import Struct

from lasear.errors import LasearError
from lasear.frame import Frame
from lasear.recording import Tags
from lasear.rig import Rig
from lasear.sources.url import split_url

_BUILT_IN = {  # each name stands for two classes: with "Source" after it, and with "Options"
    "redpitaya": "lasear.sources.redpitaya:RedPitaya",
    "replay": "lasear.sources.replay:Replay",
    "serial": "lasear.sources.serial:Serial",
    "spectrum": "lasear.sources.spectrum:Spectrum",
}


class Origin(str, Enum):
    LIVE = "live"
    REPLAYED = "replayed"
    EMULATED = "emulated"


class LinkChange(str, Enum):
    GARBAGE = "garbage"  # bytes that belong to no packet
    CRC = "bad checksum"
    REPEATED = "repeated frame"  # it is dropped
    SKIPPED = "skipped frame"  # or a part of one
    LOST_TRIGGER = "lost trigger"  # the device counted a trigger that it did not capture
    RESET = "device reset"
    UNPLUGGED = "unplugged"
    STALLED = "stalled"
    RATE_CHANGED = "changed rate"  # frames are dropped until the rig's rate is back
    RECONNECTED = "reconnected"  # frames can flow again


class Beginning(Struct, frozen=True):
    """What has arrived of a frame so far, perhaps no sample yet. The samples never change later.

    Any number of these, each longer than the last, lead to exactly one `Finished`.
    """

    frame: Frame
    heard_s: float  # time.monotonic() at the frame's first sign
    tags: Tags | None = None  # the truth, from a replay or an emulator


class Finished(Struct, frozen=True):
    """A whole frame; or, after the `LinkEvent` that damaged it, the beginning that was good."""

    frame: Frame
    heard_s: float
    tags: Tags | None = None
    damage: LinkChange | None = None


class LinkEvent(Struct, frozen=True):
    change: LinkChange
    message: str  # one line for a person


class End(Struct, frozen=True):
    """A replay or an emulator has sent its last pulse."""


OPENING_S = 5.0  # opening a port resets many boards, and some take seconds to start
STALL_S = 1.0  # of silence from a device that should show life ten times a second

Event = Beginning | Finished | LinkEvent | End


class Source(Protocol):
    """An open digitizer. Opening waits for the device, and refuses one at another sample rate.

    `origin` and `simulated` hold from the moment it is open. Another device may answer after a
    reconnection, so look again after each event; neither ever returns to live or to False.
    """

    origin: Origin
    simulated: bool  # whether any of its pulses is
    connected: bool  # False from the event that takes the link down until RECONNECTED

    def read(self, timeout_s: float) -> Event | None:
        """The next event, or None after `timeout_s`. Trouble on the link is an event too."""

    def close(self) -> None: ...


def open_source(url: str, rig: Rig) -> Source:
    """Open `scheme:address?option=value`. Close the result, as with `contextlib.closing`."""
    return source_opener(url)(url, rig)


def source_opener(url: str) -> Callable[[str, Rig], Source]:
    """What opens this URL. Refuses a wrong scheme or option, and touches no device."""
    scheme = url.partition(":")[0].lower()
    if scheme in _BUILT_IN:
        split_url(url, resolve_name(f"{_BUILT_IN[scheme]}Options"))
        return resolve_name(f"{_BUILT_IN[scheme]}Source")
    plugged_in = entry_points(group="lasear.sources")
    if scheme not in plugged_in.names:
        known = ", ".join(f"{name}:" for name in sorted({*_BUILT_IN, *plugged_in.names}))
        raise LasearError(f"the source {url!r} starts with none of {known}")
    return plugged_in[scheme].load()
