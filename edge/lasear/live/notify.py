"""The messages with which a run tells systemd that it is ready, alive or ending."""

import os
import re
import socket
from contextlib import suppress


class Notifier:
    """Sends sd_notify messages if systemd asked for them, and never waits."""

    def __init__(self) -> None:
        self._address = re.sub("^@", "\0", os.environ.get("NOTIFY_SOCKET", ""))
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)

    def send(self, message: str) -> None:
        if self._address:
            with suppress(OSError):  # if many are lost, the watchdog ends the run, which is safe
                self._socket.sendto(message.encode(), self._address)

    def close(self) -> None:
        self._socket.close()
