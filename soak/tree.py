"""The exporter's processes. They share a session, so even an orphan is found."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import psutil

TEMPLATE = "nvml-template"


class Footprint(NamedTuple):
    memory: int  # bytes that no file backs, which unlike PSS do not move with the neighbours
    descriptors: int


class Tree:
    def __init__(self, root: int) -> None:
        self.root = psutil.Process(root)

    def members(self) -> Iterator[tuple[psutil.Process, str]]:
        """Each with its name; the root's is `exporter`."""
        for pid in psutil.pids():
            with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError):
                if os.getsid(pid) == self.root.pid:
                    process = psutil.Process(pid)
                    name = "exporter" if pid == self.root.pid else process.name()
                    zombie = process.status() == psutil.STATUS_ZOMBIE
                    yield process, f"{name} (a zombie)" if zombie else name

    def find(self, name: str) -> psutil.Process | None:
        """The oldest: a child has the template's name until it knows its job."""
        named = (process for process, its in self.members() if its == name)
        return min(named, key=lambda process: process.create_time(), default=None)

    def signal_all(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.root.pid, number)

    def strays(self, gpus: range) -> list[str]:
        """All but the exporter, one template and one worker a GPU."""
        expected = Counter(["exporter", TEMPLATE, *map(worker_name, gpus)])
        return sorted((Counter(name for _, name in self.members()) - expected).elements())

    def footprints(self) -> dict[tuple[str, int], Footprint]:
        return {(name, process.pid): _footprint(process) for process, name in self.members()}


def worker_name(gpu: int) -> str:
    return f"nvml-gpu{gpu}"


def _footprint(process: psutil.Process) -> Footprint:
    memory = process.memory_info()
    return Footprint(memory.rss - memory.shared, process.num_fds())
