"""A table of what a simulated GPU answers, and how each answer follows load and time."""

import math
import re
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

from exporter.model.sources import ALL_LINKS, UNSUPPORTED, Answer, Failure
from exporter.nvml import abi

# A function's short name, or a field value's or GPM metric's family and number.
Name: TypeAlias = str | tuple[str, int]
Table: TypeAlias = dict[tuple[Name, tuple[int, ...] | None], Any]  # None: whatever the arguments

_KEY = re.compile(r"(\w+)(?:\((.*)\))?")
_WAVE_SECONDS = 90.0
# How far from idle towards busy a spinning kernel moves an answer. Users report that a hung H100
# shows 100% utilisation at 100 to 125 W.
_SHOWS_SPINNING: dict[Name, float] = {
    **dict.fromkeys(("UtilizationRates", "ClockInfo", "PerformanceState"), 1.0),
    **dict.fromkeys(
        ("CurrPcieLinkGeneration", ("GPM", abi.constant("GPM_METRIC_GRAPHICS_UTIL"))), 1.0
    ),
    ("GPM", abi.constant("GPM_METRIC_SM_UTIL")): 0.1,
    ("FI", abi.constant("FI_DEV_TOTAL_ENERGY_CONSUMPTION")): 0.1,
    ("FI", abi.constant("FI_DEV_POWER_INSTANT")): 0.1,
    "PowerUsage": 0.1,
}


class Halt(NamedTuple):
    """A time in which a GPU does no work, whatever its load is set to."""

    after: float
    until: float
    spins: bool


class Load(NamedTuple):
    """How busy a GPU is, from 0 to 1, and the integral of that since the start."""

    level: float
    busy_seconds: float
    seconds: float
    spinning: bool = False  # A kernel runs that does no work.
    spin_seconds: float = 0.0

    @classmethod
    def at(
        cls, seconds: float, setting: float | str, gpu: int, halts: Iterable[Halt] = ()
    ) -> "Load":
        level, busy_seconds = _steady(seconds, setting, gpu)
        spinning, spin_seconds, counted_to = False, 0.0, 0.0
        for after, until, spins in sorted(halts):
            first, last = max(after, counted_to), min(until, seconds)
            if first <= last:
                busy_seconds -= _steady(last, setting, gpu)[1] - _steady(first, setting, gpu)[1]
                spin_seconds, counted_to = spin_seconds + spins * (last - first), last
                if seconds < until:
                    level, spinning = 0.0, spins
        return cls(level, busy_seconds, seconds, spinning, spin_seconds)

    def as_shown_by(self, name: Name) -> "Load":
        """Return it as it appears in one answer, to which a spinning kernel may look like work."""
        share = _SHOWS_SPINNING.get(name, 0.0)
        level = share if self.spinning else self.level
        return self._replace(
            level=level, busy_seconds=self.busy_seconds + share * self.spin_seconds
        )


def _steady(seconds: float, setting: float | str, gpu: int) -> tuple[float, float]:
    if not isinstance(setting, str):
        return setting, setting * seconds
    pace = math.tau / _WAVE_SECONDS
    angle = pace * seconds + gpu
    return (1 + math.sin(angle)) / 2, seconds / 2 + (math.cos(gpu) - math.cos(angle)) / (2 * pace)


def check_load(setting: float | str) -> float | str:
    if setting != "wave" and not (isinstance(setting, int | float) and 0 <= setting <= 1):
        raise ValueError(f'load is {setting!r}, and must be "wave" or from 0 to 1')
    return setting


def parse_table(raw: dict[str, Any]) -> Table:
    table: Table = {}
    for key, value in raw.items():
        try:
            table[_parse_key(key)] = value
            evaluate(value, Load(0.5, 0.5, 1.0))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"the answer {key!r} makes no sense: {error}") from error
    return table


def _parse_key(key: str) -> tuple[Name, tuple[int, ...] | None]:
    if not (parts := _KEY.fullmatch(key)):
        raise ValueError("write Name or Name(ARGUMENT, ...)")
    name, args = parts.groups()
    inputs = None if args is None else tuple(map(_number, re.findall(r"\w+", args)))
    if name.startswith(("FI_", "GPM_")):
        return (name.partition("_")[0], abi.constant(name)), inputs
    return name, inputs


def _number(word: str) -> int:
    return ALL_LINKS if word == "ALL" else abi.constant(int(word) if word.isdigit() else word)


def look_up(tables: list[Table], name: Name, inputs: tuple[int, ...], load: Load) -> Answer:
    """From the first table that has it. What none has is not supported."""
    for table in tables:
        for key in ((name, inputs), (name, None)):
            if key in table:
                answer = evaluate(table[key], load.as_shown_by(name))
                if load.spinning and name == "UtilizationRates" and isinstance(answer, dict):
                    return answer | {"memory": 0}
                return answer
    return UNSUPPORTED


def evaluate(value: Any, load: Load) -> Answer:
    match value:
        case {"error": int(code)}:
            return Failure(code)
        case {"error": name}:
            return Failure(abi.constant(f"ERROR_{name}"))
        case {"idle": idle, "busy": busy}:
            between = idle + (busy - idle) * load.level
            return round(between) if isinstance(idle, int) else between
        case {"start": start, "per_second": {"idle": idle, "busy": busy}}:
            return int(start + idle * load.seconds + (busy - idle) * load.busy_seconds)
        case {"start": start, "per_second": pace}:
            return int(start + pace * load.seconds)
        case dict():
            return {name: evaluate(member, load) for name, member in value.items()}
        case list():
            return [evaluate(item, load) for item in value]
    return value
