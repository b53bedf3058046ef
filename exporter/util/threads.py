"""Blocking work, kept off the event loop."""

import asyncio
import contextlib
import queue
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, Generic, TypeVar, TypeVarTuple

from exporter.util.backoff import Backoff

T = TypeVar("T")
Args = TypeVarTuple("Args")

FILE_SECONDS = 5.0  # a look at a file that takes longer is reported as stuck
_MOST_ABANDONED = 32

_jobs = queue.SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]]]()
_free_threads = threading.Semaphore(0)


async def in_thread(function: Callable[[*Args], T], *args: *Args) -> T:
    """Like `asyncio.to_thread`, but a call that never returns holds up no other, nor the exit."""
    return await _begin(partial(function, *args))


def _begin(job: Callable[[], T]) -> asyncio.Future[T]:
    future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
    _hand_over(job, future)
    return future


def _hand_over(job: Callable[[], T], future: asyncio.Future[T]) -> None:
    if future.cancelled():
        return
    try:
        if not _free_threads.acquire(blocking=False):
            threading.Thread(target=_work, daemon=True).start()
    except RuntimeError:  # at the limit on processes, which must not end the exporter
        future.get_loop().call_later(1, _hand_over, job, future)
    else:
        _jobs.put((job, future))


class BlockingCall(Generic[T]):
    """Owns the threads that run one function which may never return, as on a dead NFS mount.

    A caller that gives up and calls again waits for the same thread. If the function keeps no
    state it is `repeatable`, and a stuck call is abandoned for a new one, ever more rarely.
    """

    def __init__(self, function: Callable[[], T], *, repeatable: bool) -> None:
        self._function, self._repeatable = function, repeatable
        self._running: asyncio.Future[T] | None = None
        self._abandoned: list[asyncio.Future[T]] = []
        self._backoff, self._repeat_at = Backoff(FILE_SECONDS, 600.0), 0.0

    async def __call__(self, *, again: bool = False) -> T:
        """With `again`, a stuck call is repeated at once."""
        if self._running and self._repeatable:
            self._abandoned = [call for call in self._abandoned if not call.done()]
            due = again or time.monotonic() >= self._repeat_at
            if self._running.done() or (due and len(self._abandoned) < _MOST_ABANDONED):
                self._abandoned.append(self._running)
                self._running = None
        if self._running is None:
            self._running = _begin(self._function)
            self._repeat_at = time.monotonic() + self._backoff.take()
        await asyncio.wait([self._running])  # which, when cancelled, leaves it running
        ended, self._running = self._running, None
        self._backoff.reset()
        return ended.result()


def _work() -> None:
    while True:
        _do(*_jobs.get())


def _do(job: Callable[[], Any], future: asyncio.Future[Any]) -> None:
    try:
        settle = partial(future.set_result, job())
    except Exception as error:
        settle = partial(future.set_exception, error)
    _free_threads.release()
    with contextlib.suppress(RuntimeError):  # the loop has closed
        future.get_loop().call_soon_threadsafe(lambda: future.cancelled() or settle())
