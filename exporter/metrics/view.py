"""What the flags say about which series to serve, and how they look."""

from dataclasses import dataclass

from exporter.fields.devices import Devices
from exporter.metrics.labels import Labeller


@dataclass(frozen=True, slots=True)
class View:
    labels: Labeller
    devices: Devices
    estimate_engine_active: bool
    xid_window: float
    clock_window: float
