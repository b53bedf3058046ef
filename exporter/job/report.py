"""One job's report, and the ranking of all, as `--json` prints them. None is unknown."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, TypeAlias

from exporter.job import accounts, hardware, suspects, tenure
from exporter.job.accounts import ENERGY, HELD, SM, TENSOR, StoredAccount, TimeSplit
from exporter.job.finding import JobFilter, find
from exporter.job.labels import JOB_INFO, GpuId, JobId, account_key, own
from exporter.job.prometheus import Grid, PrometheusClient, TimeSpan
from exporter.util.errors import ConfigError

Document: TypeAlias = dict[str, Any]

FORMAT = 1
_HOUR, _KWH = 3600, 3_600_000
_MOST_COLUMNS, _FEWEST_COLUMNS = 60, 12
_POINTS = 8000  # in one reply. A larger job gets a coarser timeline, and no less exact a total.


async def of_job(
    prometheus: PrometheusClient, name: str, only: JobFilter, window: TimeSpan
) -> Document:
    job = await find(prometheus, name, only, window)
    columns = max(_FEWEST_COLUMNS, min(_MOST_COLUMNS, _POINTS // max(1, len(job.accounts))))
    grid = Grid.over(job.stored, columns)
    found, record = await asyncio.gather(
        accounts.read(prometheus, accounts.EVERY_COUNTER, job.matchers, window.start, grid),
        hardware.read(prometheus, job, grid),
    )
    ours = list(
        accounts.once_each(pair for pair in found.items() if pair[0] in job.accounts).values()
    )
    if not ours:
        raise ConfigError(f"{job.id} was seen, but this Prometheus has no {HELD} for it")
    gpus = _by_gpu(ours)
    timelines = {gpu: _summed(each.timeline(grid.step) for each in gpus[gpu]) for gpu in gpus}
    its_time = await tenure.find(prometheus, job, ours, grid, record)
    memory = its_time.peak_memory()
    metered = sum(account.known_seconds(ENERGY, "energy") for account in ours)
    return {
        **_heading(window),
        "job": job.id._asdict() | {"teams": job.teams},
        "first_seen": _time(job.stored.start),
        "last_seen": _time(job.last_seen),
        "began_earlier": any(account.is_older for account in ours),
        "running": job.running,
        "gpu_count": len(gpus),
        "node_count": len({gpu.node for gpu in gpus}),
        "gpu_hours": _hours(_split(ours)),
        "sm_activity": _activity(ours, SM),
        "tensor_activity": _activity(ours, TENSOR),
        "peak_memory": memory and {"bytes": round(memory.size), "of": memory.of},
        "energy": {
            "kwh": round(sum(each.grew(ENERGY) for each in ours) / _KWH, 9) if metered else None,
            "known_gpu_hours": _in_hours(metered),
        },
        "faults": [
            gpu._asdict() | {"time": _time(time), "reason": reason, "action": action}
            for time, gpu, reason, action in its_time.faults()
        ],
        "slowest": [
            gpu._asdict() | {"cause": cause, "warned": warned, "throttled_seconds": seconds}
            for gpu, cause, warned, seconds in its_time.slowest()
        ],
        "suspects": [gpu._asdict() for gpu in suspects.of(timelines, grid.step / 1000)],
        "gpus": [gpu._asdict() | {"gpu_hours": _hours(_split(gpus[gpu]))} for gpu in sorted(gpus)],
        "timeline": {
            "start": _time(grid.start),
            "step_seconds": grid.step / 1000,
            "gpu_hours": [_hours(split) for split in _summed(timelines.values())],
        },
    }


async def ranking(prometheus: PrometheusClient, only: JobFilter, window: TimeSpan) -> Document:
    grid = Grid.over(window, _FEWEST_COLUMNS)
    infos, found = await asyncio.gather(
        prometheus.across(grid, f"count_over_time({JOB_INFO}{grid.range})"),
        accounts.read(prometheus, accounts.OF_TIME, 'workload!=""', window.start, grid),
    )
    # A pod is its own job until its owner is known, so an account goes to its longest job.
    infos.sort(key=lambda series: sum(samples for _, samples in series.points))
    job_labels = {account_key(series.labels): series.labels for series in infos}
    by_job: dict[JobId, list[TimeSplit]] = defaultdict(list)
    by_team: dict[str, list[TimeSplit]] = defaultdict(list)
    teams: dict[JobId, set[str]] = defaultdict(set)
    for key, account in accounts.once_each(found.items()).items():
        if (labels := job_labels.get(key)) and only.admits(job := JobId.of(labels)):
            by_job[job].append(split := account.split())
            by_team[team := own(labels, "team")].append(split)
            teams[job].add(team)
    return {
        **_heading(window),
        "jobs": _by_waste(
            (job._asdict() | {"teams": sorted(teams[job] - {""})}, by_job[job])
            for job in sorted(by_job)
        ),
        "teams": _by_waste(({"team": team or None}, by_team[team]) for team in sorted(by_team)),
    }


def _by_waste(rows: Iterable[tuple[Document, list[TimeSplit]]]) -> list[Document]:
    whole = [who | {"gpu_hours": _hours(TimeSplit.total(splits))} for who, splits in rows]
    return sorted(whole, key=lambda row: -row["gpu_hours"]["wasted"])


def _activity(ours: Sequence[StoredAccount], counter: str) -> Document:
    known = [(each.grew(counter), each.known_seconds(counter, "profiling")) for each in ours]
    active, seconds = sum(min(pair) for pair in known), sum(seconds for _, seconds in known)
    ratio = round(active / seconds, 4) if seconds else None
    return {"ratio": ratio, "known_gpu_hours": _in_hours(seconds)}


def _by_gpu(ours: Iterable[StoredAccount]) -> dict[GpuId, list[StoredAccount]]:
    gpus = defaultdict(list)
    for account in ours:
        gpus[GpuId.of(account.labels)].append(account)
    return gpus


def _split(ours: Iterable[StoredAccount]) -> TimeSplit:
    return TimeSplit.total(account.split() for account in ours)


def _summed(timelines: Iterable[list[TimeSplit]]) -> list[TimeSplit]:
    return [TimeSplit.total(column) for column in zip(*timelines, strict=True)]


def _hours(split: TimeSplit) -> Document:
    seconds = {"held": split.held, **split._asdict(), "wasted": split.stalled + split.idle}
    return {name: _in_hours(value) for name, value in seconds.items()}


def _in_hours(seconds: float) -> float:
    return round(seconds / _HOUR, 7)


def _heading(window: TimeSpan) -> Document:
    return {"format": FORMAT, "since": _time(window.start), "until": _time(window.end)}


def _time(time: int) -> str:
    return f"{datetime.fromtimestamp(time // 1000, UTC):%Y-%m-%dT%H:%M:%SZ}"
