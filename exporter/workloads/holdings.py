"""Put one slot's allocations and processes together. Pure."""

from collections.abc import Collection, Iterable, Mapping

from exporter.workloads.activity import Activity
from exporter.workloads.clues import NOMAD_CONTAINER
from exporter.workloads.model import Allocation, Holding, Workload

Owners = Mapping[int, tuple[Workload, ...]]  # by PID


def combine(
    allocations: Iterable[Allocation],
    activity: Activity,
    owners: Owners | None,
    held_when_read: Collection[Workload],
) -> tuple[Holding, ...]:
    """`owners` is None where processes cannot be looked up."""
    held: dict[Workload, list[Allocation]] = {}
    for allocation in allocations:
        held.setdefault(allocation.workload, []).append(allocation)
    tasks = {workload.task for workload in held if workload.scheduler == "nomad"}
    nested = {workload for workload in held if _is_container_of(workload, tasks)}
    holders = held.keys() - nested

    pids: dict[Workload | None, list[int]] = {}
    for pid in activity.memory or ():
        pids.setdefault(_owner((owners or {}).get(pid, ()), holders), []).append(pid)
    # That a holder uses nothing can be said only if every process there is accounted for.
    complete = owners is not None and activity.memory is not None and None not in pids

    def holding(workload: Workload) -> Holding:
        bare = Holding(workload, tuple(held.get(workload, ())), idle=activity.idle)
        if workload in nested:
            return bare._replace(nested=True)
        known = workload in pids or (complete and workload in held_when_read)
        return _with_usage(bare, pids.get(workload, []), activity) if known else bare

    return tuple(map(holding, sorted({*held, *filter(None, pids)})))


def _is_container_of(workload: Workload, tasks: Collection[str]) -> bool:
    found = workload.scheduler == "container" and NOMAD_CONTAINER.fullmatch(workload.workload)
    return bool(found and found["task"] in tasks)


def _owner(candidates: tuple[Workload, ...], holders: Collection[Workload]) -> Workload | None:
    """Owners nest, as Docker does under Nomad, but a process is billed once."""
    if allocated := [workload for workload in candidates if workload in holders]:
        return allocated[0]
    if not candidates:
        return None
    # It may be one of the holders under another name, so it is nobody's.
    first, schedulers = candidates[0], {holder.scheduler for holder in holders}
    unnamed_pod = first.is_unnamed_pod and "kubernetes" in schedulers
    bare_container = first.scheduler == "container" and "nomad" in schedulers
    return None if unnamed_pod or bare_container else first


def _with_usage(holding: Holding, pids: list[int], activity: Activity) -> Holding:
    memory = total((activity.memory or {})[pid] for pid in pids)
    holding = holding._replace(memory_bytes=None if memory is None else int(memory))
    busy = activity.sm_percent
    if busy is None or (own := total(busy.get(pid, 0) for pid in pids)) is None:
        return holding
    everyones = total(busy.values())
    return holding._replace(
        sm_ratio=round(min(1.0, own / 100), 6), sm_share=own / everyones if everyones else None
    )


def total(values: Iterable[float | None]) -> float | None:
    """Unknown if any part is."""
    parts = list(values)
    return None if None in parts else sum(filter(None, parts))
