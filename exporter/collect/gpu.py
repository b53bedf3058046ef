"""One GPU's state machine. It holds no process and waits for nothing.

Events come in through `handle`, and time through `advance`. The collector then asks it for a
worker to `start` and a reading to `request`, and dismisses the worker while it is STOPPING.

Its status is what operators see:

    a reading            ok, degraded, lost, reset_required, no_permission or missing
    Stalled              hung, until the next reading
    Resumed              starting, until the next reading, unless the hang was its own
    Unwatched            unwatched, until the next reading
    Exited with failure  crashed if it was in a call on this GPU, and unwatched if it is our own
                         trouble; if NVML does not start, starting while the driver is down
                         and unwatched while it is up
    Unplaced             missing or passthrough
    OnBus                passthrough once its worker is gone; starting when it is ours again
    RELEASE_DONE         released, if its worker is gone; starting at RELEASE_ENDED

Trouble that is not the GPU's never replaces a state that shows a fault, and a verdict outlasts
every state in which it cannot be judged.

Its phase is where its worker is:

    NO_WORKER --start--> STARTING --Started--> IDLE --request--> READING --a reading--> IDLE
    any phase with a worker --Unplaced, OnBus with vfio, RELEASE_ASKED--> STOPPING
    the same, while it is out of reach --BUS_CHANGED, or its back-off--> STOPPING
    any phase --Exited--> NO_WORKER, until its back-off ends or RECOUNTED

A worker that dies is replaced after 1 s, doubling to 60 s. A process keeps its view of a GPU that
is lost, missing or needs a reset, so that worker is replaced when the bus changes, and else after
30 s, doubling to 10 minutes. A healthy worker is never replaced.
"""

import logging
import math
import time
from enum import Enum, auto

from exporter.collect.events import (
    Cleared,
    GpuEvent,
    LateReading,
    NodeEvent,
    OnBus,
    Paused,
    Placed,
    Recalled,
    Resumed,
    SingledOut,
    Stalled,
    Unplaced,
    Unwatched,
    XidLogged,
)
from exporter.collect.judging import Judge
from exporter.collect.settings import Timing
from exporter.health.evidence import Build, Evidence, NodeLinks, UsualPace
from exporter.health.history import CardHistory
from exporter.health.readings import has_core_answer, vitals_of
from exporter.model.gpus import (
    OUT_OF_REACH,
    DriverError,
    DriverFault,
    Identity,
    PciGpu,
    State,
    Status,
)
from exporter.model.readings import NO_VITALS, Partial, Reading, Vitals, XidEvent
from exporter.model.snapshot import GpuSnapshot
from exporter.model.sources import PENDING, STALE, Answer, Own, Source
from exporter.model.verdicts import PASS, Level, Verdict
from exporter.model.workloads import JobsOn
from exporter.util.backoff import Backoff
from exporter.workers.protocol import (
    Crashed,
    DriverFailed,
    Exited,
    Identified,
    OwnFailure,
    Query,
    Read,
    Started,
    WatchGpu,
)

log = logging.getLogger(__name__)

_STEADY_SECONDS = 60.0  # a worker that answers for this long earns a fresh back-off
_SICK = (*OUT_OF_REACH, State.DEGRADED, State.HUNG, State.CRASHED)
_NEW_PROCESSES = "; no new process can start NVML, so see whether nvidia-smi can"
_ALONE, _NO_PEERS = NodeLinks(), UsualPace()
_NOT_OURS = (State.PASSTHROUGH, State.RELEASED)


class Phase(Enum):
    """Where a GPU's worker is in its life."""

    NO_WORKER = auto()
    STARTING = auto()
    IDLE = auto()
    READING = auto()
    STOPPING = auto()


