"""Ask what the GPUs of a job's nodes went through: faults, slowness and the use of memory."""

import asyncio
from collections.abc import Container, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from exporter.job.finding import FoundJob
from exporter.job.labels import AccountKey, GpuId, account_key
from exporter.job.prometheus import Grid, PrometheusClient, TimeSeries, one_of

NOT_FAULTS = "ok|starting|released|passthrough|unwatched"


class GpuEvents(NamedTuple):
    """The replies about what happened to some nodes' GPUs, whoever held them."""

    xids: list[TimeSeries]
    troubles: list[TimeSeries]
    warnings: list[TimeSeries]
    throttled: list[TimeSeries]

    def times(self) -> Iterator[tuple[GpuId, int]]:
        """Yield a time within each column in which something happened to a GPU."""
        for _, labels, points in (*self.troubles, *self.warnings):
            yield from ((GpuId.of(labels), time) for time, _ in points)
        for _, labels, points in self.xids:
            yield from ((GpuId.of(labels), round(seconds * 1000)) for _, seconds in points)
        for _, labels, points in self.throttled:
            changes = (time for (_, was), (time, value) in pairwise(points) if value != was)
            yield from ((GpuId.of(labels), time) for time in changes)

    def sharpened(self, closer: "GpuEvents", gpus: Container[GpuId], end: int) -> "GpuEvents":
        """Put a closer look at these GPUs in the place of the column that ends then."""

        def merged(coarse: list[TimeSeries], fine: list[TimeSeries]) -> list[TimeSeries]:
            kept = (
                each._replace(points=[point for point in each.points if point[0] != end])
                if GpuId.of(each.labels) in gpus
                else each
                for each in coarse
            )
            return [*kept, *(each for each in fine if GpuId.of(each.labels) in gpus)]

        return GpuEvents(*map(merged, self, closer))


class HardwareRecord(NamedTuple):
    """All that is known of the GPUs of a job's nodes."""

    events: GpuEvents
    device_memory: list[TimeSeries]
    own_memory: list[TimeSeries]


async def read(prometheus: PrometheusClient, job: FoundJob, grid: Grid) -> HardwareRecord:
    wider = Grid(grid.start - grid.step, grid.step, grid.columns + 1)  # for a counter's start
    events, memory = await asyncio.gather(
        events_of(prometheus, nodes_of(job.accounts), wider), _memory(prometheus, job, wider)
    )
    return HardwareRecord(events, *memory)


async def events_of(prometheus: PrometheusClient, nodes: str, grid: Grid) -> GpuEvents:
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
    return GpuEvents(*await asyncio.gather(*(prometheus.across(grid, each) for each in queries)))


async def _memory(
    prometheus: PrometheusClient, job: FoundJob, grid: Grid
) -> list[list[TimeSeries]]:
    """Return the devices' memory and the job's own. The first only stands in for the other."""
    used = f"nvml_workload_memory_used_bytes{{{job.matchers}}}{job.stored.range}"
    own = await prometheus.at(job.stored.end, f"max_over_time({used})")
    if not (lacking := job.accounts - {account_key(series.labels) for series in own}):
        return [[], own]
    in_bytes, in_mib = (
        f"max_over_time(DCGM_FI_DEV_FB_{name}{{{nodes_of(lacking)}}}{grid.range})"
        for name in ("USED_BYTES", "USED")
    )
    query = f"max by (instance, gpu, GPU_I_ID) ({in_bytes} or 2^20 * {in_mib})"
    return [await prometheus.across(grid, query), own]


def nodes_of(accounts: Iterable[AccountKey]) -> str:
    return one_of("instance", (dict(key).get("instance", "") for key in accounts))
