"""From a counters file to a read plan: what to serve, and which rows were left out."""

import difflib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from exporter.fields import names
from exporter.fields.catalog import BY_NAME, derived
from exporter.fields.field import MIB, Field, MetricType
from exporter.fields.rows import MAX_ROWS, Row, read_rows
from exporter.model.sources import OfPart, PartKind, Source
from exporter.util.errors import ConfigError

MAX_FILE_SIZE = MIB
MAX_HEADINGS = 10  # Only this many rows at the top of a file can be titles or column names.
MAX_SUGGESTIONS = 100  # each is a search of the whole catalog
_MAX_QUOTED = 100  # characters of a bad cell to repeat in a log or a label

# dcgm-exporter lets a single number be declared a histogram or a summary, which it is not.
_KINDS = {kind.value: kind for kind in MetricType} | {
    "histogram": MetricType.UNTYPED,
    "summary": MetricType.UNTYPED,
}


class CounterRow(NamedTuple):
    """A row in use."""

    line: int
    name: str
    kind: MetricType
    help: str
    field: Field


class Skip(StrEnum):
    """Why a row is not used."""

    UNKNOWN_FIELD = "unknown_field"
    BAD_TYPE = "bad_type"  # The type is missing, misspelt, or impossible for this field.
    DUPLICATE = "duplicate"  # An earlier row has the same name.
    # DCGM has the field, but no source here does: a ConnectX adapter's, or a switch's without -r.
    NOT_IN_NVML = "not_in_nvml"

    @property
    def is_mistake(self) -> bool:
        return self in (Skip.UNKNOWN_FIELD, Skip.BAD_TYPE)


class Skipped(NamedTuple):
    """A row that is not used."""

    line: int
    name: str
    reason: Skip
    cause: str

    def explain(self, *, suggest: bool = True) -> str:
        return f"line {self.line}: {self.name!r} {self.why(suggest=suggest)}"

    def why(self, *, suggest: bool = True) -> str:
        if suggest and self.reason is Skip.UNKNOWN_FIELD:
            return f"{self.cause}; the nearest valid name is {names.nearest(self.name)}"
        return self.cause


@dataclass(frozen=True)
class Plan:
    """A counters file, as the rows that are served and those that are not."""

    counters: tuple[CounterRow, ...]
    skipped: tuple[Skipped, ...]
    too_long: bool = False  # It has over MAX_ROWS rows, and `skipped` covers only the first ones.

    @property
    def sources(self) -> tuple[Source, ...]:
        """What to ask NVML for."""
        every = dict.fromkeys(counter.field.source for counter in self.counters)
        return tuple(source for source in every if not isinstance(source, OfPart))

    def rows_of(self, *kinds: PartKind) -> list[CounterRow]:
        """Return the rows about these parts of the node."""
        return [
            row
            for row in self.counters
            if isinstance(row.field.source, OfPart) and row.field.source.kind in kinds
        ]

    def complaints(self) -> Iterator[str]:
        """Yield why each row is skipped. Mistakes come first, since only some rows are logged."""
        mistakes_first = sorted(self.skipped, key=lambda row: not row.reason.is_mistake)
        for count, row in enumerate(mistakes_first):
            yield row.explain(suggest=count < MAX_SUGGESTIONS)


def shipped(name: str) -> Path:
    """A counters file of our own: inside the package when installed, beside it in a checkout."""
    package = Path(__file__).parent.parent
    installed = package / "counters" / name
    return installed if installed.exists() else package.parent / "counters" / name


def load_plan(path: Path) -> Plan:
    origin = f"counters file {str(path)!r}"
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_SIZE + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {origin}: {error.strerror}") from error
    return parse_plan(data, origin)


def parse_plan(data: bytes, origin: str) -> Plan:
    if len(data) > MAX_FILE_SIZE:
        raise ConfigError(f"{origin} is larger than 1 MiB")
    plan = plan_from_rows(read_rows(data), headings=MAX_HEADINGS)
    if not plan.counters:
        why = next(plan.complaints(), "a row reads like 'DCGM_FI_DEV_GPU_TEMP, gauge, help'")
        raise ConfigError(f"{origin} has no usable row: {why}")
    return plan


def plan_from_rows(rows: Iterable[Row], headings: int = 0) -> Plan:
    """Judge each row. Up to `headings` rows at the top are ignored if they look like headings."""
    counters: dict[str, CounterRow] = {}
    skipped: list[Skipped] = []
    too_long = False
    for count, row in enumerate(rows):
        if count < headings and not counters and not skipped and _is_heading(row):
            continue
        too_long = count >= MAX_ROWS
        if too_long and not names.proper_spelling(row.field):
            continue
        judged = _judge(row, counters)
        if isinstance(judged, CounterRow):
            counters[judged.name] = judged
        elif not too_long:
            skipped.append(judged)
    return Plan(tuple(counters.values()), tuple(skipped), too_long)


def _is_heading(row: Row) -> bool:
    """A title or the columns' names, as opposed to a first row with a mistake in it."""
    kind = row.kind.casefold()
    if kind in _KINDS or names.proper_spelling(row.field):
        return False
    name = row.field[:_MAX_QUOTED].casefold()
    is_misspelt_type = difflib.get_close_matches(kind[:_MAX_QUOTED], _KINDS, cutoff=0.75)
    if is_misspelt_type and ("_" in name or name.startswith("dcgm fi")):
        return False
    if "type" in kind:
        return True
    first_word = re.split(r"\s", name, maxsplit=1)[0]
    return not name.startswith("dcgm_") and not names.resembles_a_field(first_word)


def _judge(row: Row, earlier: dict[str, CounterRow]) -> CounterRow | Skipped:
    name = names.proper_spelling(row.field)
    if name is None:
        typed = row.field[:_MAX_QUOTED]
        if cause := names.why_unserved(typed):
            return Skipped(row.line, typed, Skip.NOT_IN_NVML, cause)
        return Skipped(row.line, typed, Skip.UNKNOWN_FIELD, "is not a field")
    field, kind = BY_NAME[name], _KINDS.get(row.kind.casefold())
    if kind is None:
        found = f"has the type {row.kind[:_MAX_QUOTED]!r}" if row.kind else "has no type"
        return Skipped(row.line, name, Skip.BAD_TYPE, f"{found}; write gauge, counter or label")
    if field.kind is MetricType.LABEL and kind is not MetricType.LABEL:
        return Skipped(row.line, name, Skip.BAD_TYPE, f"is text, not a {kind}; write label")
    if kind is MetricType.LABEL and field in derived.FIELDS:
        return Skipped(row.line, name, Skip.BAD_TYPE, f"is several series; write {field.kind}")
    if name in earlier:
        return Skipped(row.line, name, Skip.DUPLICATE, f"is already on line {earlier[name].line}")
    return CounterRow(row.line, name, kind, row.help or field.help, field)
