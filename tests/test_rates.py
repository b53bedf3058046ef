"""Rates, which a worker makes from two samples that the driver times by the wall clock."""

import pytest

from exporter.model.sources import PENDING, FieldValue, Rate
from exporter.nvml import values
from exporter.nvml.values import Rates

COUNTER = FieldValue("FI_DEV_NVLINK_THROUGHPUT_DATA_RX")
RATE = Rate((COUNTER,))


@pytest.mark.parametrize("step", [3600, -29])
def test_no_rate_spans_a_step_of_the_wall_clock(monkeypatch, step):
    rates = Rates()

    def read(seconds, lead_before, lead_after):
        monkeypatch.setattr(values, "wall_clock_lead", lambda: lead_after)
        samples = {COUNTER: (100 * seconds, seconds + lead_before)}
        return rates.advance([RATE], samples, lead_before)[RATE]

    assert [read(0, 0, 0), read(30, 0, 0)] == [PENDING, 100]
    assert [read(60, step, step), read(90, step, step)] == [PENDING, 100]
    during_the_call = read(120, step, 0)
    assert [during_the_call, read(150, 0, 0), read(180, 0, 0)] == [PENDING, PENDING, 100]
    there_and_back = read(210, step, 0)
    assert [there_and_back, read(240, 0, 0), read(270, 0, 0)] == [PENDING, PENDING, 100]
