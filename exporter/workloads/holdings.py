"""Join one slot's allocations with the processes that a reading shows there. Pure."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from exporter.fields.bounds import MEMORY_MIB
from exporter.fields.catalog import BY_NAME, unlisted
from exporter.fields.field import MIB
from exporter.model.snapshot import GpuSnapshot
from exporter.model.sources import (
    BUSIEST_SAMPLE,
    ENGINE_ACTIVE,
    PENDING,
    PROCESS_USE,
    PROCESSES,
    Answer,
    Answers,
    Failure,
    Own,
    is_unprofiled,
)
from exporter.model.workloads import Allocation, Holding, Slot, Workload, total
from exporter.workloads import progress
from exporter.workloads.process_info import NOMAD_CONTAINER
from exporter.workloads.progress import Work, work_of

ACTIVITY_SOURCES = (PROCESSES, PROCESS_USE, ENGINE_ACTIVE, BUSIEST_SAMPLE)
SOURCES = (*ACTIVITY_SOURCES, *progress.SOURCES)  # all that is read for the workloads' figures
IDLE_BELOW_PERCENT = 1.0

_ENGINE, _BUSIEST = BY_NAME["DCGM_FI_PROF_GR_ENGINE_ACTIVE"], unlisted(BUSIEST_SAMPLE)
_TOTAL = BY_NAME["DCGM_FI_DEV_FB_TOTAL"]

OwnersByPid = Mapping[int, tuple[Workload, ...]]  # by PID


class Activity(NamedTuple):
    """None is unknown."""

    memory: Mapping[int, int | None] | None = None  # by PID, of every process there
    sm_percent: Mapping[int, float | None] | None = None  # by PID, of the busy ones
    idle: bool | None = None
    work: Work = Work()


def _known(answers: Answers, source: Answer) -> Answer:
    answer = answers.get(source, PENDING)
    return None if isinstance(answer, Failure) else answer


def _idle(answers: Answers) -> bool | None:
    row = _BUSIEST if is_unprofiled(answers.get(ENGINE_ACTIVE, PENDING)) else _ENGINE
    percent = answers.get(row.source, PENDING)
    return None if isinstance(row.value(percent), Failure) else percent < IDLE_BELOW_PERCENT


def _memory(answers: Answers) -> dict[int, int | None] | None:
    """Return each process's memory. It is unknown where it is more than the device has."""
    if (by_pid := _known(answers, PROCESSES)) is None:
        return None
    total_mib = _TOTAL.value(answers.get(_TOTAL.source, PENDING))
    most = (total_mib + 1 if total_mib and isinstance(total_mib, int) else MEMORY_MIB.high) * MIB
    return {pid: None if size and size > most else size for pid, size in by_pid.items()}


def activity_by_slot(gpu: GpuSnapshot, number: int | str) -> dict[Slot, Activity]:
    idle, work = _idle(gpu.answers), work_of(gpu.answers, is_instance=False)
    if not gpu.instances:
        memory, sm = _memory(gpu.answers), _known(gpu.answers, PROCESS_USE)
        return {Slot(number): Activity(memory, sm, idle, work)}
    # The parent would list its instances' processes again.
    return {Slot(number): Activity(idle=idle, work=work)} | {
        Slot(number, part.id): Activity(
            _memory(part.answers),
            idle=_idle(part.answers),
            work=work_of(part.answers, is_instance=True),
        )
        for part in gpu.instances
    }


def weights(gpu: GpuSnapshot, number: int | str) -> dict[Slot, float]:
    """Each MIG instance's part of the GPU, by its compute slices."""
    slices = {Slot(number, part.id): int(part.profile.partition("g")[0]) for part in gpu.instances}
    whole = max(_known(gpu.answers, Own.MIG_SLOTS) or 7, sum(slices.values()))
    return {slot: count / whole for slot, count in slices.items()}


def combine(
    allocations: Iterable[Allocation],
    activity: Activity,
    owners: OwnersByPid | None,
    held_when_read: Collection[Workload],
) -> tuple[Holding, ...]:
    """`owners` is None where processes cannot be looked up."""
    held: dict[Workload, list[Allocation]] = {}
    for allocation in allocations:
        held.setdefault(allocation.workload, []).append(allocation)
    tasks = {workload.task for workload in held if workload.scheduler == "nomad"}
    nested = {workload for workload in held if _is_container_of(workload, tasks)}
    holders = held.keys() - nested
    schedulers = {holder.scheduler for holder in holders}
    all_sm_percent = total((activity.sm_percent or {}).values())

    pids: dict[Workload | None, list[int]] = {}
    for pid in activity.memory or ():
        pids.setdefault(_owner((owners or {}).get(pid, ()), holders, schedulers), []).append(pid)
    # That a holder uses nothing can be said only if every process there is accounted for.
    complete = owners is not None and activity.memory is not None and None not in pids

    def holding(workload: Workload) -> Holding:
        bare = Holding(workload, tuple(held.get(workload, ())), idle=activity.idle)
        if workload in nested:
            return bare._replace(nested=True)
        known = workload in pids or (complete and workload in held_when_read)
        if not known:
            return bare
        return _with_usage(bare, pids.get(workload, []), activity, all_sm_percent)

    return tuple(map(holding, sorted({*held, *filter(None, pids)})))


def _is_container_of(workload: Workload, tasks: Collection[str]) -> bool:
    found = workload.scheduler == "container" and NOMAD_CONTAINER.fullmatch(workload.workload)
    return bool(found and found["task"] in tasks)


def _owner(
    candidates: tuple[Workload, ...], holders: Collection[Workload], schedulers: Collection[str]
) -> Workload | None:
    """Owners nest, as Docker does under Nomad, but a process is billed once."""
    if allocated := [workload for workload in candidates if workload in holders]:
        return allocated[0]
    if not candidates:
        return None
    first = candidates[0]
    # The processes of a batch system that we cannot recognise look like those of its daemon.
    if first.scheduler == "systemd" and not first.user and "hpc" in schedulers:
        return next(iter(holders)) if len(holders) == 1 else None
    # It may be one of the holders under another name, so it is nobody's.
    unnamed_pod = first.is_unnamed_pod and "kubernetes" in schedulers
    bare_container = first.scheduler == "container" and "nomad" in schedulers
    return None if unnamed_pod or bare_container else first


def _with_usage(
    holding: Holding, pids: list[int], activity: Activity, everyones: float | None
) -> Holding:
    memory = total((activity.memory or {})[pid] for pid in pids)
    holding = holding._replace(memory_bytes=None if memory is None else int(memory))
    busy = activity.sm_percent
    if busy is None or (own := total(busy.get(pid, 0) for pid in pids)) is None:
        return holding
    return holding._replace(
        sm_ratio=round(min(1.0, own / 100), 6), sm_share=own / everyones if everyones else None
    )
