"""What both versions of the YAML file are made of: keys that supply the values of flags."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from exporter.fields.plan import Plan, plan_from_rows
from exporter.fields.rows import Row
from exporter.util import durations, strict_yaml
from exporter.util.strict_yaml import Section, YamlError


class Supplied(NamedTuple):
    """The value that the file gives to a flag, and the key that gives it."""

    value: Any
    key: str


class YamlConfig(NamedTuple):
    """What a file sets."""

    version: int
    flags: Mapping[str, Supplied]  # by the flag's attribute
    fields: Plan | None  # the counters, if it lists them itself
    enrichment: Mapping[str, str]  # false, auto or true for each source of labels
    warnings: tuple[str, ...]
    own_intervals: str  # names the groups of fields that ask for an interval of their own


def _same(value: Any) -> Any:
    return value


class Kind(NamedTuple):
    """How a key is read, and how its value becomes a flag's and back."""

    shape: Any
    to_flag: Callable[[Any], Any] = _same
    to_yaml: Callable[[Any], Any] = _same


Keys = Mapping[str, tuple[str, Kind]]  # from a key's dotted path to its flag and its kind


def nested(by_path: Mapping[str, Any]) -> dict[str, Any]:
    """Turn `{"a.b": 1}` into `{"a": {"b": 1}}`."""
    tree: dict[str, Any] = {}
    for path, value in by_path.items():
        *parents, last = path.split(".")
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[last] = value
    return tree


def shape_of(keys: Keys, others: Mapping[str, Any]) -> dict[str, Any]:
    """Return the file's shape. `others` has the shapes of the keys that are not one flag."""
    return nested({path: kind.shape for path, (_, kind) in keys.items()} | dict(others))


def lookup(settings: Any, path: str) -> Any:
    """Return the value at a dotted path, or None."""
    for name in path.split("."):
        settings = (settings or {}).get(name)
    return settings


def supplied(settings: Mapping[str, Any], keys: Keys) -> Iterator[tuple[str, Supplied]]:
    for path, (flag, kind) in keys.items():
        if (value := lookup(settings, path)) is not None:
            yield flag, Supplied(kind.to_flag(value), path)


def listed_fields(metrics: Section, columns: tuple[str, str, str]) -> Plan | None:
    """Return the counters of `fields`, whose entries have the keys `columns`."""
    if not (entries := metrics.get("fields")):
        return None
    if metrics.get("file"):
        raise YamlError(metrics.line, "'file' and 'fields' exclude each other")
    plan = plan_from_rows(
        Row(entry.line, *(entry.get(column, "").strip() for column in columns)) for entry in entries
    )
    if not plan.counters:
        why = next(plan.complaints(), f"each needs a name and a {columns[1]}")
        raise YamlError(entries[0].line, f"no field is usable: {why}")
    return plan


def text(value: str) -> str:
    """Replace what a quoted value can spell, and neither a path nor UTF-8 can hold."""
    return value.encode(errors="replace").decode().replace("\0", "?")


def positive(value: str) -> int:
    if not (number := strict_yaml.count(value)):
        raise ValueError("must be above 0")
    return number


def _duration_text(value: str) -> str:
    durations.seconds(value)
    return value


SWITCH = Kind(strict_yaml.boolean)
LIMIT = Kind(positive)
# The flags that have no effect keep their values as text.
COUNT_TEXT = Kind(strict_yaml.count, str, int)
DURATION_TEXT = Kind(_duration_text)
