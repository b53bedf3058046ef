"""Put one slot's allocations and processes together. Pure."""

from collections.abc import Iterable, Mapping

from exporter.workloads.activity import Activity
from exporter.workloads.model import Allocation, Holding, Workload

Owners = Mapping[int, tuple[Workload, ...]]  # by PID


def combine(
    allocations: Iterable[Allocation], activity: Activity, owners: Owners | None
) -> tuple[Holding, ...]:
    """`owners` is None where processes cannot be looked up."""
    held: dict[Workload, list[Allocation]] = {}
    for allocation in allocations:
        held.setdefault(allocation.workload, []).append(allocation)

    pids: dict[Workload | None, list[int]] = {}
    for pid in activity.memory or ():
        pids.setdefault(_owner((owners or {}).get(pid, ()), held), []).append(pid)
    # That a holder uses nothing can be said only if every process there is accounted for.
    complete = owners is not None and activity.memory is not None and None not in pids

    def holding(workload: Workload) -> Holding:
        own = pids.get(workload, [])
        usage = _usage(own, activity) if own or complete else (None, None)
        return Holding(workload, tuple(held.get(workload, ())), *usage, activity.idle)

    return tuple(map(holding, sorted({*held, *filter(None, pids)})))


def _owner(candidates: tuple[Workload, ...], held: Mapping[Workload, object]) -> Workload | None:
    """Owners nest, as Docker does under Nomad, but a process is billed once."""
    if allocated := [workload for workload in candidates if workload in held]:
        return allocated[0]
    if not candidates:
        return None
    may_be_a_holder = candidates[0].is_unnamed_pod and any(workload.pod for workload in held)
    return None if may_be_a_holder else candidates[0]


def _usage(pids: list[int], activity: Activity) -> tuple[int | None, float | None]:
    sizes = [(activity.memory or {})[pid] for pid in pids]
    memory = None if None in sizes else sum(filter(None, sizes))
    if activity.sm_percent is None:
        return memory, None
    percent = sum(activity.sm_percent.get(pid, 0) for pid in pids)
    return memory, round(min(1.0, percent / 100), 6)
