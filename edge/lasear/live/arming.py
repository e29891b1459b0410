"""The two ways to arm: a button, and a Unix socket that only a run's user and group may open."""

import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import gettempdir

import msgspec

from lasear.errors import LasearError

SERVICE_SOCKET = Path("/run/lasear/arm.sock")
FRESH_S = 2.0  # an older request has lain in the queue of a frozen run, and is ignored
HOLD_S = 0.05  # a shorter press of the button is interference
LONGEST_HOLD_S = 5.0  # after a longer one, a stuck button has come loose
_MODE = 0o660
_MESSAGE_BYTES = 1 << 14


class Answer(msgspec.Struct):
    armed: bool
    reason: str | None  # why not
    output: str | None  # the run's permit output; None if it only advises


class _Request(msgspec.Struct, forbid_unknown_fields=True):
    arm_at_s: float  # on the monotonic clock, which a machine's processes share


def own_socket() -> Path:
    """Where a run that this user started by hand listens."""
    return Path(os.environ.get("XDG_RUNTIME_DIR") or gettempdir()) / f"lasear-{os.getuid()}.sock"


def ask_to_arm(path: Path | None) -> Answer:
    """Arm the run at `path`; by default, this user's own or the service."""
    candidates = [path] if path else [own_socket(), SERVICE_SOCKET]
    runs = [candidate for candidate in candidates if _is_listening(candidate)]
    if not runs:
        raise LasearError(
            f"no run listens at {' or '.join(map(str, candidates))}; "
            "start `lasear run --permit` first, or name its --socket"
        )
    if len(runs) > 1:
        raise LasearError(f"runs listen at {runs[0]} and {runs[1]}; choose one with --socket")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
        line.bind("")  # any free address, for the answer
        line.settimeout(2 * FRESH_S)
        line.connect(str(runs[0]))
        try:
            line.send(msgspec.json.encode(_Request(time.monotonic())))
            return msgspec.json.decode(line.recv(_MESSAGE_BYTES), type=Answer)
        except (TimeoutError, msgspec.DecodeError) as error:
            raise LasearError(f"the run at {runs[0]} did not answer; look at its log") from error


def _is_listening(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe:
        try:
            probe.connect(str(path))
        except (FileNotFoundError, ConnectionRefusedError):
            return False
        except PermissionError as error:
            raise LasearError(f"only the run's own user and group may open {path}") from error
    return True


class ArmSocket:
    """Takes datagrams, so that no client can make the loop wait."""

    def __init__(self, path: Path) -> None:
        if _is_listening(path):
            raise LasearError(f"another run listens at {path}; end it, or choose another --socket")
        if path.is_socket():
            path.unlink()  # a killed run left it
        self._path = path
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        try:
            os.fchmod(self._socket.fileno(), _MODE)  # so that it is never open to others
            self._socket.bind(str(path))
            path.chmod(_MODE)  # the umask may have shut out the group
        except OSError as error:
            self._socket.close()
            raise LasearError(
                f"cannot listen at {path}: {error}; choose another --socket"
            ) from error

    def serve(self, arm: Callable[[], Answer]) -> None:
        """Answer one request, if one is waiting."""
        try:
            message, client = self._socket.recvfrom(_MESSAGE_BYTES)
            asked_s = msgspec.json.decode(message, type=_Request).arm_at_s
        except (BlockingIOError, msgspec.DecodeError, UnicodeDecodeError):
            return
        if client and 0 <= time.monotonic() - asked_s <= FRESH_S:
            answer = msgspec.json.encode(arm())
            with suppress(OSError):  # the client has gone
                self._socket.sendto(answer, client)

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        self._socket.close()


class ArmButton:
    """Acts on release, and only of a press that it saw begin, so a stuck button cannot arm."""

    def __init__(self) -> None:
        self._down = True
        self._pressed_s = float("-inf")

    def released(self, now_s: float, down: bool) -> bool:
        was_down, self._down = self._down, down
        if down and not was_down:
            self._pressed_s = now_s
        return was_down and not down and HOLD_S <= now_s - self._pressed_s <= LONGEST_HOLD_S
