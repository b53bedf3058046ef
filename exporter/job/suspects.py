"""Which GPUs a job was waiting for when it last hung."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from statistics import median

from exporter.job.accounts import TimeSplit
from exporter.job.labels import GpuId

_LONG_STALL_SECONDS = 300  # In a column that also has work, less may be a checkpoint.


def of(timelines: Mapping[GpuId, Sequence[TimeSplit]]) -> list[GpuId]:
    """Return those that were idle, unreadable or gone while the rest were stalled."""
    columns = list(zip(*timelines.values(), strict=True))
    runs = groupby(range(len(columns)), key=lambda n: _has_halted(columns[n]))
    halts = [list(run) for halted, run in runs if halted]
    hangs = [run for run in halts if any(split.stalled for n in run for split in columns[n])]
    if not hangs:
        return []
    first, end = hangs[-1][0], hangs[-1][-1] + 1
    then = {
        gpu: TimeSplit.total(timeline[first:end])
        for gpu, timeline in timelines.items()
        if any(split.held for split in timeline[max(0, first - 1) : end])
    }
    least_busy = median(each.working + each.stalled / 2 for each in then.values() if each.stalled)
    return sorted(gpu for gpu, each in then.items() if each.working + each.stalled < least_busy)


def _has_halted(column: Sequence[TimeSplit]) -> bool:
    is_long = any(split.stalled >= _LONG_STALL_SECONDS for split in column)
    return is_long or not any(split.working for split in column)
