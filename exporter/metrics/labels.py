"""The labels that say which GPU a series is about, as dcgm-exporter spells them."""

from dataclasses import dataclass

from exporter.collect.snapshot import Identity
from exporter.metrics.exposition import Labels
from exporter.workloads.owners import PodOwner


@dataclass(frozen=True, slots=True)
class Labeller:
    host: Labels

    def gpu(self, identity: Identity) -> Labels:
        return (
            ("gpu", str(identity.number)),
            ("UUID", identity.uuid or ""),
            ("pci_bus_id", identity.bus_id or ""),
            ("device", f"nvidia{identity.number}"),
            ("modelName", identity.model or ""),
            *self.host,
        )

    def pod(self, owner: PodOwner | None) -> Labels:
        if owner is None:
            return ()
        return (("container", owner.container), ("namespace", owner.namespace), ("pod", owner.pod))
