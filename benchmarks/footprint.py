"""Time to the first values, and memory of the whole process tree, over the tests' C library.

Run from the checkout: .venv/bin/python -m benchmarks.footprint [GPUS] [FLAGS...]
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.c_library import CLibrary
from tests.harness import Exporter, wait_for

RUNS = 5


def measure(library, gpus, flags):
    began = time.monotonic()
    exporter = Exporter(library.directory / "log", ["-a", "127.0.0.1:0", *flags], library.env(gpus))
    try:
        exporter.await_port()
        while exporter.get("/metrics").body.count(b"\nDCGM_FI_DEV_GPU_TEMP{") < gpus:
            time.sleep(0.01)
        seconds = time.monotonic() - began
        exporter.settled()
        wait_for(lambda: not exporter.children("nvml-discovery"))
        tree = [psutil.Process(exporter.process.pid), *exporter.children()]
        return seconds, sum(process.memory_full_info().pss for process in tree) / 2**20
    finally:
        exporter.stop()


def main(gpus="8", *flags):
    with tempfile.TemporaryDirectory() as directory:
        library = CLibrary(Path(directory, "driver")).build()
        runs = [measure(library, int(gpus), flags) for _ in range(RUNS)]
    for title, values in zip(("first values, s", "PSS, MiB"), zip(*runs, strict=True), strict=True):
        print(f"{title}: median {statistics.median(values):.2f}, worst {max(values):.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
