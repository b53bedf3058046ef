"""The labels that say what a series is about, as dcgm-exporter spells them."""

from dataclasses import dataclass

from exporter.collect.snapshot import Identity
from exporter.metrics.exposition import Labels
from exporter.nvml.messages import Instance


@dataclass(frozen=True, slots=True)
class Labeller:
    host: Labels
    old_names: bool = False  # those of dcgm-exporter 1
    dashed_model: bool = False

    def gpu(self, identity: Identity, instance: Instance | None = None) -> Labels:
        mig = (
            (("GPU_I_PROFILE", instance.profile), ("GPU_I_ID", str(instance.id)))
            if instance
            else ()
        )
        uuid = "uuid" if self.old_names else "UUID"
        return (*self._identity(identity, uuid, "modelName"), *mig, *self.host)

    def link(self, identity: Identity, link: int) -> Labels:
        named = self._identity(identity, "gpu_uuid", "model_name")
        return (("nvlink", str(link + 1)), *named, *self.host)

    def _identity(self, identity: Identity, uuid_label: str, model_label: str) -> Labels:
        model = identity.model or ""
        number = "" if identity.number is None else str(identity.number)
        return (
            ("gpu", number),
            (uuid_label, identity.uuid or ""),
            ("pci_bus_id", identity.bus_id or ""),
            ("device", number and f"nvidia{number}"),
            (model_label, "-".join(model.split()) if self.dashed_model else model),
        )
