"""What has happened to a card, and whether its faults come back too often to keep it."""

from collections import Counter
from collections.abc import Collection
from datetime import UTC, datetime
from itertools import takewhile
from typing import TypeAlias

from exporter.health.policy import MOST_REPAIRS, Policy, RepeatLimit
from exporter.model.verdicts import Action, Happening, JournalEntry, Level, Verdict

Journal: TypeAlias = tuple[JournalEntry, ...]  # the latest last

_MOST_JOBS = 16  # that one fault names, the latest
_FLAP_SECONDS = 600.0  # a fault that is back this soon, with no repair between, is the same one
# Each sort has its own room, so that daily reboots or a flapping fault push out no repair.
_ROOM = {"faults": 24, "remedies": MOST_REPAIRS, "routine": 8}


def _sort(entry: JournalEntry) -> str:
    if entry.kind is Happening.FAULT:
        return "faults"
    return "remedies" if entry.reasons or entry.kind is Happening.CLEAR else "routine"


def adding(journal: Journal, new: JournalEntry) -> Journal:
    for entry in takewhile(lambda entry: entry.kind is Happening.FAULT, reversed(journal)):
        same = new.kind is Happening.FAULT and entry.reasons == new.reasons
        if same and abs(new.time - entry.time) < _FLAP_SECONDS:
            return journal
    seen, kept = Counter[str](), []
    for entry in (new, *reversed(journal)):
        seen[sort := _sort(entry)] += 1
        if seen[sort] <= _ROOM[sort]:
            kept.append(entry)
    return tuple(reversed(kept))


def latest_fault(journal: Journal, reason: str) -> JournalEntry | None:
    faults = (entry for entry in reversed(journal) if entry.kind is Happening.FAULT)
    return next((entry for entry in faults if entry.reasons == (reason,)), None)


def naming(journal: Journal, reason: str, jobs: tuple[str, ...], *, keep: bool) -> Journal:
    """Give the latest fault with this reason these jobs, and with `keep` those it has too."""
    fault = latest_fault(journal, reason)
    named = tuple(dict.fromkeys((*fault.jobs, *jobs)))[-_MOST_JOBS:] if fault and keep else jobs
    return tuple(entry._replace(jobs=named) if entry is fault else entry for entry in journal)


def escalation(
    journal: Journal, failing: Collection[str], wall: float, policy: Policy
) -> Verdict | None:
    """`failing` has the reasons for which it fails now. Repairs before a `clear` do not count."""
    if not failing:
        return None
    since_clear = takewhile(lambda entry: entry.kind is not Happening.CLEAR, reversed(journal))
    repairs = [e for e in since_clear if e.kind is not Happening.FAULT and e.reasons][::-1]

    def past(limit: RepeatLimit, entries: list[JournalEntry]) -> str:
        recent = [entry for entry in entries if wall - entry.time <= limit.within]
        return "; ".join(map(describe, recent)) if 0 < limit.repairs <= len(recent) else ""

    for reason in sorted(failing):
        if story := past(policy.same_fault, [e for e in repairs if reason in e.reasons]):
            message = f"{reason} is back after these repairs: {story}"
            return Verdict(Level.FAIL, f"repeated_{reason}", message, Action.CONTACT_SUPPORT)
    if story := past(policy.any_fault, repairs):
        message = f"it fails with {min(failing)} after these repairs: {story}"
        return Verdict(Level.FAIL, "repeated_faults", message, Action.CONTACT_SUPPORT)
    return None


def describe(entry: JournalEntry) -> str:
    when = datetime.fromtimestamp(entry.time, UTC).strftime("%Y-%m-%d %H:%M UTC")
    reasons = ", ".join(entry.reasons)
    if entry.kind is Happening.FAULT:
        return f"{reasons} at {when}" + (f" under {', '.join(entry.jobs)}" if entry.jobs else "")
    what = f"{entry.kind} by {entry.by}" if entry.by else entry.kind
    return f"{what} at {when}" + (f" for {reasons}" if reasons else "")
