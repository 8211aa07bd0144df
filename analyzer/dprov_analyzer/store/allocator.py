"""Fits memory management to a server: several threads, and one large request after another."""

import ctypes
import gc
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_OPTIONS = {
    # Else each thread has an arena, which reserves 64 MiB of address space and keeps what was freed in it.
    _M_ARENA_MAX: 2,
    # Else the buffers of each usual export go back to the system, and the next one faults them in again.
    _M_MMAP_THRESHOLD: 2 * 2**20,
    _M_TRIM_THRESHOLD: 8 * 2**20,
}
# Nearly all that a request makes is freed by its end. With Python's own 700, it is looked through first.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def tune_allocator() -> None:
    """Set glibc's allocator up for a process that only serves. Call it before threads start."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in _OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, value)


def tune_collector() -> None:
    """Collect garbage less often. Call it once the process has loaded what it keeps for good."""
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
