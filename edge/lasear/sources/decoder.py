"""The host's side of the serial protocol: bytes in, events out. No I/O and no clock."""

import math
import struct
import zlib
from collections import deque

import msgspec
import numpy as np

from lasear.frame import Frame
from lasear.recording import Tags
from lasear.rig import MAX_FRAME_SAMPLES, Rig
from lasear.sources import Beginning, End, Event, Finished, LinkChange, LinkEvent, protocol
from lasear.sources.protocol import CHUNK, COUNTER_RANGE, CRC, HEADER, MAGIC, STATE, Kind, State


class Decoder:
    """Turns any bytes into `events`. Only samples whose checksum held ever reach a frame."""

    def __init__(self, rig: Rig) -> None:
        self.events: deque[Event] = deque()
        self.state: State | None = None  # the device's last word about itself
        self.flags = 0  # every flag that it has ever shown
        self.foreign_version: int | None = None
        self.connected = True
        self.heard_s = -math.inf  # when the last good packet came
        self._rig = rig
        self._unread = b""  # less than one packet
        self._tags: Tags | None = None  # of the next frame
        self._arriving: _Arriving | None = None
        # Until the device next states itself, debris is part of trouble that is already reported,
        # or of what it sent before the port was open.
        self._in_debris = True

    def feed(self, data: bytes, now_s: float) -> None:
        self._unread += data
        stream, at = memoryview(self._unread), 0
        while len(stream) - at >= HEADER.size:
            magic, version, kind, length, check = HEADER.unpack_from(stream, at)
            end = at + HEADER.size + length
            if magic != MAGIC or check != protocol.header_check(stream[at:]):
                self._debris(LinkChange.GARBAGE, "bytes arrived that belong to no packet")
            elif version != protocol.VERSION:
                self.foreign_version = version
                self._debris(LinkChange.GARBAGE, f"a packet is of protocol version {version}")
            elif end + CRC.size > len(stream):
                break
            elif CRC.unpack_from(stream, end)[0] != zlib.crc32(stream[at:end]):
                self._debris(LinkChange.CRC, "a packet does not match its checksum")
            else:
                self.heard_s = now_s
                self._on_packet(kind, stream[at + HEADER.size : end])
                at = end + CRC.size
                continue
            # A packet that lost bytes has swallowed the start of the next: search inside it.
            found = self._unread.find(MAGIC, at + 1)
            at = found if found >= 0 else len(stream) - 1
        self._unread = self._unread[at:]
        if self._arriving and self._arriving.received > self._arriving.announced:
            self.events.append(self._arriving.announce())

    def disconnect(self, change: LinkChange, message: str) -> None:
        """The port has fallen silent or gone."""
        self._trouble(change, message)
        self.connected = False
        if change is LinkChange.UNPLUGGED:
            self._unread, self.state = b"", None

    def _on_packet(self, kind: int, payload: memoryview) -> None:
        try:
            if kind == Kind.CHUNK:
                number, first = CHUNK.unpack_from(payload)
                self._on_chunk(number, first, payload[CHUNK.size :])
            elif kind in (Kind.KEEP_ALIVE, Kind.FRAME):
                self._on_state(_checked(State(*STATE.unpack_from(payload))), kind == Kind.FRAME)
            elif kind == Kind.TAGS:
                self._tags = msgspec.json.decode(payload, type=Tags)
            elif kind == Kind.END and self.flags & protocol.EMULATED:
                self._abandon_frame()
                self.events.append(End())
        except (struct.error, msgspec.DecodeError, ValueError) as error:
            self._debris(LinkChange.GARBAGE, f"a packet makes no sense: {error}")

    def _on_state(self, state: State, begins_frame: bool) -> None:
        self.flags |= state.flags
        tags = self._tags if state.flags & protocol.EMULATED else None
        self._tags = None
        if begins_frame:
            self._abandon_frame()
        if self.state:
            new_frames = _advance(self.state.frames, state.frames)
            if begins_frame and new_frames <= 0:
                self._trouble(LinkChange.REPEATED, f"frame {state.frames} came again")
                return
            self._compare_counts(self.state, state, new_frames - begins_frame)
        self.state = state
        if not self._rig.has_rate(state.sample_rate_hz):
            if self.connected:
                self.disconnect(
                    LinkChange.RATE_CHANGED,
                    f"the device samples at {state.sample_rate_hz:.10g} Hz, "
                    f"but {self._rig.sample_rate_hz:.10g} Hz is expected",
                )
            return
        if not self.connected:
            self.connected = True
            self.events.append(LinkEvent(LinkChange.RECONNECTED, "the device is back"))
        self._in_debris = False
        if begins_frame:
            self._arriving = _Arriving(state, self.heard_s, tags)
            self._on_chunk(state.frames, 0, memoryview(b""))  # a frame may have no samples

    def _compare_counts(self, before: State, now: State, unseen_frames: int) -> None:
        if unseen_frames < 0 or _advance(before.uptime_ms, now.uptime_ms) < 0:
            self._trouble(LinkChange.RESET, "the device has restarted")
            return
        if unseen_frames:
            self._trouble(LinkChange.SKIPPED, f"{unseen_frames} frame(s) were sent and never came")
        dropped = _advance(before.triggers - before.frames, now.triggers - now.frames)
        if dropped:
            self._trouble(LinkChange.LOST_TRIGGER, f"{dropped} trigger(s) were not captured")

    def _on_chunk(self, number: int, first: int, data: memoryview) -> None:
        arriving = self._arriving
        if arriving is None or (number, first) != (arriving.number, arriving.received):
            self._debris(LinkChange.SKIPPED, f"a part of frame {number} came out of turn")
            return
        arriving.extend(data)
        if arriving.received == len(arriving.samples):
            self.events.append(arriving.finish())
            self._arriving = None

    def _abandon_frame(self) -> None:
        if self._arriving:
            self._trouble(
                LinkChange.SKIPPED, f"the end of frame {self._arriving.number} never came"
            )

    def _debris(self, change: LinkChange, message: str) -> None:
        self._tags = None
        if not self._in_debris:
            self._trouble(change, message)

    def _trouble(self, change: LinkChange, message: str) -> None:
        self.events.append(LinkEvent(change, message))
        self._in_debris = True
        if self._arriving:
            self.events.append(self._arriving.finish(damage=change))
            self._arriving = None


