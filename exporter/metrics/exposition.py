"""Metric families, and their encoding in Prometheus's text format.

prometheus-client's encoder would add `_total` to the name of every counter and print large
integers as rounded floats, and dashboards made for dcgm-exporter can take neither.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NewType, TypeAlias

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Pairs: TypeAlias = tuple[tuple[str, str], ...]  # plain names and values, in the order served
Label = NewType("Label", str)  # as it is served; only `written` makes one
Labels: TypeAlias = tuple[Label, ...]


# Most labels are on the next page too. Those of ended pods stay until they are pushed out, so a
# larger cache would cost a megabyte for each thousand.
@lru_cache(maxsize=2048)
def written(pairs: Pairs) -> Labels:
    # To Prometheus an empty value is no label, so it must not make two series look different.
    return tuple(Label(f'{name}="{_escape_value(value)}"') for name, value in pairs if value)


@lru_cache(maxsize=256)
def label(name: str, value: str) -> Labels:
    return written(((name, value),))


@dataclass(slots=True)
class Family:
    """Owns the series of one metric."""

    name: str
    kind: str
    help: str
    series: dict[str, float] = field(default_factory=dict)  # by its labels, as they are served

    def add(self, labels: Labels, value: float | None, **more: str) -> "Family":
        """None adds no series, since what is not known is absent. Of two alike, the first stays."""
        if value is not None:
            if more:
                labels += written(tuple(more.items()))
            self.series.setdefault(",".join(labels), value)
        return self


def gauge(name: str, help_text: str) -> Family:
    return Family(name, "gauge", help_text)


def counter(name: str, help_text: str) -> Family:
    return Family(name, "counter", help_text)


def encode(families: Iterable[Family]) -> bytes:
    return b"".join([_encode(family) for family in families if family.series])


def _encode(family: Family) -> bytes:
    name = family.name
    lines = [f"# HELP {name} {_escape_help(family.help)}\n# TYPE {name} {family.kind}\n"]
    for labels, value in family.series.items():
        number = repr(value).removesuffix(".0") if isinstance(value, float) else int(value)
        lines.append(f"{name}{{{labels}}} {number}\n" if labels else f"{name} {number}\n")
    return "".join(lines).encode(errors="replace")


def _escape_help(text: str) -> str:
    return text.replace("\\", "\\\\").replace("\n", "\\n")


def _escape_value(text: str) -> str:
    return _escape_help(text).replace('"', '\\"')
