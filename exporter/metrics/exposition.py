"""Prometheus's text format.

prometheus-client's encoder would add `_total` to the name of every counter and print large
integers as rounded floats, and dashboards made for dcgm-exporter can take neither.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import TypeAlias

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Labels: TypeAlias = tuple[tuple[str, str], ...]

_HELP_ESCAPES = str.maketrans({"\\": "\\\\", "\n": "\\n"})
_VALUE_ESCAPES = _HELP_ESCAPES | {ord('"'): '\\"'}


class Family:
    """A metric and its series. Of two with the same labels, the first stays."""

    __slots__ = ("help", "kind", "name", "series")

    def __init__(self, name: str, kind: str, help_text: str) -> None:
        self.name, self.kind, self.help = name, kind, help_text
        self.series: dict[str, float] = {}

    def add(self, labels: Labels, value: float | None) -> "Family":
        """None is no series: what is not known is absent."""
        if value is not None:
            self.series.setdefault(_label_text(labels), value)
        return self


def gauge(name: str, help_text: str) -> Family:
    return Family(name, "gauge", help_text)


def counter(name: str, help_text: str) -> Family:
    return Family(name, "counter", help_text)


@lru_cache(maxsize=4096)
def _label_text(labels: Labels) -> str:
    # To Prometheus an empty value is no label, so it must not make two series look different.
    pairs = [f'{name}="{value.translate(_VALUE_ESCAPES)}"' for name, value in labels if value]
    return "{" + ",".join(pairs) + "}" if pairs else ""


def _number(value: float) -> str:
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(int(value))


def encode(families: Iterable[Family]) -> bytes:
    lines = []
    for family in families:
        if family.series:
            name = family.name
            lines.append(f"# HELP {name} {family.help.translate(_HELP_ESCAPES)}\n")
            lines.append(f"# TYPE {name} {family.kind}\n")
            lines += [f"{name}{text} {_number(value)}\n" for text, value in family.series.items()]
    return "".join(lines).encode(errors="replace")
