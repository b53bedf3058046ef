"""Give the kernel back what a burst has left free in the heap."""

import ctypes

_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # only glibc has it, or needs it


def release() -> None:
    """glibc keeps free pages that lie below a used one, so each burst of clients would add some."""
    if _malloc_trim:
        _malloc_trim(ctypes.c_size_t(0))
