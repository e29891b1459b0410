"""A digitizer on a serial port, read in the caller's thread so that no hand-over delays a pulse."""

import os
import select
import termios
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Annotated

import serial
from msgspec import Meta

from lasear.errors import LasearError
from lasear.rig import Rig
from lasear.sources import OPENING_S, STALL_S, Event, LinkChange, Origin, protocol
from lasear.sources.decoder import Decoder
from lasear.sources.url import Options, split_url

RETRY_S = 0.1
_PORT_ERRORS = (OSError, termios.error, ValueError)  # the last for a baud rate that is refused


class SerialOptions(Options, frozen=True):
    baud: Annotated[int, Meta(gt=0, le=1_000_000_000)] = 3_000_000
    stall_ms: Annotated[float, Meta(gt=0, le=60_000)] = STALL_S * 1000


class SerialSource:
    def __init__(self, url: str, rig: Rig) -> None:
        self._path, self._options = split_url(url, SerialOptions)
        self._decoder = Decoder(rig)
        try:
            self._port: serial.Serial | None = self._open_port()
        except _PORT_ERRORS as error:
            raise LasearError(f"{self._path} cannot be used as a serial port: {error}") from error
        # Opening or closing a USB port can block for seconds, so later ones happen aside.
        self._aside = ThreadPoolExecutor(1, "serial port")
        self._reopening: Future[serial.Serial] | None = None
        try:
            rig.require_rate(
                self._await_introduction().sample_rate_hz, f"the device on {self._path}"
            )
        except BaseException:
            self.close()
            raise

    @property
    def origin(self) -> Origin:
        return Origin.EMULATED if self._decoder.flags & protocol.EMULATED else Origin.LIVE

    @property
    def simulated(self) -> bool:
        return bool(self._decoder.flags & protocol.SIMULATED)

    @property
    def connected(self) -> bool:
        return self._decoder.connected

    def read(self, timeout_s: float) -> Event | None:
        decoder = self._decoder
        deadline_s = time.monotonic() + timeout_s
        while not decoder.events:
            self._listen(min(max(deadline_s - time.monotonic(), 0), RETRY_S))
            now_s = time.monotonic()
            # Judged only after listening, so that a slow reader does not blame the device.
            if decoder.connected and (now_s - decoder.heard_s) * 1000 > self._options.stall_ms:
                message = f"no packet for {self._options.stall_ms:g} ms on {self._path}"
                decoder.disconnect(LinkChange.STALLED, message)
            if now_s >= deadline_s:
                break
        return decoder.events.popleft() if decoder.events else None

    def close(self) -> None:
        self._aside.shutdown()
        if self._reopening and not self._reopening.exception():
            self._reopening.result().close()
        if self._port:
            self._port.close()

    def _await_introduction(self) -> protocol.State:
        deadline_s = time.monotonic() + OPENING_S
        while self._decoder.state is None:
            if version := self._decoder.foreign_version:
                raise LasearError(
                    f"the device on {self._path} speaks protocol version {version}, and this "
                    f"lasear speaks {protocol.VERSION}; upgrade the older of the two"
                )
            if time.monotonic() > deadline_s:
                raise LasearError(
                    f"no keep-alive came from {self._path} in {OPENING_S:g} s; check the "
                    f"port, the firmware and the baud rate (now ?baud={self._options.baud})"
                )
            self._listen(RETRY_S)
        return self._decoder.state

    def _listen(self, timeout_s: float) -> None:
        if self._port is None:
            self._await_port(timeout_s)
            return
        try:
            # Not Serial.read: it drops the bytes that it has gathered when the port hangs up.
            if not select.select([self._port], [], [], timeout_s)[0]:
                return
            data = os.read(self._port.fileno(), 1 << 16)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if data:
            self._decoder.feed(data, time.monotonic())
        else:
            self._decoder.disconnect(LinkChange.UNPLUGGED, f"{self._path} is gone")
            self._aside.submit(self._port.close)
            self._port = None

    def _await_port(self, timeout_s: float) -> None:
        self._reopening = self._reopening or self._aside.submit(self._open_port, RETRY_S)
        if wait([self._reopening], timeout_s).done:
            with suppress(*_PORT_ERRORS):
                self._port = self._reopening.result()
            self._reopening = None

    def _open_port(self, after_s: float = 0) -> serial.Serial:
        time.sleep(after_s)
        port = serial.Serial(self._path, self._options.baud, timeout=0, exclusive=True)
        with suppress(ValueError, NotImplementedError):  # only USB bridges hold short data back
            port.set_low_latency_mode(True)
        return port
