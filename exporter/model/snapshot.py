"""What the exporter knows at one moment. It is immutable, and every output reads it."""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from exporter.model.gpus import DriverFault, Identity, Status
from exporter.model.parts import PartsReading
from exporter.model.readings import NO_VITALS, MigInstance, Reading, Vitals
from exporter.model.sources import NO_ANSWERS, Answers
from exporter.model.verdicts import JournalEntry, Level, Verdict
from exporter.model.workloads import Jobs, Offered, WorkloadReport


class Xid(NamedTuple):
    """What Xids are counted by."""

    code: int
    instance: int | None  # the MIG instance that it names
    severity: str


class XidCount(NamedTuple):
    """How often one Xid has been reported, and when last."""

    times: int
    latest: float  # Unix time


class Sxid(NamedTuple):
    """What the errors of NVSwitches are counted by."""

    bus_id: str
    code: int
    severity: str


class EventCounts(NamedTuple):
    """Counts of a GPU's events: since the exporter started, and within their windows."""

    xids: dict[Xid, XidCount]  # the latest last
    recent_xids: Mapping[Xid, int]
    clock_onsets: Mapping[str, int]
    recent_clock_events: Mapping[str, int]


class ChartPoint(NamedTuple):
    """One moment of a GPU's recent charts."""

    time: float  # Unix time
    utilisation: int | None  # percent
    memory_used_mib: int | None
    watts: float | None
    temperature: int | None


class GpuSnapshot(NamedTuple):
    """One GPU: its state and verdicts, its latest reading, and what has happened to it."""

    identity: Identity
    status: Status
    past: EventCounts
    health: Mapping[str, Verdict]  # by check; those that cannot be judged are left out
    first_said: Mapping[str, Verdict] = {}  # those that have an action
    state_since: float | None = None  # Unix time at which its state was noticed
    waiting: tuple[str, ...] = ()  # the checks that will soon be able to decide
    has_xid_in_doubt: bool = False  # a critical one, which only warns: a reset may have followed
    check_errors: Mapping[str, int] = {}  # how often each has raised
    watching_xids: bool = False
    slow: bool = False  # its calls return, but a reading takes longer than one call may

    reading: Reading | None = None  # the latest; None once it is withdrawn
    vitals: Vitals = NO_VITALS
    throttled: Mapping[str, float] = {}  # seconds so far, by cause
    max_age: float = math.inf  # of each of its values
    expires: float = math.inf  # none is too old before this time, on the monotonic clock

    # These outlast it.
    last_whole: Answers = NO_ANSWERS  # for labels, never for values
    mig_uuids: Mapping[str, int] = {}  # each one's instance, as last seen
    chart: tuple[ChartPoint, ...] = ()
    texts: Mapping[str, str] = {}  # its serial number and versions
    journal: tuple[JournalEntry, ...] = ()  # the latest last
    last_success: float | None = None  # Unix time
    readings: int = 0  # how many it has delivered
    restarts: int | None = None  # of its worker; None if NVML has never counted it

    @property
    def answers(self) -> Answers:
        return self.reading.answers if self.reading else NO_ANSWERS

    @property
    def broken_checks(self) -> list[str]:
        """Those that have raised, and give no verdict now."""
        return sorted(self.check_errors.keys() - self.health.keys())

    @property
    def instances(self) -> tuple[MigInstance, ...]:
        return self.reading.instances if self.reading else ()

    @property
    def read_at(self) -> float:
        """When its latest whole reading ended, on the monotonic clock."""
        return self.reading.started + self.reading.duration if self.reading else 0.0

    def at(self, now: float) -> "GpuSnapshot":
        """Return it without the values that are too old by now, and without its passes."""
        if not self.reading or now < self.expires:
            return self
        return self._replace(
            reading=self.reading.without_older(now - self.max_age),
            vitals=NO_VITALS,
            throttled={},
            health={check: verdict for check, verdict in self.health.items() if verdict.level},
        )


class LogEvent(NamedTuple):
    """A line of the log about the driver or a GPU."""

    time: float  # Unix time
    level: Level
    gpu: Identity | None
    what: str  # happened
    advice: str = ""  # as it was then

    @property
    def text(self) -> str:
        return f"{self.what} {self.advice}".rstrip()


class Usage(NamedTuple):
    """What the exporter's own processes cost."""

    cpu_seconds: float
    memory_bytes: int | None  # PSS, which counts a shared page once; None if the kernel lacks it
    processes: int


class WebStatus(NamedTuple):
    """What protects the port."""

    tls: bool = False
    passwords: bool = False
    reload_ok: bool | None = None  # None without a web config


class Snapshot(NamedTuple):
    """The whole node. The collector fills in the first part, and the running exporter the rest."""

    fault: DriverFault | None  # None while NVML can be reached
    gpus: tuple[GpuSnapshot, ...] = ()
    uncounted: tuple[GpuSnapshot, ...] = ()  # missing or passed through, and unknown to NVML
    nameless: int = 0  # how many missing GPUs the one among them with no address stands for
    counts: Mapping[str, int] = {}  # GPUs at each layer, where known
    sources: Mapping[str, bool] = {}  # whether each that is on is up
    events: tuple[LogEvent, ...] = ()  # the latest last
    started: float | None = None  # Unix time, of the exporter
    driver_since: float | None = None  # Unix time at which it came up, or its fault was noticed
    ready: bool = False  # the first attempt to read has ended, either way
    releasing: bool = False  # A release is asked for, and may be done.
    unparsed_xid_lines: int | None = None  # None while the kernel's log is not used
    sxids: Mapping[Sxid, int] = {}
    numbers_in_doubt: frozenset[int] = frozenset()  # a missing GPU may have had one of them
    state_problem: str | None = None  # why the state directory cannot be relied on
    state_inode: int | None = None  # of that directory, while this exporter has its lock
    boot_id: str | None = None  # known only with a state directory

    switches: PartsReading | None = None  # None without a host engine
    cpus: PartsReading | None = None  # None unless they are Grace's
    workloads: WorkloadReport = WorkloadReport()
    hpc_jobs: Jobs = MappingProxyType({})
    offered: Offered | None = None  # None unless the kubelet says
    usage: Usage | None = None
    reload_ok: bool = True  # the counters in use are the newest version
    web: WebStatus = WebStatus()
    log_lines_dropped: int = 0
    errors: Mapping[str, int] = {}  # exceptions caught, by part

    def stands_for(self, gpu: GpuSnapshot) -> int:
        """Return how many GPUs this one entry is."""
        return self.nameless if gpu.identity.key == "" else 1

    @property
    def every_gpu(self) -> tuple[GpuSnapshot, ...]:
        return self.gpus + self.uncounted

    @property
    def driver_version(self) -> str | None:
        return next(filter(None, (gpu.vitals.driver_version for gpu in self.gpus)), None)

    def at(self, now: float) -> "Snapshot":
        """Return it without the values that have expired by now, or itself if none has.

        The collector withdraws them too. This keeps stale values out even if it is late.
        """
        expired = {gpu.identity.key for gpu in self.gpus if now >= gpu.expires}
        switches, cpus = (parts and parts.at(now) for parts in (self.switches, self.cpus))
        if not expired and switches is self.switches and cpus is self.cpus:
            return self
        return self._replace(
            gpus=tuple(gpu.at(now) for gpu in self.gpus),
            switches=switches,
            cpus=cpus,
            workloads=self.workloads.unmeasured(expired),
        )
