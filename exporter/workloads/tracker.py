"""Follow who holds and uses each GPU. Nothing waits for it: it only looks at snapshots."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

from exporter.model import device_ids
from exporter.model.gpus import NOT_FAULTS, State
from exporter.model.readings import MigInstance
from exporter.model.snapshot import GpuSnapshot, Snapshot
from exporter.model.sources import STALE
from exporter.model.workloads import Allocation, Holding, Holdings, Slot, Workload, WorkloadReport
from exporter.util.errors import Guard
from exporter.util.latest import Latest
from exporter.workloads.evidence import Corrections, Placed, PodDirectory, Sighting, sightings
from exporter.workloads.holdings import (
    ACTIVITY_SOURCES,
    Activity,
    OwnersByPid,
    activity_by_slot,
    combine,
    weights,
)
from exporter.workloads.jobs import JobBook, JobDirectory
from exporter.workloads.ledger import Ledger, Period
from exporter.workloads.listed_jobs import ListedJobs
from exporter.workloads.process_owners import OwnerLookup

_NOT_ANSWERING = (State.LOST, State.RESET_REQUIRED)  # though their readings arrive
_LOOK_SECONDS = 5.0  # at the longest, between looks at a snapshot that does not change


class Scheduler(Protocol):
    """Knows allocations, so that a GPU with no process on it still has an owner."""

    async def run(self, changed: Callable[[], None]) -> None:
        """Keep up to date until cancelled, and call `changed` whenever an answer may differ."""

    def allocations(self) -> tuple[Allocation, ...]:
        """Never waits. The same object for as long as nothing changes."""

    def sources(self) -> Mapping[str, bool]:
        """For `nvml_exporter_source_up`."""


@dataclass
class _GpuUsage:
    """One GPU, as of the last reading whose processes have been looked up."""

    version: tuple[int, float] = (0, 0.0)
    expires: float = math.inf  # when its processes' use becomes too old to serve
    at: float = 0.0
    activity: dict[Slot, Activity] = field(default_factory=dict)
    owners: OwnersByPid | None = None
    sightings: dict[Slot, Sighting] = field(default_factory=dict)
    weights: dict[Slot, float] = field(default_factory=dict)
    holders: set[Workload] = field(default_factory=set)  # who had an allocation on it then
    energy: int | None = None
    billed_at: float = 0.0
    billed: Holdings = field(default_factory=dict)
    last_holders: tuple[Workload, ...] = ()  # they are kept for as long as it is sick

    def is_current(self, gpu: GpuSnapshot, now: float) -> bool:
        return bool(gpu.answers) and gpu.status.state not in _NOT_ANSWERING and now < self.expires


class Tracker:
    """Owns the ledger, each GPU's processes as last looked up, and the latest report."""

    def __init__(
        self,
        schedulers: Sequence[Scheduler],
        lookup: OwnerLookup | None,
        interval: float,
        hold: float,
        pods: PodDirectory | None = None,
        directories: Sequence[JobDirectory] = (),
        listed: ListedJobs | None = None,
    ) -> None:
        self._schedulers, self._lookup, self._listed = schedulers, lookup, listed
        self._interval, self._hold = interval, hold
        self._ledger = Ledger()
        self._jobs = JobBook(directories)
        self._corrections = Corrections(pods, hold) if pods else None
        self._seen: dict[int | str, _GpuUsage] = {}
        self._instances: dict[tuple[Slot, Workload], MigInstance] = {}
        self._made_from: object = None
        self._report = WorkloadReport()

    @property
    def sources(self) -> dict[str, bool]:
        found = {name: up for each in self._schedulers for name, up in each.sources().items()}
        return found | ({"processes": self._lookup.up} if self._lookup else {})

    def update(self, snapshot: Snapshot) -> WorkloadReport:
        """Place the allocations on this snapshot's GPUs, open their accounts, and report."""
        now = time.monotonic()
        listed = self._listed and self._listed.current(now)
        inputs = (snapshot, [each.allocations() for each in self._schedulers], listed)
        if inputs != self._made_from or self._jobs.is_waiting:
            self._refresh(snapshot, now)
            self._made_from = inputs
        return self._report

    async def run(self, snapshots: Latest[Snapshot], changed: Callable[[], None]) -> None:
        """Look up and bill each reading's processes, and call `changed` after each look."""
        guard = Guard("Following workloads")
        async with asyncio.TaskGroup() as group:
            for source in filter(None, (*self._schedulers, self._listed)):
                group.create_task(source.run(changed))
            async for _ in snapshots.follow(every=min(self._interval, _LOOK_SECONDS)):
                with guard:
                    await self._look(snapshots)
                changed()

    async def _look(self, snapshots: Latest[Snapshot]) -> None:
        gpus = {gpu.identity.key: gpu for gpu in snapshots.value.every_gpu}
        seen = {number: self._seen.setdefault(number, _GpuUsage()) for number in gpus}
        fresh = {
            n: gpu for n, gpu in gpus.items() if gpu.answers and _version(gpu) != seen[n].version
        }
        if fresh:
            await self._take(fresh, snapshots.value)
        now = time.monotonic()
        unread = [
            n
            for n, gpu in gpus.items()
            if not gpu.answers
            and gpu.status.state is not State.STARTING  # The accounts begin at its first reading.
            and now - seen[n].billed_at >= self._interval
        ]
        if fresh or unread:
            self._refresh(snapshots.value, now)
            for number in (*fresh, *unread):
                self._bill(number, fresh.get(number), now)
            accounts, spells = dict(self._ledger.accounts), dict(self._ledger.spells)
            self._report = replace(self._report, accounts=accounts, spells=spells)

    async def _take(self, fresh: dict[int | str, GpuSnapshot], snapshot: Snapshot) -> None:
        slots = {number: activity_by_slot(gpu, number) for number, gpu in fresh.items()}
        pids = {n: {pid for a in slots[n].values() for pid in a.memory or ()} for n in fresh}
        holdings = self.update(snapshot).holdings
        seen_at = min(gpu.read_at for gpu in fresh.values())
        owners = {}
        if self._lookup:
            self._lookup.keep_only({gpu.identity.key for gpu in snapshot.every_gpu if gpu.answers})
            owners = await self._lookup.owners(pids, seen_at)
        for number, gpu in fresh.items():
            seen = self._seen[number]
            seen.version = _version(gpu)
            if gpu.status.state in _NOT_ANSWERING or _has_stale_activity(gpu):
                continue
            seen.expires = seen.version[1] + gpu.max_age
            seen.at, seen.activity, seen.owners = gpu.read_at, slots[number], owners.get(number)
            if self._corrections:
                seen.sightings = sightings(seen.activity, seen.owners, seen.at)
            seen.weights = weights(gpu, number)
            seen.holders = {
                h.workload for s, held in holdings.items() if s.gpu == number for h in held
            }

    def _bill(self, number: int | str, reading: GpuSnapshot | None, now: float) -> None:
        seen = self._seen[number]
        after = {slot: held for slot, held in self._report.holdings.items() if slot.gpu == number}
        energy = reading.vitals.energy if reading else None
        grew = energy is not None and seen.energy is not None and energy >= seen.energy
        joules = ((energy or 0) - (seen.energy or 0)) / 1000 if grew else None
        is_new = reading is not None and seen.at == reading.read_at
        work = {slot: activity.work for slot, activity in seen.activity.items() if is_new}
        period = Period(now - seen.billed_at, joules, seen.weights, work)
        self._ledger.bill(seen.billed, after, period)
        seen.billed, seen.billed_at, seen.energy = after, now, energy

    def _refresh(self, snapshot: Snapshot, now: float) -> None:
        allocated, unplaced = self._place(snapshot, now)
        holdings: dict[Slot, tuple[Holding, ...]] = {}
        for gpu in snapshot.every_gpu:
            number = gpu.identity.key
            seen = self._seen.get(number) or _GpuUsage()
            answering = seen.is_current(gpu, now)
            # Whose job was on a GPU that has just died is worth knowing; what it used is not known.
            known = seen.activity if answering or now - seen.at < self._hold else {}
            for slot in sorted({*known, *(s for s in allocated if s.gpu == number)}, key=str):
                held = combine(
                    allocated.get(slot, ()), known.get(slot, Activity()), seen.owners, seen.holders
                )
                if held:
                    holdings[slot] = held if answering else tuple(h.unmeasured() for h in held)

        metered = {gpu.identity.key for gpu in snapshot.gpus if gpu.vitals.energy is not None}
        ledger = self._ledger
        ledger.update(holdings, metered, now)
        self._note_instances(holdings, snapshot)
        present = {holding.workload for held in holdings.values() for holding in held}
        self._report = WorkloadReport(
            holdings,
            dict(ledger.accounts),
            ledger.named,
            ledger.folded,
            dict(unplaced),
            self._instances,
            dict(self._lookup.left_out) if self._lookup else {},
            dict(ledger.spells),
            self._jobs.update(present, {workload for _, workload in ledger.accounts}, now),
            dict(self._last_holders(snapshot, holdings)),
        )

    def _last_holders(
        self, snapshot: Snapshot, holdings: Holdings
    ) -> Iterator[tuple[int | str, tuple[Workload, ...]]]:
        """Note who holds each GPU, and yield the earlier holders of a sick one that has none."""
        for gpu in snapshot.every_gpu:
            number = gpu.identity.key
            seen = self._seen.get(number) or _GpuUsage()
            held = (h for slot, each in holdings.items() if slot.gpu == number for h in each)
            holders = tuple(sorted({holding.workload for holding in held if not holding.nested}))
            if holders or gpu.status.state in (State.OK, *NOT_FAULTS):
                seen.last_holders = holders
            elif seen.last_holders:
                yield number, seen.last_holders

    def _note_instances(self, holdings: Holdings, snapshot: Snapshot) -> None:
        """Ids are reused for other profiles, which a finished workload's series must not take."""
        current = {
            Slot(gpu.identity.key, part.id): part._replace(answers={})
            for gpu in snapshot.gpus
            for part in gpu.instances
        }
        instances = {
            key: part for key, part in self._instances.items() if key in self._ledger.accounts
        }
        for slot, held in holdings.items():
            for holding in held if slot in current else ():
                instances.setdefault((slot, self._ledger.name(holding.workload)), current[slot])
        self._instances = instances

    def _place(
        self, snapshot: Snapshot, now: float
    ) -> tuple[dict[Slot, list[Allocation]], Counter[str]]:
        """The allocations on each slot, and how many of each scheduler's are on none."""
        placed: list[Placed] = []
        unplaced = Counter[str]()
        for allocation in (a for scheduler in self._schedulers for a in scheduler.allocations()):
            slots = _slots(allocation.device_id, snapshot)
            unplaced[allocation.workload.scheduler] += not slots
            placed += [(slot, allocation) for slot in slots]
        if self._corrections:
            seen = self._sightings(snapshot, now)
            placed = self._corrections.apply(placed, seen, partial(_exists, snapshot), now)
        allocated: dict[Slot, list[Allocation]] = {}
        for slot, allocation in placed:
            allocated.setdefault(slot, []).append(allocation)
        if self._listed:
            # A slot that a scheduler has given away, as to a pod that runs Slurm, stays its.
            for slot, jobs in self._listed.holders(self._running(snapshot, now), now).items():
                if _exists(snapshot, slot):
                    allocated.setdefault(slot, [Allocation(job, "") for job in jobs])
        return allocated, unplaced

    def _running(self, snapshot: Snapshot, now: float) -> dict[Slot, set[Workload]]:
        """Return the owners of the processes on each slot."""
        return {
            slot: {owner for pid in activity.memory or () for owner in seen.owners.get(pid, ())}
            for seen in self._current(snapshot, now)
            if seen.owners
            for slot, activity in seen.activity.items()
        }

    def _sightings(self, snapshot: Snapshot, now: float) -> dict[Slot, Sighting]:
        current = self._current(snapshot, now)
        return {slot: each for seen in current for slot, each in seen.sightings.items()}

    def _current(self, snapshot: Snapshot, now: float) -> Iterator[_GpuUsage]:
        for gpu in snapshot.every_gpu:
            if (seen := self._seen.get(gpu.identity.key)) and seen.is_current(gpu, now):
                yield seen


def _exists(snapshot: Snapshot, slot: Slot) -> bool:
    gpus = (gpu for gpu in snapshot.every_gpu if gpu.identity.key == slot.gpu)
    return any(slot.instance in (None, *gpu.mig_uuids.values()) for gpu in gpus)


def _version(gpu: GpuSnapshot) -> tuple[int, float]:
    """It changes with each reading, and as a slow driver renews the answers about processes."""
    return gpu.readings, gpu.reading.oldest(ACTIVITY_SOURCES) if gpu.reading else 0.0


def _has_stale_activity(gpu: GpuSnapshot) -> bool:
    parts = (gpu.answers, *(instance.answers for instance in gpu.instances))
    return any(answers.get(source) == STALE for answers in parts for source in ACTIVITY_SOURCES)


def _slots(device_id: str, snapshot: Snapshot) -> list[Slot]:
    """`all` and `index:N` are how container runtimes name GPUs."""
    numbers = (gpu.identity.key for gpu in snapshot.gpus)
    if device_id == "all" or device_id.startswith("index:"):
        return [Slot(number) for number in numbers if device_id in ("all", f"index:{number}")]
    return [slot] if (slot := device_ids.locate(device_id, snapshot.every_gpu)) else []
