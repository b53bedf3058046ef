"""The running exporter: its parts feed one snapshot, and its outputs follow that."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeAlias

from exporter.collect.loop import CollectLoop
from exporter.config.live import LivePlan, PlanOrigin
from exporter.fields.plan import Plan
from exporter.host.usage import UsageMeter
from exporter.model.gpus import DriverError, Identity
from exporter.model.snapshot import Snapshot, Usage, WebStatus
from exporter.model.workloads import WorkloadReport
from exporter.util import libc, signals
from exporter.util.errors import Guard
from exporter.util.latest import Latest
from exporter.util.threads import in_thread
from exporter.workloads import naming
from exporter.workloads.hpc_jobs import HpcJobs
from exporter.workloads.kubernetes import Kubernetes
from exporter.workloads.tracker import Tracker

log = logging.getLogger(__name__)

# An output runs until it is cancelled. It only reads the snapshots, and decides nothing.
Output: TypeAlias = Callable[[Latest[Snapshot]], Awaitable[None]]

_USAGE_SECONDS = 15.0
_RESTART_SECONDS = 1.0
_RECALL_SECONDS = 1.5
_NOT_FIXED_BY_RESTART = (DriverError.STARTING, DriverError.HUNG, DriverError.RELEASED)


class Supplement(Protocol):
    """A source of fields that NVML lacks. No verdict rests on it."""

    async def run(self, changed: Callable[[], None]) -> None:
        """Keep up to date until cancelled, and call `changed` whenever a value may differ."""

    def join(self, snapshot: Snapshot, plan: Plan) -> Snapshot:
        """Return the snapshot with its values, and from now on read what these two call for."""


class OwnerSources(NamedTuple):
    """The parts that say who holds the GPUs. Each is None unless a flag asks for it."""

    tracker: Tracker | None = None
    cluster: Kubernetes | None = None
    hpc_jobs: HpcJobs | None = None


class Exporter:
    """Owns the snapshot that the outputs follow, and the tasks of the parts that feed it."""

    def __init__(
        self,
        collecting: CollectLoop,
        origin: PlanOrigin,
        owners: OwnerSources,
        web: Latest[WebStatus],
        written_to: Latest[Mapping[str, bool]],
        *,
        supplements: Sequence[Supplement],
        dropped_lines: Callable[[], int],
        reload_patience: float,
        exit_on_driver_error: float,
        optional_sources: frozenset[str] = frozenset(),
    ) -> None:
        """`written_to` says whether each source that an output writes to is up.

        One of `optional_sources` is not reported until it has been up, since it may not exist.
        """
        self._never_up = optional_sources
        self._collecting, self._origin, self._owners = collecting, origin, owners
        self._web, self._written_to, self._dropped_lines = web, written_to, dropped_lines
        self._supplements, self._exit_on_driver_error = supplements, exit_on_driver_error
        self._live = LivePlan(origin, collecting, reload_patience, self._publish)
        self._usage: Usage | None = None
        self._owners_guard = Guard("Matching workloads to GPUs")
        self._supplements_guard = Guard("Joining other sources")
        self._readings = Latest(collecting.snapshots.value)  # with the supplements' values
        self._snapshots = Latest(collecting.snapshots.value)
        self._stop = asyncio.Event()
        self._status = 0
        collecting.ask_for_jobs(self._jobs_on)

    def plan(self) -> Plan:
        return self._live.plan

    async def run(self, outputs: Iterable[Output]) -> int:
        """Run until told to stop, and return the exit status.

        The outputs are ended last, so that a scrape is answered while the workers shut down.
        """
        self._publish()
        with signals.handled(stop=self._stop.set, reload=self._origin.reload):
            async with asyncio.TaskGroup() as group:
                feeding = [group.create_task(_keep_going("A part", run)) for run in self._parts()]
                await self._await_memory()
                following = [
                    group.create_task(_keep_going("An output", partial(output, self._snapshots)))
                    for output in outputs
                ]
                await self._stop.wait()
                log.info("Stopping")
                for tasks in (feeding, following):
                    for task in tasks:
                        task.cancel()
                    await asyncio.gather(*tasks, return_exceptions=True)
        return self._status

    async def _await_memory(self) -> None:
        """Wait briefly, so that not even the first page says that a remembered fault is over."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_RECALL_SECONDS):
                await self._collecting.remembers.wait()
        self._publish()

    def _jobs_on(self, gpu: Identity, instances: Collection[int | None]) -> tuple[str, ...]:
        return naming.jobs_on(self._snapshots.value, gpu, instances)

    def _parts(self) -> Iterator[Callable[[], Awaitable[None]]]:
        yield partial(self._collecting.run, guarded=True)
        yield partial(self._follow, self._collecting.snapshots)
        yield partial(self._follow, self._web)
        yield partial(self._follow, self._written_to)
        yield self._live.run
        yield self._measure_usage
        for supplement in self._supplements:
            yield partial(supplement.run, self._publish)
        if tracker := self._owners.tracker:
            yield partial(tracker.run, self._readings, self._publish)
        if hpc_jobs := self._owners.hpc_jobs:
            yield partial(hpc_jobs.run, self._publish)
        if self._exit_on_driver_error:
            yield partial(self._give_up_on_driver, self._exit_on_driver_error)

    def _publish(self) -> None:
        """Join what every part knows now. Each part calls this when it has changed."""
        collected = self._collecting.snapshots.value
        for supplement in self._supplements:
            with self._supplements_guard:
                collected = supplement.join(collected, self._live.plan)
        self._readings.publish(collected)
        snapshot = collected._replace(
            ready=collected.ready and self._live.known,
            sources=_up_for_all([collected.sources, self._live.sources, self._written_to.value]),
            usage=self._usage,
            reload_ok=self._live.ok,
            web=self._web.value,
            log_lines_dropped=self._dropped_lines(),
        )
        with self._owners_guard:  # a mistake here must not cost the GPUs' own series
            snapshot = self._with_owners(snapshot, collected)
        if Guard.caught:
            snapshot = snapshot._replace(errors=dict(Guard.caught))
        self._snapshots.publish(snapshot)

    def _with_owners(self, snapshot: Snapshot, collected: Snapshot) -> Snapshot:
        tracker, cluster, hpc_jobs = self._owners
        if hpc_jobs:
            hpc_jobs.note_doubt(collected.numbers_in_doubt)
        sources = _up_for_all([part.sources for part in (snapshot, tracker, hpc_jobs) if part])
        self._never_up -= {name for name, up in sources.items() if up}
        return snapshot._replace(
            sources={name: up for name, up in sources.items() if name not in self._never_up},
            workloads=tracker.update(collected) if tracker else WorkloadReport(),
            hpc_jobs=hpc_jobs.jobs if hpc_jobs else {},
            offered=cluster.offered() if cluster else None,
        )

    async def _follow(self, part: Latest[Any]) -> None:
        async for _ in part.follow():
            self._publish()

    async def _measure_usage(self) -> None:
        meter, pause = UsageMeter(), 1.0
        while True:
            libc.release_free_heap()
            self._usage = await in_thread(meter.measure, self._collecting.pids)
            self._publish()
            await asyncio.sleep(pause)
            pause = min(2 * pause, _USAGE_SECONDS)  # often at first, while the tree grows

    async def _give_up_on_driver(self, limit: float) -> None:
        since = None
        async for snapshot in self._snapshots.follow(every=min(1.0, max(0.05, limit / 10))):
            fault, now = snapshot.fault, time.monotonic()
            if fault is None or fault.reason in _NOT_FIXED_BY_RESTART:
                since = None
            elif now - (since := since or now) >= limit:
                text = "Exiting: the driver has been out of reach for %g s (%s)"
                log.error(text, limit, fault.reason)
                self._status = 1
                self._stop.set()
                return


async def _keep_going(what: str, run: Callable[[], Awaitable[None]]) -> None:
    """Start it again after an exception, so that no mistake of ours ends the exporter."""
    guard = Guard(what)
    while True:
        with guard:
            return await run()
        await asyncio.sleep(_RESTART_SECONDS)


def _up_for_all(users: list[Mapping[str, bool]]) -> dict[str, bool]:
    """Several parts use the Kubernetes API, and it may refuse only one of them."""
    return {name: all(each.get(name, True) for each in users) for user in users for name in user}
