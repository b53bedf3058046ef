"""Compare what the exporter served with what nvidia-smi said just before and just after.

A moving value must lie between the two answers, give or take its tolerance, in one of three tries.
Traffic comes in bursts, so rates are held only to a factor of three.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple, TypeAlias

from tools.hardware import notation, table
from tools.hardware.notation import NoValueError, Value
from tools.hardware.smi import DeviceKey, Places, SmiSample
from tools.hardware.table import Row, Tolerance


@dataclass
class ServedFields:
    """What the exporter served for one device: each field's value, or why it has none."""

    values: dict[str, Value] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)


class Agreement(IntEnum):
    """How a served value compares with nvidia-smi's."""

    AGREES = 0
    NOT_COMPARED = 1
    NOT_SERVED = 2
    DIFFERS = 3


class FieldComparison(NamedTuple):
    """How one field of one device compares."""

    verdict: Agreement
    ours: Value | None
    theirs: tuple[Value, ...] = ()  # These are from before and after, in the field's unit.
    why: str = ""

    @property
    def is_finding(self) -> bool:
        return self.verdict >= Agreement.NOT_SERVED


Comparison: TypeAlias = dict[tuple[DeviceKey, str], FieldComparison]


def compare(
    before: SmiSample, served: dict[DeviceKey, ServedFields], after: SmiSample
) -> Comparison:
    comparison = {}
    for device in dict.fromkeys((*before, *served)):
        if device not in served:
            missing = FieldComparison(
                Agreement.NOT_SERVED, None, why="only nvidia-smi has this device"
            )
            comparison[device, "every field"] = missing
        elif device not in before:
            extra = FieldComparison(
                Agreement.DIFFERS, None, why="only the exporter has this device"
            )
            comparison[device, "every field"] = extra
        else:
            said = (before[device], after.get(device, {}))
            comparison |= {(device, name): found for name, found in _fields(served[device], said)}
    return comparison


def best_of(first: Comparison, second: Comparison) -> Comparison:
    """Clear the findings that agree on the second try. A wrong value never does; a spike will."""
    cleared = {key: new for key, new in second.items() if new.verdict is Agreement.AGREES}
    return {key: cleared.get(key, old) if old.is_finding else old for key, old in first.items()}


def _fields(
    served: ServedFields, said: tuple[Places, Places]
) -> Iterator[tuple[str, FieldComparison]]:
    for row in table.ROWS:
        if outcome := _judge(row, served, said):
            yield row.name, outcome
    for name, value in served.values.items():
        if name not in table.BY_NAME:
            yield name, FieldComparison(Agreement.NOT_COMPARED, value, why="no counterpart")


def _judge(row: Row, served: ServedFields, said: tuple[Places, Places]) -> FieldComparison | None:
    ours = served.values.get(row.name)
    try:
        theirs = tuple(value for places in said if (value := look_up(row, places)) is not None)
    except ValueError as error:
        return FieldComparison(Agreement.NOT_COMPARED, ours, why=str(error))
    if ours is None:
        why = served.reasons.get(row.name, "absent, with no reason given")
        return FieldComparison(Agreement.NOT_SERVED, None, theirs, why) if theirs else None
    if not theirs:
        return FieldComparison(Agreement.NOT_COMPARED, ours, why="nvidia-smi has no value here")
    agrees = _agrees(ours, theirs, row.tolerance)
    return FieldComparison(Agreement.AGREES if agrees else Agreement.DIFFERS, ours, theirs)


def look_up(row: Row, places: Places) -> Value | None:
    for choice in row.choices:
        said = [places.get(place, "") for place in choice]
        try:
            return row.read(*map(notation.bare, said))
        except NoValueError:
            continue
        except ValueError:
            shown = "its value" if row.secret else " and ".join(map(repr, said))
            raise ValueError(f"this tool cannot read {shown} from nvidia-smi") from None
    return None


def _agrees(ours: Value, theirs: tuple[Value, ...], tolerance: Tolerance | None) -> bool:
    if isinstance(ours, str):
        return ours.casefold() in (str(value).casefold() for value in theirs)
    if tolerance is None:
        return ours in theirs
    low, high = min(map(float, theirs)), max(map(float, theirs))
    slack, factor = tolerance
    return low / factor - slack <= ours <= high * factor + slack
