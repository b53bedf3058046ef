"""A child that reads one GPU as a worker does, and prints the time of every call as JSON."""

import json
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import pynvml

from exporter.fields.catalog import OF_GPUS, PER_INSTANCE
from exporter.model.sources import BUSIEST_SAMPLE, PROCESS_USE, PROCESSES, Own
from exporter.nvml import library
from exporter.nvml.reader import Reader
from exporter.nvml.timeline import Timeline
from exporter.worker_main import choose_driver
from exporter.workers.protocol import LibraryChoice, Progress, Query

WHOLE_READING = "One reading of every field"


class _Timed:
    """A library whose every call is timed."""

    def __init__(self, loaded: Any, seconds: dict[str, list[float]]) -> None:
        self._loaded, self._seconds = loaded, seconds

    def __getattr__(self, name: str) -> Callable[..., int]:
        function = getattr(self._loaded, name)

        def timed(*args: Any) -> int:
            began = time.perf_counter()
            code: int = function(*args)
            took = time.perf_counter() - began
            self._seconds[name].append(took)
            return code

        return timed


def _query(peers: dict[int, str]) -> Query:
    fields = (field.source for field in OF_GPUS)
    sources = dict.fromkeys((*fields, Own.LINKS, PROCESSES, PROCESS_USE, BUSIEST_SAMPLE))
    return Query(tuple(sources), tuple(PER_INSTANCE), peers)


def main(
    gpu: int, bus_ids: list[str], readings: int, interval: float, node: str | None, page: str
) -> None:
    seconds: dict[str, list[float]] = defaultdict(list)
    progress = Progress.map(os.open(page, os.O_RDWR))
    driver = choose_driver(LibraryChoice(node=node, epoch=time.monotonic()))
    progress.enter(b"dlopen")
    library.install(_Timed(driver.load(), seconds), progress)
    pynvml.nvmlInit()
    reader = Reader(pynvml.nvmlDeviceGetHandleByPciBusId(bus_ids[gpu]), timeline := Timeline())
    uuid = pynvml.nvmlDeviceGetUUID(reader.handle)
    query = _query({number: bus_id for number, bus_id in enumerate(bus_ids) if number != gpu})
    for count in range(readings):
        time.sleep(interval if count else 0)
        list(reader.xids.poll())
        began = time.perf_counter()
        timeline.begin()
        reader.read(query, uuid, reprobe=False)
        seconds[WHOLE_READING].append(time.perf_counter() - began)
    reader.close()
    pynvml.nvmlShutdown()
    print(json.dumps(seconds))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
