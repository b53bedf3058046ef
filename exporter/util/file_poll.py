"""Look at something in the file system again and again, where a dead mount holds nothing up."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from typing import Generic, TypeVar

from exporter.util.threads import FILE_SECONDS, BlockingCall

log = logging.getLogger(__name__)

T = TypeVar("T")


class FilePoll(Generic[T]):
    """Owns the repeated look at one file or directory, and whether that look is stuck."""

    def __init__(
        self, what: str, look: BlockingCall[T], take: Callable[[T], None], period: float
    ) -> None:
        self.stuck = False
        self.has_looked = asyncio.Event()
        self._what, self._look, self._take, self._period = what, look, take, period
        self._asked = asyncio.Event()

    def look_now(self) -> None:
        self._asked.set()

    async def run(self, guard: contextlib.AbstractContextManager[None]) -> None:
        while True:
            self._asked.clear()
            with guard:
                await self._look_once()
            self.has_looked.set()
            timer = asyncio.get_running_loop().call_later(self._period, self._asked.set)
            await self._asked.wait()
            timer.cancel()

    async def _look_once(self) -> None:
        was_stuck = self.stuck
        try:
            async with asyncio.timeout(FILE_SECONDS):
                found = await self._look()
        except TimeoutError:
            self.stuck = True
            if not was_stuck:
                text = "%s has not answered for %g s. Check the file system that it is on"
                log.warning(text, self._what, FILE_SECONDS)
            return
        self.stuck = False
        if was_stuck:
            log.info("%s answers again", self._what)
        self._take(found)
