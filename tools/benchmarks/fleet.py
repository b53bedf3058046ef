"""Measure what a fleet costs Prometheus: the series for each GPU, and each shipped query's time.

Run from the checkout, after `tests/e2e/install-servers build/servers`:

    .venv/bin/python -m tools.benchmarks.fleet series
    .venv/bin/python -m tools.benchmarks.fleet queries [NODES] [SECONDS] [SCRAPE_INTERVAL]
"""

import contextlib
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import psutil
import yaml

from exporter.simulator.node import made_up_uuid
from tests.e2e import grafana
from tests.e2e.conftest import Prometheus
from tools.harness import ROOT
from tools.harness.exporter import ExporterProcess, serving
from tools.harness.kubelet import FakeKubelet, pod
from tools.harness.nodes import NodeFile, bus_id
from tools.harness.processes import stopping, wait_for

RULES = ROOT / "helm/nvml-exporter/files/rules.yml"
GPUS, RUNS = 8, 3

RunQuery = Callable[[], object]


@contextlib.contextmanager
def simulating(directory: Path, node: NodeFile | str, *flags: object) -> Iterator[ExporterProcess]:
    with serving(directory, ["-c", 500, "--simulate", node, *flags]) as exporter:
        exporter.settled()
        exporter.readings(4)  # Rates and the workloads' counters need more than one reading.
        yield exporter


def count(directory: Path, title: str, node: NodeFile | str, *flags: object) -> None:
    with simulating(directory, node, *flags) as exporter:
        page = exporter.scrape()
    series = sum(map(len, page.samples.values()))
    own = sum(len(found) for name, found in page.samples.items() if name.startswith("nvml_"))
    print(f"{title}: {series} series, {series / GPUS:.1f} a GPU, {own / GPUS:.1f} of them nvml_*")


def series(directory: Path) -> None:
    node = NodeFile(directory / "node.toml", GPUS)
    for counters in sorted((ROOT / "counters").glob("*.csv")):
        count(directory, counters.name, node, "-f", counters)

    kubelet = FakeKubelet(directory / "kubelet.sock")
    kubelet.start()
    kubernetes = ("-k", "--pod-resources-kubelet-socket", kubelet.path)
    uuids = [made_up_uuid(bus_id(n)) for n in range(GPUS)]
    kubelet.offered = {"nvidia.com/gpu": uuids}
    try:
        kubelet.pods = [pod(f"job-{uuid}", uuid) for uuid in uuids]
        count(directory, "-k, a pod on each GPU", node, *kubernetes)
        kubelet.pods = [pod(f"job-{n}-{uuid}", f"{uuid}::{n}") for uuid in uuids for n in range(4)]
        count(directory, "-k, four pods on each", node, *kubernetes)
        count(directory, "and virtual GPUs", node, *kubernetes, "--kubernetes-virtual-gpus")
    finally:
        kubelet.stop()

    count(directory, "--workloads, a job on each GPU", "demo", "--workloads")
    instances = [{"instance": 7 + n, "slices": 1, "memory_mib": 9984} for n in range(7)]
    for gpu in range(GPUS):
        node.change_gpu(gpu, mig=instances)
    count(directory, "seven MIG instances in each GPU", node)


def shipped(server: Prometheus, seconds: int, interval: int) -> Iterator[tuple[str, str, RunQuery]]:
    """Yield each query's group, its title, and how to run it."""
    for query in grafana.queries():
        chosen = {"instance": "node-0", "job_name": "48213", "workload": "48213"}
        ask = partial(query.ask, server, seconds, 4 * interval, **chosen)
        yield query.board, query.title, ask
    for group in yaml.safe_load(RULES.read_text())["groups"]:
        for rule in group["rules"]:
            ask = partial(server.api, "query", query=rule["expr"])
            yield "rules", rule.get("alert") or rule["record"], ask


def milliseconds(ask: RunQuery) -> float:
    began = time.perf_counter()
    ask()
    return 1000 * (time.perf_counter() - began)


def report(server: Prometheus, seconds: int, interval: int) -> None:
    [(_, gpus)] = server.query("count(nvml_gpu_state)")
    [(_, samples)] = server.query("avg(count_over_time(nvml_driver_up[1d]))")
    stored = server.api("status/tsdb")["headStats"]["numSeries"]
    print(f"{gpus:.0f} GPUs in {stored} series of {samples:.0f} samples")
    print(f"Prometheus {server.api('status/buildinfo')['version']}", end=", ")
    print(f"RSS {psutil.Process(server.process.pid).memory_info().rss / 2**20:.0f} MiB")
    groups: dict[str, list[float]] = {}
    for group, title, ask in shipped(server, seconds, interval):
        groups.setdefault(group, []).append(
            median := statistics.median(milliseconds(ask) for _ in range(RUNS))
        )
        print(f"{median:7.1f} ms  {group}: {title}")
    for group, times in groups.items():
        print(f"{group}: {len(times)} queries, {sum(times):.0f} ms, the slowest {max(times):.0f}")
    print(f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


def queries(directory: Path, nodes: int = 125, seconds: int = 90, interval: int = 1) -> None:
    """Time the queries. One demo node is scraped often under many names, to fill the history."""
    with simulating(directory, "demo", "--workloads") as exporter:
        address = exporter.url.removeprefix("http://")
        names = (f"node-{n}" for n in range(nodes))
        targets = [{"targets": [address], "labels": {"instance": name}} for name in names]
        job = {"job_name": "gpu", "scrape_interval": f"{interval}s", "static_configs": targets}
        settings = {"global": {"evaluation_interval": "30s"}, "rule_files": [str(RULES)]}
        server = Prometheus(directory, [], scrape_configs=[job], **settings)
        with stopping(server.process):
            server.await_ready()
            wait_for(lambda: len(server.query("nvml_driver_up")) == nodes)
            time.sleep(seconds)
            report(server, seconds, interval)


def main(what: str = "", *numbers: str) -> None:
    modes: dict[str, Callable[..., None]] = {"series": series, "queries": queries}
    if what not in modes:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as directory:
        modes[what](Path(directory), *map(int, numbers))


if __name__ == "__main__":
    main(*sys.argv[1:])
