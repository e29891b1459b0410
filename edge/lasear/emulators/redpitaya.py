"""A Red Pitaya's SCPI server in deep-memory mode, with the habits that trip its clients.

Like the board, it serves the last frame again unless re-armed, answers a bad query with silence,
ignores a command that ends in a lone LF, and writes a reply in pieces. Unlike it, it holds a pulse
back until it is armed, and answers two LASEAR: queries that say what the recording knows.
"""

import random
import re
import socket
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

import msgspec
import numpy as np

from lasear.frame import Frame
from lasear.sources.playback import Playback
from lasear.sources.redpitaya import (
    EMULATOR_MODEL,
    FULL_SCALE_COUNTS,
    EmulatedPulse,
    decimation_for,
)

_MEMORY_START, _MEMORY_BYTES = 0x1000000, 32 << 20
_MAX_COMMAND_BYTES = 1024
_MAX_ERRORS = 16
_DEFAULTS = {
    "ACQ:DATA:FORMAT": "ASCII",
    "ACQ:AXI:DATA:UNITS": "VOLTS",
    "ACQ:AXI:DEC": "1",
    "ACQ:AVG": "ON",
    "ACQ:SOUR:GAIN": "LV",
    "ACQ:AXI:SOUR:TRIG:DLY": "0",
    "ACQ:AXI:SOUR:ENABLE": "OFF",
}
_WITHOUT_QUERY = ("ACQ:DATA:FORMAT", "ACQ:AXI:SOUR:ENABLE")


