"""Measure this exporter, nvitop-exporter and nginx on eight GPUs of the C stand-in for NVML."""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tools.benchmarks import measures
from tools.benchmarks.servers import CLibraryNode, MeasuredServer, nginx

GPUS, RUNS, CPU_RUNS = 8, 5, 3
OURS, PEER = "nvml-exporter", "nvitop-exporter"
USUAL_INTERVAL, SHORT_INTERVAL, NEVER = 30.0, 1.0, 3600.0
WARM_UP, WHOLE_CYCLE = 45, 120  # collections; in two minutes all of our timers fire

_work = partial(measures.cpu_ms_a_collection, interval=SHORT_INTERVAL)


class MeasuredExporter(NamedTuple):
    """How to start an exporter with an interval, and how its temperature lines begin."""

    start: Callable[[float], AbstractContextManager[MeasuredServer]]
    temperature: str

    def first_values(self) -> float:
        with self.start(USUAL_INTERVAL) as server:
            return server.await_lines(self.temperature, GPUS)

    @contextmanager
    def settled(self, interval: float) -> Iterator[MeasuredServer]:
        with self.start(interval) as server:
            server.await_lines(self.temperature, GPUS)
            time.sleep(2)  # Rates need a second sample.
            yield server

    def memory(self) -> str:
        """It runs alone for this, since PSS divides each page among the processes that use it."""
        with self.settled(SHORT_INTERVAL) as server:
            _work(server, collections=WARM_UP)
            return f"{server.tree.pss_mib():.0f}"


class CpuCost(NamedTuple):
    """What one collection and one scrape cost."""

    ms: float
    us_a_series: float


def median_and_range(measure: Callable[[], float], form: str, runs: int = RUNS) -> str:
    return summary([measure() for _ in range(runs)], form)


def summary(values: list[float], form: str) -> str:
    if len(values) == 1:
        return f"{values[0]:{form}}"
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def column(exporter: MeasuredExporter) -> dict[str, str]:
    exporter.first_values()  # This one does not count, because it also writes bytecode.
    found = {"Start to first values, s": median_and_range(exporter.first_values, ".2f")}
    with exporter.settled(USUAL_INTERVAL) as server:
        found["Series"] = str(measures.series(server))
        with exporter.settled(NEVER) as idle_server:
            idle, whole = measures.millicores(idle_server, server)
        found["CPU between collections, millicores"] = f"{idle:.2f}"
        found["The same with one every 30 s"] = f"{whole:.2f}"
        found["Scrapes a second"] = median_and_range(
            partial(measures.scrapes_a_second, server), ",.0f", 3
        )
    found["Memory (PSS), MiB"] = exporter.memory()
    return found


def cpu_costs(*exporters: MeasuredExporter) -> list[CpuCost]:
    """They run at once, because the machine's speed drifts by more than they differ."""
    with ExitStack() as stack:
        servers = [stack.enter_context(each.settled(SHORT_INTERVAL)) for each in exporters]
        _work(*servers, collections=WARM_UP)
        spent = _work(*servers, collections=WHOLE_CYCLE)
        series = map(measures.series, servers)
        return [CpuCost(ms, 1000 * ms / count) for ms, count in zip(spent, series, strict=True)]


def cpu_cells(costs: Sequence[CpuCost]) -> dict[str, str]:
    return {
        "CPU a collection with one scrape, ms": summary([cost.ms for cost in costs], ".1f"),
        "CPU a series, µs": summary([cost.us_a_series for cost in costs], ".1f"),
    }


def against_peer(runs: list[list[CpuCost]]) -> str:
    return summary([ours.us_a_series / peers.us_a_series for ours, peers in runs], ".2f")


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        node = CLibraryNode.build(Path(directory, "node"), GPUS)
        nvml_exporter = MeasuredExporter(node.nvml_exporter, "DCGM_FI_DEV_GPU_TEMP{")
        peer = MeasuredExporter(node.nvitop_exporter, "gpu_temperature_C{")

        def flagged(*flags: object) -> MeasuredExporter:
            return nvml_exporter._replace(start=partial(node.nvml_exporter, flags=flags))

        columns = {OURS: column(nvml_exporter), PEER: column(peer)}
        for flags in (["--trim-memory"], ["-k"], ["-k", "--trim-memory"]):
            with node.kubelet(pods=GPUS):
                columns[OURS][f"Memory with `{' '.join(flags)}`, MiB"] = flagged(*flags).memory()
        runs = [cpu_costs(nvml_exporter, peer) for _ in range(CPU_RUNS)]
        for name, costs in zip((OURS, PEER), zip(*runs, strict=True), strict=True):
            columns[name] |= cpu_cells(costs)
        columns[OURS]["CPU a series, as a multiple of the peer's"] = against_peer(runs)
        remembering = flagged("--state-dir", Path(directory, "state"))
        columns[OURS]["That multiple with `--state-dir`"] = against_peer(
            [cpu_costs(remembering, peer)]
        )
        with nvml_exporter.settled(USUAL_INTERVAL) as server:
            page = server.scrape()
        with nginx(Path(directory), page) as server:
            server.await_lines(nvml_exporter.temperature, GPUS)
            rate = median_and_range(partial(measures.scrapes_a_second, server), ",.0f", 3)
            columns["nginx, our bytes"] = {"Scrapes a second": rate}
    print(measures.table(columns))


if __name__ == "__main__":
    main()
