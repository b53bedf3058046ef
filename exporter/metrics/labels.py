"""The labels that say what a series is about, as dcgm-exporter spells them."""

from dataclasses import dataclass
from functools import lru_cache

from exporter.fields.devices import DeviceSelection
from exporter.fields.estimates import Estimates
from exporter.metrics.exposition import Labels, label, written
from exporter.metrics.owner_labels import OwnerLabeller
from exporter.model.gpus import Identity
from exporter.model.readings import MigInstance


@dataclass(frozen=True, slots=True)
class Labeller:
    """Names GPUs, MIG instances and links as the flags say."""

    host: Labels
    host_name: str | None
    old_names: bool  # those of dcgm-exporter 1
    dashed_model: bool

    def gpu(
        self, identity: Identity, instance: MigInstance | None = None, compute: int | None = None
    ) -> Labels:
        uuid_label = "uuid" if self.old_names else "UUID"
        labels = _named(identity, uuid_label, "modelName", dashed=self.dashed_model)
        if instance:
            labels += written((("GPU_I_PROFILE", instance.profile), ("GPU_I_ID", str(instance.id))))
        if compute is not None:
            labels += label("GPU_CI_ID", str(compute))
        return labels + self.host

    def link(self, identity: Identity, link: int) -> Labels:
        named = _named(identity, "gpu_uuid", "model_name", dashed=self.dashed_model)
        return label("nvlink", str(link + 1)) + named + self.host


@lru_cache(maxsize=256)
def _named(identity: Identity, uuid_label: str, model_label: str, *, dashed: bool) -> Labels:
    model = identity.model or ""
    number = "" if identity.number is None else str(identity.number)
    pairs = (
        ("gpu", number),
        (uuid_label, identity.uuid or ""),
        ("pci_bus_id", identity.bus_id or ""),
        ("device", number and f"nvidia{number}"),
        (model_label, "-".join(model.split()) if dashed else model),
    )
    return written(pairs)


@dataclass(frozen=True, slots=True)
class SeriesOptions:
    """What the flags say about which series to serve, and how they look."""

    labels: Labeller
    owners: OwnerLabeller
    devices: DeviceSelection
    estimates: Estimates
    xid_window: float
    clock_window: float
    as_in_4_9: frozenset[str] = frozenset()  # the fields whose series have that release's shape
    workloads: bool = False  # whether nvml_workload_* is served
    simulated: bool = False
