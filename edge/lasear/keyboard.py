"""Single key presses, from a terminal or a pipe."""

import os
import select
import termios
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_STDIN = 0


@contextmanager
def key_presses() -> Iterator[Callable[[], str]]:
    """Yield a function that returns the keys pressed since its last call, without waiting."""
    settings = termios.tcgetattr(_STDIN) if os.isatty(_STDIN) else None
    if settings:
        tty.setcbreak(_STDIN)
    try:
        yield _pressed
    finally:
        if settings:
            termios.tcsetattr(_STDIN, termios.TCSAFLUSH, settings)


def _pressed() -> str:
    if not select.select([_STDIN], [], [], 0)[0]:
        return ""
    keys = os.read(_STDIN, 64).decode(errors="replace")
    return "" if "\x1b" in keys else keys.lower()  # the left arrow ends in "D"
