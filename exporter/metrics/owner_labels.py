"""The labels that say whose a counter's series is, and so how many copies of it there are."""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from exporter.fields.field import MIB
from exporter.metrics.exposition import Family, Labels, Pairs, label, written
from exporter.model import device_ids
from exporter.model.workloads import Allocation, Holding

_POD = ("pod", "namespace", "container")
_OLD_POD = ("pod_name", "pod_namespace", "container_name")

# Whatever the flags are, so that a pod's label has the same name on every series and node.
_RESERVED = frozenset({
    *_POD, *_OLD_POD, "pod_uid", "vgpu", "hpc_job",
    "gpu", "UUID", "uuid", "pci_bus_id", "device", "modelName", "Hostname", "hostname",
    "GPU_I_PROFILE", "GPU_I_ID", "GPU_CI_ID", "nvlink", "gpu_uuid", "model_name",
    "dra_claim_name", "dra_claim_namespace", "dra_driver_name", "dra_pool_name",
    "dra_device_name", "dra_mig_profile", "dra_mig_device_uuid",
    "err_code", "err_msg", "xid", "window_size_in_ms", "clock_event", "link_status", "peer_gpu",
    "health_watch", "health_error_code", "health_error_category", "health_error_severity",
})  # fmt: skip


def _own_memory(holding: Holding) -> int | None:
    return None if holding.memory_bytes is None else holding.memory_bytes // MIB


def _own_utilisation(holding: Holding) -> int | None:
    return None if holding.sm_ratio is None else round(holding.sm_ratio * 100)


# Only under these exact names, as in dcgm-exporter.
_OWN_SHARE: dict[str, Callable[[Holding], float | None]] = {
    "DCGM_FI_DEV_FB_USED": _own_memory,
    "DCGM_FI_DEV_GPU_UTIL": _own_utilisation,
    "DCGM_FI_DEV_FB_USED_BYTES": lambda holding: holding.memory_bytes,
    "DCGM_FI_DEV_GPU_UTIL_RATIO": lambda holding: holding.sm_ratio and round(holding.sm_ratio, 2),
}


class OwnerCopies(NamedTuple):
    """How the series of one GPU or MIG instance are repeated."""

    owned: list[Labels]  # the labels of each copy
    shared: list[
        tuple[Labels, Holding | None]
    ]  # instead, for a field that has each one's own share

    def add_to(self, family: Family, value: float | None, extra: Labels = ()) -> None:
        if self.shared and (share := _OWN_SHARE.get(family.name)):
            for labels, holding in self.shared:
                family.add(labels + extra, share(holding) if holding else value)
        else:
            for labels in self.owned:
                family.add(labels + extra, value)


@dataclass(frozen=True, slots=True)
class OwnerLabeller:
    """Names the owners of a counter's series as the flags say."""

    old_names: bool = False  # those of dcgm-exporter 1
    kubernetes: bool = False
    virtual_gpus: bool = False
    pod_uid: bool = False

    def copies(
        self,
        entity: Labels,
        holdings: Sequence[Holding],
        jobs: Sequence[str],
        label_rows: frozenset[str],
    ) -> OwnerCopies:
        """Each copy's labels begin with the `entity`'s own."""
        if not holdings and not jobs:
            return OwnerCopies([entity], [])
        scheduler = "kubernetes" if self.kubernetes else "container"
        held = [
            (allocation, holding)
            for holding in holdings
            if holding.workload.scheduler == scheduler
            for allocation in holding.allocations
        ]
        sharers: list[tuple[Labels, Holding | None]] = []
        if not self.kubernetes:
            owners: list[Labels] = [label("container", a.workload.container) for a, _ in held]
        elif self.virtual_gpus:
            owners = [self._pod(a, label_rows, uid=self.pod_uid) for a, _ in held]
            sharers = [(self._pod(a, label_rows, uid=True), holding) for a, holding in held]
        else:
            shown = [a for a, _ in held if a.claim] or sorted((a for a, _ in held), key=_name)[:1]
            owners = [self._pod(a, label_rows, uid=self.pod_uid) for a in shown]
        of_jobs: list[Labels] = [label("hpc_job", job) for job in jobs] or [()]
        sharers = sharers and [((), None), *sharers]  # the device's own value comes first
        return OwnerCopies(
            [entity + labels + job for labels in owners or [()] for job in of_jobs],
            [(entity + labels + job, who) for labels, who in sharers for job in of_jobs],
        )

    def _pod(self, allocation: Allocation, label_rows: frozenset[str], *, uid: bool) -> Labels:
        who = allocation.workload
        names = _OLD_POD if self.old_names else _POD
        labels = [*zip(names, (who.pod, who.namespace, who.container), strict=True)]
        if uid:
            labels.append(("pod_uid", allocation.pod_uid))
        if self.virtual_gpus:
            labels.append(("vgpu", device_ids.parse(allocation.device_id).replica))
        own = pod_labels(allocation.pod_labels, label_rows)
        return written((*own, *sorted([*labels, *allocation.claim])))


def _name(allocation: Allocation) -> tuple[str, str, str]:
    who = allocation.workload
    return who.namespace, who.pod, who.container


@lru_cache(maxsize=2048)
def pod_labels(labels: Pairs, label_rows: frozenset[str]) -> Pairs:
    """With valid names that nothing else has. The order of `labels` makes no difference."""
    values, taken, named = dict(labels), {*_RESERVED, *label_rows}, {}
    plain = {key: re.sub("[^a-zA-Z0-9_]", "_", key) for key in values}
    displaced = []
    for key in sorted(values, key=lambda key: (plain[key] != key, key)):  # valid keys go first
        name = plain[key]
        if name in taken or not name or name[0].isdigit() or name.startswith("__"):
            displaced.append(key)
        else:
            taken.add(name)
            named[name] = values[key]
    for key in displaced:
        suffixes = itertools.chain([""], (f"_conflict{n}" for n in itertools.count(1)))
        names = (f"pod_label_{plain[key]}{suffix}" for suffix in suffixes)
        taken.add(name := next(name for name in names if name not in taken))
        named[name] = values[key]
    return tuple(sorted(named.items()))
