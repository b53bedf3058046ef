"""When a job held each GPU, and so which of that GPU's events were the job's."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise, starmap
from typing import NamedTuple, TypeAlias

from exporter.job.accounts import HELD, StoredAccount
from exporter.job.finding import FoundJob
from exporter.job.hardware import GpuEvents, HardwareRecord, events_of, nodes_of
from exporter.job.labels import GpuId, account_key
from exporter.job.prometheus import MINUTE, Grid, PrometheusClient, TimeSeries, TimeSpan

_LAG = MINUTE  # Counters move only with a reading, and a fault may be seen after the job it ended.
_FINE_COLUMNS, _FINEST_STEP = 240, 15_000
_THROTTLED_SHARE = 0.01  # of the time held. Less is not worth naming without a warning.

_Held: TypeAlias = dict[GpuId, dict[int, list[TimeSpan]]]  # the parts of each column


class JobFault(NamedTuple):
    """Something that was wrong with a GPU."""

    time: int  # when it was first seen
    gpu: GpuId
    reason: str  # `xid_79`, a state such as `gpu_lost`, or the reason for an action
    action: str | None


class SlowedGpu(NamedTuple):
    """A GPU that something physical slowed."""

    gpu: GpuId
    cause: str
    warned: bool  # The exporter or a rule found it slow.
    throttled_seconds: float | None  # None for a cause that the driver does not time


class PeakMemory(NamedTuple):
    """The most that was in use on any one GPU or MIG instance."""

    size: float
    of: str  # `job`, or `device` where the job's own part is not known


async def find(
    prometheus: PrometheusClient,
    job: FoundJob,
    accounts: Sequence[StoredAccount],
    grid: Grid,
    record: HardwareRecord,
) -> "Tenure":
    """A column in doubt is read again, closely."""
    held: _Held = defaultdict(dict)
    for account in accounts:
        held[GpuId.of(account.labels)] |= {n: [grid.span(n)] for n in _held_columns(account)}

    async def look_closely(column: int, gpus: set[GpuId]) -> GpuEvents:
        fine = Grid.over(grid.span(column), min(_FINE_COLUMNS, grid.step // _FINEST_STEP))
        nodes = nodes_of(key for key in job.accounts if GpuId.of(dict(key)) in gpus)
        query = f"last_over_time(nvml_workload_info{{{job.matchers},{nodes}}}{fine.range})"
        holders, events = await asyncio.gather(
            prometheus.across(fine, query), events_of(prometheus, nodes, fine)
        )
        ends: dict[GpuId, set[int]] = defaultdict(set)
        for _, labels, points in holders:
            if account_key(labels) in job.accounts:
                ends[GpuId.of(labels)].update(time for time, _ in points)
        for gpu in gpus:
            held[gpu][column] = [TimeSpan(end - fine.step, end) for end in sorted(ends[gpu])]
        return events

    events, in_doubt = record.events, _in_doubt(held, record.events, grid)
    looks = await asyncio.gather(*starmap(look_closely, in_doubt.items()))
    for (column, gpus), closer in zip(in_doubt.items(), looks, strict=True):
        events = events.sharpened(closer, gpus, grid.span(column).end)
    return Tenure(accounts, grid, held, record._replace(events=events))


def _in_doubt(held: _Held, events: GpuEvents, grid: Grid) -> dict[int, set[GpuId]]:
    """Return the columns in which the job took or left a GPU that also had an event."""
    found: dict[int, set[GpuId]] = defaultdict(set)
    for gpu, time in events.times() if grid.step > _LAG else ():
        column, its = grid.column(time), held.get(gpu, {})
        if column in its and not (column - 1 in its and column + 1 in its):
            found[column].add(gpu)
    return found


class Tenure:
    """Owns the spans in which a job held each GPU, and the record of those GPUs."""

    def __init__(
        self, accounts: Sequence[StoredAccount], grid: Grid, held: _Held, record: HardwareRecord
    ) -> None:
        self._accounts, self._grid, self._record = accounts, grid, record
        self._spans = {
            gpu: _joined(span for column in sorted(its) for span in its[column])
            for gpu, its in held.items()
        }

    def faults(self) -> list[JobFault]:
        first: dict[tuple[GpuId, str], JobFault] = {}
        for fault in sorted(self._sightings(), key=lambda fault: fault.time):
            if self._holds(fault.gpu, fault.time, after=_LAG):
                known = first.setdefault((fault.gpu, fault.reason), fault)
                first[fault.gpu, fault.reason] = known._replace(action=known.action or fault.action)
        return list(first.values())

    def slowest(self) -> list[SlowedGpu]:
        warned = {
            (gpu, series.labels.get("cause", ""))
            for series in self._record.events.warnings
            for gpu in [GpuId.of(series.labels)]
            if any(self._holds(gpu, time) for time, _ in series.points)
        }
        throttled = self._throttled(self._record.events.throttled)
        long = {
            (gpu, cause)
            for (gpu, cause), seconds in throttled.items()
            if seconds > _THROTTLED_SHARE * sum(b - a for a, b in self._spans[gpu]) / 1000
        }
        found = (
            SlowedGpu(gpu, cause, (gpu, cause) in warned, throttled.get((gpu, cause)))
            for gpu, cause in warned | long
        )
        return sorted(
            found, key=lambda each: (not each.warned, -(each.throttled_seconds or 0), each)
        )

    def peak_memory(self) -> PeakMemory | None:
        """A device's figure is taken only from columns that had no other holder before or after."""
        own = {
            account_key(series.labels): series.points[0][1] for series in self._record.own_memory
        }
        devices = {_device(series.labels): series.points for series in self._record.device_memory}
        peaks = []
        for account in self._accounts:
            if (size := own.get(account_key(account.labels))) is not None:
                peaks.append(PeakMemory(size, "job"))
                continue
            inner = _joined(map(self._grid.span, _held_columns(account)))
            sizes = [
                size
                for time, size in devices.get(_device(account.labels), ())
                if any(start + self._grid.step < time < end for start, end in inner)
            ]
            peaks += [PeakMemory(max(sizes), "device")] if sizes else []
        return max(peaks, default=None)

    def _holds(self, gpu: GpuId, time: int, after: int = 0) -> bool:
        return any(start < time <= end + after for start, end in self._spans.get(gpu, ()))

    def _sightings(self) -> Iterator[JobFault]:
        for _, labels, points in self._record.events.xids:
            for seconds in {value for _, value in points}:
                reason = f"xid_{labels.get('xid')}"
                yield JobFault(round(seconds * 1000), GpuId.of(labels), reason, None)
        for _, labels, points in self._record.events.troubles:
            gpu, reason = GpuId.of(labels), labels.get("reason") or f"gpu_{labels.get('state')}"
            yield from (JobFault(time, gpu, reason, labels.get("action")) for time, _ in points)

    def _throttled(self, counters: list[TimeSeries]) -> dict[tuple[GpuId, str], float]:
        """A counter that falls is a new exporter's, which begins from 0."""
        merged: dict[tuple[GpuId, str], dict[int, float]] = defaultdict(dict)
        for _, labels, points in counters:
            values = merged[GpuId.of(labels), labels.get("cause", "")]
            values |= {time: max(value, values.get(time, 0.0)) for time, value in points}
        return {
            (gpu, cause): sum(
                value - was if value > was else value
                for (_, was), (time, value) in pairwise(sorted(values.items()))
                if value != was and self._holds(gpu, time)
            )
            for (gpu, cause), values in merged.items()
            if gpu in self._spans
        }


def _device(labels: Mapping[str, str]) -> tuple[str | None, ...]:
    return labels.get("instance"), labels.get("gpu"), labels.get("GPU_I_ID")


def _held_columns(account: StoredAccount) -> list[int]:
    return [column for column, seconds in enumerate(account.growth[HELD]) if seconds]


def _joined(spans: Iterable[TimeSpan]) -> list[TimeSpan]:
    """Join the spans that only the time between two readings keeps apart."""
    joined: list[TimeSpan] = []
    for span in spans:
        if joined and span.start - joined[-1].end <= _LAG:
            joined[-1] = TimeSpan(joined[-1].start, span.end)
        else:
            joined.append(span)
    return joined
