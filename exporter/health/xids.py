"""One card's Xids: each counted once, and remembered for as long as it matters."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from exporter.fields.xids import XidKind
from exporter.health import dossier
from exporter.health.dossier import Bursts, XidBurst
from exporter.health.policy import Policy
from exporter.health.resets import most_uptime
from exporter.health.trend import Window
from exporter.model.readings import Vitals, XidEvent, XidLine
from exporter.model.snapshot import Xid, XidCount
from exporter.model.verdicts import Action, Happening

WARNING_SECONDS = 600.0  # how long an Xid that asks for no repair is held against the GPU
_PAIRING_SECONDS = 200.0  # a worker can be in one call for 135 s before it sees the event
_MOST_KINDS = 256  # more than there are codes; a bound on what a garbled log can add
_FROM_LOG, _FROM_EVENTS = +1, -1
_REPAIRS = (Action.RESET_GPU, Action.REBOOT_NODE, Action.CONTACT_SUPPORT)
_OFF_THE_BUS = 79  # it asks for a reboot, but a GPU that has been reset is on the bus again


class _Lead(NamedTuple):
    """How many more of one code the log has reported than the events, or if negative fewer."""

    reports: int
    at: float


class HeldXid(NamedTuple):
    """An Xid that is held against the GPU."""

    code: int
    fatal: bool | None = None  # what its line said
    at: float | None = None  # its latest report; None if that is unknown, or in an earlier boot
    # These two are of an Xid that we did not see arrive.
    missed: bool = False  # it came while we were down, after all that is remembered
    advised: bool = False  # the driver went on to ask for a reset

    def is_after(self, moment: float) -> bool:
        return self.at is not None and self.at > moment


@dataclass(frozen=True, slots=True)
class XidHistory:
    """The Xids that a card has reported, and those of them that still say something about it.

    `now` is on the monotonic clock. `wall` is the same moment in Unix time, and is only shown.
    """

    policy: Policy = field(default_factory=Policy)
    counts: dict[Xid, XidCount] = field(default_factory=dict)  # the latest last
    recent: Window[Xid] = field(default_factory=Window)
    standing: Mapping[int, HeldXid] = field(default_factory=dict)  # by code
    doubtful: Mapping[int, HeldXid] = field(default_factory=dict)  # a reset may have come since
    # By code, how often it has named each MIG instance while it stood. None is the whole GPU.
    places: Mapping[int, Counter[int | None]] = field(default_factory=dict)
    logged_recovery: int | None = None  # the driver's advice, from its latest Xid 154
    leads: Mapping[int, _Lead] = field(default_factory=dict)
    bursts: Bursts = ()
    cleared_at: float = -math.inf  # an old line from before this has been cleared too

    def kind(self, held: HeldXid) -> XidKind:
        return self.policy.xid(held.code, held.fatal)

    @property
    def has_grave_doubt(self) -> bool:
        return any(self.kind(held).severity == "critical" for held in self.doubtful.values())

    @property
    def struck(self) -> dict[int, Counter[int | None]]:
        """The places of each standing Xid that names a MIG instance, and harms only a job."""
        return {
            code: self.places[code]
            for code, held in self.standing.items()
            if self.places.get(code, Counter()).keys() - {None}
            and self.kind(held).action == Action.RESTART_APP
        }

    def after_event(self, event: XidEvent, now: float, wall: float) -> "XidHistory":
        history, is_new = self._paired(event.code, _FROM_EVENTS, now)
        if not is_new:
            return history
        severity = self.policy.xid(event.code).severity
        counted = history._counting(Xid(event.code, event.instance, severity), now, wall)
        noted = counted._noting(XidBurst(event.code, severity, wall, wall))
        return noted.holding(HeldXid(event.code, at=now))

    def after_line(
        self, line: XidLine, now: float, wall: float, text: str = "", *, doubtful: bool = False
    ) -> "XidHistory":
        """A `doubtful` line is counted, but the GPU may have been reset unseen since."""
        severity = self.policy.xid(line.code, line.fatal).severity
        history, is_new = self._paired(line.code, _FROM_LOG, now)
        if is_new:
            history = history._counting(Xid(line.code, line.instance, severity), now, wall)
        history = history._noting(XidBurst(line.code, severity, wall, wall, int(is_new), text))
        if doubtful:
            return history.after_old_line(line)
        if not is_new and self.leads[line.code].at <= self.cleared_at:
            return history  # its event came first, and has been cleared
        if line.advice is not None:
            history = replace(history, logged_recovery=line.advice)
        return history.holding(HeldXid(line.code, line.fatal, now))  # it may know more

    def after_old_line(
        self, line: XidLine, at: float | None = None, *, missed: bool = False
    ) -> "XidHistory":
        """An old line was in the log before we started, and is not counted."""
        if line.advice:
            advised = {code: held._replace(advised=True) for code, held in self.doubtful.items()}
            return replace(self, doubtful=advised)
        if line.advice == 0:
            return self._doubting(lambda held: not self._is_mended(held, Happening.RESET))
        held = HeldXid(line.code, line.fatal, at, missed)
        matters = self._lasts(held) if missed else self.kind(held).severity == "critical"
        if not matters or (at is not None and at <= self.cleared_at):
            return self
        return replace(self, doubtful=self._adding(self.doubtful, held))

    def noting_old_line(self, line: XidLine, wall: float | None, text: str) -> "XidHistory":
        severity = self.policy.xid(line.code, line.fatal).severity
        return self._noting(XidBurst(line.code, severity, wall, wall, 0, text))

    def after_vitals(self, v: Vitals, now: float, *, unbroken: bool) -> "XidHistory":
        """Settle the doubts that a reading can. It is `unbroken` if no reset can have passed."""

        def stays(held: HeldXid) -> bool:
            is_older = held.at is not None and held.at < now - most_uptime(v)
            was_reset = is_older or (held.advised and v.recovery_action == 0)
            return not (was_reset and self._is_mended(held, Happening.RESET))

        history = self._doubting(stays)
        for held in [held for held in history.doubtful.values() if held.missed and unbroken]:
            history = history.holding(HeldXid(held.code, held.fatal))
        return history._doubting(lambda held: not (held.missed and unbroken))

    def after_repair(self, repair: Happening, earliest: float) -> "XidHistory":
        """The repair came at `earliest` or later, so an Xid after that may be after the repair."""

        def stays(held: HeldXid) -> bool:
            return held.is_after(earliest) or not self._is_mended(held, repair)

        doubtful = {
            c: held._replace(missed=False) for c, held in self.doubtful.items() if stays(held)
        }
        standing = {code: held for code, held in self.standing.items() if stays(held)}
        cleared_at = earliest if repair is Happening.CLEAR else self.cleared_at
        return replace(
            self, standing=standing, doubtful=doubtful, logged_recovery=None, cleared_at=cleared_at
        )

    def doubting_until(self, latest: float, *, advised: bool) -> "XidHistory":
        """Return it with the Xids up to that time in doubt, if a reset would have ended them."""
        unsure = {
            code: held._replace(advised=advised)
            for code, held in self.standing.items()
            if self._lasts(held)
            and self._is_mended(held, Happening.RESET)
            and not held.is_after(latest)
        }
        standing = {code: held for code, held in self.standing.items() if code not in unsure}
        return replace(self, standing=standing, doubtful={**self.doubtful, **unsure})

    def holding(self, held: HeldXid) -> "XidHistory":
        kind = self.kind(held)
        if kind.cause == "application" or kind.severity == "info":
            return self
        return replace(self, standing=self._adding(self.standing, held))

    def at(self, now: float) -> "XidHistory":
        """Return it without what has lapsed by now, or itself if nothing has."""
        recent = self.recent.at(now)
        standing = {
            code: held
            for code, held in self.standing.items()
            if self._lasts(held) or held.is_after(now - WARNING_SECONDS)
        }
        if recent is self.recent and len(standing) == len(self.standing):
            return self
        return replace(self, recent=recent, standing=standing)

    def _noting(self, burst: XidBurst) -> "XidHistory":
        return replace(self, bursts=dossier.adding(self.bursts, burst))

    def _lasts(self, held: HeldXid) -> bool:
        kind = self.kind(held)
        return kind.severity == "critical" or (
            kind.severity == "warning" and kind.action in _REPAIRS
        )

    def _is_mended(self, held: HeldXid, repair: Happening) -> bool:
        kind = self.kind(held)
        if repair is Happening.CLEAR or kind.severity != "critical":
            return True
        if kind.action == Action.REBOOT_NODE:
            return repair is Happening.REBOOT or held.code == _OFF_THE_BUS
        return kind.action != Action.CONTACT_SUPPORT

    def _doubting(self, keep: Callable[[HeldXid], bool]) -> "XidHistory":
        return replace(self, doubtful={c: held for c, held in self.doubtful.items() if keep(held)})

    def _adding(self, table: Mapping[int, HeldXid], held: HeldXid) -> Mapping[int, HeldXid]:
        earlier = table.get(held.code)
        if earlier and earlier.fatal and not held.fatal:
            return table
        return {**table, held.code: held} if earlier or len(table) < _MOST_KINDS else table

    def _paired(self, code: int, side: int, now: float) -> tuple["XidHistory", bool]:
        """Note a report, and say whether it is ahead of the other source or only catching up."""
        leads = dict(self.leads)
        lead = leads.pop(code, None)
        ahead = lead.reports if lead and now - lead.at < _PAIRING_SECONDS else 0
        if len(leads) < _MOST_KINDS:
            leads[code] = _Lead(ahead + side, now)
        return replace(self, leads=leads), ahead * side >= 0

    def _counting(self, xid: Xid, now: float, wall: float) -> "XidHistory":
        if xid not in self.counts and len(self.counts) >= _MOST_KINDS:
            return self
        counts = dict(self.counts)
        before = counts.pop(xid, XidCount(0, wall))
        counts[xid] = XidCount(before.times + 1, wall)
        places = {code: each for code, each in self.places.items() if code in self.standing}
        places[xid.code] = places.get(xid.code, Counter()) + Counter([xid.instance])
        return replace(self, counts=counts, places=places, recent=self.recent.adding([xid], now))
