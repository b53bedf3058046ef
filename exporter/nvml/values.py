"""Field values: many readings in one call, and rates from the cumulative ones."""

import re
import struct
import time
from collections.abc import Iterable, Mapping
from ctypes import byref
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypeAlias

import pynvml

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
# nvmlFieldValue_t as asked and as answered, and its value by nvmlValueType_t. The bindings would
# fill and read each member by a call of Python, which takes longer than the rest of the request.
_QUESTION, _ENTRY = struct.Struct("II32x"), struct.Struct("8xq8xII8s")
_NUMBERS = {kind: struct.Struct(form).unpack_from for kind, form in enumerate("dILQqiH")}
_NO_COUNT = 0xFFFFFFFFFFFFFFFF
_CLOCK_STEP = 0.25  # seconds; less could be a pause between reading the two clocks

Sample: TypeAlias = tuple[Answer, float]  # one field value, and the driver's own time for it


class _Batch(NamedTuple):
    """The field values of one call."""

    sources: list[FieldValue]
    questions: bytearray


def read_values(handle: Handle, wanted: Iterable[FieldValue]) -> dict[FieldValue, Sample]:
    refused, batches = _sorted_into_calls(tuple(wanted), _why_not_renumbered())
    samples = dict(refused)
    for batch in batches:
        found = attempt(_ask, handle, batch)
        if isinstance(found, Failure):
            samples.update(dict.fromkeys(batch.sources, (found, 0.0)))
        else:
            samples.update(zip(batch.sources, found, strict=True))
    return samples


def _ask(handle: Handle, batch: _Batch) -> list[Sample] | Failure:
    entries = _array_of(len(batch.sources)).from_buffer_copy(batch.questions)
    code = bindings.call_directly("nvmlDeviceGetFieldValues", handle, len(entries), byref(entries))
    return Failure(code) if code else samples_in(entries)


@cache
def _array_of(length: int) -> Any:
    return pynvml.c_nvmlFieldValue_t * length


@lru_cache(maxsize=16)
def _sorted_into_calls(
    wanted: tuple[FieldValue, ...], if_renumbered: Failure | None
) -> tuple[Mapping[FieldValue, Sample], list[_Batch]]:
    """NVLink fields go apart: one that fails has been seen to take its whole batch along."""
    refused: dict[FieldValue, Sample] = {}
    batches: dict[bool, _Batch] = {}
    for source in dict.fromkeys(wanted):
        if not abi.is_defined(source.name):
            refused[source] = NO_BINDING, 0.0
        elif if_renumbered and _RENUMBERED.match(source.name):
            refused[source] = if_renumbered, 0.0
        else:
            batch = batches.setdefault("NVLINK" in source.name, _Batch([], bytearray()))
            batch.sources.append(source)
            batch.questions.extend(_QUESTION.pack(abi.constant(source.name), source.scope))
    return refused, list(batches.values())


def _why_not_renumbered() -> Failure | None:
    version = attempt(_driver_version)
    if isinstance(version, Failure):
        return version
    return UNSUPPORTED if version < _RENUMBERED_IN else None


@cache
def _driver_version() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", bindings.nvmlSystemGetDriverVersion())))


def samples_in(entries: Any) -> list[Sample]:
    """The call's success says nothing about an entry: each has its own code and type."""
    return [
        (entry_failure(code), 0.0)
        if code
        else (_NUMBERS[kind](value)[0] if kind in _NUMBERS else ERROR, micros / 1e6)
        for micros, kind, code, value in _ENTRY.iter_unpack(entries)
    ]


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
            count, now = samples[counter]
            before, then = self._baseline.get(counter, (PENDING, 0.0))
            if isinstance(count, Failure):
                return count
            if count == _NO_COUNT:
                return ERROR
            if isinstance(before, Failure):
                return PENDING
            if count < before or now <= then:
                return PENDING  # the counter was reset, or the clock set back
            total += (count - before) / (now - then)
        return total
