"""What the flags say about collecting."""

from dataclasses import dataclass, field
from pathlib import Path

from exporter.collect.census import Expected
from exporter.collect.timing import Timing
from exporter.fields.devices import Devices
from exporter.fields.sources import Source


@dataclass(frozen=True, slots=True)
class CollectSettings:
    timing: Timing
    devices: Devices = field(default_factory=Devices)
    expected: Expected = None
    also_read: tuple[Source, ...] = ()  # whatever the counters are
    release_file: Path | None = None
    kernel_log: Path | None = None
    kernel_log_required: bool = False  # it was asked for, so unreadable is down rather than off
