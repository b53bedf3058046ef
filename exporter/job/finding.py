"""From a name to one job: its accounts, and when it ran."""

import asyncio
import difflib
from typing import NamedTuple

from exporter.job.labels import JOB_INFO, JOB_LABELS, AccountKey, JobId, account_key, own
from exporter.job.prometheus import (
    MINUTE,
    Grid,
    PrometheusClient,
    TimeSeries,
    TimeSpan,
    equals,
    one_of,
)
from exporter.util.errors import ConfigError

_JOB = "job_name, job_kind, scheduler, namespace, exported_namespace"
_COLUMNS = 600  # Two searches with this many narrow a week down to two seconds.
_JOINED_COLUMNS = 30
_LINGER = 6 * MINUTE  # A finished workload's account is still served for five minutes.
_MOST_NAMED = 10


class JobFilter(NamedTuple):
    """Which jobs are meant. None is any."""

    namespace: str | None = None
    kind: str | None = None

    def admits(self, job: JobId) -> bool:
        is_kind = self.kind is None or self.kind.casefold() == job.kind.casefold()
        return is_kind and self.namespace in (None, job.namespace)


class FoundJob(NamedTuple):
    """A job, and how to select its series."""

    id: JobId
    teams: list[str]
    accounts: frozenset[AccountKey]
    matchers: str  # for those accounts, and perhaps for others
    stored: TimeSpan  # holds every sample of them
    last_seen: int  # on a GPU
    running: bool


async def find(
    prometheus: PrometheusClient, name: str, only: JobFilter, window: TimeSpan
) -> FoundJob:
    named = f"{JOB_INFO}{{{equals('job_name', name)}}}"
    grid = Grid.over(window, _COLUMNS)
    infos, seen = await asyncio.gather(
        prometheus.at(window.end, f"last_over_time({named}{window.range})"),
        prometheus.across(grid, f"group by ({_JOB}) (last_over_time({named}{grid.range}))"),
    )
    jobs = sorted({JobId.of(series.labels) for series in seen})
    match [job for job in jobs if only.admits(job)]:
        case [job]:
            infos = [series for series in infos if JobId.of(series.labels) == job]
        case [] if jobs:
            raise ConfigError(f"no such job fits --namespace and --kind. There is {_listed(jobs)}")
        case []:
            raise ConfigError(await _why_none(prometheus, name, window))
        case several:
            how = "Choose with --namespace or --kind"
            raise ConfigError(f"{len(several)} jobs have that name: {_listed(several)}. {how}")

    workloads = one_of("workload", (series.labels.get("workload", "") for series in infos))
    matchers = f"{equals('scheduler', job.scheduler)},{workloads}"
    holding = f"nvml_workload_info{{{matchers}}}"
    of_the_job = f"and ignoring ({', '.join(JOB_LABELS)})"

    async def narrow(span: TimeSpan, also: str = "", columns: int = _COLUMNS) -> list[TimeSpan]:
        """Return the parts of a span in which the job had a sample, and `also` had one too."""
        fine = Grid.over(TimeSpan(max(span.start, window.start), span.end), columns)
        both = f" {of_the_job} last_over_time({also}{fine.range})" if also else ""
        query = f"group by ({_JOB}) (last_over_time({named}{fine.range}){both})"
        return _parts(job, fine, await prometheus.across(fine, query))

    async def narrow_holding(span: TimeSpan) -> list[TimeSpan]:
        """A join is dear in each column, so this searches twice with few of them."""
        parts = await narrow(span, holding, _JOINED_COLUMNS)
        return parts and await narrow(parts[-1], holding, _JOINED_COLUMNS)

    coarse = _parts(job, grid, seen)
    first, last, held, now = await asyncio.gather(
        narrow(coarse[0]),
        narrow(coarse[-1]),
        narrow_holding(TimeSpan(coarse[-1].start - _LINGER, coarse[-1].end)),
        prometheus.at(window.end, f"group by ({_JOB}) ({named} {of_the_job} {holding})"),
    )
    stored = TimeSpan((first or coarse)[0].start, (last or coarse)[-1].end)
    return FoundJob(
        job,
        teams=sorted({own(series.labels, "team") for series in infos} - {""}),
        accounts=frozenset(account_key(series.labels) for series in infos),
        matchers=matchers,
        stored=stored,
        last_seen=held[-1].end if held else max(stored.start, stored.end - _LINGER),
        running=any(JobId.of(series.labels) == job for series in now),
    )


def _parts(job: JobId, grid: Grid, found: list[TimeSeries]) -> list[TimeSpan]:
    ours = (series for series in found if JobId.of(series.labels) == job)
    return sorted({grid.span(grid.column(time)) for series in ours for time, _ in series.points})


async def _why_none(prometheus: PrometheusClient, name: str, window: TimeSpan) -> str:
    """Suggestions come from the last day alone, since they take every job's series."""
    recent = TimeSpan(max(window.start, window.end - 24 * 60 * MINUTE), window.end)
    as_workload = f"{JOB_INFO}{{{equals('workload', name)}}}{window.range}"
    owners, others = await asyncio.gather(
        prometheus.at(window.end, f"group by ({_JOB}) (last_over_time({as_workload}))"),
        prometheus.at(
            window.end, f"group by (job_name) (last_over_time({JOB_INFO}{recent.range}))"
        ),
    )
    if owners:
        jobs = sorted({JobId.of(series.labels) for series in owners})
        return f"{name!r} is no job, but a part of {_listed(jobs)}"
    names = [series.labels.get("job_name", "") for series in others]
    if close := difflib.get_close_matches(name, names):
        return f"no job is named {name!r}. Did you mean {' or '.join(map(repr, close))}?"
    advice = "--since looks further back, and with no name the jobs are listed"
    needs = "The exporters need -k or --workloads; --since looks further back"
    return f"no job is named {name!r} in that time. {advice if names else needs}"


def _listed(jobs: list[JobId]) -> str:
    return "; ".join(map(str, jobs[:_MOST_NAMED])) + ("; and more" if jobs[_MOST_NAMED:] else "")
