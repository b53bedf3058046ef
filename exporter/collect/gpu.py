"""One GPU: its identity and history, which outlast any worker, and the worker it has now."""

import logging
import math
import time
from collections.abc import Callable

from exporter.collect.child import Child, Exited
from exporter.collect.condition import CORE, Condition
from exporter.collect.history import History
from exporter.collect.nursery import Nursery
from exporter.collect.snapshot import GpuSnapshot, Identity, State, Status, Xid
from exporter.collect.timing import Backoff, Timing
from exporter.fields.sources import PENDING, Answers, Failure
from exporter.nvml.messages import (
    Attend,
    DriverError,
    Failed,
    Identified,
    Order,
    Read,
    Reading,
    Report,
    XidEvent,
)

log = logging.getLogger(__name__)

_STEADY_SECONDS = 60.0  # a worker that lasts this long earns a fresh back-off

# A process keeps its view of a GPU that it could not reach, so only a new one sees it return.
_NEEDS_A_NEW_PROCESS = (State.LOST, State.RESET_REQUIRED, State.MISSING)
_SICK = (*_NEEDS_A_NEW_PROCESS, State.HUNG, State.CRASHED)
_AFTER_EXIT = {DriverError.CRASHED: State.CRASHED, DriverError.NO_PERMISSION: State.NO_PERMISSION}


