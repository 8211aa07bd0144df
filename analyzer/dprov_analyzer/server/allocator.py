"""Keeps the C allocator from multiplying the server's memory by its threads."""

import ctypes
import platform

_M_ARENA_MAX = -8
_ARENAS = 2


def share_arenas() -> None:
    """For a process that does nothing but serve, before it starts threads.

    glibc gives each thread an arena, which reserves 64 MiB of address space and keeps what was freed in it.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, _ARENAS)
