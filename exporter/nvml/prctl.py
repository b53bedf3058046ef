"""The process controls that Python does not wrap."""

import ctypes
import os
import signal

_PR_SET_PDEATHSIG = 1
_PR_SET_NAME = 15
_PR_SET_CHILD_SUBREAPER = 36

_libc = ctypes.CDLL(None, use_errno=True)


def _prctl(option: int, argument: int | bytes) -> None:
    value = ctypes.c_ulong(argument) if isinstance(argument, int) else argument
    unused = ctypes.c_ulong(0)
    if _libc.prctl(option, value, unused, unused, unused):
        errno = ctypes.get_errno()
        raise OSError(errno, os.strerror(errno))


def adopt_orphans() -> None:
    """Become the parent of any descendant whose own parent exits."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent() -> None:
    """SIGKILL, because a process stuck in the library would never act on a gentler signal."""
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def set_name(name: str) -> None:
    """What `ps` and `top` call this process: 15 characters at most."""
    _prctl(_PR_SET_NAME, name.encode())
