"""The series that say who holds each GPU, and what they do with it."""

from collections.abc import Iterator
from itertools import product

from exporter.metrics.exposition import Family, Labels, counter, gauge, written
from exporter.metrics.labels import Labeller
from exporter.model.snapshot import Snapshot
from exporter.model.workloads import MAX_WORKLOADS, Account, Holding, Slot, Workload, total

# Each member of an account, its series less `nvml_workload_` and `_total`, and the help.
_COUNTERS = {
    "gpu_seconds": ("gpu_seconds", "Its share of the time that it held it."),
    "idle_seconds": ("idle_seconds", "Of those seconds, the ones spent idle."),
    "joules": ("energy_joules", "Its share of the GPU's energy."),
    "stalled_seconds": ("stalled_seconds", "Of its seconds, the ones busy without progress."),
    "sm_seconds": ("sm_active_seconds", "Its seconds, weighted by the SMs' activity."),
    "tensor_seconds": ("tensor_active_seconds", "Its seconds, weighted by tensor activity."),
}
_UNREAD = ("activity", "profiling", "energy")


def families(snapshot: Snapshot, labeller: Labeller) -> Iterator[Family]:
    report = snapshot.workloads
    identities = {gpu.identity.key: gpu.identity for gpu in snapshot.every_gpu}

    def labels(slot: Slot, workload: Workload) -> Labels:
        device = labeller.gpu(identities[slot.gpu], report.instances.get((slot, workload)))
        return device + written(tuple(zip(Workload._fields, workload, strict=True)))

    info = gauge("nvml_workload_info", "1 for each holder or user of a GPU or MIG instance.")
    memory = gauge("nvml_workload_memory_used_bytes", "GPU memory of the workload's own processes.")
    sm = gauge("nvml_workload_sm_utilization_ratio", "Use of the SMs by its own processes, 0 to 1.")
    unknown = gauge("nvml_workload_usage_unknown", "1 where its own memory cannot be known.")
    for slot, held in report.holdings.items():
        by_name: dict[Workload, list[Holding]] = {}
        for holding in (holding for holding in held if not holding.nested):
            by_name.setdefault(report.name(holding.workload), []).append(holding)
        for workload, parts in by_name.items():
            series, used = labels(slot, workload), total(part.memory_bytes for part in parts)
            info.add(series, 1)
            memory.add(series, used)
            sm.add(series, total(part.sm_ratio for part in parts))
            unknown.add(series, 1 if used is None else None)

    text = f"Workloads beyond the first {MAX_WORKLOADS}, which are counted together as (others)."
    folded = gauge("nvml_exporter_workloads_folded", text).add(labeller.host, report.folded)
    unplaced = gauge("nvml_exporter_allocations_unplaced", "Allocations of no device known here.")
    for scheduler, count in report.unplaced.items():
        unplaced.add(labeller.host, count, scheduler=scheduler)
    accounts = [
        (labels(slot, workload), account)
        for (slot, workload), account in report.accounts.items()
        if slot.gpu in identities
    ]
    yield from (info, memory, sm, unknown, *_counters(accounts), folded, unplaced)
    yield _left_out(snapshot, labeller)

    jobs = gauge("nvml_workload_job_info", "1 beside a workload's counters, with its job and team.")
    for slot, workload in report.accounts:
        if slot.gpu in identities and (job := report.jobs.get(workload)):
            jobs.add(labels(slot, workload), 1, **job.on(labeller.host_name)._asdict())
    yield jobs


def _counters(accounts: list[tuple[Labels, Account]]) -> Iterator[Family]:
    for member, (name, text) in _COUNTERS.items():
        family = counter(f"nvml_workload_{name}_total", text)
        for series, account in accounts:
            value = getattr(account, member)
            family.add(series, value and round(value, 3))
        yield family

    text = "Of its seconds, the ones in which this could not be read. Absent until there is one."
    unread = counter("nvml_workload_unknown_seconds_total", text)
    for (series, account), what in product(accounts, _UNREAD):
        unread.add(series, round(getattr(account, f"without_{what}"), 3) or None, of=what)
    yield unread


def _left_out(snapshot: Snapshot, labeller: Labeller) -> Family:
    family = gauge("nvml_gpu_process_owners_unknown", "1 while its processes are not looked up.")
    for gpu in snapshot.every_gpu:
        if reason := snapshot.workloads.left_out.get(gpu.identity.key):
            family.add(labeller.gpu(gpu.identity, None), 1, reason=reason)
    return family
