"""What the flags say about collecting."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

from exporter.fields.devices import DeviceSelection
from exporter.fields.estimates import Estimates
from exporter.health.policy import Policy
from exporter.model.sources import Source

Expected: TypeAlias = int | Literal["all"] | None


@dataclass(frozen=True, slots=True)
class Timing:
    """The collector's time limits, in seconds."""

    interval: float
    read_timeout: float
    init_timeout: float
    kill_after: float
    xid_window: float = 300.0
    clock_window: float = 300.0
    recovery: float = 180.0  # a hung driver needs up to 135 s to give up on dead firmware

    @property
    def max_age(self) -> float:
        """No value is served once it is older than this."""
        return 2 * self.interval + self.read_timeout

    @property
    def follow_up(self) -> float:
        """The wait for a rate's second sample, or for a failed core reading's second try."""
        return min(1.0, self.interval)

    @property
    def poll(self) -> float:
        """The longest time between two steps, since a call that sticks sends no event."""
        return min(max(self.read_timeout / 2, 0.05), 2.5)

    @property
    def host_poll(self) -> float:
        """The time between two looks at the release file, and at the kernel's log."""
        return 0.6 * self.poll


@dataclass(frozen=True, slots=True)
class CollectSettings:
    """Which GPUs to read, how often, and where to look on the host."""

    timing: Timing
    devices: DeviceSelection = field(default_factory=DeviceSelection)
    expected: Expected = None
    also_read: tuple[Source, ...] = ()  # whatever the counters are
    estimates: Estimates = field(default_factory=Estimates)
    trim: bool = False  # each worker hands the library's pages of zeros back
    release_file: Path | None = None
    kernel_log: Path | None = None
    kernel_log_required: bool = False  # it was asked for, so unreadable is down rather than off
    state_dir: Path | None = None
    writes_state: bool = False  # only the exporter does, and a command merely reads it
    policy: Policy = field(default_factory=Policy)
