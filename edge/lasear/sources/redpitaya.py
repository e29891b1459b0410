"""A Red Pitaya STEMlab 125-14 over SCPI. Its ordinary buffer is shorter than the paper's frame,
so this uses deep-memory (AXI) mode."""

import math
import time
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from typing import Annotated, Literal
from urllib.parse import urlsplit

import msgspec
import numpy as np

from lasear.errors import LasearError
from lasear.frame import Frame
from lasear.recording import Tags
from lasear.rig import Rig
from lasear.sources import Beginning, End, Event, Finished, LinkChange, Origin
from lasear.sources.scpi import Scpi
from lasear.sources.threaded import LinkDownError, ThreadedSource
from lasear.sources.url import Options, split_url

CLOCK_HZ = 125e6
FULL_SCALE_COUNTS = 8191
RANGES_V = {"LV": 1.0, "HV": 20.0}  # by the position of the input's jumper
EMULATOR_MODEL = "LASEAR-EMULATOR"  # in the reply to *IDN?
_SPARE_SAMPLES = 64  # stored past the frame's end, since the board writes to memory in bursts
_POLL_S = 0.0005


class RedPitayaOptions(Options, frozen=True):
    channel: Annotated[int, msgspec.Meta(ge=1, le=4)] = 1
    jumper: Literal["lv", "hv"] = "lv"
    edge: Literal["rising", "falling"] = "rising"


class EmulatedPulse(msgspec.Struct, frozen=True):
    """What only the emulator can say of a capture, in reply to LASEAR:PULSE?."""

    tags: Tags
    volts_per_count: float
    full_scale_v: float
    last: bool


def decimation_for(rig: Rig) -> int:
    possible = (1, 2, 4, 8, min(max(round(CLOCK_HZ / rig.sample_rate_hz), 16), 65536))
    nearest = min(possible, key=lambda factor: abs(CLOCK_HZ / factor - rig.sample_rate_hz))
    if not rig.has_rate(CLOCK_HZ / nearest):
        raise LasearError(
            f"a Red Pitaya cannot sample at {rig.sample_rate_hz:.10g} Hz; "
            f"its nearest rate is {CLOCK_HZ / nearest:.10g} Hz"
        )
    return nearest


