"""What the flags say about which series to serve, and how they look."""

from dataclasses import dataclass

from exporter.fields.devices import Devices
from exporter.metrics.labels import Labeller
from exporter.metrics.owner_labels import OwnerLabeller


@dataclass(frozen=True, slots=True)
class View:
    labels: Labeller
    owners: OwnerLabeller
    devices: Devices
    estimate_engine_active: bool
    xid_window: float
    clock_window: float
