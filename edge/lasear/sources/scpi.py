"""A client for SCPI over TCP, as a Red Pitaya speaks it. Every wait has a deadline."""

import socket
import time
from collections.abc import Iterator

from lasear.errors import LasearError
from lasear.sources import LinkChange
from lasear.sources.threaded import LinkDownError

REPLY_S = 2.0
_MAX_LINE_BYTES = 1 << 17


class Scpi:
    def __init__(self, host: str, port: int) -> None:
        self._socket = socket.create_connection((host, port), REPLY_S)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._unread = b""

    def send(self, *commands: str) -> None:
        self._socket.settimeout(REPLY_S)
        self._socket.sendall("".join(f"{command}\r\n" for command in commands).encode())

    def ask(self, query: str) -> str:
        self.send(query)
        deadline_s = time.monotonic() + REPLY_S
        self._skip_line_ends(query, deadline_s)
        while b"\n" not in self._unread:
            if len(self._unread) > _MAX_LINE_BYTES:
                raise LinkDownError(LinkChange.GARBAGE, f"the reply to {query} has no end")
            self._receive(query, deadline_s)
        line, _, self._unread = self._unread.partition(b"\n")
        return line.decode(errors="replace").strip()

    def ask_number(self, query: str) -> int:
        reply = self.ask(query)
        if not reply.isdecimal():
            raise LinkDownError(LinkChange.GARBAGE, f"{query} gave {reply[:40]!r}, not a number")
        return int(reply)

    def set(self, setting: str, value: object) -> None:
        """Change a setting and read it back, since the device refuses in silence."""
        self.send(f"{setting} {value}")
        if (found := self.ask(f"{setting}?")) != str(value):
            raise LasearError(f"the device kept {setting} at {found[:40]} when given {value}")

    def ask_block(self, query: str, size: int) -> Iterator[bytes]:
        """The `size` bytes of a binary reply, in pieces as they arrive."""
        self.send(query)
        deadline_s = time.monotonic() + REPLY_S + size / 1e6
        expected = f"#{len(str(size))}{size}".encode()
        self._skip_line_ends(query, deadline_s)
        while len(self._unread) < len(expected):
            self._receive(query, deadline_s)
        if not self._unread.startswith(expected):
            message = f"{query} gave {self._unread[: len(expected)]!r}, not {expected!r}"
            raise LinkDownError(LinkChange.GARBAGE, message)
        self._unread = self._unread[len(expected) :]
        while size:
            if not self._unread:
                self._receive(query, deadline_s)
            piece, self._unread = self._unread[:size], self._unread[size:]
            size -= len(piece)
            yield piece

    def close(self) -> None:
        self._socket.close()

    def _skip_line_ends(self, query: str, deadline_s: float) -> None:
        """Only some versions of the server end a block with CR LF."""
        while not (reply := self._unread.lstrip(b"\r\n")):
            self._unread = b""
            self._receive(query, deadline_s)
        self._unread = reply

    def _receive(self, query: str, deadline_s: float) -> None:
        # The server writes a reply in pieces and holds each back until the last is acknowledged,
        # which Linux would otherwise delay by 40 ms.
        if hasattr(socket, "TCP_QUICKACK"):
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, True)
        try:
            if (left_s := deadline_s - time.monotonic()) <= 0:
                raise TimeoutError
            self._socket.settimeout(left_s)
            data = self._socket.recv(1 << 16)
        except TimeoutError:
            raise TimeoutError(f"no reply to {query}") from None
        if not data:
            raise ConnectionError("the connection was closed")
        self._unread += data
