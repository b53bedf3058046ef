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

    def add(self, shared: str, value: float | None, **own: str) -> "Family":
        """`shared` labels come from `spell`. None is no series: what is not known is absent."""
        if value is not None:
            self.series.setdefault(shared + spell(own.items()) if own else shared, value)
        return self


def gauge(name: str, help_text: str) -> Family:
    return Family(name, "gauge", help_text)


def counter(name: str, help_text: str) -> Family:
    return Family(name, "counter", help_text)


def spell(labels: Iterable[tuple[str, str]]) -> str:
    """Escaped, once for all the series that share them. Two such texts join with `+`."""
    return "".join(map(_spell_one, labels))


@lru_cache(maxsize=4096)
def _spell_one(label: tuple[str, str]) -> str:
    # To Prometheus an empty value is no label, so it must not make two series look different.
    name, value = label
    return value and f',{name}="{value.translate(_VALUE_ESCAPES)}"'


@lru_cache(maxsize=1024)
def _heading(name: str, kind: str, help_text: str) -> str:
    return f"# HELP {name} {help_text.translate(_HELP_ESCAPES)}\n# TYPE {name} {kind}\n"


def encode(families: Iterable[Family]) -> bytes:
    lines = []
    for family in families:
        name = family.name
        if family.series:
            lines.append(_heading(name, family.kind, family.help))
        for labels, value in family.series.items():
            number = repr(value).removesuffix(".0") if isinstance(value, float) else int(value)
            lines.append(f"{name}{{{labels[1:]}}} {number}\n" if labels else f"{name} {number}\n")
    return "".join(lines).encode(errors="replace")