class Gpu:
    """Owns one GPU's identity, status, latest reading, history and judge, and its timers.

    Others may read its public attributes. Only its own methods change them.
    """

    def __init__(
        self,
        identity: Identity,
        position: int | None,
        timing: Timing,
        history: CardHistory | None = None,
        *,
        presumed: bool = False,
    ) -> None:
        self.identity = identity
        self.presumed = presumed  # it is only remembered, and no worker has opened it yet
        self.position = position  # in NVML's order; its worker uses it until the address is known
        self.status = Status(State.STARTING)
        self.phase = Phase.NO_WORKER
        self.history = history or CardHistory.empty(timing.xid_window, timing.clock_window)
        self.reading: Reading | None = None  # None once it is withdrawn
        self.pci: PciGpu | None = None
        self.tried = False  # the first attempt to read it has ended
        self.singled_out = False  # its hang or crash is known to be its own
        self.crashed_at = -math.inf
        self.read_at = 0.0  # when its next reading is due
        # As a witness: when its latest call returned, and when its latest whole reading began.
        self.answered_at = self.read_from = -math.inf

        self._timing, self._state_since = timing, time.time()
        self._vitals, self._expires, self._slow = NO_VITALS, math.inf, False
        self._first_answers: dict[Source, Answer] = {}  # of a first reading that is slow
        self._starts = self._readings = 0
        self._named_as_failed, self._unbound_at = False, -math.inf
        self._judge = Judge()

        self._start_at = self._asked_at = 0.0
        self._answering_since = math.inf
        self._query: Query | None = None  # the last that its worker was sent
        self._rates_pending = False
        self._restart = Backoff()
        # A process keeps its view of a GPU that is out of reach, so its worker is renewed.
        self._renewal, self._renew_at = Backoff(30.0, 600.0), math.inf

    @property
    def state(self) -> State:
        return self.status.state

    @property
    def bus_id(self) -> str | None:
        return self.identity.bus_id

    @property
    def has_worker(self) -> bool:
        return self.phase is not Phase.NO_WORKER

    @property
    def is_ours(self) -> bool:
        """Whether NVML has a position for it, and no virtual machine has taken it."""
        return self.position is not None and self.state is not State.PASSTHROUGH

    @property
    def is_answering(self) -> bool:
        return self.reading is not None or (self.state is State.OK and bool(self._first_answers))

    @property
    def is_witness(self) -> bool:
        """Whether its answers show that the driver works. A GPU's errors alone do not."""
        if self.state is State.DEGRADED:
            return self.reading is not None and has_core_answer(self.reading.answers)
        return self.state in (State.STARTING, State.OK)

    @property
    def is_suspect(self) -> bool:
        return self.state in (State.HUNG, State.CRASHED)

    @property
    def vitals(self) -> Vitals:
        return self._vitals

    @property
    def build(self) -> Build:
        v, slot = self._vitals, self.pci.slot if self.pci else ""
        links = len(v.links or ())
        return Build(
            self.identity.model or "", slot, links, v.pcie_max_width, v.pcie_max_generation
        )

    # What comes in.

    def handle(self, event: GpuEvent, now: float) -> None:  # noqa: C901 (the table of transitions)
        match event:
            case LateReading() if self.phase is Phase.READING:
                self.phase = Phase.IDLE
            case Reading() if self.phase is Phase.READING:
                self.phase = Phase.IDLE
                self._take_reading(event, now)
            case Partial() if self.phase is Phase.READING:
                self._take_partial(event, now)
            case Started() if self.phase is Phase.STARTING:
                self.phase = Phase.IDLE
            case Exited():
                self.phase = Phase.NO_WORKER
                self._take_exit(event, now)
            case Identified():
                known = {part: v for part, v in event._asdict().items() if v is not None}
                self.identity, self.presumed = self.identity._replace(**known), False
            case Recalled(history):
                self._begin_with(history)
            case Cleared(entry, at):
                self._begin_with(
                    self.history.after_clear(entry, at, self._vitals, self._judge.verdicts)
                )
            case XidEvent() | XidLogged():
                self._take_xid(event, now)
            case Stalled(detail):
                self._stall(Status(State.HUNG, detail), now)
            case Unwatched(detail):
                self._stall(Status(State.UNWATCHED, detail), now)
            case Resumed() if self.state is State.HUNG and not self.singled_out:
                self._enter(Status(State.STARTING))
                self.answered_at, self._slow = now, True
            case SingledOut():
                self.singled_out = True
            case Paused(seconds):
                self._asked_at += seconds
            case Placed(position):
                self.position = position
            case Unplaced(status, failed):
                self.position, self._named_as_failed = None, failed
                self._stop()
                self._withdraw(status)
            case OnBus(pci):
                self._take_bus(pci, now)
            case NodeEvent.BUS_CHANGED if self.state in OUT_OF_REACH:
                self._stop()  # a new worker may find it back
            case NodeEvent.ALL_CRASHED:
                self.singled_out = False
                self._take_back("gpu_crashed")
            case NodeEvent.DRIVER_UP:
                self._take_back("driver_hung")
                if self._waits_for_driver:
                    self._withdraw(Status(State.UNWATCHED, self.status.detail + _NEW_PROCESSES))
            case NodeEvent.DRIVER_DOWN if self.state is State.UNWATCHED:
                self._withdraw(Status(State.STARTING))
            case NodeEvent.RECOUNTED:
                self._start_at = now
            case NodeEvent.RELEASE_ASKED:
                self._stop()
            case NodeEvent.RELEASE_DONE if self._lacks_worker:
                self._withdraw(Status(State.RELEASED))
            case NodeEvent.RELEASE_ENDED if self._lacks_worker:
                self._start_afresh()

    def advance(self, now: float) -> None:
        """Apply the time limits."""
        self.history = self.history.at(now)
        if self.reading and now >= self._expires:
            self._serve(reading := self.reading.without_older(now - self._timing.max_age))
            self._expires = reading.oldest() + self._timing.max_age
        if now >= self._renew_at:
            self._stop()

    def judge(
        self,
        driver: DriverFault | None,
        *,
        kernel_log: bool,
        node: NodeLinks = _ALONE,
        usual: UsualPace = _NO_PEERS,
        switches: Verdict | None = None,
        jobs: JobsOn = lambda *_: (),
    ) -> None:
        """Hand its judge all that is known now."""
        history, pci = self.history, self.pci
        answers = self.reading.answers if self.reading else {}
        watched = answers.get(Own.XID_WATCH) == 1
        logged = kernel_log and self.tried and self.state not in _NOT_OURS and bool(self.bus_id)
        evidence = Evidence(
            status=self.status,
            vitals=self._vitals,
            trend=history.trend,
            best=history.best,
            xids=history.xids,
            dead_sensor=history.core.dead if self.reading else "",
            watching_xids=watched or logged,
            build=self.build,
            unbound=bool(pci and not (pci.is_bound or pci.is_dead or self._named_as_failed)),
            singled_out=self.singled_out,
            driver=driver,
            node=node,
            window=history.window,
            usual=usual,
            switches=switches,
        )
        stale = STALE in answers.values()
        faults = self._judge.weigh(self.identity, evidence, history.faults, jobs, stale=stale)
        if faults != history.faults:
            self.history = history._replace(faults=faults)

    # What goes out.

    def needs_worker(self, now: float) -> bool:
        return self._lacks_worker and self.state is not State.RELEASED and now >= self._start_at

    def start(self, *, trim: bool = False) -> WatchGpu:
        """Return the job of a new worker."""
        assert self.position is not None
        self.phase = Phase.STARTING
        self._starts += 1
        self._query, self._rates_pending, self._answering_since = None, False, math.inf
        self.read_at, self._renew_at = 0.0, math.inf
        return WatchGpu(self.position, self.bus_id, trim)

    def request(
        self, query: Query, now: float, next_round: float, wanted_since: float = 0.0
    ) -> Read | None:
        """Return the request to send to its worker, if a reading is due.

        One is also due if it has not been asked since `wanted_since`.
        """
        is_new = query is not self._query
        is_due = is_new or now >= self.read_at or self._asked_at < wanted_since
        if self.phase is not Phase.IDLE or not is_due:
            return None
        self.phase = Phase.READING
        self._query, self._asked_at, self.read_at = query, now, next_round
        return Read(self._without_itself(query) if is_new else None, self.history.core.reprobe)

    def deadlines(self) -> tuple[float, ...]:
        """Return the times at which it has more to do than be read. Some may have passed."""
        return self._expires, self._renew_at, self._start_at

    def snapshot(self) -> GpuSnapshot:
        history, judge = self.history, self._judge
        xid = judge.verdicts.get("xid", PASS)
        return GpuSnapshot(
            identity=self.identity,
            status=self.status,
            state_since=self._state_since,
            past=history.counts,
            health=judge.verdicts,
            first_said=history.faults.standing,
            waiting=judge.waiting,
            has_xid_in_doubt=history.xids.has_grave_doubt and xid.level is not Level.FAIL,
            check_errors=judge.errors,
            watching_xids=bool(judge.evidence and judge.evidence.watching_xids),
            slow=self._slow,
            reading=self.reading,
            vitals=self._vitals,
            throttled=history.throttling.totals_in(self._vitals),
            max_age=self._timing.max_age,
            expires=self._expires,
            last_whole=history.last_whole,
            mig_uuids=history.mig_uuids,
            chart=history.chart.points,
            texts=history.facts.texts,
            journal=history.faults.journal,
            last_success=history.last_success,
            readings=self._readings,
            restarts=None if self.identity.number is None else max(0, self._starts - 1),
        )

    # The transitions.

    def _take_partial(self, part: Partial, now: float) -> None:
        if self.is_witness:
            self.answered_at = part.sent_at
        self._slow |= now - self._asked_at > self._timing.read_timeout
        if self.reading:
            self._serve(self.reading.updated(part))
            oldest = min(part.read_at.values(), default=math.inf)
            self._expires = min(self._expires, oldest + self._timing.max_age)
        elif self.state in (State.STARTING, State.UNWATCHED):
            # Values wait for the first whole reading, which has their labels. The state need not.
            self._first_answers |= {s: a for (of, s), a in part.answers.items() if of is None}
            so_far = self.history.core.after(Reading(self._first_answers, now, 0.0))
            if so_far.status == Status(State.OK):
                self._enter(so_far.status)

    def _take_reading(self, reading: Reading, now: float) -> None:
        count, seconds = len(reading.answers), reading.duration
        log.debug("GPU %s: %d answers in %.4f s", self.identity.number, count, seconds)
        self._answering_since = min(self._answering_since, now)
        self._slow = now - self._asked_at > self._timing.read_timeout
        self._serve(reading)
        self._expires = reading.started + self._timing.max_age
        self._first_answers = {}
        self._readings += 1
        self.history = self.history.after_reading(
            reading, self._vitals, reading.started + seconds, time.time()
        )

        core = self.history.core
        if core.status or self.state not in (State.OK, State.DEGRADED):
            self._enter(core.status or Status(State.STARTING))
        if self.is_witness and has_core_answer(reading.answers):
            self.read_from, self.answered_at = reading.started, reading.started + seconds

        parts = (reading.answers, *(instance.answers for instance in reading.instances))
        were_pending = self._rates_pending
        self._rates_pending = any(PENDING in answers.values() for answers in parts)
        in_doubt = core.retry or self.history.signs.doubted_at is not None
        has_one_count = self._vitals.links and not self.history.trend.watched.seconds
        if in_doubt or has_one_count or (self._rates_pending and not were_pending):
            self.read_at = min(self.read_at, self._asked_at + self._timing.follow_up)

        if self.state not in OUT_OF_REACH and not reading.lookup:
            self._renewal.reset()
            self._renew_at = math.inf
        elif self._renew_at == math.inf:
            self._renew_at = now + self._renewal.take()

    def _take_exit(self, exited: Exited, now: float) -> None:
        failure = exited.failure
        self._drop_reading()
        self.history = self.history.with_signs(closed_at=now)
        if not exited.killed and now - self._answering_since >= _STEADY_SECONDS:
            self._restart.reset()
        self._start_at = now + (self._restart.take() if failure or exited.killed else 0.0)
        self._renew_at = math.inf

        match failure:
            case _ if self.pci and self.pci.is_passed_through:
                self._pass_through(self.pci)
            case Crashed(detail):
                self.crashed_at = now
                self._withdraw(Status(State.CRASHED, detail))
            case _ if self.state in _SICK:
                pass
            case OwnFailure(detail):
                self._withdraw(Status(State.UNWATCHED, detail))
            case DriverFailed(DriverError.NO_PERMISSION, detail):
                self._withdraw(Status(State.NO_PERMISSION, detail))
            case DriverFailed(_, detail):
                self._withdraw(Status(State.STARTING, detail))

    def _take_xid(self, report: XidEvent | XidLogged, now: float) -> None:
        xids = self.history.xids
        if isinstance(report, XidEvent):
            xids = xids.after_event(report, now, time.time())
            if report.code in xids.standing:  # the driver's advice may have changed with it
                self.read_at = min(self.read_at, now + self._timing.follow_up)
        elif report.old:
            when = None if report.uptime is None else time.time() - max(0, now - report.uptime)
            xids = xids.noting_old_line(report.line, when, report.text)
            xids = xids.after_old_line(report.line, report.uptime, missed=report.missed)
        else:
            xids = xids.after_line(
                report.line, now, time.time(), report.text, doubtful=report.doubtful
            )
        self.history = self.history._replace(xids=xids).settled(self._vitals, now)

    def _take_bus(self, pci: PciGpu | None, now: float) -> None:
        before, self.pci = self.pci, pci
        if pci and not pci.is_bound:
            self._unbound_at = now
        elif pci and before and not before.is_bound and self.read_from < self._unbound_at:
            # The bus is scanned rarely. A reading since then has already shown any reset.
            self.history = self.history.with_signs(rebound=True, closed_at=now)
        if pci and pci.is_passed_through:
            self._pass_through(pci)
        elif self.state is State.PASSTHROUGH:
            self._start_afresh()

    def _pass_through(self, pci: PciGpu) -> None:
        if self.has_worker:
            self._stop()
        else:
            self._withdraw(Status(State.PASSTHROUGH, f"it is bound to {pci.driver}"))

    def _stall(self, status: Status, now: float) -> None:
        """The first detail stays, so that the log has one line for one stall."""
        if self.state is status.state or (status.state is State.UNWATCHED and self.state in _SICK):
            self._drop_reading()
        else:
            self._withdraw(status)
        self.read_at = 0.0  # it is read again as soon as the call returns
        self._asked_at, self._renew_at = now, math.inf

    def _stop(self) -> None:
        self._renew_at = math.inf
        if self.has_worker:
            self.phase = Phase.STOPPING

    def _start_afresh(self) -> None:
        """Begin again after a time in which it was not ours to read."""
        self._withdraw(Status(State.STARTING))
        self._start_at = 0.0

    def _enter(self, status: Status) -> None:
        if status.state is not self.state:
            self._state_since = time.time()
        self.status = status
        self.tried |= status.state is not State.STARTING
        self.singled_out &= self.is_suspect

    def _withdraw(self, status: Status) -> None:
        """Enter a state that no reading has shown."""
        self._enter(status)
        self.tried = True
        self._drop_reading()

    def _begin_with(self, history: CardHistory) -> None:
        self.history = history
        self._judge.begin_again()

    def _take_back(self, reason: str) -> None:
        if self.history.faults.has(reason):
            self._begin_with(self.history._replace(faults=self.history.faults.without(reason)))

    def _serve(self, reading: Reading) -> None:
        self.reading, self._vitals = reading, vitals_of(reading.answers)

    def _drop_reading(self) -> None:
        self.reading, self._vitals, self._first_answers = None, NO_VITALS, {}
        self._expires, self._slow = math.inf, False

    def _without_itself(self, query: Query) -> Query:
        own = self.identity.number
        return query._replace(
            peers=query.peers and {n: a for n, a in query.peers.items() if n != own}
        )

    @property
    def _waits_for_driver(self) -> bool:
        """Whether its last worker could not start NVML, and no other is trying."""
        return self._lacks_worker and self.state is State.STARTING and bool(self.status.detail)

    @property
    def _lacks_worker(self) -> bool:
        return self.is_ours and not self.has_worker
