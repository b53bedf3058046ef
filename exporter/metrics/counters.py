"""The series that the counters file asks for, and the reason for each one that is absent."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from exporter.fields.catalog.derived import HEALTH_STATUS
from exporter.fields.field import MetricType, Value
from exporter.fields.plan import CounterRow, Plan
from exporter.metrics import derived, entities
from exporter.metrics.entities import Entity, MigLevel
from exporter.metrics.exposition import Family, Labels, gauge, written
from exporter.metrics.labels import SeriesOptions
from exporter.model.gpus import State
from exporter.model.snapshot import GpuSnapshot, Snapshot
from exporter.model.sources import (
    ENERGY,
    STALE,
    Failure,
    OfPart,
    Own,
    PerLink,
    is_system,
)


def families(plan: Plan, snapshot: Snapshot, options: SeriesOptions) -> Iterator[Family]:
    series = _CounterFamilies(plan, snapshot, options)
    for gpu in snapshot.gpus:
        if gpu.status.state is not State.PASSTHROUGH:
            series.add_gpu(gpu)
    for gpu in snapshot.uncounted:
        series.add_uncounted(gpu)
    yield from series.metrics.values()
    yield series.unavailable
    yield series.estimated

    unmatched = gauge(
        "nvml_exporter_devices_unmatched", "1 for each part of -d that names nothing."
    )
    for part in entities.unmatched(snapshot, options.devices) if snapshot.ready else ():
        unmatched.add(options.labels.host, 1, devices=part)
    yield unmatched


class _Rows(NamedTuple):
    """A plan's rows about GPUs, by what their series are about."""

    every: list[CounterRow]
    as_labels: list[CounterRow]
    of_links: list[CounterRow]
    of_whole_gpus: list[CounterRow]
    of_entities: list[CounterRow]
    of_levels: dict[MigLevel, list[CounterRow]]  # those that have the shape of dcgm-exporter 4.9


@lru_cache(maxsize=1)
def _sorted_rows(counters: tuple[CounterRow, ...], as_in_4_9: frozenset[str]) -> _Rows:
    rows = [c for c in counters if not isinstance(c.field.source, OfPart)]
    rest = [c for c in rows if not isinstance(c.field.source, PerLink)]
    numbers = [c for c in rest if c.kind is not MetricType.LABEL]
    divisible = [c for c in numbers if c.field not in derived.WHOLE_GPU_ONLY]
    levelled = [c for c in divisible if c.name in as_in_4_9]
    return _Rows(
        every=rows,
        as_labels=[c for c in rest if c.kind is MetricType.LABEL],
        of_links=[c for c in rows if isinstance(c.field.source, PerLink)],
        of_whole_gpus=[c for c in numbers if c.field in derived.WHOLE_GPU_ONLY],
        of_entities=[c for c in divisible if c.name not in as_in_4_9],
        of_levels={
            level: [c for c in levelled if entities.level_of(c.field) & level]
            for level in (*MigLevel, MigLevel.ANY)
            if levelled
        },
    )


