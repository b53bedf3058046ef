"""What the collector knows at one moment. Immutable, and all that the rest of the program sees."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from exporter.fields.sources import Answers
from exporter.nvml.messages import DriverError, Instance


class State(StrEnum):
    STARTING = "starting"
    OK = "ok"
    DEGRADED = "degraded"
    LOST = "lost"
    RESET_REQUIRED = "reset_required"
    NO_PERMISSION = "no_permission"
    HUNG = "hung"
    CRASHED = "crashed"
    MISSING = "missing"


class Status(NamedTuple):
    """A GPU's state, and the evidence for it."""

    state: State
    detail: str = ""


class DriverFault(NamedTuple):
    reason: DriverError
    detail: str = ""


class Identity(NamedTuple):
    """As much as is known of which GPU this is."""

    number: int
    bus_id: str | None = None
    uuid: str | None = None
    model: str | None = None

    def __str__(self) -> str:
        known = ", ".join(filter(None, (self.bus_id, self.uuid)))
        return f"GPU {self.number} ({known})" if known else f"GPU {self.number}"


class Xid(NamedTuple):
    code: int
    instance: int | None  # the MIG instance that it names


class Past(NamedTuple):
    """Counts of a GPU's events: since the exporter started, and within their windows."""

    xids: dict[Xid, int]  # the latest last
    recent_xids: Mapping[Xid, int]
    clock_onsets: Mapping[str, int]
    recent_clock_events: Mapping[str, int]


@dataclass(frozen=True, slots=True)
class GpuSnapshot:
    identity: Identity
    status: Status
    answers: Answers  # empty once they are withdrawn
    instances: tuple[Instance, ...]
    last_whole: Answers  # of its last good reading, however old: for labels, never for values
    last_success: float | None  # Unix time
    read_duration: float | None
    readings: int  # how many it has delivered
    restarts: int
    past: Past


@dataclass(frozen=True, slots=True)
class Snapshot:
    fault: DriverFault | None  # None while NVML can be reached
    gpus: tuple[GpuSnapshot, ...]
    counts: dict[str, int]  # how many GPUs each layer sees, where that is known
    ready: bool  # the first attempt to read has ended, either way
