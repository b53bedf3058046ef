"""One row of the catalog: a DCGM field's names, its source in NVML, and its unit."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, TypeAlias

from exporter.fields.sources import ERROR, UNSUPPORTED, Answer, Failure, Source

Value: TypeAlias = int | float | str
Convert: TypeAlias = Callable[[Any], Value | Failure]

MIB = 1 << 20
_ALL_ONES = (0xFFFFFFFF, 0xFFFFFFFFFFFFFFFF)  # NVML's "no value", even on success


class Kind(StrEnum):
    """The second column of a counters file."""

    GAUGE = "gauge"
    COUNTER = "counter"
    UNTYPED = "untyped"
    LABEL = "label"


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
    kind: Kind = Kind.GAUGE  # LABEL marks text, which can be nothing else
    per_instance: bool = False  # a MIG instance has a value of its own

    @property
    def names(self) -> list[str]:
        return [
            name if name.lower().startswith("dcgm_") else f"DCGM_FI_{name}"
            for name in self.spellings.split()
        ]

    def value(self, answer: Answer) -> Value | Failure:
        """Turn the source's answer into this field's value, or into why there is none."""
        if isinstance(answer, Failure):
            return answer
        try:
            raw = answer if self.pick is None else answer[self.pick]
            if raw == "" or raw in _ALL_ONES:
                return UNSUPPORTED
            value = self.convert(raw)
        except KeyError:  # an older driver's struct lacks the member
            return UNSUPPORTED
        except (ArithmeticError, ValueError):
            return ERROR
        return ERROR if isinstance(value, float) and not math.isfinite(value) else value
