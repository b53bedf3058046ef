"""Checks of heat and power. Idling and the software power cap are normal, and raise nothing."""

from exporter.health.evidence import Evidence
from exporter.health.verdict import PASS, Action, Level, Verdict, gravest
from exporter.health.vitals import Vitals

SLOWDOWN_SECONDS = 10.0  # anything shorter is a blip
_LOWEST_REACHED = 75  # no card's limit is lower, so a cooler one cannot have passed it
_POWER_BRAKE = 0x80
_LOWEST_LIMIT = 50  # a limit below this is an offset, or nonsense, and not degrees Celsius


def slowdown(e: Evidence) -> Verdict | None:
    if e.vitals.clock_reasons is None:
        return None
    if e.trend.slowed_seconds < SLOWDOWN_SECONDS:
        return PASS
    if e.vitals.clock_reasons & _POWER_BRAKE:
        message = "the power supply is holding its clocks down"
        return Verdict(Level.WARN, "power_brake", message, Action.CONTACT_SUPPORT)
    message = "the hardware is holding its clocks down; check its cooling and power"
    return Verdict(Level.WARN, "hardware_slowdown", message, Action.CONTACT_SUPPORT)


def temperature(e: Evidence) -> Verdict | None:
    """Against the card's own limits, since no one figure fits every model."""
    return gravest(filter(None, (_die(e.vitals), _memory(e.vitals))))


def _limit(degrees: int | None) -> int | None:
    return degrees if degrees is not None and degrees >= _LOWEST_LIMIT else None


def _die(v: Vitals) -> Verdict | None:
    if v.temperature is None:
        return None
    highest, slowing = _limit(v.max_temperature), _limit(v.slowdown_temperature)
    if highest is None and slowing is None and v.margin is not None:
        # Newer cards give only the distance to their limit, and some give 0 when they are cool.
        limit = v.temperature + v.margin
        highest = limit if v.margin > 0 or (v.margin and limit >= _LOWEST_REACHED) else None
        slowing = highest and v.slowdown_margin and highest - v.slowdown_margin
    if slowing and v.temperature >= slowing and v.temperature > (highest or 0):
        message = f"at {v.temperature} °C it has reached its slowdown limit of {slowing} °C"
        return Verdict(Level.FAIL, "overheating", message, Action.CONTACT_SUPPORT)
    if highest and v.temperature > highest:
        message = f"at {v.temperature} °C it is above its limit of {highest} °C; check its cooling"
        return Verdict(Level.WARN, "too_hot", message)
    return PASS if highest or slowing else None


def _memory(v: Vitals) -> Verdict | None:
    degrees, highest = v.memory_temperature, _limit(v.max_memory_temperature)
    if degrees is None or highest is None:
        return None
    message = f"its memory, at {degrees} °C, is above its limit of {highest} °C; check its cooling"
    return Verdict(Level.WARN, "memory_too_hot", message) if degrees > highest else PASS
