"""The serial protocol's packets, and the device's side of it. docs/protocol.md is the reference."""

import struct
import time
import zlib
from enum import IntEnum
from typing import NamedTuple

import msgspec
import numpy as np

from lasear.errors import LasearError
from lasear.frame import Frame
from lasear.recording import Tags

MAGIC = b"\xe7L"
VERSION = 1
KEEP_ALIVE_S = 0.1
CHUNK_BYTES = 1024  # 2 % of overhead, and at most 3.4 ms past the window's end at 3 Mbaud
MAX_PAYLOAD_BYTES = 0xFFFF
COUNTER_RANGE = 1 << 32
EMULATED, SIMULATED = 1, 2  # bits of State.flags

# The header has a check of its own, or one flipped bit could promise 64 kB that never come.
HEADER = struct.Struct("<2sBBHH")  # magic, version, kind, payload bytes, check
CRC = struct.Struct("<I")
STATE = struct.Struct("<HcBIIIIddd")
CHUNK = struct.Struct("<II")  # frame number, index of the first sample; the samples follow

SAMPLE_TYPES = {
    (name[0].encode(), int(name[1])): np.dtype(f"<{name}")
    for name in ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
}


class Kind(IntEnum):
    KEEP_ALIVE = 1
    FRAME = 2
    CHUNK = 3
    TAGS = 4  # only from an emulator
    END = 5  # only from an emulator


class State(NamedTuple):
    """The payload of a keep-alive, and of the packet that begins a frame."""

    flags: int
    sample_kind: bytes
    sample_bytes: int
    uptime_ms: int
    frames: int  # begun since the device started; so also this frame's number
    triggers: int  # those frames, and the triggers that the device had to drop
    samples: int
    sample_rate_hz: float
    volts_per_count: float
    full_scale_v: float  # 0 where none is stated


def header_check(header: bytes | memoryview) -> int:
    return zlib.crc32(header[: HEADER.size - 2]) & 0xFFFF


def packet(kind: Kind, payload: bytes = b"") -> bytes:
    fields = MAGIC, VERSION, kind, len(payload)
    body = HEADER.pack(*fields, header_check(HEADER.pack(*fields, 0))) + payload
    return body + CRC.pack(zlib.crc32(body))


class Encoder:
    """A device since its start. firmware/lasear_link.c is the same in C."""

    def __init__(self, sample_rate_hz: float, flags: int = 0) -> None:
        self.sample_rate_hz = sample_rate_hz
        self.flags = flags
        self.frames = self.triggers = 0
        self._started_s = time.monotonic()

    def keep_alive(self) -> bytes:
        return self._state(Kind.KEEP_ALIVE, Frame(np.empty(0, np.int16)))

    def frame(self, frame: Frame, tags: Tags | None = None) -> list[bytes]:
        """The packets of the next frame."""
        self.frames = (self.frames + 1) % COUNTER_RANGE
        self.triggers = (self.triggers + 1) % COUNTER_RANGE
        size = frame.samples.itemsize
        data = frame.samples.astype(frame.samples.dtype.newbyteorder("<"), copy=False).tobytes()
        chunks = [
            packet(Kind.CHUNK, CHUNK.pack(self.frames, at // size) + data[at : at + CHUNK_BYTES])
            for at in range(0, len(data), CHUNK_BYTES)
        ]
        return [*([_tags_packet(tags)] if tags else []), self._state(Kind.FRAME, frame), *chunks]

    def _state(self, kind: Kind, frame: Frame) -> bytes:
        state = State(
            self.flags,
            frame.samples.dtype.kind.encode(),
            frame.samples.itemsize,
            int((time.monotonic() - self._started_s) * 1000) % COUNTER_RANGE,
            self.frames,
            self.triggers,
            len(frame.samples),
            self.sample_rate_hz,
            frame.volts_per_count,
            frame.full_scale_v or 0.0,
        )
        return packet(kind, STATE.pack(*state))


def _tags_packet(tags: Tags) -> bytes:
    payload = msgspec.json.encode(tags)
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise LasearError(
            f"a pulse's names take {len(payload):,} bytes, and a packet holds {MAX_PAYLOAD_BYTES:,}"
        )
    return packet(Kind.TAGS, payload)
