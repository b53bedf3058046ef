"""Whether a busy device gets anywhere, or only spins as in a hung collective. Pure.

The thresholds are our own, and have met no real training job. docs/jobs.md gives them.
"""

from collections.abc import Iterable
from typing import NamedTuple

from exporter.fields.catalog import BY_NAME
from exporter.fields.field import MIB, Field
from exporter.model.sources import PENDING, UNSUPPORTED, Answers, Failure, Reason, is_unprofiled

_BUSY = 0.95
_QUIET_BYTES_A_SECOND = 50 * MIB
_PERIODS_OF_WORK = 2  # before a workload counts as seen working
_POWER_MEMORY_SECONDS = 120.0
_FALLEN = 0.95  # of what it lately drew at work


class _Sign(NamedTuple):
    """A reading that shows progress. A stalled device has each one under `quiet`."""

    field: Field
    quiet: float
    working: float = float("inf")  # This much shows real work, and not just its preparation.
    needed: bool = False  # Without it nothing can be said. The others, not every GPU has.


class _Method(NamedTuple):
    """How to judge a device by the readings that it has."""

    busy: Field
    signs: tuple[_Sign, ...]
    power_share: float  # the most that a stalled GPU draws, of what it drew at its hardest work
    limit_share: float  # So little of its power limit will do too, however light its work was.


def _field(name: str) -> Field:
    return BY_NAME[f"DCGM_FI_{name}"]


_SM, _TENSOR = _field("PROF_SM_ACTIVE"), _field("PROF_PIPE_TENSOR_ACTIVE")
_POWER_LIMIT = _field("DEV_ENFORCED_POWER_LIMIT")
_OF_THE_CARD = tuple(
    _Sign(_field(f"PROF_{bus}_{way}_BYTES"), _QUIET_BYTES_A_SECOND)
    for bus in ("PCIE", "NVLINK")
    for way in ("TX", "RX")
)
_BY_COUNTERS = _Method(
    _field("PROF_GR_ENGINE_ACTIVE"),
    (
        _Sign(_SM, 0.25, 0.3, needed=True),  # NCCL's kernels occupy up to a fifth of the SMs.
        _Sign(_TENSOR, 0.001, 0.02, needed=True),
        _Sign(_field("PROF_DRAM_ACTIVE"), 0.01, 0.05, needed=True),
        *(_Sign(_field(f"PROF_PIPE_FP{bits}_ACTIVE"), 0.005, 0.05) for bits in (16, 32, 64)),
        *_OF_THE_CARD,
    ),
    power_share=0.7,
    limit_share=0.25,
)
_BY_SAMPLES = _Method(
    _field("DEV_GPU_UTIL_RATIO"),
    (
        _Sign(_field("DEV_MEMORY_UTIL_RATIO"), 0.02, 0.05, needed=True),
        _Sign(_field("DEV_NVLINK_THROUGHPUT_BYTES_PER_SECOND"), 2 * _QUIET_BYTES_A_SECOND),
    ),
    power_share=0.5,
    limit_share=0.0,
)

SOURCES = tuple(
    field.source
    for method in (_BY_COUNTERS, _BY_SAMPLES)
    for field in (method.busy, _POWER_LIMIT, *(sign.field for sign in method.signs))
)


class Work(NamedTuple):
    """What a GPU or a MIG instance did in one period. None is unknown."""

    working: bool = False
    spinning: bool | None = None  # It was busy, and showed no sign of progress.
    power_share: float | None = None  # None where the power is not its own
    little_watts: float = 0.0
    sm: float | None = None
    tensor: float | None = None


def work_of(answers: Answers, *, is_instance: bool) -> Work:
    has_counters = not is_unprofiled(answers.get(_BY_COUNTERS.busy.source, PENDING))
    method = _BY_COUNTERS if has_counters else _BY_SAMPLES
    found = [(sign, _value(sign.field, answers)) for sign in method.signs]
    known = [(sign, value) for sign, value in found if not isinstance(value, Failure)]
    busy, limit = _value(method.busy, answers), _value(_POWER_LIMIT, answers)

    spinning = None
    if any(value >= sign.quiet for sign, value in known):
        spinning = False
    elif not isinstance(busy, Failure) and (busy < _BUSY or not _lacks_any(found)):
        spinning = busy >= _BUSY
    return Work(
        working=any(value >= sign.working for sign, value in known),
        spinning=spinning,
        power_share=None if is_instance else method.power_share,
        little_watts=0.0 if isinstance(limit, Failure) else method.limit_share * limit,
        sm=_share(_SM, answers),
        tensor=_share(_TENSOR, answers),
    )


def _value(field: Field, answers: Answers) -> float | Failure:
    """A MIG instance is not asked for what is the card's."""
    value = field.value(answers.get(field.source, UNSUPPORTED))
    assert not isinstance(value, str)
    return value


def _lacks_any(found: Iterable[tuple[_Sign, float | Failure]]) -> bool:
    return any(
        isinstance(value, Failure) and (sign.needed or value.reason is not Reason.NOT_SUPPORTED)
        for sign, value in found
    )


def _share(field: Field, answers: Answers) -> float | None:
    """Healthy cards can pass 100%, and no workload may be given more than the device."""
    value = _value(field, answers)
    return None if isinstance(value, Failure) else min(1.0, value)


class WorkRecord(NamedTuple):
    """How one workload has worked on one slot so far."""

    periods: int = 0
    watts: float | None = None  # what the GPU has lately drawn while it worked
    most_watts: float = 0.0  # the highest that this has been

    def after(self, work: Work, watts: float | None, seconds: float) -> "WorkRecord":
        if not work.working:
            return self
        periods, lately = self.periods + 1, self.watts or watts
        if watts is None or lately is None:
            return self._replace(periods=periods)
        lately += max(1 / periods, min(0.25, seconds / _POWER_MEMORY_SECONDS)) * (watts - lately)
        return WorkRecord(periods, lately, max(self.most_watts, lately))

    def is_stalled(self, work: Work, watts: float | None) -> bool | None:
        if not work.spinning:
            return work.spinning
        if self.periods < _PERIODS_OF_WORK:  # It may be starting, or have hung before we did.
            return None
        if work.power_share is None:
            return True
        if watts is None or self.watts is None:
            return None
        is_low = watts <= max(work.power_share * self.most_watts, work.little_watts)
        return is_low and watts <= _FALLEN * self.watts
