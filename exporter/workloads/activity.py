"""What a reading says about each slot of a GPU: who runs there, and whether anything does."""

from collections.abc import Mapping
from typing import NamedTuple

from exporter.collect.snapshot import GpuSnapshot
from exporter.fields.sources import (
    BUSIEST_SAMPLE,
    ENGINE_ACTIVE,
    PENDING,
    PROCESS_USE,
    PROCESSES,
    Answer,
    Answers,
    Failure,
    Own,
    Reason,
)
from exporter.workloads.model import Slot

SOURCES = (PROCESSES, PROCESS_USE, ENGINE_ACTIVE, BUSIEST_SAMPLE)
IDLE_BELOW_PERCENT = 1.0


class Activity(NamedTuple):
    """None is unknown."""

    memory: Mapping[int, int | None] | None = None  # by PID, of every process there
    sm_percent: Mapping[int, float | None] | None = None  # by PID, of the busy ones
    idle: bool | None = None


def _known(answers: Answers, source: Answer) -> Answer:
    answer = answers.get(source, PENDING)
    return None if isinstance(answer, Failure) else answer


def _idle(answers: Answers) -> bool | None:
    engine = answers.get(ENGINE_ACTIVE, PENDING)
    has_no_gpm = isinstance(engine, Failure) and engine.reason in (
        Reason.NOT_SUPPORTED,
        Reason.NO_PERMISSION,
    )
    percent = _known(answers, BUSIEST_SAMPLE if has_no_gpm else ENGINE_ACTIVE)
    return None if percent is None else percent < IDLE_BELOW_PERCENT


def by_slot(gpu: GpuSnapshot, number: int | str) -> dict[Slot, Activity]:
    if not gpu.instances:
        memory, sm = _known(gpu.answers, PROCESSES), _known(gpu.answers, PROCESS_USE)
        return {Slot(number): Activity(memory, sm, _idle(gpu.answers))}
    # The parent would list its instances' processes again.
    return {Slot(number): Activity(idle=_idle(gpu.answers))} | {
        Slot(number, part.id): Activity(_known(part.answers, PROCESSES), None, _idle(part.answers))
        for part in gpu.instances
    }


def weights(gpu: GpuSnapshot, number: int | str) -> dict[Slot, float]:
    """Each MIG instance's part of the GPU, by its compute slices."""
    slices = {Slot(number, part.id): int(part.profile.partition("g")[0]) for part in gpu.instances}
    whole = max(_known(gpu.answers, Own.MIG_SLOTS) or 7, sum(slices.values()))
    return {slot: count / whole for slot, count in slices.items()}
