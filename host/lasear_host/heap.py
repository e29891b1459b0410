"""One setting of the allocator, for work that fills and frees megabytes in a loop."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def reuse_freed_memory() -> None:
    """Keep a freed batch for the next, where malloc would have the kernel map it afresh."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, 1 << 29)
        ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, 1 << 25)
