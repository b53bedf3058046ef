"""What this process and its children cost."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

_PSS = re.compile(r"^Pss:\s+(\d+) kB", re.MULTILINE)
_CPU_TIMES = slice(11, 15)  # of /proc/PID/stat after the name: its own, and its reaped children's


class Usage(NamedTuple):
    cpu_seconds: float
    memory_bytes: int | None  # PSS, which counts a shared page once; None if the kernel lacks it
    processes: int


def measure(children: Iterable[int], earlier: Usage | None) -> Usage:
    """May block on a stuck child, so keep it off the event loop."""
    # Ourselves first: a child reaped meanwhile is then missed once, never counted twice.
    found = list(filter(None, map(_one, ("self", *map(str, children)))))
    sizes = [usage.memory_bytes for usage in found if usage.memory_bytes is not None]
    cpu_seconds = round(sum(usage.cpu_seconds for usage in found), 2)
    return Usage(
        max(cpu_seconds, earlier.cpu_seconds if earlier else 0.0),
        sum(sizes) if sizes else None,
        len(found),
    )


def _one(pid: str) -> Usage | None:
    try:
        stat = Path("/proc", pid, "stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    try:
        pss = _PSS.search(Path("/proc", pid, "smaps_rollup").read_text())
    except OSError:
        pss = None
    ticks = sum(map(int, stat[_CPU_TIMES]))
    return Usage(ticks / os.sysconf("SC_CLK_TCK"), int(pss[1]) * 1024 if pss else None, 1)
