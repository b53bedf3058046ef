"""Keep glibc from holding on to what a burst has left free. Other C libraries need no help."""

import ctypes

_M_ARENA_MAX = -8

_libc = ctypes.CDLL(None)


def use_one() -> None:
    """Or each thread has a heap of its own, which stays as large as it has ever been."""
    if hasattr(_libc, "mallopt"):
        _libc.mallopt(_M_ARENA_MAX, 1)


def release() -> None:
    """Free pages that lie below a used one go back to the kernel only on request."""
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(ctypes.c_size_t(0))
