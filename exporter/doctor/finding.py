"""What was seen, and what a check makes of it."""

from typing import NamedTuple

from exporter.collect.snapshot import Identity, Snapshot
from exporter.health.verdict import Action, Level
from exporter.host.machine import DeviceFiles


class Look(NamedTuple):
    snapshot: Snapshot
    in_container: bool
    device_files: DeviceFiles


class Finding(NamedTuple):
    check: str
    level: Level
    message: str
    reason: str = ""  # a short code for programs; empty for a pass
    fix: str = ""
    action: Action = Action.NONE
    gpu: Identity | None = None
