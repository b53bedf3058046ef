"""Time every shipped query on the fleet's history, one after another."""

import json
import os
import re
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sized
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tests.e2e import grafana
from tests.e2e.conftest import Prometheus
from tools import markdown
from tools.benchmarks.fleet import history, schedule
from tools.benchmarks.fleet.schedule import END, INTERVAL, SCRAPES
from tools.harness.exporter import COMMAND, environment

_RUNS = 3
_RATE_INTERVAL = 240  # what Grafana makes of the panels' least step, which is a minute
_JOB_SIZES = (256, 1024)
_RULES = "Rules"
_MOST_SECONDS_EACH, _MOST_SECONDS_OF_RULES = 2, 3

# An empty answer is quick, so it is a miss. These panels show troubles that the fleet lacks.
_EMPTY_PANELS = {"Nodes that cannot be read", "GPUs that are unwatched", "Fields without a value"}
# Most rules are for such troubles too, but these must find something.
_RULES_THAT_FIND = re.compile(
    r"(job_model|fleet|namespace|state):.*|job_gpu:(?!nvml_gone).*"
    r"|gpu:nvml_(gpu:down|critical_xid:seen)"
    r"|Nvml(GpuDown|GpuCriticalXid|GpuHeldIdle|GpuSlow|JobStalled)"
)


class Question(NamedTuple):
    """One query, or one run of `nvml-exporter job`."""

    group: str
    title: str
    ask: Callable[[], Sized]
    may_be_empty: bool = False


def report(directory: Path) -> str | None:
    """Print the table, and return what missed its limit."""
    directory.mkdir(parents=True, exist_ok=True)
    if not (blocks := directory / "tsdb").exists():
        history.build(blocks)
    groups: dict[str, list[tuple[float, str]]] = defaultdict(list)
    misses = []
    with history.serving(directory) as server:
        print(_describe(server), end="\n\n")
        for group, title, ask, may_be_empty in questions(server):
            times, sizes = zip(*(_timed(ask) for _ in range(_RUNS)), strict=True)
            if not all(sizes) and not may_be_empty:
                misses.append(f"{group}: {title} is empty")
            groups[group].append((statistics.median(times), title))
    slowest = {group: _slowest(times) for group, times in groups.items()}
    for group, (seconds, title) in slowest.items():
        if seconds >= _MOST_SECONDS_EACH:
            misses.append(f"{group}: {title} takes {seconds:.2f} s")
    if (seconds := _together(groups[_RULES])) >= _MOST_SECONDS_OF_RULES:
        misses.append(f"The rules take {seconds:.2f} s")
    rows = (
        [name, str(len(times)), f"{_together(times):.2f} s", "{:.2f} s, {}".format(*slowest[name])]
        for name, times in groups.items()
    )
    print(markdown.table(["", "Queries", "Together", "The slowest"], rows))
    print(f"\nLoad average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    return "\n".join(misses) or None


def questions(server: Prometheus) -> Iterator[Question]:
    [(sick, _), *_] = _at_end(server, 'nvml_gpu_health{check="xid"} == 2')
    yield from _panels(server, "fleet", "Fleet dashboard")
    yield from _panels(server, "node", "Node dashboard", instance=sick["instance"])
    yield from _panels(server, "workloads", "Workloads dashboard")
    for size in _JOB_SIZES:
        group = f"Job dashboard, {size:,} GPUs"
        yield from _panels(server, "job", group, job_name=schedule.long_job(size))
    for rule in history.rules():
        name, ask = rule.get("alert") or rule["record"], partial(_at_end, server, rule["expr"])
        yield Question(_RULES, name, ask, not _RULES_THAT_FIND.fullmatch(name))
    for size in _JOB_SIZES:
        run = partial(_job, server, "gpus", schedule.long_job(size))
        yield Question(f"`job NAME`, {size:,} GPUs", "the command", run)
    yield Question("`job`, the ranking", "the command", partial(_job, server, "jobs"))


def _panels(server: Prometheus, board: str, group: str, **chosen: str) -> Iterator[Question]:
    for query in grafana.queries():
        if query.board == board:
            ask = partial(query.ask, server, SCRAPES * INTERVAL, _RATE_INTERVAL, END, **chosen)
            yield Question(group, query.title, ask, query.title in _EMPTY_PANELS)
            if query.title in ("$workload", "$nodes"):  # For these, All is each listed value.
                values = sorted(re.escape(value) for (value,) in query.choices(ask()))
                chosen[query.title[1:]] = json.dumps(f"({'|'.join(values)})")[1:-1]


def _at_end(server: Prometheus, query: str) -> list[tuple[dict[str, str], float]]:
    found = server.api("query", query=query, time=END)["result"]
    return [(series["metric"], float(series["value"][1])) for series in found]


def _job(server: Prometheus, rows: str, *name: str) -> Sized:
    until = datetime.fromtimestamp(END, UTC).isoformat()
    argv = [*COMMAND, "job", *name, "--prometheus", server.url, "--until", until, "--json"]
    return list(json.loads(subprocess.check_output(argv, env=environment()))[rows])


def _timed(ask: Callable[[], Sized]) -> tuple[float, int]:
    began, size = time.perf_counter(), len(ask())
    return time.perf_counter() - began, size


def _together(times: list[tuple[float, str]]) -> float:
    return sum(seconds for seconds, _ in times)


def _slowest(times: list[tuple[float, str]]) -> tuple[float, str]:
    """A panel is drawn when all of its queries have answered, so their times are added."""
    panels: dict[str, float] = defaultdict(float)
    for seconds, title in times:
        panels[title] += seconds
    return max((seconds, title) for title, seconds in panels.items())


def _describe(server: Prometheus) -> str:
    def count(query: str) -> str:
        return f"{_at_end(server, f'count({query})')[0][1]:,.0f}"

    jobs = f"group by (job_name) (last_over_time(nvml_workload_job_info[{SCRAPES * INTERVAL}s]))"
    series = '{__name__!=""}'
    return (
        f"Prometheus {server.api('status/buildinfo')['version']} has "
        f"{count('group by (UUID) (nvml_gpu_state)')} GPUs on {count('nvml_driver_up')} nodes, "
        f"{count(series)} series at the end, and {count(jobs)} jobs."
    )
