"""What the collector sleeps on."""

import asyncio
import time


class Alarm:
    """Rings at the earliest time that anyone has asked for."""

    def __init__(self) -> None:
        self._rung = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._news = True

    def news(self, delay: float = 0.0) -> None:
        """Something has happened, which can wait this long for more to happen."""
        self._news = True
        self._ring_by(time.monotonic() + delay)

    async def sleep(self, until: float) -> bool:
        """Returns whether there is news."""
        self._ring_by(until)
        await self._rung.wait()
        self._rung.clear()
        if self._timer:
            self._timer.cancel()
        news, self._news, self._timer = self._news, False, None
        return news

    def _ring_by(self, when: float) -> None:
        if self._timer is None or when < self._timer.when():
            if self._timer:
                self._timer.cancel()
            self._timer = asyncio.get_running_loop().call_at(when, self._rung.set)
