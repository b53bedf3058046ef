"""The series that Prometheus would have stored of the fleet, made from the template's."""

import random
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple, TypeAlias

from exporter.job.accounts import EVERY_COUNTER, UNKNOWN
from exporter.job.labels import JOB_INFO
from exporter.simulator.node import made_up_uuid
from tools.benchmarks.fleet import schedule
from tools.benchmarks.fleet.schedule import INTERVAL, MINUTE, SCRAPES, Job, Stint
from tools.benchmarks.fleet.template import GPUS, READ_AT, Condition, ServedSeries, Template
from tools.harness.nodes import bus_id
from tools.harness.scrape import Labels

# A finished workload's account is still served for five minutes.
_ACCOUNT, _LINGER = {*EVERY_COUNTER, UNKNOWN, JOB_INFO}, 5 * MINUTE
_OF_A_SCRAPE = (
    "up",
    "scrape_duration_seconds",
    "scrape_samples_scraped",
    "scrape_samples_post_metric_relabeling",
    "scrape_series_added",
)
# Gauges waver, because a constant is quicker for Prometheus to read.
_NOISE = [1 - random.Random(scrape).random() / 20 for scrape in range(SCRAPES)]


class Stretch(NamedTuple):
    """Scrapes in which a series keeps its value, or its growth."""

    start: int
    end: int
    value: float
    rate: float = 0.0


class Curve(NamedTuple):
    """A series' values. Many series have the same."""

    stretches: tuple[Stretch, ...]
    is_counter: bool
    wavers: bool

    def samples(self, scrapes: range) -> dict[int, float]:
        found, total = {}, 0.0
        for start, end, value, rate in self.stretches:
            # A counter that does not move in the template, such as of Xids, steps to its value.
            base = (total if rate else max(total, value)) if self.is_counter else value
            for scrape in range(max(start, scrapes.start), min(end, scrapes.stop)):
                exact = base + rate * INTERVAL * (scrape + 1 - start)
                found[scrape] = round(exact * _NOISE[scrape] if self.wavers else exact, 3)
            total = base + rate * INTERVAL * (end - start)
        return found


Series: TypeAlias = tuple[Labels, Curve]


def of_fleet(template: Template) -> Iterator[Series]:
    for number, stints in enumerate(schedule.gpus()):
        node, gpu = divmod(number, GPUS)
        if gpu == 0:
            own = [ServedSeries({"__name__": name}, 1, 0, False) for name in _OF_A_SCRAPE]
            for series in (*template[None], *own):
                whole = Stretch(0, SCRAPES, series.value, series.rate)
                yield _labels(series, node), Curve((whole,), series.is_counter, wavers=False)
        yield from _of_gpu(template, node, gpu, stints)


def _of_gpu(template: Template, node: int, gpu: int, stints: list[Stint]) -> Iterator[Series]:
    found: dict[tuple[tuple[tuple[str, str], ...], bool], list[Stretch]] = defaultdict(list)
    for stint in stints:
        for series in template[stint.condition]:
            labels = tuple(_labels(series, node, gpu, stint.job).items())
            stretches = found[labels, series.is_counter]
            for stretch in _stretches(series, stint):
                if stretches and stretches[-1][1:] == (stretch.start, *stretch[2:]):
                    stretches[-1] = stretches[-1]._replace(end=stretch.end)
                else:
                    stretches.append(stretch)
    for (labels, is_counter), stretches in found.items():
        stored = dict(labels)
        wavers = stored["__name__"].startswith("DCGM_") and not is_counter
        yield stored, Curve(tuple(stretches), is_counter, wavers)


def _stretches(series: ServedSeries, stint: Stint) -> Iterator[Stretch]:
    name, (start, end, condition, job) = series.labels["__name__"], stint
    if name.endswith("_timestamp_seconds"):
        moves = name == READ_AT and condition is not Condition.LOST
        yield Stretch(start, end, schedule.seconds(start - 1), rate=moves)
    else:
        yield Stretch(start, end, 0 if series.rate else series.value, series.rate)
    if name in _ACCOUNT and job and end == job.end:
        yield Stretch(end, end + _LINGER, 0 if series.is_counter else series.value)


def _labels(series: ServedSeries, node: int, gpu: int = 0, job: Job | None = None) -> Labels:
    """Move a series to this GPU and job, and label it as the chart's ServiceMonitor does."""
    host = f"node-{node}"
    moved = {"Hostname": host, "hostname": host, "gpu": str(gpu), "device": f"nvidia{gpu}"}
    moved |= {"pci_bus_id": bus_id(gpu)}
    if job:
        pod = f"{job.name}-worker-0-{node}"
        moved |= {"pod": pod, "workload": pod, "namespace": job.namespace}
        moved |= {"job_name": job.name, "job_kind": "JobSet"}
    target = {"job": "nvml-exporter", "service": "nvml-exporter", "endpoint": "metrics"}
    target |= {"instance": f"10.0.{node}.7:9400", "namespace": "monitoring"}
    target |= {"pod": f"nvml-exporter-{node}", "container": "exporter"}
    labels = {
        f"exported_{name}" if name in target else name: moved.get(name, value)
        for name, value in series.labels.items()
    }
    if "UUID" in labels:
        labels["UUID"] = _uuid(node, gpu)
    if job and "job_name" in labels:
        labels["team"] = job.namespace
    if node == 1 and "vbios" in labels:  # so that the fleet has odd ones out
        labels["vbios"] += ".1"
    return labels | target


@cache
def _uuid(node: int, gpu: int) -> str:
    return made_up_uuid(f"{node}/{gpu}")
