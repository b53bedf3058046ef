"""Find out what each kind of work reads as. Only a spinning kernel may count as stalled."""

from collections import Counter
from typing import NamedTuple

from exporter.util.errors import ConfigError
from tools.hardware.exporter import next_page
from tools.hardware.load import GpuLoad
from tools.harness.exporter import ExporterProcess
from tools.harness.scrape import Scrape

SPINNING = "a spinning kernel"
KINDS = ("tensor work", "memory-bound work", "work without tensor cores", SPINNING)  # as in job.py
SHOWN = {
    "Utilisation": "DCGM_FI_DEV_GPU_UTIL_RATIO",
    "Memory activity": "DCGM_FI_DEV_MEMORY_UTIL_RATIO",
    "SM": "DCGM_FI_PROF_SM_ACTIVE",
    "Tensor": "DCGM_FI_PROF_PIPE_TENSOR_ACTIVE",
    "DRAM": "DCGM_FI_PROF_DRAM_ACTIVE",
    "Watts": "DCGM_FI_DEV_POWER_USAGE",
}
COUNTERS = "".join(f"{name}, gauge\n" for name in SHOWN.values())

_READINGS = 3


class WorkSeen(NamedTuple):
    """One kind of work on one GPU."""

    kind: str
    gpu: int
    values: list[float | None]  # in the order of SHOWN
    stalled_share: float

    @property
    def is_finding(self) -> bool:
        return self.stalled_share < 0.5 if self.kind == SPINNING else self.stalled_share > 0


def measure(job: GpuLoad, exporter: ExporterProcess) -> list[WorkSeen]:
    found: list[WorkSeen] = []
    for kind in KINDS:
        if found:
            job.move_on()
        next_page(exporter)  # This period has both kinds in it.
        first, *_, last = (next_page(exporter) for _ in range(_READINGS + 1))
        held, stalled = (
            _milliseconds(last, name) - _milliseconds(first, name) for name in ("gpu", "stalled")
        )
        if not held:
            raise ConfigError(
                "the load's process was not seen; run this in the host's PID namespace"
            )
        for gpu in sorted(held):
            values = [last.by_gpu(name).get(gpu) for name in SHOWN.values()]
            found.append(WorkSeen(kind, gpu, values, stalled[gpu] / held[gpu]))
    return found


def _milliseconds(page: Scrape, name: str) -> Counter[int]:
    """Return the sum for all the workloads on each GPU."""
    total = Counter[int]()
    for labels, value in page.select(f"nvml_workload_{name}_seconds_total"):
        total[int(labels["gpu"])] += round(1000 * value)
    return total
