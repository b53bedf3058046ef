"""The loop around the collector: it runs each step, and has threads look at the host.

A path can be on a dead mount, so no look at the host is ever made on the event loop.

A look that takes 5 s is warned of, and the last answer stands. The PCI bus is looked at every five
intervals, but every 1 to 10 s.
"""

import asyncio
import contextlib
import os
import time
from collections.abc import Iterable
from functools import partial
from typing import Any

from exporter.collect.collector import Collector
from exporter.collect.settings import CollectSettings
from exporter.collect.state_poll import StatePoll
from exporter.host.machine import Machine, was_given_every_gpu
from exporter.host.xid_lines import LoggedXids, XidLog
from exporter.model.gpus import PciGpu
from exporter.model.readings import Reading, XidEvent
from exporter.model.sources import Source
from exporter.model.workloads import JobsOn
from exporter.state.keeper import StateKeeper
from exporter.state.memory import NodeMemory
from exporter.util.errors import Guard
from exporter.util.file_poll import FilePoll
from exporter.util.latest import Latest
from exporter.util.threads import BlockingCall
from exporter.workers.pool import WorkerPool
from exporter.workers.protocol import Message

_BUS_SCAN_SECONDS = 10.0
_FIRST_LOOK_SECONDS = 1.0  # the start waits this long for the first looks, and no longer
_GATHER_SECONDS = 0.05  # so that a round of readings is usually taken in by one step


class CollectLoop:
    """Owns the collector, its latest snapshot, the polls of the host, and the next step's timer."""

    def __init__(self, pool: WorkerPool, machine: Machine, settings: CollectSettings) -> None:
        self._pool, self._timing = pool, settings.timing
        now, in_container = time.monotonic(), machine.in_container()
        self._collector = Collector(
            pool,
            settings,
            now,
            in_container=in_container,
            given_every_gpu=was_given_every_gpu(machine),
        )
        self.snapshots = Latest(self._collector.snapshot)
        self.remembers = asyncio.Event()  # a snapshot has what was saved, or that is overdue
        self._due, self._has_news = asyncio.Event(), True
        self._timer: asyncio.TimerHandle | None = None
        self._releases: dict[str, bool] = {}  # by file and by command

        scan = BlockingCall(machine.pci_gpus, repeatable=False)
        period = min(_BUS_SCAN_SECONDS, max(1.0, 5 * self._timing.interval))
        self._bus = FilePoll("The PCI bus", scan, self._take_bus, period)
        self._sources: dict[str, FilePoll[Any]] = {}  # by their names in nvml_exporter_source_up
        period = self._timing.host_poll
        if path := settings.kernel_log:
            xids = XidLog(path, required=settings.kernel_log_required)
            read = BlockingCall(xids.read, repeatable=False)
            poll = FilePoll(f"The source kernel_log, {path},", read, self._take_xids, period)
            self._sources["kernel_log"] = poll
        if path := settings.release_file:
            exists = BlockingCall(partial(os.path.lexists, path), repeatable=True)
            what = f"The source release_file, {path},"
            self._sources["release_file"] = FilePoll(
                what, exists, partial(self._take_release, "file"), period
            )
        self._state: StatePoll | None = None
        if path := settings.state_dir:
            keeper = StateKeeper(path, machine.boot_id, writes=settings.writes_state)
            remembering, by_command = (
                self._collector.remembering,
                partial(self._take_release, "command"),
            )
            self._state = StatePoll(path, keeper, remembering, self._wake, by_command, period)
            self._sources["state"] = self._state.poll
        else:
            self.remembers.set()

    @property
    def pids(self) -> list[int]:
        return self._pool.pids

    def read(self, sources: Iterable[Source]) -> None:
        """Read these from now on, starting at once."""
        self._collector.read(sources)
        self._wake()

    def memory(self) -> NodeMemory:
        return self._collector.remembering.memory()

    def ask_for_jobs(self, jobs_on: JobsOn) -> None:
        """Have each fault recorded with the jobs that this names."""
        self._collector.jobs_on = jobs_on

    async def run(self, *, guarded: bool) -> None:
        """Publish a snapshot after each step. When cancelled, end the workers before returning.

        Unless it is `guarded`, an exception ends the loop.
        """

        def guard(what: str) -> contextlib.AbstractContextManager[None]:
            return Guard(what) if guarded else contextlib.nullcontext()

        polls, stepping = (self._bus, *self._sources.values()), guard("Collecting")
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(self._pool.running(self._note_message))
            if self._state:
                stack.push_async_callback(self._state.finish)
            group = await stack.enter_async_context(asyncio.TaskGroup())
            for poll in polls:
                group.create_task(poll.run(guard("Looking at the host")))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_FIRST_LOOK_SECONDS):
                    for poll in polls:
                        await poll.has_looked.wait()
            while True:
                deadline = (now := time.monotonic()) + self._timing.poll
                with stepping:
                    deadline = self._step(now)
                self.remembers.set()
                await self._sleep_until(deadline)

    def _step(self, now: float) -> float:
        answering = {n: p.has_looked.is_set() and not p.stuck for n, p in self._sources.items()}
        if not answering.get("kernel_log", True):
            self._collector.note_kernel_log_stuck()
        if state := self._state:
            self._collector.recalling = not state.poll.has_looked.is_set()
        has_news, self._has_news = self._has_news, False
        deadline = self._collector.step(now, has_news=has_news)
        snapshot = self._collector.snapshot
        if "release_file" in answering:
            sources = {**snapshot.sources, "release_file": answering["release_file"]}
            snapshot = snapshot._replace(sources=sources)
        self.snapshots.publish(state.after_step(snapshot) if state else snapshot)
        return deadline

    def _take_bus(self, bus: tuple[PciGpu, ...] | None) -> None:
        if self._collector.note_bus(bus, time.monotonic()):
            self._wake()

    def _take_xids(self, found: LoggedXids) -> None:
        if self._collector.note_kernel_log(found):
            self._wake()
        if found.more:
            self._look_at_kernel_log()

    def _take_release(self, way: str, asked: bool) -> None:
        self._releases[way] = asked
        if self._collector.note_release(time.monotonic(), asked=any(self._releases.values())):
            self._look_at_kernel_log()  # for the Xids that came before it
            self._wake()

    def _look_at_kernel_log(self) -> None:
        if poll := self._sources.get("kernel_log"):
            poll.look_now()

    def _note_message(self, message: Message) -> None:
        if isinstance(message, XidEvent):
            self._look_at_kernel_log()  # its line may say more
        self._has_news = True
        more_to_come = isinstance(message, Reading) and any(w.busy for w in self._pool.workers)
        self._wake_by(time.monotonic() + (_GATHER_SECONDS if more_to_come else 0.0))

    async def _sleep_until(self, deadline: float) -> None:
        self._wake_by(deadline)
        await self._due.wait()
        self._due.clear()
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _wake(self) -> None:
        self._has_news = True
        self._due.set()

    def _wake_by(self, deadline: float) -> None:
        if self._timer and self._timer.when() <= deadline:
            return
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_at(deadline, self._due.set)
