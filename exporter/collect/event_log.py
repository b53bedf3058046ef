"""The log: one line when something goes wrong, and one when it is right again."""

import logging
import time
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import takewhile

from exporter.fields.xids import describe, is_jobs_own
from exporter.health import advice, journal
from exporter.model.gpus import DriverError, DriverFault, Identity, State, Status
from exporter.model.snapshot import GpuSnapshot, LogEvent, Snapshot, Xid
from exporter.model.verdicts import Action, Happening, JournalEntry, Level, Verdict
from exporter.util.durations import moment

log = logging.getLogger(__name__)


# A fault of the driver reaches the workers one by one. Waiting this long before blaming a GPU
# lets it be logged once, as the driver's.
_SETTLE_SECONDS = 0.3
# One code on one GPU gets a few lines at once, and after that earns one more in each quiet time.
_XID_LINES_AT_ONCE = 5
_XID_QUIET_SECONDS = 60.0
_LATE_SECONDS = 2.0
_EVENTS_KEPT = 100
_WELL = Status(State.OK)
_STATE_LEVELS = {State.PASSTHROUGH: Level.PASS, State.UNWATCHED: Level.WARN}  # the others fail
_LOG_LEVELS = {Level.PASS: logging.INFO, Level.WARN: logging.WARNING, Level.FAIL: logging.ERROR}


@dataclass
class _LastLogged:
    """What the log last said of one GPU."""

    status: Status = _WELL
    slow: bool = False
    reasons: dict[str, str] = field(default_factory=dict)  # by check
    xids: dict[Xid, tuple[int, float]] = field(default_factory=dict)  # how many; when paid for
    action: Action = Action.NONE
    entry: JournalEntry | None = None  # the latest of its journal
    situation: Hashable = None
    since: float = 0.0


