"""All that is remembered of one card, as one immutable value of plain data.

It outlives any worker, and the GPU's own answers. `now` is on the monotonic clock, which all the
processes of one boot share. `wall` is the same moment in Unix time.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from exporter.fields.catalog.derived import CLOCK_EVENTS
from exporter.health.checks import SLOWDOWN_SECONDS, standing_xids
from exporter.health.dossier import Bursts, CardFacts
from exporter.health.faults import Faults
from exporter.health.pace import PaceWindow, Throttling
from exporter.health.policy import Policy
from exporter.health.readings import CoreReadings, has_core_answer
from exporter.health.resets import ResetSigns, least_uptime
from exporter.health.trend import BestLinks, Trend, Window
from exporter.health.xids import HeldXid, XidHistory
from exporter.model.gpus import State
from exporter.model.readings import NO_VITALS, Reading, Vitals
from exporter.model.snapshot import ChartPoint, EventCounts
from exporter.model.sources import NO_ANSWERS, Answers
from exporter.model.verdicts import PASS, Happening, JournalEntry, Verdict
from exporter.util.known import known_to_differ

_OF_LINKS = ("nvlink_down", "pcie_width", "pcie_generation")
_CHART_POINTS = 90
_CHART_SECONDS = 0.9  # the least time between two of them


class ClockEvents(NamedTuple):
    """What has held the clocks down: in the recent readings, and how often each cause began."""

    recent: Window[str] = Window()
    onsets: Mapping[str, int] = {}
    reasons: int | None = None  # the latest bit mask

    def after(self, reasons: int | None, now: float) -> "ClockEvents":
        if reasons is None:
            return self
        before = reasons if self.reasons is None else self.reasons
        shown = {bit: event for bit, event in CLOCK_EVENTS.items() if reasons & bit}
        begun = {e: self.onsets.get(e, 0) + 1 for bit, e in shown.items() if not before & bit}
        return ClockEvents(
            self.recent.adding(shown.values(), now), {**self.onsets, **begun}, reasons
        )


class Chart(NamedTuple):
    """The recent readings, for the status page."""

    points: tuple[ChartPoint, ...] = ()
    added_at: float = -math.inf

    def after(self, v: Vitals, now: float, wall: float) -> "Chart":
        if now - self.added_at < _CHART_SECONDS:
            return self
        point = ChartPoint(wall, v.utilisation, v.memory_used_mib, v.watts, v.temperature)
        return Chart((*self.points[1 - _CHART_POINTS :], point), now)


class SavedHistory(NamedTuple):
    """The part of a history that outlives the exporter. Its names are those of the state file."""

    faults: Faults
    xids: tuple[HeldXid, ...]
    doubtful_xids: tuple[HeldXid, ...]
    best: BestLinks
    signs: ResetSigns
    worked: frozenset[str]  # the core readings that have
    modes: Mapping[str, int]  # in which they have
    facts: CardFacts = CardFacts()
    bursts: Bursts = ()

    def roughly(self) -> "SavedHistory":
        """Return it without the detail that changes at each reading."""
        return self._replace(signs=self.signs.roughly(), facts=self.facts.roughly())


class CardHistory(NamedTuple):
    """One card's past. Each method returns a new history, and leaves this one as it is."""

    # What the checks judge, and what they have found.
    core: CoreReadings = CoreReadings()
    xids: XidHistory = XidHistory()
    trend: Trend = Trend()
    best: BestLinks = BestLinks()
    throttling: Throttling = Throttling()
    window: PaceWindow = PaceWindow()
    faults: Faults = Faults()
    signs: ResetSigns = ResetSigns()
    unbroken: bool = False  # its energy counter is known from before we started, and not reset

    # What is only shown.
    facts: CardFacts = CardFacts()
    clock_events: ClockEvents = ClockEvents()
    chart: Chart = Chart()
    last_success: float | None = None  # Unix time
    last_whole: Answers = NO_ANSWERS  # of its last reading in good health
    mig_uuids: Mapping[str, int] = {}  # each one's instance, since then

    @classmethod
    def empty(
        cls, xid_window: float, clock_window: float, policy: Policy | None = None
    ) -> "CardHistory":
        return cls(
            xids=XidHistory(policy or Policy(), recent=Window(xid_window)),
            clock_events=ClockEvents(recent=Window(clock_window)),
        )

    @property
    def counts(self) -> EventCounts:
        xids, clocks = self.xids, self.clock_events
        return EventCounts(xids.counts, xids.recent.counts, clocks.onsets, clocks.recent.counts)

    def after_reading(
        self, reading: Reading, vitals: Vitals, now: float, wall: float
    ) -> "CardHistory":
        # Another driver may rightly support other things.
        new_driver = known_to_differ(self.signs.driver_version, vitals.driver_version)
        core = (CoreReadings(failing=self.core.failing) if new_driver else self.core).after(reading)
        state = core.status.state if core.status else None

        answers = has_core_answer(reading.answers)
        whole = state is State.OK or not self.last_whole
        seen = {uuid: part.id for part in reading.instances for uuid in part.uuids}
        return self.after_vitals(vitals, now, wall, state)._replace(
            core=core,
            facts=self.facts.after(reading.answers, vitals, wall) if answers else self.facts,
            last_success=wall if answers else self.last_success,
            last_whole=reading.answers if whole else self.last_whole,
            mig_uuids=seen if whole else {**self.mig_uuids, **seen},
        )

    def after_vitals(
        self, vitals: Vitals, now: float, wall: float, state: State | None = State.OK
    ) -> "CardHistory":
        signs, reset_at = self.signs.after(vitals, state, now)
        history = self
        if reset_at is not None:
            history = self._after_reset(vitals, now, wall, reset_at)
        trend, throttling = history.trend.after(vitals, now), self.throttling.after(vitals, now)
        # The check `slowdown` warns of this time, so `slow` must not, now or when it is over.
        is_told = trend.slowed.seconds >= SLOWDOWN_SECONDS
        return history._replace(
            signs=signs,
            trend=trend,
            throttling=throttling,
            window=PaceWindow() if is_told else history.window.after(vitals, throttling.gains, now),
            best=self.best.after(vitals),
            clock_events=self.clock_events.after(vitals.clock_reasons, now),
            chart=self.chart.after(vitals, now, wall),
        ).settled(vitals, now)

    def settled(self, vitals: Vitals, now: float) -> "CardHistory":
        """Return it without the doubts about old Xids that the latest reading resolves."""
        if not self.xids.doubtful:
            return self
        signs = self.signs
        compared = vitals.energy is not None and vitals.energy == signs.energy
        unbroken = self.unbroken and compared and signs.closed_at is None
        return self._replace(xids=self.xids.after_vitals(vitals, now, unbroken=unbroken))

    def _after_reset(self, v: Vitals, now: float, wall: float, earliest: float) -> "CardHistory":
        """A sick GPU goes on logging until it is reset, at some time while our handle is closed."""
        latest = earliest if self.signs.closed_at is None else max(earliest, now - least_uptime(v))
        xids = self.xids.after_repair(Happening.RESET, earliest)
        xids = xids.doubting_until(latest, advised=self.signs.advised)
        history = self._repaired(JournalEntry(Happening.RESET, wall), xids)
        return history._replace(trend=Trend(), window=PaceWindow(), unbroken=False)

    def after_clear(
        self,
        entry: JournalEntry,
        at: float,
        vitals: Vitals = NO_VITALS,
        shown: Mapping[str, Verdict] | None = None,
    ) -> "CardHistory":
        """Links that cannot be read now are accepted only if they are what is being cleared."""
        verdicts = {**self.faults.standing, **(shown or {})}
        blamed = any(verdicts.get(check, PASS).level for check in _OF_LINKS)
        best = self.best
        if blamed or vitals.pcie_width or vitals.links:
            best = BestLinks(accepted=blamed or best.accepted).after(vitals)
        history = self._repaired(entry, self.xids.after_repair(Happening.CLEAR, at))
        return history._replace(trend=self.trend.without_growth(), best=best)

    def _repaired(self, entry: JournalEntry, xids: XidHistory) -> "CardHistory":
        ended = set(standing_xids(self.xids)) - set(standing_xids(xids))
        return self._replace(xids=xids, faults=self.faults.after_repair(entry, ended))

    def after_reboot(self, wall: float) -> "CardHistory":
        """The monotonic clock has begun again, so its earlier times mean nothing."""
        mended = self.xids.after_repair(Happening.REBOOT, math.inf)
        history = self._repaired(JournalEntry(Happening.REBOOT, wall), mended)
        standing, doubtful = (
            {code: HeldXid(code, held.fatal) for code, held in table.items()}
            for table in (history.xids.standing, history.xids.doubtful)
        )
        is_new = ResetSigns(driver_version=self.signs.driver_version, rebooted=True)
        xids = replace(history.xids, standing=standing, doubtful=doubtful)
        return history._replace(xids=xids, signs=is_new)

    def with_signs(self, **changes: Any) -> "CardHistory":
        return self._replace(signs=self.signs._replace(**changes))

    def at(self, now: float) -> "CardHistory":
        """Return it without what has lapsed by now, or itself if nothing has."""
        xids, recent = self.xids.at(now), self.clock_events.recent.at(now)
        if xids is self.xids and recent is self.clock_events.recent:
            return self
        return self._replace(xids=xids, clock_events=self.clock_events._replace(recent=recent))

    def saved(self) -> SavedHistory:
        xids, doubtful = tuple(self.xids.standing.values()), tuple(self.xids.doubtful.values())
        core = self.core
        return SavedHistory(
            self.faults,
            xids,
            doubtful,
            self.best,
            self.signs,
            core.worked,
            core.modes,
            self.facts,
            self.xids.bursts,
        )

    def recalling(self, saved: SavedHistory) -> "CardHistory":
        """Add what was saved to what is known. The saved journal is the one that goes on."""
        doubtful = {held.code: held for held in saved.doubtful_xids} | dict(self.xids.doubtful)
        xids = replace(self.xids, standing={}, doubtful=doubtful, bursts=saved.bursts)
        for held in (*saved.xids, *self.xids.standing.values()):
            xids = xids.holding(held)
        signs = saved.signs._replace(doubted_at=None)
        if signs.closed_at is None:  # the exporter that saved it let go after all that it knew
            times = (held.at or 0.0 for held in (*saved.xids, *saved.doubtful_xids))
            signs = signs._replace(closed_at=max([signs.energy_at, *times]))
        standing = {**saved.faults.standing, **self.faults.standing}
        return self._replace(
            core=replace(self.core, worked=self.core.worked | saved.worked, modes=saved.modes),
            xids=xids,
            best=self.best.joined(saved.best),
            faults=saved.faults._replace(standing=standing),
            signs=signs,
            facts=self.facts if self.facts.time else saved.facts,
            unbroken=signs.energy is not None,
        )
