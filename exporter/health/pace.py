"""How fast a GPU has lately run, and for how long the driver has held it back."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from exporter.health.trend import HARDWARE_SLOWDOWN
from exporter.model.readings import Vitals

# The members of Vitals that count each cause, in nanoseconds. The three for heat overlap: nvml.h
# gives the second as the successor of the first, and the hardware steps in only above the
# software's limit. So a cause gains what the fastest of its counters has gained, and not their sum.
COUNTERS = {
    "power_cap": ("power_cap_ns",),
    "thermal": ("thermal_ns", "software_thermal_ns", "hardware_thermal_ns"),
    "power_brake": ("power_brake_ns",),
}

_MOST_LEAD_SECONDS = 1.0  # a counter may be added to in steps, and so be ahead for a moment
_CLOCK_TOLERANCE = 1.02

# The window is the shortest run of spans that has both so many seconds and so many spans.
_WINDOW_SECONDS, _WINDOW_SPANS = 30.0, 4
_SPAN_SECONDS = 2.5  # at least; readings that come faster are added together
_BLIP_SECONDS = 10.0  # throttling that does not last or recur over this long is left out

_BUSY_PERCENT = 90  # below it, a card may rightly lower its clock
_MOSTLY = 0.8
_POWER_CAP = 0x4
_NEAR_THE_LIMIT = 0.95


class _Count(NamedTuple):
    """One answer of a counter of time."""

    seconds: float
    at: float
    lead: float = 0.0  # how far it has lately run ahead of the clock
    gain: float = 0.0  # since the answer before; 0 if it was reset, leapt or runs too fast

    def after(self, seconds: float, now: float) -> "_Count":
        gain = max(0.0, seconds - self.seconds)
        lead = max(0.0, self.lead + gain - _CLOCK_TOLERANCE * (now - self.at))
        if lead > _MOST_LEAD_SECONDS:
            return _Count(seconds, now, _MOST_LEAD_SECONDS)
        return _Count(seconds, now, lead, gain)


class Throttling(NamedTuple):
    """The seconds that each cause has held a GPU back, since we began to watch it."""

    counts: Mapping[str, _Count] = {}
    totals: Mapping[str, float] = {}
    gains: Mapping[str, float] = {}  # of the causes that the latest reading has a counter for

    def after(self, v: Vitals, now: float) -> "Throttling":
        counts, totals = dict(self.counts), dict(self.totals)
        gains: dict[str, float] = {}
        for cause, names in COUNTERS.items():
            for name in names:
                if (nanoseconds := getattr(v, name)) is not None:
                    seconds, last = nanoseconds / 1e9, counts.get(name)
                    counts[name] = last.after(seconds, now) if last else _Count(seconds, now)
                    gains[cause] = max(gains.get(cause, 0.0), counts[name].gain)
        for cause, gain in gains.items():
            totals[cause] = totals.get(cause, 0.0) + gain
        return Throttling(counts, totals, gains)

    def totals_in(self, v: Vitals) -> dict[str, float]:
        """Return the totals of the causes that these vitals still have a counter for."""
        return {
            cause: seconds
            for cause, seconds in self.totals.items()
            if any(getattr(v, name) is not None for name in COUNTERS[cause])
        }


class _PaceSpan(NamedTuple):
    """Sums over the time between a few readings. Each is in seconds, but for `megacycles`."""

    seconds: float = 0.0
    thermal: float = 0.0
    power_brake: float = 0.0
    busy: float = 0.0
    held: float = 0.0  # of the busy ones, those with a known cause for a low clock
    megacycles: float = 0.0  # of the SM clock, in the busy ones

    def plus(self, *others: "_PaceSpan") -> "_PaceSpan":
        return _PaceSpan(*map(sum, zip(self, *others, strict=True)))


class GpuPace(NamedTuple):
    """What a whole window shows. Shares are from 0 to 1."""

    thermal: float = 0.0
    power_brake: float = 0.0
    clock: float | None = None  # the mean in MHz under load, if it was mostly under load
    held: float = 0.0  # the share of that load with throttling of any cause, the power cap too


class PaceWindow(NamedTuple):
    """The recent spans of one GPU, and the pace that they show."""

    pace: GpuPace = GpuPace()
    spans: tuple[_PaceSpan, ...] = ()
    limits: tuple[float, ...] = ()  # the power limit at the end of the last few
    filling: _PaceSpan = _PaceSpan()
    read_at: float = math.inf
    utilisation: int | None = None  # at that time

    def after(self, v: Vitals, gains: Mapping[str, float], now: float) -> "PaceWindow":
        filling = self.filling.plus(self._since_last(v, gains, now))
        if filling.seconds < _SPAN_SECONDS:
            return PaceWindow(self.pace, self.spans, self.limits, filling, now, v.utilisation)
        spans = (*self.spans, filling)
        while _is_whole(spans[1:]):
            spans = spans[1:]
        limits = (*self.limits, v.power_limit)[-_WINDOW_SPANS:] if v.power_limit else ()
        pace = _pace(spans, self.pace) if _is_whole(spans) else GpuPace()
        return PaceWindow(pace, spans, limits, _PaceSpan(), now, v.utilisation)

    def _since_last(self, v: Vitals, gains: Mapping[str, float], now: float) -> _PaceSpan:
        seconds = max(0.0, now - self.read_at)
        if v.utilisation == self.utilisation == 0:
            return _PaceSpan(seconds)  # there was no work to slow, and some cards count while idle
        span = _PaceSpan(seconds, gains.get("thermal", 0.0), gains.get("power_brake", 0.0))
        if not v.sm_clock or min(v.utilisation or 0, self.utilisation or 0) < _BUSY_PERCENT:
            return span
        held = seconds if _is_held_now(v) else max(gains.values(), default=0.0)
        return span._replace(busy=seconds, held=held, megacycles=v.sm_clock * seconds)


def _is_held_now(v: Vitals) -> bool:
    is_near = (v.watts or 0) >= _NEAR_THE_LIMIT * (v.power_limit or math.inf)
    return is_near or bool((v.clock_reasons or 0) & (_POWER_CAP | HARDWARE_SLOWDOWN))


def _is_whole(spans: tuple[_PaceSpan, ...]) -> bool:
    return len(spans) >= _WINDOW_SPANS and sum(span.seconds for span in spans) >= _WINDOW_SECONDS


def _pace(spans: tuple[_PaceSpan, ...], before: GpuPace) -> GpuPace:
    """Throttling that was no blip goes on counting until the window has none."""
    whole = _PaceSpan().plus(*spans)

    def share(cause: str) -> float:
        hit = [n for n, span in enumerate(spans) if getattr(span, cause)]
        lasted = sum(span.seconds for span in spans[hit[0] : hit[-1]]) if hit else 0.0
        is_blip = lasted < _BLIP_SECONDS and not getattr(before, cause)
        return 0.0 if is_blip else min(1.0, getattr(whole, cause) / whole.seconds)

    pace = GpuPace(share("thermal"), share("power_brake"))
    if whole.busy < _MOSTLY * whole.seconds:
        return pace
    return pace._replace(clock=whole.megacycles / whole.busy, held=whole.held / whole.busy)
