"""What a real exporter serves of a GPU in each condition, and of its node."""

import contextlib
import enum
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TypeAlias

from exporter.simulator.node import made_up_uuid
from tools.harness.exporter import ExporterProcess, serving
from tools.harness.kubelet import FakeKubelet, pod
from tools.harness.nodes import NodeFile, bus_id
from tools.harness.scrape import Labels, Scrape

GPUS = 8
UUIDS = [made_up_uuid(bus_id(gpu)) for gpu in range(GPUS)]
READ_AT = "nvml_gpu_last_success_timestamp_seconds"


class Condition(enum.IntEnum):
    """How a GPU is. The value is the number of the simulated GPU that is so."""

    WORKING = 0
    FREE = 1
    IDLE = 2
    STALLED = 3
    SLOW = 4
    SICK = 5
    LOST = 6


class ServedSeries(NamedTuple):
    """A series, with its value or, for a counter that moves, its growth in a second."""

    labels: Labels  # with `__name__`
    value: float
    rate: float
    is_counter: bool


Template: TypeAlias = dict[Condition | None, list[ServedSeries]]  # None has the node's own series.


@contextlib.contextmanager
def simulating(directory: Path, node: NodeFile | str, *flags: object) -> Iterator[ExporterProcess]:
    with serving(directory, ["-c", 500, "--simulate", node, *flags]) as exporter:
        exporter.settled()
        exporter.readings(4)  # Rates and the workloads' counters need more than one reading.
        yield exporter


@contextlib.contextmanager
def kubernetes(directory: Path, pods: list[bytes]) -> Iterator[tuple[object, ...]]:
    """Run a kubelet that has these pods, and yield the flags that make an exporter ask it."""
    kubelet = FakeKubelet(directory / "kubelet.sock")
    kubelet.offered, kubelet.pods = {"nvidia.com/gpu": UUIDS}, pods
    kubelet.start()
    try:
        yield "-k", "--pod-resources-kubelet-socket", kubelet.path
    finally:
        kubelet.stop()


def scrape(directory: Path) -> Template:
    node = NodeFile(directory / "node.toml", GPUS)
    node.change_gpu(Condition.FREE, load=0.0)
    node.change_gpu(Condition.IDLE, load=0.0)
    node.change_gpu(Condition.SLOW, answers={"EnforcedPowerLimit": 400_000})
    pods = [pod(f"job-{gpu}", uuid) for gpu, uuid in enumerate(UUIDS) if gpu != Condition.FREE]
    with kubernetes(directory, pods) as flags, simulating(directory, node, *flags) as exporter:
        node.set_faults(
            {"kind": "stall", "gpu": Condition.STALLED.value},
            {"kind": "xid", "gpu": Condition.SICK.value, "xid": 62},
            {"kind": "lost", "gpu": Condition.LOST.value},
        )
        exporter.until(_shows_every_condition, what="a GPU in each condition")
        before, after = exporter.readings(2), exporter.readings(10)
    return _compare(before, after)


def _shows_every_condition(page: Scrape) -> bool:
    return all(
        page.value(name, gpu=condition.value, **labels)
        for condition, name, labels in (
            (Condition.STALLED, "nvml_workload_stalled_seconds_total", {}),
            (Condition.SLOW, "nvml_gpu_slow", {}),
            (Condition.SICK, "nvml_gpu_health", {"check": "xid"}),
            (Condition.LOST, "nvml_gpu_state", {"state": "lost"}),
        )
    )


def _compare(before: Scrape, after: Scrape) -> Template:
    began, ended = before.by_gpu(READ_AT), after.by_gpu(READ_AT)
    template: Template = defaultdict(list)
    for name, samples in after.samples.items():
        is_counter = after.types[name] == "counter"
        for labels, value in samples:
            gpu = int(labels.get("gpu", Condition.WORKING))
            if gpu >= len(Condition):
                continue
            # A lost GPU is not read, and its account moves with the clock.
            seconds = ended[gpu] - began[gpu] or ended[0] - began[0]
            growth = value - (before.value(name, **labels) or 0) if is_counter else 0
            series = ServedSeries(
                labels | {"__name__": name}, value, round(growth / seconds, 2), is_counter
            )
            template[Condition(gpu) if "gpu" in labels else None].append(series)
    return template
