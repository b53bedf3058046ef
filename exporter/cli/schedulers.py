"""From flags to the schedulers other than Kubernetes, and to the owners of processes."""

from collections.abc import Callable, Collection, Mapping

from exporter.cli.flags import ServeFlags
from exporter.workloads.model import ProcessOwners, Scheduler, Workload

PodNamed = Callable[[str, str], Workload | None]


class _Blind:
    def blind(self) -> str | None:
        return "this version does not look processes up"

    def owners(self, pids: Collection[int], seen_at: float) -> Mapping[int, tuple[Workload, ...]]:
        return {}


def process_owners(flags: ServeFlags, pod_named: PodNamed) -> ProcessOwners:
    return _Blind()


def schedulers(flags: ServeFlags) -> list[Scheduler]:
    return []
