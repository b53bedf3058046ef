"""Whether time and memory grow faster than the series do: ten times the GPUs, and MIG with pods."""

import statistics
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks import measures
from benchmarks.servers import Node
from tests.kubelet import Kubelet, pod

INTERVAL = 1.0


class Size(NamedTuple):
    gpus: int
    instances: int = 0  # on each GPU
    pods: int = 0  # which share the instances


SIZES = {
    "8 GPUs": Size(8),
    "80 GPUs": Size(80),
    "7 MIG instances, 50 pods": Size(1, 7, 50),
    "56 MIG instances, 500 pods": Size(8, 7, 500),
}


def pods(size: Size) -> list[bytes]:
    devices = [
        f"MIG-c0ffee00-{instance + 1:04}-4000-8000-{gpu:012}"
        for gpu in range(size.gpus)
        for instance in range(size.instances)
    ]
    shares = (divmod(number, len(devices)) for number in range(size.pods))
    return [pod(f"job-{at}-{replica}", f"{devices[at]}::{replica}") for replica, at in shares]


def column(size: Size) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as directory:
        node = Node.build(Path(directory, "node"), size.gpus, size.instances)
        kubelet = Kubelet(node.kubelet_socket)
        kubelet.pods = pods(size)
        kubelet.start()
        try:
            flags = ["-k", "--kubernetes-virtual-gpus"] if size.pods else []
            with node.ours(INTERVAL, flags) as server:
                first = server.await_lines("DCGM_FI_DEV_GPU_TEMP{", size.pods or size.gpus)
                time.sleep(5)
                series, memory = measures.series(server), server.pss_mib()
                runs = (measures.cpu_ms_a_collection(server, INTERVAL, 5) for _ in range(3))
                cpu = statistics.median(runs)
                return {
                    "Series": f"{series:,}",
                    "Start to first values, s": f"{first:.2f}",
                    "CPU a collection with one scrape, ms": f"{cpu:.1f}",
                    "The same for 1,000 series, ms": f"{1000 * cpu / series:.1f}",
                    "Memory (PSS), MiB": f"{memory:.0f}",
                }
        finally:
            kubelet.stop()


def main() -> None:
    print(measures.table({title: column(size) for title, size in SIZES.items()}))


if __name__ == "__main__":
    main()
