"""Field values: many readings in one call, and rates from the cumulative ones."""

import re
import time
from collections.abc import Iterable, Mapping
from functools import cache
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
_NO_COUNT = 0xFFFFFFFFFFFFFFFF
_CLOCK_STEP = 0.25  # seconds; less could be a pause between reading the two clocks


class Sample(NamedTuple):
    """One field value, and when it was taken."""

    value: Answer
    seconds: float = 0.0  # the driver's own time for it


def read_values(handle: Handle, wanted: Iterable[FieldValue]) -> dict[FieldValue, Sample]:
    # NVLink fields go apart: one that fails has been seen to take its whole batch along.
    batches: dict[bool, list[FieldValue]] = {}
    samples: dict[FieldValue, Sample] = {}
    for source in dict.fromkeys(wanted):
        if not abi.is_defined(source.name):
            samples[source] = Sample(NO_BINDING)
        elif _RENUMBERED.match(source.name) and (refusal := _why_not_renumbered()):
            samples[source] = Sample(refusal)
        else:
            batches.setdefault("NVLINK" in source.name, []).append(source)

    for batch in batches.values():
        ids = [(abi.constant(source.name), source.scope) for source in batch]
        entries = attempt(bindings.nvmlDeviceGetFieldValues, handle, ids)
        if isinstance(entries, Failure):
            samples.update(dict.fromkeys(batch, Sample(entries)))
        else:
            samples.update(zip(batch, map(sample_of, entries), strict=True))
    return samples


def _why_not_renumbered() -> Failure | None:
    version = attempt(_driver_version)
    if isinstance(version, Failure):
        return version
    return UNSUPPORTED if version < _RENUMBERED_IN else None


@cache
def _driver_version() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", bindings.nvmlSystemGetDriverVersion())))


def sample_of(entry: Any) -> Sample:
    """The call's success says nothing about an entry: each has its own code and type."""
    if code := entry.nvmlReturn:
        return Sample(entry_failure(code))
    member = abi.VALUE_MEMBERS.get(entry.valueType)
    return Sample(getattr(entry.value, member) if member else ERROR, entry.timestamp / 1e6)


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