class _CounterFamilies:
    """Owns the counters' families while one page's series are added to them."""

    def __init__(self, plan: Plan, snapshot: Snapshot, options: SeriesOptions) -> None:
        self._holdings, self._jobs = snapshot.workloads.holdings, snapshot.hpc_jobs
        self._options, self._rows = options, _sorted_rows(plan.counters, options.as_in_4_9)
        self._label_names = frozenset(row.name for row in self._rows.as_labels)

        self.metrics = {c.name: Family(c.name, c.kind, c.help) for c in self._rows.every}
        self.unavailable = gauge(
            "nvml_gpu_field_unavailable", "1 for each requested field with no value."
        )
        self.estimated = gauge(
            "nvml_gpu_field_estimated", "1 for each field that is estimated, not measured."
        )

    def add_gpu(self, gpu: GpuSnapshot) -> None:
        chosen = entities.chosen(gpu, self._options.devices)
        for entity in chosen:
            self._add_entity(entity, self._rows.of_entities)
        for entity, level in entities.by_level(gpu, chosen) if self._rows.of_levels else ():
            self._add_entity(entity, self._rows.of_levels[level])
        self._add_entity(Entity(gpu), self._rows.of_whole_gpus)
        if chosen and self._rows.of_links:
            self._add_links(Entity(gpu))
        if isinstance(hidden := gpu.answers.get(Own.MIG_SLOTS), Failure):
            self._lack(self._options.labels.gpu(gpu.identity), "GPU_I_ID", hidden)

    def add_uncounted(self, gpu: GpuSnapshot) -> None:
        """It has no readings, but a missing GPU does have a health."""
        rows = [row for row in self._rows.of_whole_gpus if row.field is HEALTH_STATUS]
        if gpu.health:
            self._add_entity(Entity(gpu), rows)

    def _lack(self, fixed: Labels, name: str, failure: Failure) -> None:
        self.unavailable.add(fixed, 1, field=name, reason=failure.reason)

    def _values(
        self, entity: Entity, rows: Iterable[CounterRow], fixed: Labels
    ) -> dict[str, Value]:
        values, xid_watch = {}, Own.XID_WATCH
        for row in rows:
            field = row.field
            value = field.value(entity.answer(field))
            if isinstance(value, Failure):
                value = self._estimate(entity, row, value, fixed)
            elif field.source is xid_watch:
                value = derived.last_xid(entity, value)
            elif field.source is ENERGY and row.name in self._options.as_in_4_9:
                value = int(value)  # DCGM 4.7 counts whole joules
            if isinstance(value, Failure):
                self._lack(fixed, row.name, value)
            else:
                values[row.name] = value
        return values

    def _estimate(
        self, entity: Entity, row: CounterRow, lack: Failure, fixed: Labels, link: int | None = None
    ) -> Value | Failure:
        if entity.instance:  # every stand-in measures the whole card
            return lack
        value = self._options.estimates.value(row.field, lack, entity.gpu.answers, link)
        if not isinstance(value, Failure):
            self.estimated.add(fixed, 1, field=row.name)
        return value

    def _add_entity(self, entity: Entity, rows: list[CounterRow]) -> None:
        if not rows:
            return
        labeller = self._options.labels
        fixed = labeller.gpu(entity.gpu.identity, entity.instance)
        texts = self._values(entity, self._rows.as_labels, fixed)
        # New labels would make new series of its Xids and its fresh values, and restart alerts.
        silent = not entity.gpu.answers or entity.gpu.status.state is State.LOST
        for row in self._rows.as_labels:
            if silent or entity.answer(row.field) == STALE:
                texts.pop(row.name, None)
                last = row.field.value(entity.as_last_seen().answer(row.field))
                texts |= {} if isinstance(last, Failure) else {row.name: last}
        holdings, jobs = entity.holders(self._holdings), self._jobs.get(entity.slot, ())
        described = labeller.gpu(entity.gpu.identity, entity.instance, entity.compute)
        described += _as_labels(texts)
        copies = self._options.owners.copies(described, holdings, jobs, self._label_names)

        plain = [row for row in rows if row.field not in derived.RULES]
        for name, value in self._values(entity, plain, fixed).items():
            copies.add_to(self.metrics[name], _number(value))
        for row in [row for row in rows if row.field in derived.RULES]:
            found = derived.RULES[row.field](entity, entity.answer(row.field), self._options)
            if isinstance(found, Failure):
                self._lack(fixed, row.name, found)
                continue
            for extra, number in found:
                copies.add_to(self.metrics[row.name], number, written(extra))

    def _add_links(self, whole: Entity) -> None:
        identity, labeller = whole.gpu.identity, self._options.labels
        fixed = labeller.gpu(identity)
        by_link: dict[int, dict[CounterRow, Value]] = {}
        for row in self._rows.of_links:
            answers = whole.answer(row.field)
            if isinstance(answers, Failure):
                if not (links := self._options.estimates.links(row.field, whole.gpu.answers)):
                    self._lack(fixed, row.name, answers)
                answers = dict.fromkeys(links, answers)
            for link, answer in answers.items():
                if isinstance(value := row.field.value(answer), Failure):
                    value = self._estimate(whole, row, value, fixed, link)
                if isinstance(value, Failure):
                    self._lack(fixed, row.name, value)  # once, however many links lack it
                else:
                    by_link.setdefault(link, {})[row] = value

        node_rows = (row for row in self._rows.as_labels if is_system(row.field.source))
        of_the_node = self._values(whole, node_rows, fixed)
        for link, values in by_link.items():
            own = {row.name: value for row, value in values.items() if row.kind is MetricType.LABEL}
            labels = labeller.link(identity, link) + _as_labels(of_the_node | own)
            for row, value in values.items():
                if row.kind is not MetricType.LABEL:
                    self.metrics[row.name].add(labels, _number(value))


def _as_labels(values: dict[str, Value]) -> Labels:
    return written(tuple(sorted((name, str(value)) for name, value in values.items())))


def _number(value: Value) -> float | None:
    return None if isinstance(value, str) else value
