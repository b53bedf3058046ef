"""Field values: many readings in one call, and rates from the cumulative ones."""

import re
import struct
import time
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, lru_cache
from typing import Any, NamedTuple

from exporter.model.sources import (
    ERROR,
    NO_BINDING,
    PENDING,
    UNSUPPORTED,
    Answer,
    Failure,
    FieldValue,
    Rate,
)
from exporter.nvml import abi, bindings
from exporter.nvml.calls import Handle, attempt, entry_failure

# A driver before this one would take the ids of these fields for those of others.
_RENUMBERED_IN = (580, 82)
_RENUMBERED = re.compile(r"FI_PWR_SMOOTHING_|FI_DEV_CLOCKS_EVENT_REASON_\w+_SLOWDOWN")
# nvmlFieldValue_t, and its value by nvmlValueType_t. The bindings' accessors are slow.
_ENTRY = struct.Struct("8xq8xII8s")
_NUMBERS = {kind: struct.Struct(form).unpack_from for kind, form in enumerate("dILQqiH")}
_NO_COUNT = 0xFFFFFFFFFFFFFFFF
_CLOCK_STEP = 0.25  # seconds; less could be a pause between reading the two clocks


class Sample(NamedTuple):
    """One field value, and when it was taken."""

    value: Answer
    seconds: float = 0.0  # the driver's own time for it


class _Batch(NamedTuple):
    """The field values of one call."""

    sources: list[FieldValue]
    ids: list[tuple[int, int]]  # each with its scope


def read_values(handle: Handle, wanted: Iterable[FieldValue]) -> dict[FieldValue, Sample]:
    refused, batches = _sorted_into_calls(tuple(wanted), _why_not_renumbered())
    samples = dict(refused)
    for sources, ids in batches:
        entries = attempt(bindings.nvmlDeviceGetFieldValues, handle, ids)
        if isinstance(entries, Failure):
            samples.update(dict.fromkeys(sources, Sample(entries)))
        else:
            samples.update(zip(sources, samples_in(entries), strict=True))
    return samples


@lru_cache(maxsize=16)
def _sorted_into_calls(
    wanted: tuple[FieldValue, ...], if_renumbered: Failure | None
) -> tuple[Mapping[FieldValue, Sample], list[_Batch]]:
    """NVLink fields go apart: one that fails has been seen to take its whole batch along."""
    refused: dict[FieldValue, Sample] = {}
    batches: dict[bool, _Batch] = {}
    for source in dict.fromkeys(wanted):
        if not abi.is_defined(source.name):
            refused[source] = Sample(NO_BINDING)
        elif if_renumbered and _RENUMBERED.match(source.name):
            refused[source] = Sample(if_renumbered)
        else:
            batch = batches.setdefault("NVLINK" in source.name, _Batch([], []))
            batch.sources.append(source)
            batch.ids.append((abi.constant(source.name), source.scope))
    return refused, list(batches.values())


def _why_not_renumbered() -> Failure | None:
    version = attempt(_driver_version)
    if isinstance(version, Failure):
        return version
    return UNSUPPORTED if version < _RENUMBERED_IN else None


@cache
def _driver_version() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", bindings.nvmlSystemGetDriverVersion())))


def samples_in(entries: Any) -> Iterator[Sample]:
    """The call's success says nothing about an entry: each has its own code and type."""
    for micros, kind, code, value in _ENTRY.iter_unpack(entries):
        if code:
            yield Sample(entry_failure(code))
        else:
            yield Sample(_NUMBERS[kind](value)[0] if kind in _NUMBERS else ERROR, micros / 1e6)


def wall_clock_lead() -> float:
    """It changes only when the wall clock, by which the driver times its samples, is set."""
    return time.time() - time.monotonic()


class Rates:
    """Owns each counter's previous sample."""

    def __init__(self) -> None:
        self._baseline: Mapping[FieldValue, Sample] = {}
        self._leads: tuple[float, ...] = ()  # from before and after the baseline was taken

    def advance(
        self, rates: Iterable[Rate], samples: Mapping[FieldValue, Sample], lead: float
    ) -> dict[Rate, Answer]:
        """`lead` is the wall clock's from before these samples were taken."""
        leads = (*self._leads, lead, wall_clock_lead())
        if max(leads) - min(leads) > _CLOCK_STEP:
            self._baseline = {}
        answers = {rate: self._rate(rate, samples) for rate in rates}
        self._baseline, self._leads = samples, leads[-2:]
        return answers

    def _rate(self, rate: Rate, samples: Mapping[FieldValue, Sample]) -> Answer:
        total = 0.0
        for counter in rate.counters:
            now, before = samples[counter], self._baseline.get(counter)
            if isinstance(now.value, Failure):
                return now.value
            if now.value == _NO_COUNT:
                return ERROR
            if before is None or isinstance(before.value, Failure):
                return PENDING
            if now.value < before.value or now.seconds <= before.seconds:
                return PENDING  # the counter was reset, or the clock set back
            total += (now.value - before.value) / (now.seconds - before.seconds)
        return total
