"""The check `slow`, which names a GPU that something physical holds back.

It only informs: it has no action, and is kept out of all that may drain a node. The thresholds are
our own. docs/jobs.md gives them.
"""

from collections.abc import Iterable, Iterator, Mapping

from exporter.health.evidence import Evidence, UsualPace
from exporter.health.pace import PaceWindow
from exporter.model.readings import Vitals
from exporter.model.verdicts import PASS, Level, Verdict

CHECK = "slow"

_SLOWING_CHECKS = (CHECK, "slowdown", "pcie_width", "pcie_generation")
_FEWEST_ALIKE = 3  # of two that differ, neither is the odd one
_THROTTLED = 0.05  # of the time
_LOW_LIMIT = 0.9  # of the usual one
_LOW_CLOCK = 0.85  # of the usual one; healthy GPUs of one model differ by about 8%


def usual_pace(gpus: Iterable[tuple[Vitals, PaceWindow]]) -> UsualPace:
    """Return what at least half of these GPUs reach. They are of one model."""
    clocks, limits, heat = [], [], []
    for v, window in gpus:
        heat.append(window.pace.thermal)
        if window.pace.clock:
            clocks.append(window.pace.clock)
        if v.power_limit:
            limits.append(min((v.power_limit, *window.limits)))
    return UsualPace(_usual(clocks), _usual(limits), is_hot=_usual(heat) >= _THROTTLED)


def _usual(values: list[float]) -> float:
    """Return the high median. The module `statistics` would cost the server memory."""
    return sorted(values)[len(values) // 2] if len(values) >= _FEWEST_ALIKE else 0.0


def slow(e: Evidence) -> Verdict | None:
    """Give the first cause that holds, since each also explains a low clock."""
    v = e.vitals
    if v.sm_clock is None and v.power_limit is None and v.thermal_ns is None:
        return None
    return next((Verdict(Level.WARN, *cause) for cause in _causes(e)), PASS)


def _causes(e: Evidence) -> Iterator[tuple[str, str]]:
    """Heat and the power brake are never normal, so they need no peers to compare with."""
    pace, usual, limit = e.window.pace, e.usual, e.vitals.power_limit
    if pace.power_brake >= _THROTTLED:
        yield "power_brake", f"the power supply slows it for {pace.power_brake:.0%} of the time"
    if pace.thermal >= _THROTTLED:
        others = ", and slows other GPUs of the node too" if usual.is_hot else ""
        yield "thermal", f"heat slows it for {pace.thermal:.0%} of the time{others}"
    if limit and max((limit, *e.window.limits)) < _LOW_LIMIT * usual.power_limit:
        theirs = f"that of the GPUs like it is {usual.power_limit:.0f} W"
        yield "power_limit", f"its power limit is {limit:.0f} W, and {theirs}"
    # At the same power limit, a heavier job rightly gets a lower clock than a light one.
    if pace.clock and pace.clock < _LOW_CLOCK * usual.clock and pace.held < _THROTTLED:
        theirs = f"the GPUs like it run at {usual.clock:.0f} MHz"
        yield "low_clock", f"under load it runs at {pace.clock:.0f} MHz, and {theirs}"


def slowed_by(verdicts: Mapping[str, Verdict]) -> set[str]:
    """Return the reasons of the warnings, of any check, which say that the GPU is slowed."""
    return {v.reason for check in _SLOWING_CHECKS if (v := verdicts.get(check, PASS)).level}
