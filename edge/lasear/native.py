"""The boundary to C: the compiled library, and memory for it to work in."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lasear._c import ffi, lib

__all__ = ["aligned_floats", "ffi", "floats", "lib", "plan"]


def floats(array: np.ndarray) -> Any:
    """A pointer to a contiguous float32 array, which it keeps alive."""
    if array.dtype != np.float32:
        raise TypeError(f"expected float32, found {array.dtype}")
    return ffi.from_buffer("float[]", array)


def aligned_floats(count: int) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    spare = np.zeros(count + 16, np.float32)
    return spare[-spare.ctypes.data % 64 // 4 :][:count]


def plan(size: Callable[..., int], init: Callable[..., Any], *settings: object) -> Any:
    """Build a C plan from its pair of functions, in memory that lives as long as the result."""
    needed = size(*settings)
    if not needed:
        raise ValueError(f"{init.__name__} does not take these settings")
    memory = ffi.new("char[]", needed)
    return ffi.gc(init(memory, *settings), lambda _: ffi.release(memory))
