"""Progress bars, on standard error, for work that takes long enough to need one."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(
    items: Iterable[T] | None, doing: str, total: int | None = None, unit: str = "pulse"
) -> "tqdm[T]":
    """A bar that appears after two seconds; in a log file, after ten and then every ten."""
    if sys.stderr.isatty():
        return tqdm(items, doing, total, leave=False, unit=unit, delay=2)  # type: ignore[arg-type]
    return tqdm(items, doing, total, unit=unit, delay=10, mininterval=10)  # type: ignore[arg-type]
