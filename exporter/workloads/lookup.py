"""Look processes up in the background, where a stuck /proc can hold nothing else up."""

import asyncio
import logging
from collections.abc import Collection

from exporter.threads import in_thread
from exporter.workloads.holdings import Owners
from exporter.workloads.model import ProcessOwners

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 2.0


class Lookup:
    def __init__(self, processes: ProcessOwners) -> None:
        self._processes = processes
        self._running: asyncio.Task[Owners | str] | None = None
        self._problem: str | None = None
        self.up = False

    async def owners(self, pids: Collection[int], seen_at: float) -> Owners | None:
        """None if they cannot be known. No earlier answer stands in, since PIDs are reused."""
        if self._running and not self._running.done():
            return None  # still stuck; another thread would only join it
        self._running = task = asyncio.create_task(in_thread(self._look, pids, seen_at))
        await asyncio.wait([task], timeout=_TIMEOUT_SECONDS)
        found = task.result() if task.done() else f"no answer within {_TIMEOUT_SECONDS:g} s"
        problem = found if isinstance(found, str) else None
        if problem and not self._problem:
            log.warning("Workloads' own usage is unknown: %s", problem)
        elif self._problem and not problem:
            log.info("The source processes is up again")
        self._problem, self.up = problem, not problem
        return None if isinstance(found, str) else found

    def _look(self, pids: Collection[int], seen_at: float) -> Owners | str:
        try:
            return self._processes.blind() or self._processes.owners(pids, seen_at)
        except Exception as error:  # by its type alone: it might quote a process's environment
            return f"looking processes up raised {type(error).__name__}"
