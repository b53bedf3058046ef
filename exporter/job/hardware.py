"""What a job's GPUs went through while it held them: faults, slowness and the use of memory."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from exporter.job.accounts import HELD, StoredAccount
from exporter.job.finding import FoundJob
from exporter.job.labels import AccountKey, GpuId, account_key
from exporter.job.prometheus import MINUTE, Grid, PrometheusClient, TimeSeries, TimeSpan, one_of

NOT_FAULTS = "ok|starting|released|passthrough|unwatched"
_LAG = MINUTE  # Counters move only with a reading, and a fault may be seen after the job it ended.
_THROTTLED_SHARE = 0.01  # of the time held. Less is not worth naming without a warning.


class JobFault(NamedTuple):
    """Something that was wrong with a GPU."""

    time: int  # when it was first seen
    gpu: GpuId
    reason: str  # `xid_79`, a state such as `lost`, or the reason for an action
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


class HardwareRecord(NamedTuple):
    """The replies about the GPUs of a job's nodes, whoever held them."""

    xids: list[TimeSeries]
    troubles: list[TimeSeries]
    warnings: list[TimeSeries]
    throttled: list[TimeSeries]
    device_memory: list[TimeSeries]
    own_memory: list[TimeSeries]


async def read(prometheus: PrometheusClient, job: FoundJob, grid: Grid) -> HardwareRecord:
    nodes = _nodes(job.accounts)
    wider = Grid(grid.start - grid.step, grid.step, grid.columns + 1)  # for a counter's start

    def last(metric: str, more: str = "") -> str:
        return f"last_over_time({metric}{{{nodes}{more}}}{grid.range})"

    states = last("nvml_gpu_state", f',state!~"{NOT_FAULTS}"')
    throttled = last("nvml_gpu_throttled_seconds_total", ',cause!="power_cap"')  # which is normal
    queries = (
        last("nvml_gpu_xid_last_timestamp_seconds"),
        f"{last('nvml_gpu_action')} or {states}",
        f"{last('nvml_gpu_slow')} or {last('job_gpu:nvml_slow')}",
        f"max by (instance, Hostname, hostname, gpu, pci_bus_id, cause) ({throttled})",
    )
    events, memory = await asyncio.gather(
        asyncio.gather(*(prometheus.across(wider, query) for query in queries)),
        _memory(prometheus, job, wider),
    )
    return HardwareRecord(*events, *memory)


async def _memory(
    prometheus: PrometheusClient, job: FoundJob, grid: Grid
) -> list[list[TimeSeries]]:
    """Return the devices' memory and the job's own. The first only stands in for the other."""
    used = f"nvml_workload_memory_used_bytes{{{job.matchers}}}{job.stored.range}"
    own = await prometheus.at(job.stored.end, f"max_over_time({used})")
    if not (lacking := job.accounts - {account_key(series.labels) for series in own}):
        return [[], own]
    in_bytes, in_mib = (
        f"max_over_time(DCGM_FI_DEV_FB_{name}{{{_nodes(lacking)}}}{grid.range})"
        for name in ("USED_BYTES", "USED")
    )
    query = f"max by (instance, gpu, GPU_I_ID) ({in_bytes} or 2^20 * {in_mib})"
    return [await prometheus.across(grid, query), own]


def _nodes(accounts: Iterable[AccountKey]) -> str:
    return one_of("instance", (dict(key).get("instance", "") for key in accounts))


class Tenure:
    """When a job held each GPU, to the nearest column. It sorts the job's events from others'."""

    def __init__(self, accounts: Sequence[StoredAccount], grid: Grid) -> None:
        self._grid, self._accounts = grid, accounts
        columns: dict[GpuId, set[int]] = defaultdict(set)
        for account in accounts:
            columns[GpuId.of(account.labels)].update(_held_columns(account))
        self._spans = {gpu: _joined(map(grid.span, sorted(held))) for gpu, held in columns.items()}

    def faults(self, record: HardwareRecord) -> list[JobFault]:
        first: dict[tuple[GpuId, str], JobFault] = {}
        for fault in sorted(self._sightings(record), key=lambda fault: fault.time):
            if self._holds(fault.gpu, fault.time, after=_LAG):
                known = first.setdefault((fault.gpu, fault.reason), fault)
                first[fault.gpu, fault.reason] = known._replace(action=known.action or fault.action)
        return list(first.values())

    def slowest(self, record: HardwareRecord) -> list[SlowedGpu]:
        warned = {
            (gpu, series.labels.get("cause", ""))
            for series in record.warnings
            for gpu in [GpuId.of(series.labels)]
            if any(self._holds(gpu, time) for time, _ in series.points)
        }
        throttled = self._throttled(record.throttled)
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

    def peak_memory(self, record: HardwareRecord) -> PeakMemory | None:
        """A device's figure is taken only from columns that had no other holder before or after."""
        own = {account_key(series.labels): series.points[0][1] for series in record.own_memory}
        devices = {_device(series.labels): series.points for series in record.device_memory}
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

    def _sightings(self, record: HardwareRecord) -> Iterator[JobFault]:
        for _, labels, points in record.xids:
            for seconds in {value for _, value in points}:
                reason = f"xid_{labels.get('xid')}"
                yield JobFault(round(seconds * 1000), GpuId.of(labels), reason, None)
        for _, labels, points in record.troubles:
            gpu, reason = GpuId.of(labels), labels.get("reason") or labels.get("state", "")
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