class Board:
    """The state behind the commands. All inputs carry the same signal."""

    def __init__(self, playback: Playback) -> None:
        self.playback = playback
        self.settings = dict(_DEFAULTS)
        self.facts = {
            "*IDN?": f"REDPITAYA,{EMULATOR_MODEL},0,0",
            "*OPC?": "1",
            "SYST:BRD:NAME?": "STEMlab 125-14 v1.1",
            "ACQ:AXI:START?": str(_MEMORY_START),
            "ACQ:AXI:SIZE?": str(_MEMORY_BYTES),
            "LASEAR:SIMULATED?": str(int(playback.simulated)),
        }
        self.block_end = b"\r\n"  # none before OS 2.00-18
        self._decimation = decimation_for(playback.rig)
        self._errors: list[str] = []
        self._ring = np.zeros(8, np.int16)
        self._position = 0
        self._started = self._awaits_trigger = self._filled = False
        self._pulse: EmulatedPulse | None = None

    def execute(self, line: str) -> bytes:
        """The reply, which is empty for a command and for anything that fails."""
        name, _, argument = line.strip().upper().partition(" ")
        name = re.sub("SOUR[1-4]", "SOUR", name)
        try:
            if name == "ACQ:AXI:SOUR:DATA:START:N?":
                return self._samples(*map(int, argument.split(",")))
            if name.endswith("?"):
                return f"{self._answer(name)}\r\n".encode()
            self._obey(name, argument.strip())
        except KeyError:
            self._errors = [*self._errors[-_MAX_ERRORS:], '-113,"Undefined header"']
        except (TypeError, ValueError):
            self._errors = [*self._errors[-_MAX_ERRORS:], '-224,"Illegal parameter value"']
        return b""

    def _answer(self, query: str) -> object:
        match query:
            case "ACQ:AXI:SOUR:TRIG:FILL?":
                self._capture_if_due()
                return int(self._filled)
            case "ACQ:AXI:SOUR:TRIG:POS?":
                return self._position
            case "SYST:ERR:NEXT?" | "SYST:ERR?":
                return self._errors.pop(0) if self._errors else '0,"No error"'
            case "LASEAR:PULSE?":
                return msgspec.json.encode(self._pulse).decode()
            case _ if query[:-1] in self.settings and query[:-1] not in _WITHOUT_QUERY:
                return self.settings[query[:-1]]
        return self.facts[query]

    def _obey(self, name: str, argument: str) -> None:
        match name:
            case "*CLS":
                self._errors.clear()
            case "ACQ:RST":
                self.settings = dict(_DEFAULTS)
                self._started = self._awaits_trigger = self._filled = False
            case "ACQ:START":
                self._started, self._filled = True, False
            case "ACQ:STOP":
                self._started = False
            case "ACQ:TRIG":
                self._awaits_trigger = argument in ("EXT_PE", "EXT_NE")
            case "ACQ:AXI:DEC":  # it can play its recording at no other rate
                self.settings[name] = str(self._decimation)
            case "ACQ:AXI:SOUR:SET:BUFFER":
                start, size = map(int, argument.split(","))
                if size % 16 or not 0 <= start - _MEMORY_START <= _MEMORY_BYTES - size or size <= 0:
                    raise ValueError(argument)
                self._ring = np.zeros(size // 2, np.int16)
            case "ACQ:AXI:SOUR:TRIG:DLY":
                self.settings[name] = str(min(max(int(argument), 0), _MEMORY_BYTES // 2))
            case _ if name in self.settings:
                self.settings[name] = argument
            case _:
                raise KeyError(name)

    def _capture_if_due(self) -> None:
        armed = self._started and self._awaits_trigger
        if not armed or self.settings["ACQ:AXI:SOUR:ENABLE"] != "ON":
            return
        if self.playback.finished or self.playback.wait_s():
            return
        recorded, tags = self.playback.take()
        frame = to_14_bits(recorded)
        assert frame.full_scale_v
        self._pulse = EmulatedPulse(
            tags, frame.volts_per_count, frame.full_scale_v, self.playback.finished
        )
        self._awaits_trigger, self._filled = False, True
        self._position = (self._position + 12_345) % len(self._ring)  # so that frames wrap around
        before = self.playback.rig.samples_in(self.playback.rig.pretrigger_us)
        length = before + int(self.settings["ACQ:AXI:SOUR:TRIG:DLY"])
        stored = frame.samples[:length]
        stored = np.pad(stored, (0, length - len(stored)), "median" if len(stored) else "constant")
        self._ring[(self._position - before + np.arange(length)) % len(self._ring)] = stored

    def _samples(self, start: int, count: int) -> bytes:
        if not (0 < count <= _MEMORY_BYTES // 2 and 0 <= start < 1 << 32):
            raise ValueError(count)
        values = self._ring[(start + np.arange(count)) % len(self._ring)].astype(">i2")
        if self.settings["ACQ:AXI:DATA:UNITS"] != "RAW":
            values = (values * (self._pulse.volts_per_count if self._pulse else 0)).astype(">f4")
        if self.settings["ACQ:DATA:FORMAT"] != "BIN":
            return f"{{{','.join(map(str, values))}}}\r\n".encode()
        header = f"#{len(str(values.nbytes))}{values.nbytes}"
        return header.encode() + values.tobytes() + self.block_end


def to_14_bits(frame: Frame) -> Frame:
    """Counts that fit stay as they are. Others are rescaled, as a change of gain would."""
    samples = frame.samples
    step_v = abs(frame.volts_per_count)
    values = np.nan_to_num(samples.astype(np.float64), nan=np.inf, posinf=np.inf, neginf=-np.inf)
    limit = (frame.full_scale_v or np.inf) / step_v
    if samples.dtype.kind != "f":
        limit = min(limit, np.iinfo(samples.dtype).max)
    peak = np.abs(values[np.isfinite(values)]).max(initial=0)
    shrink = 1.0
    if samples.dtype.kind == "f" or peak > FULL_SCALE_COUNTS + 1:
        # With headroom, unless the frame is clipped: the rescaling neither adds nor hides a fault.
        shrink = (limit if peak >= limit * (1 - 1e-6) else 1.01 * peak) / FULL_SCALE_COUNTS or 1.0
    counts = np.clip(np.rint(values / shrink), -FULL_SCALE_COUNTS - 1, FULL_SCALE_COUNTS)
    full_scale_v = min(limit, FULL_SCALE_COUNTS * shrink) * step_v
    return Frame(
        counts.astype(np.int16), float(frame.volts_per_count * shrink), float(full_scale_v)
    )


class RedPitayaEmulator:
    def __init__(self, playback: Playback) -> None:
        self.board = Board(playback)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"redpitaya://127.0.0.1:{self._listener.getsockname()[1]}"
        self._cuts = random.Random(0)

    def serve(self) -> Iterator[None]:
        playback = self.board.playback
        while not playback.finished:
            client, _ = self._listener.accept()
            playback.restart_clock()
            with client, suppress(ConnectionError):  # the next client gets the rest
                for command in _commands(client):
                    taken = playback.taken
                    self.reply(client, self.board.execute(command))
                    if playback.taken > taken:
                        yield

    def reply(self, client: socket.socket, data: bytes) -> None:
        if data:
            cuts = [self._cuts.randrange(min(len(data), 8)), self._cuts.randrange(len(data))]
            for start, stop in pairwise([0, *sorted(cuts), len(data)]):
                client.sendall(data[start:stop])

    def close(self) -> None:
        self._listener.close()


def _commands(client: socket.socket) -> Iterator[str]:
    unread = b""
    while len(unread) <= _MAX_COMMAND_BYTES and (data := client.recv(4096)):
        *lines, unread = (unread + data).split(b"\r\n")
        yield from (line.decode(errors="replace") for line in lines)