class RedPitayaSource(ThreadedSource):
    def __init__(self, url: str, rig: Rig) -> None:
        address, self._options = split_url(url, RedPitayaOptions)
        try:
            parts = urlsplit(f"//{address}")
            self._address = parts.hostname or "", parts.port or 5000
        except ValueError as error:
            raise LasearError(f"{address!r} is not HOST or HOST:PORT") from error
        self._rig = rig
        self._decimation = decimation_for(rig)
        self._input = f"ACQ:AXI:SOUR{self._options.channel}"
        self._pretrigger = rig.samples_in(rig.pretrigger_us)
        self._ring = math.ceil((rig.frame_samples + 2 * _SPARE_SAMPLES) / 32768) * 32768
        self._volts_per_count = RANGES_V[self._options.jumper.upper()] / (FULL_SCALE_COUNTS + 1)
        super().__init__(f"the Red Pitaya at {address}")

    def capture(self) -> Generator[Event | None, None, None]:
        with closing(Scpi(*self._address)) as board:
            emulated = self._identify(board)
            try:
                self._set_up(board)
                yield from self._frames(board, emulated)
            finally:
                with suppress(OSError):
                    board.send("ACQ:STOP", f"{self._input}:ENABLE OFF")

    def _identify(self, board: Scpi) -> bool:
        """Check the kind of board, and return whether it is the emulator."""
        identity = board.ask("*IDN?")
        if not identity.upper().startswith("REDPITAYA"):
            raise LasearError(f"{self._name} says it is {identity[:60]!r}")
        if "125-14" not in (model := board.ask("SYST:BRD:NAME?")):
            raise LasearError(f"{self._name} is a {model[:60]}; only the 125-14 is supported")
        if emulated := EMULATOR_MODEL in identity:
            self.origin = Origin.EMULATED
            self.simulated |= bool(board.ask_number("LASEAR:SIMULATED?"))
        return emulated

    def _set_up(self, board: Scpi) -> None:
        board.send("*CLS", "ACQ:RST", "ACQ:DATA:FORMAT BIN", f"ACQ:AXI:DEC {self._decimation}")
        self._rig.require_rate(CLOCK_HZ / max(board.ask_number("ACQ:AXI:DEC?"), 1), self._name)
        board.set("ACQ:AXI:DATA:UNITS", "RAW")
        board.set("ACQ:AVG", "ON")
        board.set(f"ACQ:SOUR{self._options.channel}:GAIN", self._options.jumper.upper())
        start, size = board.ask_number("ACQ:AXI:START?"), board.ask_number("ACQ:AXI:SIZE?")
        if size < 2 * self._ring:
            raise LasearError(
                f"{self._name} reserves {size:,} bytes of deep memory, and a frame needs "
                f"{2 * self._ring:,}; shorten frame_us"
            )
        board.send(f"{self._input}:SET:BUFFER {start},{2 * self._ring}")
        after_trigger = max(self._rig.frame_samples - self._pretrigger, 0) + _SPARE_SAMPLES
        board.set(f"{self._input}:TRIG:DLY", after_trigger)
        board.send(f"{self._input}:ENABLE ON")
        # The format, the buffer and the switch have no query, but a refusal is queued.
        if not (error := board.ask("SYST:ERR:NEXT?")).startswith("0,"):
            raise LasearError(f"{self._name} refused a setting: {error[:200]}")
        # From OS 2.07 the byte order is a setting that outlives a reset. Before, it is an error.
        board.send("ACQ:DATA:BYTE:ORDER BEND", "*CLS")

    def _frames(self, board: Scpi, emulated: bool) -> Iterator[Event | None]:
        last_position, last_samples = -1, np.empty(0, np.int16)
        while True:
            self._arm(board)
            yield None
            while not board.ask_number(f"{self._input}:TRIG:FILL?"):
                self._require_settings(board)
                time.sleep(_POLL_S)
                yield None
            heard_s = time.monotonic()
            self._require_settings(board)
            board.send("ACQ:STOP")
            position = board.ask_number(f"{self._input}:TRIG:POS?")
            pulse = None
            if emulated:
                pulse = msgspec.json.decode(board.ask("LASEAR:PULSE?"), type=EmulatedPulse)
            tags = pulse.tags if pulse else None
            # A board that was not re-armed serves its last frame again, from the same place.
            maybe_stale = position == last_position
            for frame in self._download(board, position, pulse):
                if not maybe_stale and len(frame.samples) < self._rig.frame_samples:
                    yield Beginning(frame, heard_s, tags)
            if maybe_stale and np.array_equal(frame.samples, last_samples):
                raise LinkDownError(LinkChange.REPEATED, "the last frame came again")
            last_position, last_samples = position, frame.samples
            yield Finished(frame, heard_s, tags)
            while pulse and pulse.last:
                yield End()

    def _arm(self, board: Scpi) -> None:
        board.send("ACQ:START")
        if self._pretrigger:  # samples from before the trigger are stale until they are recorded
            board.ask("*OPC?")
            time.sleep(self._rig.pretrigger_us / 1e6)
        board.send(f"ACQ:TRIG {'EXT_PE' if self._options.edge == 'rising' else 'EXT_NE'}")

    def _require_settings(self, board: Scpi) -> None:
        """Notice another client, or the board's web oscilloscope, taking the digitizer over."""
        if (found := board.ask_number("ACQ:AXI:DEC?")) != self._decimation:
            message = f"something changed its decimation from {self._decimation} to {found}"
            raise LinkDownError(LinkChange.RATE_CHANGED, message)

    def _download(self, board: Scpi, position: int, pulse: EmulatedPulse | None) -> Iterator[Frame]:
        """Ever longer beginnings of the captured frame."""
        scale = self._volts_per_count, FULL_SCALE_COUNTS * self._volts_per_count
        if pulse:
            scale = pulse.volts_per_count, pulse.full_scale_v
        samples = np.empty(self._rig.frame_samples, np.int16)
        start = (position - self._pretrigger) % self._ring
        query = f"{self._input}:DATA:START:N? {start},{len(samples)}"
        received, odd_byte = 0, b""
        for piece in board.ask_block(query, samples.nbytes):
            piece = odd_byte + piece
            new = np.frombuffer(piece, ">i2", len(piece) // 2)
            odd_byte = piece[new.nbytes :]
            if not len(new):
                continue
            if new.max() > FULL_SCALE_COUNTS or new.min() < -FULL_SCALE_COUNTS - 1:
                raise LinkDownError(LinkChange.GARBAGE, "a frame holds counts of more than 14 bits")
            samples[received : received + len(new)] = new
            received += len(new)
            yield Frame(samples[:received], *scale)
