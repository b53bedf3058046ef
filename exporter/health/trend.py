"""What one reading cannot show: growth, duration, recent events, and what used to be there."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from exporter.health.resets import least_uptime
from exporter.model.readings import Vitals
from exporter.model.sources import Failure

Key = TypeVar("Key", bound=Hashable)

HARDWARE_SLOWDOWN = 0x8 | 0x40 | 0x80  # in general, thermal, and power brake
FABRIC_WAITING = (1, 2)  # not started, in progress
REPLAY_SECONDS = 60.0
LINK_ERROR_SECONDS = 600.0
_LAST_FULL_SPEED_PSTATE = 2
_SAMPLES = 60  # in a window, however short the interval
_BUCKETS = 300  # so that a storm of events costs no more memory than a trickle


@dataclass(frozen=True, slots=True)
class Window(Generic[Key]):
    """Counts of the events of the last so many seconds."""

    seconds: float = 300.0
    buckets: tuple[
        tuple[float, Mapping[Key, int]], ...
    ] = ()  # each with the time of its first event
    counts: Mapping[Key, int] = field(default_factory=dict)

    def adding(self, keys: Collection[Key], now: float) -> "Window[Key]":
        if not keys:
            return self
        buckets = self.buckets
        if buckets and now - buckets[-1][0] <= self.seconds / _BUCKETS:
            buckets = (*buckets[:-1], (buckets[-1][0], _with(buckets[-1][1], keys)))
        else:
            buckets = (*buckets, (now, _with({}, keys)))
        return Window(self.seconds, buckets, _with(self.counts, keys))

    def at(self, now: float) -> "Window[Key]":
        """Return it without the events that are too old by now, or itself if none is."""
        window = self
        while window.buckets and now - window.buckets[0][0] >= self.seconds:
            _, gone = window.buckets[0]
            left = {key: count - gone.get(key, 0) for key, count in window.counts.items()}
            window = Window(self.seconds, window.buckets[1:], {k: n for k, n in left.items() if n})
        return window


def _with(counts: Mapping[Key, int], keys: Collection[Key]) -> dict[Key, int]:
    more = dict(counts)
    for key in keys:
        more[key] = more.get(key, 0) + 1
    return more


class Growth(NamedTuple):
    """How much a sum of counters grew within a window, or since the last reading if longer ago."""

    window: float
    amount: int | None = None  # None while none of them can be read
    seconds: float = 0.0
    samples: tuple[tuple[float, int], ...] = ()
    parts: int = 0  # how many counters are in the sum

    def after(self, now: float, *counters: int | None) -> "Growth":
        known = [counter for counter in counters if counter is not None]
        if not known:
            return self if self.amount is None else self._replace(amount=None)
        value, samples = sum(known), self.samples
        if samples and (value < samples[-1][1] or len(known) != self.parts):
            samples = ()
        while len(samples) > 1 and samples[1][0] <= now - self.window:
            samples = samples[1:]
        if not samples or now - samples[-1][0] >= self.window / _SAMPLES:
            samples += ((now, value),)
        then, before = samples[0]
        return Growth(self.window, value - before, now - then, samples, len(known))


class Streak(NamedTuple):
    """For how long every reading has shown something."""

    since: float | None = None
    seconds: float = 0.0

    def after(self, now: float, *, shown: bool) -> "Streak":
        if not shown:
            return self if self.since is None else Streak()
        since = now if self.since is None else self.since
        return Streak(since, now - since)


def links_up(v: Vitals) -> frozenset[int]:
    states = (v.links or {}).items()
    return frozenset([link for link, state in states if state and type(state) is not Failure])


class BestLinks(NamedTuple):
    """The best that a card's links have been. No repair lowers it, but an operator's word does."""

    nvlinks: frozenset[int] = frozenset()
    width: int = 0
    generation: int = 0
    accepted: bool = False  # as normal, whatever its peers have

    def after(self, v: Vitals) -> "BestLinks":
        return self.joined(BestLinks(links_up(v), v.pcie_width or 0, v.pcie_generation or 0))

    def joined(self, other: "BestLinks") -> "BestLinks":
        return BestLinks(
            self.nvlinks | other.nvlinks,
            max(self.width, other.width),
            max(self.generation, other.generation),
            self.accepted or other.accepted,
        )


class Trend(NamedTuple):
    """How a GPU has developed since it was last reset, or since we began to watch it."""

    pcie_replays: Growth = Growth(REPLAY_SECONDS)
    link_retries: Growth = Growth(LINK_ERROR_SECONDS)  # replays and recoveries
    link_errors: Growth = Growth(LINK_ERROR_SECONDS)
    link_errors_lately: Growth = Growth(REPLAY_SECONDS)
    links_trained: frozenset[int] = frozenset()
    links_down: Mapping[int, float] = {}  # each since when
    watched: Streak = Streak()
    uptime: float = 0.0  # it has run for at least this long
    busy_at_generation: tuple[int | None, int | None] = (None, None)  # in the last two readings
    slowed: Streak = Streak()
    waiting_for_fabric: Streak = Streak()

    def after(self, v: Vitals, now: float) -> "Trend":
        retries = (v.link_replays, v.link_recoveries, v.link5_recoveries)
        errors = (
            *(v.link_crc_errors, v.link_data_errors, v.link5_errors, v.link5_symbol_errors),
            *(v.link5_receive_errors, v.link5_remote_errors, v.link5_header_errors),
            *(v.link5_integrity_errors, v.link5_malformed, v.link5_overruns, v.link5_discards),
        )
        down = (link for link, state in (v.links or {}).items() if state == 0)
        busy = v.utilisation and v.pstate is not None and v.pstate <= _LAST_FULL_SPEED_PSTATE
        watched = self.watched.after(now, shown=True)
        return Trend(
            pcie_replays=self.pcie_replays.after(now, v.pcie_replays),
            link_retries=self.link_retries.after(now, *retries),
            link_errors=self.link_errors.after(now, *errors),
            link_errors_lately=self.link_errors_lately.after(now, *errors),
            links_trained=self.links_trained | links_up(v),
            links_down={link: self.links_down.get(link, now) for link in down},
            watched=watched,
            uptime=max(watched.seconds, least_uptime(v)),
            busy_at_generation=(self.busy_at_generation[1], v.pcie_generation if busy else None),
            slowed=self.slowed.after(now, shown=bool((v.clock_reasons or 0) & HARDWARE_SLOWDOWN)),
            waiting_for_fabric=self.waiting_for_fabric.after(now, shown=v.fabric in FABRIC_WAITING),
        )

    def without_growth(self) -> "Trend":
        blank = Trend()._asdict().items()
        return self._replace(**{name: each for name, each in blank if isinstance(each, Growth)})  # type: ignore[arg-type]
