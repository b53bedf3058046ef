"""The series of NVSwitches and Grace CPUs, and the reason for each one that is absent."""

from collections.abc import Iterator
from typing import NamedTuple

from exporter.fields.field import MetricType, Value
from exporter.fields.plan import CounterRow, Plan
from exporter.metrics.exposition import Family, Labels, gauge, written
from exporter.model.parts import Part, PartsReading
from exporter.model.snapshot import Snapshot
from exporter.model.sources import CPU_PARTS, PENDING, SWITCH_PARTS, Answers, Failure, PartKind


class _Naming(NamedTuple):
    """One sort of part, and dcgm-exporter's labels for it."""

    kinds: tuple[PartKind, PartKind]  # the whole, and what is within it
    label: str
    inner_label: str
    prefix: str = ""

    def labels(self, part: Part) -> Labels:
        whole = (self.label, f"{self.prefix}{part.number}")
        inner = () if part.within is None else ((self.inner_label, str(part.within)),)
        return written((*inner, whole))


_SWITCHES = _Naming(SWITCH_PARTS, "nvswitch", "nvlink", prefix="nvswitch")
_CPUS = _Naming(CPU_PARTS, "cpu", "cpucore")


def _readings(snapshot: Snapshot) -> dict[_Naming, PartsReading | None]:
    return {_SWITCHES: snapshot.switches, _CPUS: snapshot.cpus}


def without_source(plan: Plan, snapshot: Snapshot) -> Iterator[CounterRow]:
    """Yield the rows about switches if there is no engine, and about CPUs if there is no Grace."""
    for naming, reading in _readings(snapshot).items():
        if reading is None:
            yield from plan.rows_of(*naming.kinds)


def families(plan: Plan, snapshot: Snapshot, host: Labels) -> Iterator[Family]:
    text = "1 for each requested field of an NVSwitch or a CPU that has no value."
    unavailable = gauge("nvml_node_field_unavailable", text)
    for naming, reading in _readings(snapshot).items():
        if reading is not None:
            yield from _PartFamilies(plan, naming, host, unavailable).of(reading)
    yield unavailable


class _PartFamilies:
    """Owns the families of one sort of part while a page's series are added to them."""

    def __init__(self, plan: Plan, naming: _Naming, host: Labels, unavailable: Family) -> None:
        self._naming, self._host, self._unavailable = naming, host, unavailable
        self._of_wholes, self._of_inner = (plan.rows_of(kind) for kind in naming.kinds)
        self._families = {
            row: Family(row.name, row.kind, row.help) for row in plan.rows_of(*naming.kinds)
        }

    def of(self, reading: PartsReading) -> Iterator[Family]:
        if reading.lack:
            for row in self._families:
                self._lack((), row, reading.lack)
        with_inner = {part.number for part in reading.answers if part.within is not None}
        for part, answers in reading.answers.items():
            self._add(part, answers, alone=part.number not in with_inner)
        yield from self._families.values()

    def _add(self, part: Part, answers: Answers, *, alone: bool) -> None:
        """A whole also has the fields of what is within it, where it has a value for them.

        It gives the reason for such a field only if it is served `alone`, without those parts.
        """
        is_whole = part.within is None
        values: dict[CounterRow, Value] = {}
        for row in self._families if is_whole else self._of_inner:
            value = row.field.value(answers.get(row.field.source, PENDING))
            if not isinstance(value, Failure):
                values[row] = value
            elif not is_whole or row in self._of_wholes or (alone and row.field.source in answers):
                whole = self._naming.labels(Part(part.number))
                self._lack(whole, row, value)  # once, however many links lack it

        texts = sorted((r.name, str(v)) for r, v in values.items() if r.kind is MetricType.LABEL)
        labels = self._naming.labels(part) + self._host + written(tuple(texts))
        for row, value in values.items():
            if row.kind is not MetricType.LABEL and not isinstance(value, str):
                self._families[row].add(labels, value)

    def _lack(self, labels: Labels, row: CounterRow, failure: Failure) -> None:
        self._unavailable.add(labels + self._host, 1, field=row.name, reason=failure.reason)
