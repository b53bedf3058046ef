"""Which job, account and GPU a stored series is about, however it was scraped."""

from typing import NamedTuple, TypeAlias

from exporter.job.prometheus import LabelSet

AccountKey: TypeAlias = frozenset[tuple[str, str]]

JOB_INFO = "nvml_workload_job_info"
JOB_LABELS = ("job_name", "job_kind", "team", "exported_team")  # which the counters lack
_NAMESPACED = ("kubernetes", "nomad")
_REPLICA_LABELS = ("replica", "prometheus_replica")


class JobId(NamedTuple):
    """One job, on however many nodes."""

    name: str
    kind: str
    namespace: str
    scheduler: str

    @classmethod
    def of(cls, labels: LabelSet) -> "JobId":
        """Under other schedulers, `namespace` can only be the exporter's own."""
        scheduler = labels.get("scheduler", "")
        namespace = own(labels, "namespace") if scheduler in _NAMESPACED else ""
        return cls(labels.get("job_name", ""), labels.get("job_kind", ""), namespace, scheduler)

    def __str__(self) -> str:
        where = f" in {self.namespace}" if self.namespace else ""
        return f"{self.kind} {self.name}{where}".strip()


class GpuId(NamedTuple):
    """A physical GPU. Unlike `instance`, a host name outlasts the exporter's pod."""

    node: str
    gpu: str

    @classmethod
    def of(cls, labels: LabelSet) -> "GpuId":
        node = labels.get("hostname") or labels.get("Hostname") or labels.get("instance", "")
        return cls(node, labels.get("gpu") or labels.get("pci_bus_id", ""))


def own(labels: LabelSet, name: str) -> str:
    """Return the exporter's label, which a scrape renames if the target has one of that name."""
    return labels.get(f"exported_{name}") or labels.get(name, "")


def account_key(labels: LabelSet) -> AccountKey:
    """Return what all the series of one workload on one device have in common."""
    shared = labels.copy()
    for name in (*JOB_LABELS, "of"):
        shared.pop(name, None)
    return frozenset(shared.items())


def without_replica(key: AccountKey) -> AccountKey:
    return frozenset(pair for pair in key if pair[0] not in _REPLICA_LABELS)


def without_target(labels: LabelSet) -> tuple[GpuId | str, ...]:
    """Return what stays the same for an account when its target gets other labels."""
    names = ("GPU_I_ID", "scheduler", "workload", "namespace", "container", "task", "user")
    return (GpuId.of(labels), *(own(labels, name) for name in (*names, *_REPLICA_LABELS)))
