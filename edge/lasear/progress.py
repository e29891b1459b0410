"""Progress bars, on standard error, for work that takes long enough to need one."""

import sys
from collections.abc import Iterable
from typing import Any, TypeVar, cast

from tqdm import tqdm

T = TypeVar("T")


def progress(
    items: Iterable[T] | None, doing: str, total: int | None = None, unit: str = "pulse"
) -> "tqdm[T]":
    """A bar that appears after two seconds; in a log file, after ten and then every ten."""
    pace: dict[str, Any] = {"leave": False, "delay": 2}
    if not sys.stderr.isatty():
        pace = {"delay": 10, "mininterval": 10}
    return cast("tqdm[T]", tqdm(items, desc=doing, total=total, unit=unit, **pace))
