"""Which verdicts each card has earned, and which must stand.

The rules are those of docs/state.md and docs/runbook.md, and none comes from the exporter's code.
All times are monotonic.

A verdict may be served from when its fault is injected until its repair has been seen. It must be
served from when a page has shown it until that repair begins, unless an Xid at least as grave hides
it. A reload of the driver is a reset only if the exporter saw the GPUs unbound, so what it would
end is neither required nor forbidden.
"""

import math
import threading
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import NamedTuple

from tools.soak.page import TimedScrape

SAVE_SECONDS = 1.0  # What has been served for this long must outlive the exporter.
WARN, FAIL = 1, 2
POLICY = "version: 1\nxids:\n  120: {action: reboot_node}\n"

_ACTIONS = ("restart_app", "reset_gpu", "reboot_node", "contact_support")  # The gravest is last.
_SAME_FAULT_REPAIRS, _ANY_FAULT_REPAIRS = 2, 5
_LATE_SECONDS = 10.0  # A verdict that lapses by time may take this much longer to leave the page.


class Repair(IntEnum):
    """Each one ends all that those before it do."""

    RESET = auto()
    REBOOT = auto()
    CLEAR = auto()


class Rule(NamedTuple):
    """How a verdict is served, and what ends it."""

    check: str
    level: int
    action: str
    ended_by: Repair
    seconds: float = math.inf  # It lapses after this long.

    @property
    def gravity(self) -> tuple[int, int]:
        return self.level, _ACTIONS.index(self.action)


STATES = {
    f"gpu_{state}": Rule("reachable", FAIL, action, Repair.RESET)
    for action, states in {
        "reset_gpu": ("degraded", "reset_required", "hung", "crashed"),
        "reboot_node": ("lost", "missing"),
    }.items()
    for state in states
}
_FAULTS = STATES | {
    "xid_48": Rule("xid", FAIL, "reset_gpu", Repair.RESET),
    "xid_64": Rule("xid", FAIL, "contact_support", Repair.CLEAR),
    "xid_79": Rule("xid", FAIL, "reboot_node", Repair.RESET),
    "xid_94": Rule("xid", WARN, "restart_app", Repair.RESET, seconds=600.0),
    "xid_95": Rule("xid", FAIL, "reset_gpu", Repair.RESET),
    "xid_109": Rule("xid", WARN, "reset_gpu", Repair.RESET),
    "xid_119": Rule("xid", FAIL, "reset_gpu", Repair.RESET),
    "xid_120": Rule("xid", FAIL, "reboot_node", Repair.REBOOT),  # POLICY says so.
    "nvlink_down": Rule("nvlink_down", FAIL, "reset_gpu", Repair.CLEAR),
}
RULES = _FAULTS | {
    f"repeated_{reason}": Rule("repeat_offender", FAIL, "contact_support", Repair.CLEAR)
    for reason in (*_FAULTS, "faults")
}


@dataclass
class Earned:
    """One verdict that a card has earned.

    It may be served until `over_at`, and must be from `served_at` until `mending_at`.
    """

    reason: str
    served_at: float = math.inf
    mending_at: float = math.inf  # Its repair begins, or it may lapse.
    over_at: float = math.inf  # The exporter has had its chance to see that.

    def is_on(self, page: TimedScrape, gpu: int) -> bool:
        """A check serves only its gravest verdict, so an Xid may be hidden by another."""
        own = RULES[self.reason]
        return page.level(gpu, own.check) >= own.level and any(
            reason == self.reason
            or (rule.check == own.check == "xid" and rule.gravity >= own.gravity)
            for reason in page.actions(gpu)
            if (rule := RULES.get(reason))
        )


