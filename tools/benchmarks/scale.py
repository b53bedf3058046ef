"""Measure how time and memory grow with ten times the GPUs, and with MIG and pods."""

import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from exporter.fields.plan import shipped
from tests.api_server import NODE, ApiServer
from tools.benchmarks import measures
from tools.benchmarks.servers import CLibraryNode

INTERVAL = 1.0


class NodeSize(NamedTuple):
    """The size of a node that is measured."""

    gpus: int
    instances: int = 0  # Each GPU has this many MIG instances.
    pods: int = 0  # The pods share the instances.
    every_feature: bool = False


SIZES = {
    "8 GPUs": NodeSize(8),
    "80 GPUs": NodeSize(80),
    "7 MIG instances, 50 pods": NodeSize(1, 7, 50),
    "56 MIG instances, 500 pods": NodeSize(8, 7, 500),
    "16 GPUs in 112 instances, every feature": NodeSize(16, 7, 112, every_feature=True),
}


def every_feature(directory: Path) -> list[object]:
    """The engine is absent, so only its client's code is counted."""
    (web := directory / "web.yaml").write_text("rate_limit: {burst: 1000, interval: 1ms}")
    return [
        *("-f", shipped("fleet-health.csv"), "--compat", "both", "--estimate-profiling"),
        *("--kubernetes-enable-pod-labels", "--kubernetes-enable-dra", "--team-label", "team"),
        *("--node-conditions", "on", "--state-dir", directory / "state", "--web-config-file", web),
        *("-r", directory / "engine"),
    ]


def column(size: NodeSize) -> dict[str, str]:
    flags: list[object] = ["-k", "--kubernetes-virtual-gpus"] if size.pods else []
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        node = CLibraryNode.build(Path(directory, "node"), size.gpus, size.instances)
        stack.callback((api := ApiServer(Path(directory))).stop)
        flags += every_feature(Path(directory)) if size.every_feature else []
        env = api.environment | {"NODE_NAME": NODE}
        with node.kubelet(size.pods), node.nvml_exporter(INTERVAL, flags, env) as server:
            first = server.await_lines("DCGM_FI_DEV_GPU_TEMP{", size.pods or size.gpus)
            time.sleep(5)
            runs = (
                measures.cpu_ms_a_collection(server, interval=INTERVAL, collections=10)[0]
                for _ in range(3)
            )
            cpu, series, memory = (
                statistics.median(runs),
                measures.series(server),
                server.tree.pss_mib(),
            )
    return {
        "Series": f"{series:,}",
        "Start to first values, s": f"{first:.2f}",
        "CPU a collection with one scrape, ms": f"{cpu:.1f}",
        "Memory (PSS), MiB": f"{memory:,.0f}",
    }


def main() -> None:
    print(measures.table({title: column(size) for title, size in SIZES.items()}))


if __name__ == "__main__":
    main()
