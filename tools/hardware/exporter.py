"""Start the exporter that is being checked, and read its fields and its memory."""

import contextlib
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

from exporter.fields.catalog import BY_NAME, OF_GPUS
from exporter.util import libc
from exporter.util.errors import ConfigError
from tools.hardware.agreement import ServedFields
from tools.hardware.notation import Value
from tools.hardware.smi import DeviceKey
from tools.harness.exporter import ExporterProcess, serving
from tools.harness.processes import MIB, ProcessTree, wait_for
from tools.harness.scrape import Scrape

_TIMEOUT_SECONDS = 120.0  # NVML alone may take a minute to start.
_UNAVAILABLE = "nvml_gpu_field_unavailable"

EVERY_FIELD = "".join(f"{field.names[0]}, {field.kind}\n" for field in OF_GPUS)


class MemoryUse(NamedTuple):
    """An exporter's memory in MiB, and its threads. All but the last are a median over workers."""

    private: float
    pss: float
    rss: float
    threads: float
    tree_pss: float


@contextlib.contextmanager
def running(counters: str, flags: Sequence[str]) -> Iterator[ExporterProcess]:
    """Run the exporter during the block, which begins once every GPU has been read."""
    with tempfile.TemporaryDirectory() as directory:
        (file := Path(directory, "counters.csv")).write_text(counters)
        with serving(
            Path(directory),
            ["-f", file, "-n", *flags],
            timeout=_TIMEOUT_SECONDS,
            command=[sys.executable, "-m", "exporter"],
            preexec_fn=libc.die_with_parent,
        ) as exporter:
            next_page(exporter)
            yield exporter


def next_page(exporter: ExporterProcess) -> Scrape:
    """Return the first page on which every GPU that answers has been read since this call."""
    since = time.time()
    return exporter.until(lambda page: _is_fresh(page, since), what="a new reading of every GPU")


def _is_fresh(page: Scrape, since: float) -> bool:
    if page.driver not in ("up", "starting"):
        raise ConfigError(f"the exporter cannot reach NVML: {page.driver}")

    def by_label(name: str) -> dict[str, float]:
        """Key the values by the `gpu` label as text, since a GPU without a number has none."""
        return {labels.get("gpu", ""): value for labels, value in page.select(name)}

    ended = by_label("nvml_gpu_last_success_timestamp_seconds")
    took = by_label("nvml_exporter_read_duration_seconds")
    states = {labels.get("gpu", ""): labels["state"] for labels, _ in page.select("nvml_gpu_state")}
    awaited = (gpu for gpu, state in states.items() if state in ("starting", "ok", "degraded"))
    return bool(states) and all(ended.get(gpu, 0) - took.get(gpu, 0) >= since for gpu in awaited)


def fields_of(page: Scrape) -> dict[DeviceKey, ServedFields]:
    """Return each device's fields. A MIG instance keeps only its own, not those of its GPU."""
    found: dict[DeviceKey, ServedFields] = {}
    for family in (name for name in page.samples if name.startswith(("DCGM_", _UNAVAILABLE))):
        for labels, number in page.select(family):
            if not labels.get("UUID"):
                continue
            device = DeviceKey(labels["UUID"], labels.get("GPU_I_ID") or None)
            served = found.setdefault(device, ServedFields())
            if family == _UNAVAILABLE:
                served.reasons[labels["field"]] = labels["reason"]
            values: dict[str, Value] = {name: text for name, text in labels.items() if text}
            for name, value in (values | {family: float(number)}).items():
                if name in BY_NAME and (BY_NAME[name].per_instance or not device.instance):
                    served.values[name] = value
    return found


def memory_use(exporter: ExporterProcess) -> MemoryUse:
    """Measure the tree once discovery has ended, since that process is there only at the start."""
    try:
        tree = exporter.tree
        wait_for(
            lambda: not tree.descendants("nvml-discovery"), seconds=60, what="discovery to end"
        )
        return _measure(tree)
    except (psutil.Error, OSError) as error:
        raise ConfigError(f"cannot read the exporter's memory: {error}") from error


def _measure(tree: ProcessTree) -> MemoryUse:
    if not (workers := tree.descendants("nvml-gpu")):
        raise ConfigError("the exporter has no worker")
    sizes = [worker.memory_full_info() for worker in workers]
    return MemoryUse(
        private=statistics.median(size.uss for size in sizes) / MIB,
        pss=statistics.median(size.pss for size in sizes) / MIB,
        rss=statistics.median(size.rss for size in sizes) / MIB,
        threads=statistics.median(worker.num_threads() for worker in workers),
        tree_pss=tree.pss_mib(),
    )
