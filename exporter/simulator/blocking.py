"""What a call can do other than return: wait for the driver's lock, stall, or crash its process.

The real driver has one read-write lock for all GPUs and processes. A call on a GPU holds it shared,
and starting or ending NVML takes it exclusively, so one stuck call can come to block every later
one. Unlike the real lock, this one is freed by SIGKILL.
"""

import contextlib
import fcntl
import os
import resource
import signal
import time
from collections.abc import Iterator
from pathlib import Path

from exporter.simulator.live_node import LiveNode

# The lock is these two bytes of a file. A request holds the queue while it waits for the lock, so
# later ones cannot pass it.
_QUEUE, _LOCK = 0, 1


@contextlib.contextmanager
def driver_lock(path: Path | None, *, exclusive: bool) -> Iterator[None]:
    """Hold the kernel driver's one read-write lock, which covers every GPU and every process.

    Without a path the node has no such lock.
    """
    if path is None:
        yield
        return
    with _uninterruptible(), path.open("a+b") as file:
        fcntl.lockf(file, fcntl.LOCK_EX, 1, _QUEUE)
        fcntl.lockf(file, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH, 1, _LOCK)
        fcntl.lockf(file, fcntl.LOCK_UN, 1, _QUEUE)
        yield


def stall_or_crash(live: LiveNode, gpu: int | None, *, stall: tuple[str, ...], crash: str) -> None:
    """Stay here while a `stall` fault lasts, and die of a `crash` one."""
    if live.has(gpu, *stall):
        with _uninterruptible():
            while live.has(gpu, *stall):
                if not live.has(gpu, "spin"):
                    time.sleep(0.02)
    for fault in live.faults(gpu):
        if fault.kind == "slow" and gpu is not None:
            with _uninterruptible():
                time.sleep(fault.seconds)
        if fault.kind == crash:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.kill(os.getpid(), signal.Signals[fault.signal])


@contextlib.contextmanager
def _uninterruptible() -> Iterator[None]:
    """Hold SIGTERM back. Python would act on it at once, and inside the real library it cannot."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
