"""One row of the catalog: a DCGM field's names, its source in NVML, and its unit."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, TypeAlias

from exporter.fields.bounds import Bounds
from exporter.model.sources import (
    ERROR,
    IMPLAUSIBLE,
    SWITCH_PARTS,
    UNSUPPORTED,
    Answer,
    Failure,
    OfPart,
    PerLink,
    Source,
)

Value: TypeAlias = int | float | str
Convert: TypeAlias = Callable[[Any], Value | Failure]

MIB = 1 << 20
ALL_ONES = (0xFFFFFFFF, 0xFFFFFFFFFFFFFFFF)  # NVML's "no value", even on success
_NUMBER = (int, float)


class MetricType(StrEnum):
    """The second column of a counters file."""

    GAUGE = "gauge"
    COUNTER = "counter"
    UNTYPED = "untyped"
    LABEL = "label"


class Gpus(StrEnum):
    """Which GPUs can be expected to answer. Only a guide: at run time each one is asked."""

    ALL = "every GPU"
    FAN = "cards with a fan"
    DATA_CENTRE = "data-centre cards"
    ECC = "cards with ECC"
    ECC_TO_TURING = "cards with ECC, up to Turing"
    ECC_FROM_TURING = "cards with ECC, from Turing"
    ECC_FROM_AMPERE = "cards with ECC, from Ampere"
    HBM = "cards with HBM"
    TO_PASCAL = "up to Pascal"
    FROM_VOLTA = "Volta and later"
    FROM_ADA = "data-centre cards, from Ada"
    FROM_HOPPER = "Hopper and later"
    FROM_BLACKWELL = "Blackwell and later"
    NVLINK = "cards with NVLink"
    NVLINK_TO_HOPPER = "cards with NVLink, up to Hopper"
    NVLINK_FROM_HOPPER = "cards with NVLink, from Hopper"
    NVLINK_FROM_BLACKWELL = "cards with NVLink, from Blackwell"
    GRACE = "Grace superchips"
    PROFILED = "Hopper and later, or Volta and later with -r"
    NVLINK_PROFILED = "cards with NVLink, from Hopper, or from Volta with -r"


def as_is(value: Value) -> Value:
    return value


@dataclass(frozen=True, slots=True, eq=False)
class Field:
    """A quantity in one unit. The same quantity in another unit is another row."""

    spellings: str  # separated by spaces; `DEV_X` is short for `DCGM_FI_DEV_X`
    source: Source
    help: str
    convert: Convert = as_is
    pick: str | int | None = None  # the member to take, where the source gives several
    kind: MetricType = MetricType.GAUGE  # LABEL marks text, which can be nothing else
    per_instance: bool = False  # a MIG instance has a value of its own
    gpus: Gpus = Gpus.ALL
    if_unsupported: int | None = None  # where "not supported" is itself the answer
    bounds: Bounds | None = None

    @property
    def names(self) -> list[str]:
        return [
            name if name.lower().startswith("dcgm_") else f"DCGM_FI_{name}"
            for name in self.spellings.split()
        ]

    @property
    def coverage(self) -> str:
        """In words: which GPUs answer, and for which of their parts."""
        if isinstance(self.source, OfPart):
            kind = self.source.kind
            return f"each {kind}, with -r" if kind in SWITCH_PARTS else f"each {kind}"
        if isinstance(self.source, PerLink):
            return f"{self.gpus}; per link"
        return f"{self.gpus}; per MIG instance" if self.per_instance else self.gpus

    def value(self, answer: Answer) -> Value | Failure:
        """Turn the source's answer into this field's value, or into why there is none."""
        if type(answer) is Failure:
            if self.if_unsupported is not None and answer == UNSUPPORTED:
                return self.if_unsupported
            return answer
        try:
            raw = answer if self.pick is None else answer[self.pick]
            if raw == "" or raw in ALL_ONES:
                return UNSUPPORTED
            value = self.convert(raw)
        except KeyError:  # an older driver's struct lacks the member
            return UNSUPPORTED
        except (ArithmeticError, ValueError):
            return ERROR
        if type(value) is float and not math.isfinite(value):
            return ERROR
        if (bounds := self.bounds) and isinstance(value, _NUMBER):
            if not bounds.low <= value <= bounds.high:
                return IMPLAUSIBLE
            if bounds.whole and raw > answer[bounds.whole]:
                return IMPLAUSIBLE
        return value


def on(gpus: Gpus, *fields: Field) -> Iterator[Field]:
    """These rows, marked as what only some GPUs answer."""
    return (replace(field, gpus=gpus) for field in fields)
