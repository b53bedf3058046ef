"""Which GPUs a job was waiting for when it last hung."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from statistics import mean, median
from typing import TypeAlias

from exporter.job.accounts import TimeSplit
from exporter.job.labels import GpuId

_HANG_SECONDS = 300.0
_HANG_SHARE = 0.1  # of a short job's time

_Timeline: TypeAlias = Sequence[TimeSplit]


def of(shares: Mapping[GpuId, _Timeline], step: float) -> list[GpuId]:
    """Return those that were idle, unreadable or gone while the rest were stalled."""
    timelines = {gpu: _as_if_whole(timeline, step) for gpu, timeline in shares.items()}
    if not (hang := _last_hang(list(timelines.values()), step)):
        return []
    then = {
        gpu: TimeSplit.total(timeline[hang.start : hang.stop])
        for gpu, timeline in timelines.items()
        if any(split.held for split in timeline[max(0, hang.start - 1) : hang.stop])
    }
    # A suspect worked as long as the rest, and then lacks over half of their stall.
    expected = median(each.working + each.stalled / 2 for each in then.values() if each.stalled)
    return sorted(gpu for gpu, each in then.items() if each.working + each.stalled < expected)


def _as_if_whole(timeline: _Timeline, step: float) -> _Timeline:
    """Undo the job's share of the GPU, so that its seconds are those of the clock."""
    whole_columns = [split.held for split in timeline if split.held][1:-1]
    share = min(1.0, mean(whole_columns) / step) if whole_columns else 1.0
    return [TimeSplit(*(seconds / share for seconds in split)) for split in timeline]


def _last_hang(timelines: Sequence[_Timeline], step: float) -> range | None:
    """A long column may have both work and a hang, which stands out from the job's usual waits."""
    usual = [median(split.stalled for split in timeline) for timeline in timelines]
    columns = list(zip(*timelines, strict=True))

    def has_halted(n: int) -> bool:
        unusual = (split.stalled - waits for split, waits in zip(columns[n], usual, strict=True))
        return max(unusual) >= _HANG_SECONDS or not any(split.working for split in columns[n])

    def is_long(run: list[int]) -> bool:
        stalled = max(sum(timeline[n].stalled for n in run) for timeline in timelines)
        return stalled >= min(_HANG_SECONDS, _HANG_SHARE * step * len(columns))

    halts = [list(run) for halted, run in groupby(range(len(columns)), has_halted) if halted]
    return next((range(run[0], run[-1] + 1) for run in reversed(halts) if is_long(run)), None)
