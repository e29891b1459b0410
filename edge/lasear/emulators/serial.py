"""A microcontroller that speaks the serial protocol, on a pseudo-terminal."""

import fcntl
import math
import os
import select
import struct
import termios
import time
import tty
from collections.abc import Iterator
from contextlib import suppress

from lasear.sources import protocol
from lasear.sources.playback import Playback
from lasear.sources.protocol import KEEP_ALIVE_S, Encoder, Kind

_BITS_PER_BYTE = 10  # 8N1


class PseudoTerminal:
    """The device's end of a serial port. Writing to it with no reader raises BrokenPipeError."""

    def __init__(self) -> None:
        self._device, reader = os.openpty()
        tty.setraw(reader)
        self.path = os.ttyname(reader)
        os.close(reader)  # from now on, a hang-up shows that nobody has the port open
        os.set_blocking(self._device, False)
        fcntl.ioctl(self._device, termios.TIOCPKT, struct.pack("i", 1))  # reports their flushes

    def await_reader(self) -> None:
        """Wait until the port is open, and past the flush with which pyserial opens one."""
        while self._poll(0, 0) & select.POLLHUP:
            time.sleep(0.01)
        while self._poll(select.POLLIN, 1.0) == select.POLLIN:
            if os.read(self._device, 4096)[0] & termios.TIOCPKT_FLUSHREAD:
                return

    def write(self, data: bytes) -> None:
        unsent = memoryview(data)
        while unsent:
            if self._poll(select.POLLOUT, 1.0) & select.POLLHUP:
                raise BrokenPipeError
            with suppress(BlockingIOError):
                unsent = unsent[os.write(self._device, unsent) :]

    def close(self) -> None:
        os.close(self._device)

    def _poll(self, events: int, timeout_s: float) -> int:
        poll = select.poll()
        poll.register(self._device, events)
        return sum(happened for _, happened in poll.poll(timeout_s * 1000))


class SerialEmulator:
    def __init__(self, playback: Playback, baud: int | None = None) -> None:
        self._playback, self._baud = playback, baud
        flags = protocol.EMULATED | (protocol.SIMULATED if playback.simulated else 0)
        self._encoder = Encoder(playback.rig.sample_rate_hz, flags)
        self._terminal = PseudoTerminal()
        self.url = f"serial:{self._terminal.path}"

    def serve(self) -> Iterator[None]:
        while not self._playback.finished:
            self._terminal.await_reader()
            with suppress(BrokenPipeError):  # the next reader gets the rest
                yield from self._serve_reader()

    def close(self) -> None:
        self._terminal.close()

    def _serve_reader(self) -> Iterator[None]:
        playback = self._playback
        playback.restart_clock()
        keep_alive_due_s = -math.inf
        while not playback.finished:
            if time.monotonic() >= keep_alive_due_s:
                keep_alive_due_s = time.monotonic() + KEEP_ALIVE_S
                self._send([self._encoder.keep_alive()])
            if wait_s := playback.wait_s():
                time.sleep(max(min(wait_s, keep_alive_due_s - time.monotonic()), 0))
            else:
                self._send(self._encoder.frame(*playback.take()))
                yield
        while True:  # until the reader leaves: closing the port would discard what it has not read
            self._send([self._encoder.keep_alive(), protocol.packet(Kind.END)])
            time.sleep(KEEP_ALIVE_S)

    def _send(self, packets: list[bytes]) -> None:
        if self._baud is None:
            self._terminal.write(b"".join(packets))
            return
        arrival_s = time.monotonic()
        for packet in packets:  # each is delivered when its last bit would have arrived
            arrival_s += len(packet) * _BITS_PER_BYTE / self._baud
            time.sleep(max(arrival_s - time.monotonic(), 0))
            self._terminal.write(packet)
