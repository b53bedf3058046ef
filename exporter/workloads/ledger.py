"""What each workload has had of each slot: time, work and energy. Pure but for its state."""

from collections.abc import Mapping
from typing import NamedTuple

from exporter.model.workloads import (
    MAX_WORKLOADS,
    OTHERS,
    Account,
    Holding,
    Holdings,
    Slot,
    Spell,
    Workload,
)
from exporter.workloads.progress import Work, WorkRecord

LINGER_SECONDS = 300.0  # so that the last increase of a finished workload is scraped


class Period(NamedTuple):
    """The time between two looks at one GPU."""

    seconds: float
    joules: float | None
    weights: Mapping[Slot, float]  # of its MIG instances
    work: Mapping[Slot, Work]  # empty unless the GPU was read, and the holdings' activity is new

    @property
    def watts(self) -> float | None:
        return self.joules / self.seconds if self.joules and self.seconds else None


class Ledger:
    """Owns every open account, and the set of workloads that have them in their own name."""

    def __init__(self) -> None:
        self.accounts: dict[tuple[Slot, Workload], Account] = {}
        self.named: frozenset[Workload] = frozenset()  # those with accounts in their own name
        self.folded = 0  # workloads that are present and counted as OTHERS
        self.spells: dict[tuple[Slot, Workload], Spell] = {}
        self._progress: dict[tuple[Slot, Workload], WorkRecord] = {}
        self._last_seen: dict[tuple[Slot, Workload], float] = {}
        self._present: set[tuple[Slot, Workload]] = set()

    def name(self, workload: Workload) -> Workload:
        return workload if workload in self.named else OTHERS

    def update(self, holdings: Holdings, metered: set[int | str], now: float) -> None:
        """Open accounts for newcomers, and close those of the long gone."""
        self._last_seen |= dict.fromkeys(self._present, now)
        here = {
            (slot, holding.workload)
            for slot, held in holdings.items()
            for holding in held
            if not holding.nested
        }
        # A workload that comes back under the same name has yet to be seen working.
        self._progress = {key: each for key, each in self._progress.items() if key in here}
        self.spells = {key: each for key, each in self.spells.items() if key in here}
        for key, seen in list(self._last_seen.items()):
            if now - seen >= LINGER_SECONDS and key not in here:
                del self._last_seen[key], self.accounts[key]

        self.named = frozenset(workload for _, workload in self.accounts) - {OTHERS}
        newcomers = sorted({workload for _, workload in here} - self.named)
        room = MAX_WORKLOADS - len(self.named)
        self.named = self.named.union(newcomers[:room])
        self.folded = len(newcomers[room:])

        self._present = {(slot, self.name(workload)) for slot, workload in here}
        for key in self._present:
            account = self.accounts.setdefault(key, Account())
            if account.joules is None and key[0].gpu in metered:
                self.accounts[key] = account._replace(joules=0.0)

    def bill(self, before: Holdings, after: Holdings, period: Period) -> None:
        """Split one GPU's period among those who were there at both of its ends."""
        stayed = {slot: _in_both(before.get(slot, ()), held) for slot, held in after.items()}
        taken = sum(weight for slot, weight in period.weights.items() if stayed.get(slot))
        for slot, held in stayed.items():
            weight = 1 - taken if slot.instance is None else period.weights.get(slot, 0.0)
            work = period.work.get(slot, Work())
            if slot.instance is None and taken:  # The card's activity is that of its instances.
                work = Work()
            time_shares = _time_shares(held)
            energy_shares = _energy_shares(held, after[slot]) or time_shares
            for holding, of_time, of_energy in zip(held, time_shares, energy_shares, strict=True):
                idle, stalled = self._judge(slot, holding, work, period, is_alone=of_time == 1)
                seconds = period.seconds * weight * of_time
                more = Account(
                    gpu_seconds=seconds,
                    idle_seconds=seconds if idle else 0.0,
                    joules=_part(period.joules, weight * of_energy),
                    stalled_seconds=seconds if stalled else 0.0,
                    sm_seconds=_part(work.sm, seconds),
                    tensor_seconds=_part(work.tensor, seconds),
                    without_activity=seconds if None in (idle, stalled) else 0.0,
                    without_profiling=seconds if None in (work.sm, work.tensor) else 0.0,
                    without_energy=seconds if period.joules is None else 0.0,
                )
                key = slot, self.name(holding.workload)
                self.accounts[key] = self.accounts[key].plus(more)

    def _judge(
        self, slot: Slot, holding: Holding, work: Work, period: Period, *, is_alone: bool
    ) -> tuple[bool | None, bool | None]:
        """Return whether it was idle and whether it was stalled, and remember both."""
        key = slot, holding.workload
        idle = holding.idle if period.work else None
        stalled: bool | None = False
        if not idle and (is_alone or holding.sm_ratio != 0):  # A sharer's kernels are not its.
            progress = self._progress.get(key, WorkRecord())
            stalled = idle is not None and progress.is_stalled(work, period.watts)
            self._progress[key] = progress.after(work, period.watts, period.seconds)

        earlier = self.spells.pop(key, None)
        if idle or stalled:
            so_far = earlier.seconds if earlier and earlier.stalled == stalled else 0.0
            self.spells[key] = Spell(bool(stalled), so_far + period.seconds)
        return idle, stalled


def _part(whole: float | None, share: float) -> float | None:
    return None if whole is None else whole * share


def _in_both(before: tuple[Holding, ...], after: tuple[Holding, ...]) -> list[Holding]:
    earlier = {holding.workload for holding in before}
    return [holding for holding in after if holding.workload in earlier and not holding.nested]


def _time_shares(held: list[Holding]) -> list[float]:
    """A desktop or an agent with a context open takes no time from those who were given it."""
    given = any(holding.allocations for holding in held)
    pays = [bool(holding.allocations) or not given for holding in held]
    return [each / sum(pays) for each in pays]


def _energy_shares(held: list[Holding], everyone: tuple[Holding, ...]) -> list[float] | None:
    """By SM use, if any is known. What newcomers and processes of no owner used goes unbilled."""
    known = [holding.sm_share for holding in everyone if holding.sm_share is not None]
    if not known:
        return None
    unknown = sum(holding.sm_share is None and not holding.nested for holding in everyone)
    rest = max(0.0, 1 - sum(known)) / max(1, unknown)
    return [rest if holding.sm_share is None else holding.sm_share for holding in held]
