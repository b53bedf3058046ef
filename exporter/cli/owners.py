"""From flags to the tracker of workloads, with every source that is on."""

from typing import NamedTuple

from exporter.cli import kubernetes, schedulers
from exporter.cli.flags import ServeFlags
from exporter.cli.node import Target
from exporter.fields.sources import Source
from exporter.workloads import activity
from exporter.workloads.hpc_jobs import HpcJobs, Limits
from exporter.workloads.kubernetes.scheduler import Kubernetes
from exporter.workloads.lookup import Lookup
from exporter.workloads.model import ProcessOwners, Scheduler
from exporter.workloads.source import period_for
from exporter.workloads.tracker import Tracker


class Ownership(NamedTuple):
    tracker: Tracker | None = None
    cluster: Kubernetes | None = None
    accounting: bool = False  # whether processes are read and nvml_workload_* is served

    @property
    def sources(self) -> tuple[Source, ...]:
        return activity.SOURCES if self.accounting else ()


def from_flags(flags: ServeFlags, target: Target) -> Ownership:
    cluster = kubernetes.from_flags(flags) if flags.kubernetes else None
    known: list[Scheduler] = [*([cluster] if cluster else []), *schedulers.schedulers(flags)]
    accounting = bool(cluster or flags.workloads or flags.nomad_address)
    if not (accounting or known):
        return Ownership()

    if target.owners and not flags.procfs:
        processes: ProcessOwners = target.owners
        known += [target.owners] if flags.workloads else []
    else:
        processes = schedulers.process_owners(
            flags, cluster.pod_named if cluster else lambda *_: None, known
        )
    lookup = Lookup(processes) if accounting else None
    return Ownership(
        Tracker(known, lookup, flags.collect_interval, flags.owner_hold), cluster, accounting
    )


def hpc_jobs(flags: ServeFlags) -> HpcJobs | None:
    if not (directory := flags.hpc_job_mapping_dir):
        return None
    limits = Limits(
        flags.hpc_job_mapping_max_file_bytes,
        flags.hpc_job_mapping_max_job_id_bytes,
        flags.hpc_job_mapping_max_jobs_per_file,
    )
    return HpcJobs(directory, limits, period_for(flags.collect_interval), flags.owner_hold)
