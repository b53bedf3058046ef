"""The event loop's side of the state directory."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from pathlib import Path

from exporter.collect.remembering import Remembering
from exporter.model.snapshot import Snapshot
from exporter.state.keeper import StateKeeper, StateNews
from exporter.util.file_poll import FilePoll
from exporter.util.threads import BlockingCall

log = logging.getLogger(__name__)

_LAST_SAVE_SECONDS = 0.7  # of the 5 s that stopping may take, the workers have 4


class StatePoll:
    """Owns the repeated look at the state directory, and what was last wrong with it."""

    def __init__(
        self,
        path: Path,
        keeper: StateKeeper,
        remembering: Remembering,
        changed: Callable[[], None],
        take_release: Callable[[bool], None],
        period: float,
    ) -> None:
        self._path, self._keeper, self._remembering = path, keeper, remembering
        self._changed, self._take_release = changed, take_release
        self._look = BlockingCall(keeper.look, repeatable=False)
        self._problem: str | None = None
        self._inode: int | None = None
        self._has_answered = False
        self.poll = FilePoll(f"The source state, {path},", self._look, self._take, period)

    def after_step(self, snapshot: Snapshot) -> Snapshot:
        """Have what has changed saved, and return the snapshot with how that is going."""
        remembering = self._remembering
        if self._keeper.offer(remembering.memory(), remembering.applied):
            self.poll.look_now()
        silent = self.poll.stuck or not self._has_answered
        problem = f"{self._path} does not answer" if silent else self._problem
        sources = {**snapshot.sources, "state": problem is None}
        return snapshot._replace(
            sources=sources,
            state_problem=problem,
            state_inode=self._inode,
            boot_id=remembering.boot_id,
        )

    async def finish(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LAST_SAVE_SECONDS):
                for _ in range(2):  # the first may be a look that was already under way
                    if self._keeper.is_behind and (await self._look()).memory:
                        return

    def _take(self, news: StateNews) -> None:
        if news.memory or not self._has_answered:
            self._keeper.withdraw_offer()
        is_news = self._remembering.take(news, time.monotonic())
        if news.released is not None:
            self._take_release(news.released)
        is_news |= news.locked_inode != self._inode
        self._inode = news.locked_inode
        if news.problem != self._problem and news.problem:
            log.warning("The source state is down, so a restart may lose faults: %s", news.problem)
        elif news.problem != self._problem:
            log.info("The source state is up again")
        if is_news or news.problem != self._problem or not self._has_answered:
            self._changed()
        self._problem, self._has_answered = news.problem, True
