"""Who holds and uses which GPU, and the two things that a scheduler's module can offer."""

from collections.abc import Collection, Mapping
from typing import NamedTuple, Protocol


class Workload(NamedTuple):
    """The labels of the `nvml_workload_*` series. Empty is unknown.

    A scheduler's allocations and its processes must give equal ones, or they are two workloads.
    """

    scheduler: str  # kubernetes, slurm, nomad, container or systemd
    workload: str  # pod name, job id, job name, container name or id, unit
    namespace: str = ""
    pod: str = ""
    container: str = ""
    user: str = ""
    task: str = ""

    @classmethod
    def of_pod(cls, namespace: str, pod: str, container: str) -> "Workload":
        return cls("kubernetes", pod, namespace, pod, container)

    @property
    def is_unnamed_pod(self) -> bool:
        """Known only by its UID, so it may be any of the pods that the kubelet lists."""
        return self.scheduler == "kubernetes" and not self.pod


class Slot(NamedTuple):
    """A whole GPU or one of its MIG instances."""

    gpu: int | str  # its number, or the address of one that NVML has not counted
    instance: int | None = None


class Allocation(NamedTuple):
    """One device that a scheduler has given to a workload."""

    workload: Workload
    device_id: str  # in any of the forms that `device_ids` knows
    claim: tuple[tuple[str, str], ...] = ()  # the `dra_*` labels, if it came through DRA
    pod_uid: str = ""
    pod_labels: tuple[tuple[str, str], ...] = ()  # with their keys as Kubernetes has them


class Scheduler(Protocol):
    """Knows allocations, so that a GPU with no process on it still has an owner."""

    async def run(self) -> None:
        """Keep up to date, until cancelled."""

    def allocations(self) -> tuple[Allocation, ...]:
        """Never waits. The same object for as long as nothing changes."""

    def sources(self) -> Mapping[str, bool]:
        """For `nvml_exporter_source_up`."""


class ProcessOwners(Protocol):
    """Knows whose a process is."""

    def blind(self) -> str | None:
        """Why the driver's PIDs cannot be looked up at all, with what to do; None if they can."""

    def owners(self, pids: Collection[int], seen_at: float) -> Mapping[int, tuple[Workload, ...]]:
        """Each one's owners, the likeliest scheduler first. May block: it runs in a thread.

        `seen_at` is when the driver listed them, on the monotonic clock. A process that began
        later has reused the PID, and is left out like one that is gone or has no owner.
        """


class Holding(NamedTuple):
    """One workload on one slot, now. None is unknown."""

    workload: Workload
    allocations: tuple[Allocation, ...] = ()  # none if it only has processes there
    memory_bytes: int | None = None
    sm_ratio: float | None = None
    idle: bool | None = None
    sm_share: float | None = None  # of all the SM use there, if there is any
    nested: bool = False  # another holder under a second name: it only labels the counters

    def unmeasured(self) -> "Holding":
        """Who it is, without what it was using."""
        return Holding(self.workload, self.allocations, nested=self.nested)


Holdings = Mapping[Slot, tuple[Holding, ...]]  # each in the order of its workloads