@dataclass
class _Card:
    """One card's verdicts, and the failures that each repair since a `clear` was made for."""

    earned: list[Earned] = field(default_factory=list)
    repairs: list[set[str]] = field(default_factory=list)
    sicknesses: int = 0  # While it has any, it may fail for any of STATES.

    def open(self, now: float) -> list[Earned]:
        return [each for each in self.earned if each.over_at > now]

    def failures(self, now: float) -> set[str]:
        reasons = {each.reason for each in self.open(now)} & _FAULTS.keys()
        failing = {reason for reason in reasons if RULES[reason].level == FAIL}
        return failing | (STATES.keys() if self.sicknesses else set())

    def escalate(self, now: float, after: int = 0) -> None:
        """Add the escalations that are due to the failures which outlast the repair `after`."""
        failures = {reason for reason in self.failures(now) if RULES[reason].ended_by > after}
        due = {
            f"repeated_{reason}"
            for reason in failures
            if sum(reason in repair for repair in self.repairs) >= _SAME_FAULT_REPAIRS
        }
        if failures and len(self.repairs) >= _ANY_FAULT_REPAIRS:
            due.add("repeated_faults")
        self.earned += map(Earned, sorted(due - {each.reason for each in self.open(now)}))


class Verdicts:
    """Owns what is held against each card, by UUID. Any thread may call it."""

    def __init__(self) -> None:
        self.changed_at = -math.inf  # The exporter last showed something that it has to save.
        self._cards: dict[str, _Card] = defaultdict(_Card)
        self._lock = threading.Lock()

    def earn(self, uuid: str, reason: str, now: float) -> Earned:
        """Call this before the fault is injected."""
        with self._lock:
            card = self._cards[uuid]
            card.earned.append(earned := Earned(reason, mending_at=now + RULES[reason].seconds))
            card.escalate(now)
        return earned

    def note_sickness(self, uuid: str, change: int, now: float) -> None:
        with self._lock:
            self._cards[uuid].sicknesses += change
            self._cards[uuid].escalate(now)

    def note_served(self, earned: Earned, moment: float) -> None:
        earned.served_at, self.changed_at = moment, max(self.changed_at, moment)
        earned.over_at = min(earned.over_at, moment + RULES[earned.reason].seconds + _LATE_SECONDS)

    def note_escalations(self, page: TimedScrape, gpu: int) -> None:
        """An escalation stands once it is served, whether or not a fault waits for it."""
        for each in self._open(page.uuid(gpu), page.sent):
            is_new = each.reason.startswith("repeated_") and each.served_at == math.inf
            if is_new and each.is_on(page, gpu):
                self.note_served(each, page.received)

    def note_exit(self, now: float) -> None:
        """Let off what the exporter may have had no time to save."""
        with self._lock:
            for card in self._cards.values():
                for each in card.earned:
                    if each.served_at > now - SAVE_SECONDS:
                        each.served_at = math.inf

    def begin_repair(self, uuids: Iterable[str], repair: Repair, now: float) -> list[Earned]:
        """Return the verdicts that it ends. They may be served until they are passed to `end`."""
        mended: list[Earned] = []
        with self._lock:
            for card in (self._cards[uuid] for uuid in uuids):
                mended += (e for e in card.open(now) if RULES[e.reason].ended_by <= repair)
                if repair is Repair.CLEAR:
                    card.repairs = []
                elif meant := {r for r in card.failures(now) if _is_meant(repair, RULES[r])}:
                    card.repairs.append(meant)
                    card.escalate(now, after=repair)
        for each in mended:
            each.mending_at = min(each.mending_at, now)
        return mended

    def end(self, mended: Iterable[Earned], moment: float) -> None:
        for each in mended:
            each.over_at = min(each.over_at, moment)
        self.changed_at = max(self.changed_at, moment)

    def allowed(self, page: TimedScrape, gpu: int) -> set[str]:
        return {each.reason for each in self._open(page.uuid(gpu), page.sent)}

    def required(self, page: TimedScrape, gpu: int) -> list[Earned]:
        earned = self._open(page.uuid(gpu), page.sent)
        return [e for e in earned if e.served_at <= page.sent and page.received < e.mending_at]

    def _open(self, uuid: str, moment: float) -> list[Earned]:
        with self._lock:
            return self._cards[uuid].open(moment)


def _is_meant(repair: Repair, rule: Rule) -> bool:
    """A link that is down asks for a reset, so one counts though it does not end the verdict."""
    return rule.ended_by <= repair or rule.action == "reset_gpu"