class EventLog:
    """Owns what the log last said of the driver and of each GPU, and its latest lines."""

    def __init__(self) -> None:
        self._driver: DriverFault | None = DriverFault(DriverError.STARTING)
        self._own_trouble = ""
        self.started = time.time()
        self._last: dict[Hashable, _LastLogged] = {}
        self._events: tuple[LogEvent, ...] = ()

    def note(self, snapshot: Snapshot, now: float) -> tuple[LogEvent, ...]:
        """Log what has changed, and return the latest lines."""
        self._note_driver(snapshot)
        for gpu in snapshot.every_gpu:
            counted = gpu.identity.number is not None
            key = gpu.identity.key
            last = self._last.get(key) or self._last.setdefault(key, _LastLogged())
            if (situation := (gpu.status.state, snapshot.fault is None)) != last.situation:
                last.situation, last.since = situation, now
            if now >= last.since + _SETTLE_SECONDS and (snapshot.fault is None or not counted):
                self._note_state(gpu, last, snapshot.stands_for(gpu))
            self._note_pace(gpu, last)
            self._note_xids(gpu, last, now)
            self._note_repairs(gpu, last)
            self._note_health(gpu, last)
            self._note_action(gpu, last)
        return self._events

    def note_own_trouble(self, detail: str) -> None:
        """Say once why the GPUs cannot be counted or read at all."""
        if detail != self._own_trouble:
            self._own_trouble = detail
            what_to_do = advice.FOR_DRIVER[DriverError.UNWATCHED]
            self._say(Level.WARN, None, f"NVML cannot be asked (unwatched): {detail}.", what_to_do)

    def deadlines(self) -> list[float]:
        """Return the times at which a line may be due with no further change."""
        return [last.since + _SETTLE_SECONDS for last in self._last.values()]

    def _say(self, level: Level, gpu: Identity | None, what: str, what_to_do: str = "") -> None:
        if gpu:
            what_to_do = advice.addressed(what_to_do, gpu)
        self._record(LogEvent(time.time(), level, gpu, what, what_to_do), _LOG_LEVELS[level])

    def _record(self, event: LogEvent, log_level: int) -> None:
        log.log(log_level, "%s", f"{event.gpu} {event.text}" if event.gpu else event.text)
        self._events = (*self._events[1 - _EVENTS_KEPT :], event)

    def _note_driver(self, snapshot: Snapshot) -> None:
        fault, last = snapshot.fault, self._driver
        self._driver, what_to_do = fault, advice.for_driver(snapshot).text
        if fault is None:
            if last:
                count = snapshot.counts["nvml"]
                self._say(Level.PASS, None, f"The driver is up; NVML counts {count} GPU(s)")
        elif fault.overdue and not (last and last.overdue):
            self._say(Level.FAIL, None, "The driver has not recovered from its hang.", what_to_do)
        elif fault.reason is DriverError.UNWATCHED:
            self.note_own_trouble(fault.detail)
        elif fault.reason is DriverError.STARTING or (last and last.reason is fault.reason):
            pass
        elif fault.reason is DriverError.RELEASED:
            self._say(Level.PASS, None, "The GPUs are released.", what_to_do)
        else:
            why = f"The driver cannot be reached ({fault.reason}): {fault.detail}."
            self._say(Level.FAIL, None, why, what_to_do)
        if last and not fault:
            self._own_trouble = ""

    def _note_state(self, gpu: GpuSnapshot, last: _LastLogged, stands_for: int) -> None:
        """Our own trouble gets a line for each cause, since each has its own fix."""
        state, detail = gpu.status
        is_news = state is not last.status.state or (
            state is State.UNWATCHED and detail != last.status.detail
        )
        if not is_news or (state is State.STARTING and not detail):
            return
        last.status = gpu.status
        if state is State.OK:
            self._say(Level.PASS, gpu.identity, "is ok again")
        else:
            level = _STATE_LEVELS.get(state, Level.FAIL)
            told = self._advice(gpu, last, gpu.health.get("reachable"))
            why, what_to_do = told or (f"{detail}.", advice.FOR_GPU.get(state, ""))
            why = why.removeprefix(f"it is {state}: ")
            who, verb = (None, f"{stands_for} GPUs are") if stands_for > 1 else (gpu.identity, "is")
            self._say(level, who, f"{verb} {state}: {why}", what_to_do)

    def _note_pace(self, gpu: GpuSnapshot, last: _LastLogged) -> None:
        if gpu.slow and not last.slow:
            self._say(Level.WARN, gpu.identity, "is slow to read.", advice.FOR_SLOW_DRIVER)
        elif last.slow and not gpu.slow and gpu.reading:
            self._say(Level.PASS, gpu.identity, "is read promptly again")
        else:
            return
        last.slow = gpu.slow

    def _note_xids(self, gpu: GpuSnapshot, last: _LastLogged, now: float) -> None:
        """The log has these as information, since a verdict that follows has the graver line."""
        for xid, count in gpu.past.xids.items():
            times, paid_at = last.xids.get(xid, (0, now))
            owed = max(0.0, paid_at - now)
            if count.times > times and owed <= (_XID_LINES_AT_ONCE - 1) * _XID_QUIET_SECONDS:
                last.xids[xid] = count.times, now + owed + _XID_QUIET_SECONDS
                level, what = _about_xid(xid, count.times - times, count.latest)
                self._record(LogEvent(count.latest, level, gpu.identity, what), logging.INFO)

    def _note_repairs(self, gpu: GpuSnapshot, last: _LastLogged) -> None:
        news = list(takewhile(lambda entry: entry != last.entry, reversed(gpu.journal)))
        for entry in reversed(news):
            is_recalled = last.entry is None and entry.time < self.started
            if entry.kind is not Happening.FAULT and not is_recalled:
                self._say(Level.PASS, gpu.identity, f"has had a {journal.describe(entry)}")
        last.entry = news[0] if news else last.entry

    def _note_health(self, gpu: GpuSnapshot, last: _LastLogged) -> None:
        for check, verdict in gpu.health.items():
            if check == "reachable" or verdict.reason == last.reasons.get(check, ""):
                continue  # the state has a line of its own
            last.reasons[check] = verdict.reason
            if verdict.level is Level.PASS:
                self._say(Level.PASS, gpu.identity, f"passes the check {check} again")
            else:
                why, what_to_do = self._advice(gpu, last, verdict) or (f"{verdict.message}.", "")
                what = f"does not pass the check {check}: {why}"
                self._say(verdict.level, gpu.identity, what, what_to_do)

    def _note_action(self, gpu: GpuSnapshot, last: _LastLogged) -> None:
        """Say an action that no line has, as when a hang turns out to be the GPU's own."""
        verdict = gpu.health.get("reachable")
        if {each.action for each in gpu.health.values()} <= {Action.NONE}:
            last.action = Action.NONE
        elif verdict and last.action is Action.NONE and last.status.state is gpu.status.state:
            told = self._advice(gpu, last, verdict)
            if told:
                why, what_to_do = told
                self._say(verdict.level, gpu.identity, f"needs {last.action}: {why}", what_to_do)

    def _advice(
        self, gpu: GpuSnapshot, last: _LastLogged, verdict: Verdict | None
    ) -> tuple[str, str] | None:
        """Return the GPU's faults and steps if this verdict has an action, and note that."""
        if not (verdict and verdict.action is not Action.NONE and (whole := advice.on(gpu))):
            return None
        last.action = whole.action
        return advice.sentence(whole._replace(steps="")), whole.steps


def _about_xid(xid: Xid, times: int, latest: float) -> tuple[Level, str]:
    """Return how grave it is, and its line. A line that may be late says when the Xid came."""
    kind = describe(xid.code)
    if xid.severity == "critical":
        level, whose = Level.FAIL, "; critical"
    elif is_jobs_own(xid.code, xid.severity):
        level, whose = Level.PASS, "; the job's own fault"
    else:
        level, whose = Level.WARN if xid.severity == "warning" else Level.PASS, ""
    what = f"reported Xid {xid.code} ({kind.name}{whose})"
    if xid.instance is not None:
        what += f" on MIG instance {xid.instance}"
    if times > 1:
        return level, f"{what}, {times} times, last at {moment(latest)}"
    return level, f"{what} at {moment(latest)}" if time.time() - latest > _LATE_SECONDS else what
