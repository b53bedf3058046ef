"""What a reading says about a GPU: its vitals, and whether it answers as a working one does."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from typing import Any

from exporter.fields.catalog import BY_NAME, unlisted
from exporter.fields.field import Field, Value
from exporter.model.gpus import State, Status
from exporter.model.readings import Reading, Vitals
from exporter.model.sources import (
    ECC_MODE,
    IMPLAUSIBLE,
    MIG_MODE,
    OUT_OF_RESOURCES,
    PENDING,
    Answer,
    Answers,
    Code,
    Failure,
    Own,
    Reason,
    Source,
)


def _field(origin: str | Source) -> Field:
    return BY_NAME[f"DCGM_FI_{origin}"] if isinstance(origin, str) else unlisted(origin)


_VITALS = [_field(vital.metadata["origin"]) for vital in fields(Vitals)]
# These are fields and not sources, so that an answer which only means "no value" is a failure.
_CORE = {
    "temperature": _field("DEV_GPU_TEMP"),
    "power": _field("DEV_POWER_USAGE"),
    "memory": _field("DEV_FB_USED"),
    "utilisation": _field("DEV_GPU_UTIL"),
    "fan": _field("DEV_FAN_SPEED"),
    "P-state": _field("DEV_PSTATE"),
}
# What health needs of every reading, whatever the counters file lists.
SOURCES: tuple[Source, ...] = (
    Own.XID_WATCH,
    *(row.source for row in _CORE.values()),
    MIG_MODE,
    ECC_MODE,
    *(row.source for row in _VITALS),
)

_FROM_ANY_CALL: dict[int, State] = {
    Code.GPU_IS_LOST: State.LOST,
    Code.GPU_NOT_FOUND: State.LOST,
    Code.RESET_REQUIRED: State.RESET_REQUIRED,
}
# Any other failed lookup, UNKNOWN above all, is how a GPU that is off the bus appears.
_FROM_LOOKUP = _FROM_ANY_CALL | {
    Code.NO_PERMISSION: State.NO_PERMISSION,
    Code.OPERATING_SYSTEM: State.NO_PERMISSION,
    Code.NOT_FOUND: State.MISSING,
}


def vitals_of(answers: Answers) -> Vitals:
    values: list[Any] = [
        (_vital_of_count if type(answer := answers.get(row.source, PENDING)) is int else _vital)(
            row, answer
        )
        for row in _VITALS
    ]
    return Vitals(*values)


def _vital(row: Field, answer: Answer) -> Value | None:
    value = row.value(answer)
    return None if isinstance(value, Failure) else value


_vital_of_count = lru_cache(maxsize=256)(_vital)  # Most are the same on every GPU, every time.


def has_core_answer(answers: Answers) -> bool:
    core = (answers.get(row.source, PENDING) for row in _CORE.values())
    return any(not isinstance(answer, Failure) or answer == IMPLAUSIBLE for answer in core)


@dataclass(frozen=True, slots=True)
class CoreReadings:
    """How the core readings have fared so far, and the state that this shows."""

    status: Status | None = None  # None where only the next reading can tell
    reprobe: bool = False  # what the GPU supports may be changing, so ask for everything
    retry: bool = False  # a reading has failed once or a mode has changed, so read again soon
    worked: frozenset[str] = frozenset()
    failing: Mapping[str, Failure] = field(default_factory=dict)
    modes: Mapping[str, int] = field(default_factory=dict)
    dead: str = ""  # describes a lone reading that has never worked, which is only a warning

    def after(self, reading: Reading) -> "CoreReadings":
        if status := _whole_gpu_fault(reading):
            return replace(self, status=status, reprobe=True, retry=False)

        modes = _modes(reading.answers)
        mode_changed = any(self.modes.get(name, mode) != mode for name, mode in modes.items())
        worked = set() if mode_changed else set(self.worked)
        failing = {}
        for name, row in _CORE.items():
            value = row.value(reading.answers.get(row.source, PENDING))
            if not isinstance(value, Failure) or value == IMPLAUSIBLE:
                worked.add(name)
            elif value.reason in (Reason.ERROR, Reason.PENDING) or (
                value.reason is Reason.NOT_SUPPORTED and name in worked
            ):
                failing[name] = value

        twice = {name: failure for name, failure in failing.items() if name in self.failing}
        is_grave = len(failing) > 1 or bool(failing.keys() & worked)
        if len(twice) > 1 or twice.keys() & worked:
            status = Status(State.DEGRADED, _describe(twice))
        elif not is_grave:
            status = Status(State.OK)
        return CoreReadings(
            status,
            reprobe=mode_changed or is_grave,
            retry=mode_changed or status is None or (not twice and bool(failing)),
            worked=frozenset(() if mode_changed else worked),  # Some may be from before the change.
            failing=failing,
            modes={**self.modes, **modes},
            dead="" if is_grave else _describe(twice),
        )


def _modes(answers: Answers) -> dict[str, int]:
    """Return the modes that can be read. A change in either rightly changes what is supported."""
    mig, ecc = answers.get(MIG_MODE, PENDING), answers.get(ECC_MODE, PENDING)
    modes = {"mig": mig if isinstance(mig, Failure) else mig[0], "ecc": ecc}
    return {name: mode for name, mode in modes.items() if not isinstance(mode, Failure)}


def _describe(failures: dict[str, Failure]) -> str:
    """Name each error once, after the readings that give it."""
    phrases = []
    for failure in dict.fromkeys(failures.values()):
        *others, last = (name for name in failures if failures[name] == failure)
        subject = f"{', '.join(others)} and {last} give" if others else f"{last} gives"
        phrases.append(f"{subject} {failure}")
    return "; ".join(phrases)


def _whole_gpu_fault(reading: Reading) -> Status | None:
    if reading.lookup:
        state = _FROM_LOOKUP.get(reading.lookup.code, State.LOST)
        return Status(state, f"opening it gives {reading.lookup}")
    for answer in reading.answers.values():
        if type(answer) is Failure and answer.code in _FROM_ANY_CALL:
            return Status(_FROM_ANY_CALL[answer.code], f"calls give {answer}")
    core = [reading.answers.get(row.source, PENDING) for row in _CORE.values()]
    for answer in core:
        if isinstance(answer, Failure) and answer.code in OUT_OF_RESOURCES:
            return Status(State.UNWATCHED, f"calls give {answer}; raise our memory limit")
    reasons = {answer.reason if isinstance(answer, Failure) else None for answer in core}
    if reasons - {Reason.NOT_SUPPORTED} == {Reason.NO_PERMISSION}:
        return Status(State.NO_PERMISSION, "every core reading is refused")
    return None
