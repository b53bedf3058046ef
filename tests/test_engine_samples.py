"""A value from the engine expires by the time at which it was measured."""

import time

import pytest

from exporter.dcgm.samples import Poll, Samples, WallClock
from exporter.dcgm.wants import Device, Group, Layout
from exporter.dcgm.wire import EngineEntity, EntityKind, Record
from exporter.model.sources import Reason

GPU, ENTITY, FIELD, MAX_AGE = Device("GPU-a"), EngineEntity(EntityKind.GPU, 0), 1001, 10
LAYOUT = Layout((Group({ENTITY: GPU}, (FIELD,)),))


@pytest.mark.parametrize(
    ("stamp", "wall", "expires"),
    [(1, 6, 11), (1, 3606, 10), (3601, 6, 10)],
    ids=["a steady clock", "set forward", "set back"],
)
def test_a_value_that_is_polled_late_is_no_younger_for_it(stamp, wall, expires):
    """It is measured 1 s after the first poll, and seen 6 s after."""
    samples, clock, began = Samples(), WallClock(), time.time() - 6
    for measured, monotonic, asked in ((0, 0, 0), (stamp, 6, wall)):
        record = Record(ENTITY, FIELD, 0, began + measured, 0.5)
        samples = samples.after(
            Poll([record], (), monotonic, began + asked), LAYOUT, MAX_AGE, clock
        )
    assert samples.answer(GPU, FIELD, expires - 0.1) == 0.5
    assert samples.answer(GPU, FIELD, expires + 0.1).reason is Reason.STALE


@pytest.mark.parametrize(("measured", "expires"), [(1, 11), (8, 20)], ids=["before", "after"])
def test_a_first_value_is_no_younger_for_a_clock_that_was_set_back(measured, expires):
    """The clock loses 2 s at 4 s, so what it shows as 8 s is the poll's own time."""
    clock, began, monotonic = WallClock(), time.time() - 20, time.monotonic() - 20
    clock.note(Poll([], (), monotonic + 4, began + 2))
    poll = Poll([Record(ENTITY, FIELD, 0, began + measured, 0.5)], (), monotonic + 10, began + 8)
    samples = Samples().after(poll, LAYOUT, MAX_AGE, clock)
    assert samples.answer(GPU, FIELD, monotonic + expires - 0.5) == 0.5
    assert samples.answer(GPU, FIELD, monotonic + expires + 0.5).reason is Reason.STALE
