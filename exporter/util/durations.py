"""Durations as Go writes them, and moments as our messages do."""

import re
from datetime import UTC, datetime

_MICRO = dict.fromkeys(("us", "\u00b5s", "\u03bcs"), 1e-6)
_UNITS = {"ns": 1e-9, **_MICRO, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_TERM = re.compile(rf"([0-9]{{1,18}}(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_UNITS)})")
_DURATION = re.compile(rf"\+?(?:0|(?:{_TERM.pattern})+)")


def seconds(text: str) -> float:
    if not _DURATION.fullmatch(text):
        raise ValueError(f"{text!r} is not a duration such as 30s or 1m30s")
    return sum((float(number) * _UNITS[unit] for number, unit in _TERM.findall(text)), 0.0)


def text(duration: float) -> str:
    """Write seconds so that `seconds` reads them back."""
    return f"{duration:.9f}".rstrip("0").removesuffix(".") + "s"


def moment(unix_time: float) -> str:
    return datetime.fromtimestamp(unix_time, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