class _Arriving:
    """A frame being filled in place, so that each of its beginnings is a view and not a copy."""

    def __init__(self, state: State, heard_s: float, tags: Tags | None) -> None:
        self.number = state.frames
        self.samples = np.empty(
            state.samples, protocol.SAMPLE_TYPES[state.sample_kind, state.sample_bytes]
        )
        self.received, self.announced = 0, -1
        self._bytes = self.samples.view(np.uint8).data
        self._state, self._heard_s, self._tags = state, heard_s, tags

    def extend(self, data: memoryview) -> None:
        size = self.samples.itemsize
        start = self.received * size
        if len(data) % size or start + len(data) > len(self._bytes):
            raise ValueError(f"a chunk of {len(data)} bytes does not fit frame {self.number}")
        self._bytes[start : start + len(data)] = data
        self.received += len(data) // size

    def announce(self) -> Beginning:
        self.announced = self.received
        return Beginning(self._frame(), self._heard_s, self._tags)

    def finish(self, damage: LinkChange | None = None) -> Finished:
        return Finished(self._frame(), self._heard_s, self._tags, damage)

    def _frame(self) -> Frame:
        state = self._state
        return Frame(
            self.samples[: self.received], state.volts_per_count, state.full_scale_v or None
        )


def _checked(state: State) -> State:
    if (state.sample_kind, state.sample_bytes) not in protocol.SAMPLE_TYPES:
        raise ValueError(f"there is no sample type {state.sample_kind!r} {state.sample_bytes}")
    if state.samples > MAX_FRAME_SAMPLES:
        raise ValueError(f"{state.samples:,} samples is past the limit of {MAX_FRAME_SAMPLES:,}")
    if not (0 < abs(state.volts_per_count) < math.inf and 0 <= state.full_scale_v < math.inf):
        raise ValueError(f"its scale is {state.volts_per_count} and {state.full_scale_v}")
    return state


def _advance(before: int, now: int) -> int:
    """How far a counter that wraps has moved; negative if backwards."""
    return (now - before + COUNTER_RANGE // 2) % COUNTER_RANGE - COUNTER_RANGE // 2
