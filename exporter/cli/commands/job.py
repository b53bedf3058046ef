"""`job`: report on one job, or rank them all, from what a Prometheus has stored."""

import asyncio
import gc
import json
import re
import time
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from exporter.cli import asking
from exporter.cli.logs import one_line
from exporter.cli.types import File
from exporter.job import report, text
from exporter.job.access import PrometheusAccess
from exporter.job.finding import JobFilter
from exporter.job.prometheus import TimeSpan, connect
from exporter.util import durations
from exporter.util.errors import ConfigError

_DAY = 86400
_LONGEST_DAYS = 3650


def _since(_ctx: click.Context, _param: click.Parameter, given: str | None) -> float | None:
    if given is None:
        return None
    try:
        days = re.fullmatch(r"([0-9]{1,9})d", given)
        seconds = int(days[1]) * _DAY if days else durations.seconds(given)
    except ValueError:
        seconds = 0
    if not 1 <= seconds <= _LONGEST_DAYS * _DAY:
        raise click.BadParameter(f"{given!r} is not a duration from 1s to {_LONGEST_DAYS}d.")
    return seconds


def _until(_ctx: click.Context, _param: click.Parameter, given: str | None) -> float:
    try:
        return time.time() if given is None else datetime.fromisoformat(given).timestamp()
    except (ValueError, OverflowError) as error:
        raise click.BadParameter(f"{given!r} is not a time such as 2026-03-01T18:00Z.") from error


@click.command("job", short_help="Report on a job, or rank jobs by wasted GPU-hours.")
@click.argument("name", required=False)
@click.option(
    "--prometheus",
    required=True,
    envvar="NVML_EXPORTER_PROMETHEUS",
    show_envvar=True,
    metavar="URL",
    help="The Prometheus that scrapes the exporters.",
)
@click.option("--namespace", metavar="NAME", help="Only jobs in this namespace.")
@click.option("--kind", metavar="KIND", help="Only jobs of this kind, such as JobSet or slurm.")
@click.option(
    "--since",
    callback=_since,
    metavar="DURATION",
    help="How far to look back, such as 90m or 30d.  [default: 7d for a job, 1d for the ranking]",
)
@click.option("--until", callback=_until, metavar="TIME", help="Look back from then, not from now.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every row.")
@click.option("--token-file", type=File(), metavar="FILE", help="A bearer token.")
def command(
    name: str | None,
    prometheus: str,
    since: float | None,
    until: float,
    as_json: bool,
    token_file: Path | None,
    **values: Any,
) -> None:
    """Report on the job NAME, finished or running: its time, activity, energy and faults.

    With no NAME, rank jobs and teams by the GPU-hours in which they were stalled or idle.
    """
    access = asking.prometheus(prometheus, asking.take_flags(values), token_file)
    if name is not None and (not name or re.search("[\ud800-\udfff]", name)):
        raise ConfigError("a job's name cannot be empty, and must be UTF-8")
    seconds = since or (7 * _DAY if name else _DAY)
    window = TimeSpan(int((until - seconds) * 1000), int(until * 1000))
    gc.disable()  # The replies make a million objects and no cycle, and the process soon ends.
    only = JobFilter(**values)
    document = asyncio.run(_ask(access, name, only, window))
    if as_json:
        click.echo(json.dumps(document, indent=2))
    else:
        lines = text.of_job(document) if name else text.ranking(document, is_filtered=any(only))
        for line in lines:
            click.echo(one_line(line))


command.params += asking.prometheus_options()


async def _ask(
    access: PrometheusAccess, name: str | None, only: JobFilter, window: TimeSpan
) -> report.Document:
    async with connect(access) as prometheus:
        if name:
            document = await report.of_job(prometheus, name, only, window)
        else:
            document = await report.ranking(prometheus, only, window)
    for warning in sorted(prometheus.warnings):
        click.echo(one_line(f"nvml-exporter: Prometheus warns: {warning}"), err=True)
    return document
