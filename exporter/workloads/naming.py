"""The jobs on a GPU, in a few words each, for the record of a fault."""

from collections.abc import Collection

from exporter.model.gpus import Identity
from exporter.model.snapshot import Snapshot
from exporter.model.workloads import Slot, Workload

_MOST_JOBS = 8
_LONGEST_NAME = 200


def jobs_on(
    snapshot: Snapshot, gpu: Identity, instances: Collection[int | None]
) -> tuple[str, ...]:
    """None among the MIG instances stands for the whole GPU."""

    def is_meant(slot: Slot) -> bool:
        return slot.gpu == gpu.key and (None in instances or slot.instance in (None, *instances))

    held = (each for slot, each in snapshot.workloads.holdings.items() if is_meant(slot))
    workloads = [holding.workload for holdings in held for holding in holdings]
    workloads += snapshot.workloads.last_holders.get(gpu.key, ())
    listed = (each for slot, each in snapshot.hpc_jobs.items() if is_meant(slot))
    names = sorted(
        {_name(workload) for workload in workloads if workload.scheduler != "hpc"}
        | {f"job {job}" for jobs in listed for job in jobs}
    )
    kept = [_printable(name[:_LONGEST_NAME]) for name in names[:_MOST_JOBS]]
    return (*kept, f"{len(names) - len(kept)} more") if names[_MOST_JOBS:] else tuple(kept)


def _printable(text: str) -> str:
    """A job chooses its name, and every output quotes it."""
    return "".join(each if each.isprintable() else "?" for each in text)


def _name(workload: Workload) -> str:
    path = "/".join(filter(None, (workload.namespace, workload.workload)))
    kind = "Slurm job" if workload.scheduler == "slurm" else workload.scheduler
    return f"{kind} {path}" + (f" of {workload.user}" if workload.user else "")