class Gpu:
    def __init__(
        self, number: int, index: int, timing: Timing, is_taken: Callable[[str], bool]
    ) -> None:
        self.identity = Identity(number)
        self.index = index  # its place in NVML's order, used until its address is known
        self.status = Status(State.STARTING)
        self.worker: Child | None = None
        self.failure: Failed | None = None  # why the last worker ended, if it was not told to
        self.tried = False  # the first attempt to read it has ended
        self.displaced = False  # its place in NVML's order turned out to be another GPU's
        self.start_at = 0.0
        self.read_at = 0.0
        self._timing, self._is_taken = timing, is_taken
        self._condition = Condition()
        self._reading: Reading | None = None
        self._sent: Order | None = None
        self._asked_at = 0.0
        self._awaiting_rates = False
        self._restart, self._renewal = Backoff(), Backoff(30.0, 600.0)
        self._renew_at = math.inf
        self._starts = self._readings = 0
        self._last_whole: Answers = {}
        self._last_success: float | None = None
        self._history = History(timing)

    @property
    def expires(self) -> float:
        return self._reading.started + self._timing.max_age if self._reading else math.inf

    @property
    def idle(self) -> bool:
        """Its worker could take a request now."""
        return self.worker is not None and not self.worker.busy

    @property
    def answering(self) -> bool:
        return self._reading is not None

    @property
    def between_workers(self) -> bool:
        """We ended its last worker ourselves, so it says nothing about the driver."""
        return (
            self.worker is None
            and self.status.state in _NEEDS_A_NEW_PROCESS
            and not (self.failure or self.displaced)
        )

    def snapshot(self, now: float) -> GpuSnapshot:
        return GpuSnapshot(
            identity=self.identity,
            status=self.status,
            answers=self._reading.answers if self._reading else {},
            instances=self._reading.instances if self._reading else (),
            last_whole=self._last_whole,
            last_success=self._last_success,
            read_duration=self._reading.duration if self._reading else None,
            readings=self._readings,
            restarts=max(0, self._starts - 1),
            past=self._history.past(now),
        )

    def start(self, nursery: Nursery) -> None:
        self.worker = nursery.spawn(Attend(self.index, self.identity.bus_id), self._hear)
        self._starts += 1
        self._sent, self._awaiting_rates = None, False
        self.read_at, self._renew_at = 0.0, math.inf

    def due(self, order: Order, now: float) -> bool:
        return now >= self.read_at or order is not self._sent

    def ask(self, order: Order, now: float, next_round: float) -> None:
        assert self.worker
        peers = order.peers and {
            n: at for n, at in order.peers.items() if n != self.identity.number
        }
        changed = None if order is self._sent else order._replace(peers=peers)
        self.worker.send(Read(changed, self._condition.unsettled))
        self._sent, self._asked_at, self.read_at = order, now, next_round

    def check(self, now: float) -> None:
        """Apply the time limits."""
        if self.worker and self.worker.stuck:
            self.hang(self.worker.describe_stall(now))
        elif now >= self.expires:
            self._reading = None  # the next is slow, but its calls are still returning
        elif self.worker and now >= self._renew_at:
            self._renew_at = math.inf
            self.worker.dismiss()

    def hang(self, detail: str) -> None:
        if self.status.state is not State.HUNG or self._reading:
            self._withdraw(Status(State.HUNG, detail))
            self.read_at = 0.0  # as soon as the call returns

    def renew(self) -> None:
        """Something changed on the bus: if it is out of reach, look again with a new process."""
        if self.status.state in _NEEDS_A_NEW_PROCESS:
            self._renew_at = 0.0

    def _withdraw(self, status: Status) -> None:
        self.status, self._reading, self.tried = status, None, True

    def _hear(self, report: Report | Exited) -> None:
        match report:
            case Exited():
                self._mourn(report.failure, time.monotonic())
            case _ if self.displaced:
                pass
            case Identified(bus_id=str(bus_id)) if not self.identity.bus_id and self._is_taken(
                bus_id
            ):
                self._displace()
            case Identified():
                known = {part: text for part, text in report._asdict().items() if text}
                self.identity = self.identity._replace(**known)
            case Reading():
                self._take(report, time.monotonic())
            case XidEvent():
                self._history.note_xid(Xid(*report), time.monotonic())

    def _displace(self) -> None:
        assert self.worker
        self.displaced = True
        self.worker.dismiss()
        if self.tried:
            self._withdraw(Status(State.MISSING, "another GPU now has its place in NVML's order"))

    def _take(self, reading: Reading, now: float) -> None:
        if now >= reading.started + self._timing.max_age:
            self.hang(f"one reading took {reading.duration:.1f} s")
            self.read_at = 0.0
            return
        self._reading = reading
        self._readings += 1
        self._history.note_reading(reading.answers, now)
        log.debug("%s: %d answers in %.4f s", self.identity, len(reading.answers), reading.duration)
        status = self._condition.judge(reading)
        if status or self.status.state not in (State.OK, State.DEGRADED):
            self.status = status or Status(State.STARTING)
        if self.status.state is State.OK or not self._last_whole:
            self._last_whole = reading.answers
        self.tried |= self.status.state is not State.STARTING
        if any(not isinstance(reading.answers.get(s, PENDING), Failure) for s in CORE):
            self._last_success = time.time()

        was_awaiting = self._awaiting_rates
        parts = (reading.answers, *(instance.answers for instance in reading.instances))
        self._awaiting_rates = any(PENDING in answers.values() for answers in parts)
        if self._condition.suspect or (self._awaiting_rates and not was_awaiting):
            self.read_at = min(self.read_at, self._asked_at + self._timing.follow_up)

        if self.status.state not in _NEEDS_A_NEW_PROCESS and not reading.lookup:
            self._renewal.reset()
            self._renew_at = math.inf
        elif self._renew_at == math.inf:
            self._renew_at = now + self._renewal.take()

    def _mourn(self, failure: Failed | None, now: float) -> None:
        assert self.worker
        worker, self.worker = self.worker, None
        self.failure, self._reading = failure, None
        if worker.answered and not worker.killed and now - worker.born >= _STEADY_SECONDS:
            self._restart.reset()
        self.start_at = now + (self._restart.take() if failure or worker.killed else 0.0)
        if not failure:
            return
        if failure.reason in _AFTER_EXIT:
            self._withdraw(Status(_AFTER_EXIT[failure.reason], failure.detail))
        elif self.status.state not in _SICK:  # the driver is at fault, and the GPU only waiting
            self._withdraw(Status(State.STARTING, failure.detail))
