"""Who holds and uses which GPU."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

from exporter.model.gpus import Identity
from exporter.model.readings import MigInstance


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


MAX_JOB_TEXT = 253  # characters, which is the longest name that Kubernetes gives an object


class Job(NamedTuple):
    """What a workload is part of. With its scheduler and namespace, it is alike on every node."""

    job_name: str
    job_kind: str  # the kind in Kubernetes, and else the scheduler
    team: str = ""

    @classmethod
    def from_text(cls, job_name: str, job_kind: str, team: str = "") -> "Job":
        """Users write all three, so each is cut to a bounded length."""
        return cls._make(text[:MAX_JOB_TEXT] for text in (job_name, job_kind, team))

    @classmethod
    def of_its_own(cls, workload: Workload, team: str = "") -> "Job":
        kind = "Pod" if workload.scheduler == "kubernetes" else workload.scheduler
        return cls.from_text(workload.workload, kind, team)

    def on(self, host: str | None) -> "Job":
        """A container's or a unit's namesake on another host is no part of it."""
        is_local = host and self.job_kind in ("container", "systemd")
        return self._replace(job_name=f"{self.job_name}@{host}") if is_local else self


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


Holdings: TypeAlias = Mapping[Slot, tuple[Holding, ...]]  # each in the order of its workloads
Jobs: TypeAlias = Mapping[Slot, tuple[str, ...]]  # from --hpc-job-mapping-dir
Offered: TypeAlias = frozenset[str]  # the ids of the devices that the kubelet can give to pods
# Names the jobs on some of a GPU's MIG instances. None among them stands for the whole GPU.
JobsOn: TypeAlias = Callable[[Identity, Collection[int | None]], tuple[str, ...]]

MAX_WORKLOADS = 1000
OTHERS = Workload("", "(others)")  # stands for all the workloads beyond that limit


class Account(NamedTuple):
    """What one workload has had of one slot so far. None has never been measured."""

    gpu_seconds: float = 0.0
    idle_seconds: float = 0.0
    joules: float | None = None
    stalled_seconds: float = 0.0
    sm_seconds: float | None = None
    tensor_seconds: float | None = None
    # Of its seconds, those in which each of these could not be read.
    without_activity: float = 0.0
    without_profiling: float = 0.0
    without_energy: float = 0.0

    def plus(self, more: "Account") -> "Account":
        pairs = zip(self, more, strict=True)
        return Account._make(had if new is None else (had or 0.0) + new for had, new in pairs)


class Spell(NamedTuple):
    """An unbroken time in which a workload has been idle, or stalled."""

    stalled: bool
    seconds: float


@dataclass(frozen=True, slots=True)
class WorkloadReport:
    """Who holds each slot now, and every open account."""

    holdings: Holdings = field(default_factory=dict)
    accounts: Mapping[tuple[Slot, Workload], Account] = field(default_factory=dict)
    named: frozenset[Workload] = frozenset()  # those that are within the limit
    folded: int = 0  # how many are present and beyond it
    # Allocations of devices that are not here, by scheduler.
    unplaced: Mapping[str, int] = field(default_factory=dict)
    # The MIG instance of each account, as it was when the account was opened.
    instances: Mapping[tuple[Slot, Workload], MigInstance] = field(default_factory=dict)
    # The GPUs whose processes were not looked up, and why.
    left_out: Mapping[int | str, str] = field(default_factory=dict)
    spells: Mapping[tuple[Slot, Workload], Spell] = field(default_factory=dict)  # those under way
    jobs: Mapping[Workload, Job] = field(default_factory=dict)  # A newcomer's may be missing.
    # Who last held each sick GPU that has no known holder now.
    last_holders: Mapping[int | str, tuple[Workload, ...]] = field(default_factory=dict)

    def name(self, workload: Workload) -> Workload:
        return workload if workload in self.named else OTHERS

    def unmeasured(self, gpus: Collection[int | str]) -> "WorkloadReport":
        """Return it without what the holders of these GPUs were using."""
        holdings = {
            slot: tuple(map(Holding.unmeasured, held)) if slot.gpu in gpus else held
            for slot, held in self.holdings.items()
        }
        return replace(self, holdings=holdings)


def total(values: Iterable[float | None]) -> float | None:
    """Return the sum, or None if any part is unknown."""
    parts = list(values)
    return None if None in parts else sum(filter(None, parts))
