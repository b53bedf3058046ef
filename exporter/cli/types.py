"""Kinds of flag value that click does not have."""

import re
from typing import Any

import click

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_TERM = re.compile(r"([0-9]{1,18}(?:\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h)")


class Duration(click.ParamType[float]):
    """As Go writes them: `500ms`, `1m30s`. In seconds."""

    name = "duration"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        if isinstance(value, float) or value == "0":
            return float(value)
        if not value or _TERM.sub("", value):
            self.fail(f"{value!r} is not a duration such as 30s or 1m30s.", param, ctx)
        return sum(float(number) * _UNITS[unit] for number, unit in _TERM.findall(value))


class Milliseconds(click.ParamType[float]):
    """A whole number of them. In seconds."""

    name = "ms"

    def __init__(self, least: int = 1) -> None:
        self._least = least

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        if isinstance(value, float):
            return value
        if not re.fullmatch(r"[0-9]{1,12}", str(value).strip()) or int(value) < self._least:
            self.fail(
                f"{value!r} is not a number of milliseconds from {self._least} up.", param, ctx
            )
        return int(value) / 1000
