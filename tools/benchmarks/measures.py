"""Measure a server that has already settled."""

import re
import subprocess
import time
from collections.abc import Mapping, Sequence

from tools import markdown
from tools.benchmarks.servers import MeasuredServer


def series(server: MeasuredServer) -> int:
    return sum(not line.startswith(b"#") for line in server.scrape().splitlines())


def scrapes_a_second(server: MeasuredServer, seconds: int = 5) -> float:
    wrk = ["wrk", "-t1", "-c4", f"-d{seconds}s", "-H", "Accept-Encoding: gzip", server.url]
    report = subprocess.run(wrk, check=True, capture_output=True, text=True).stdout
    rate = re.search(r"Requests/sec:\s+([\d.]+)", report)
    if not rate or re.search("Non-2xx|Socket errors", report):
        raise RuntimeError(f"some scrapes failed:\n{report}")
    return float(rate[1])


def cpu_ms_a_collection(*servers: MeasuredServer, interval: float, collections: int) -> list[float]:
    """Return all the CPU time that each server's tree spends in one interval with one scrape."""
    began, before = time.monotonic(), [server.tree.cpu_seconds() for server in servers]
    for scrapes, server in enumerate(servers * collections, start=1):
        server.scrape()
        time.sleep(max(0.0, began + scrapes * interval / len(servers) - time.monotonic()))
    return [1000 * seconds / collections for seconds in _spent(servers, before)]


def millicores(*servers: MeasuredServer) -> list[float]:
    """Return each server's CPU use without scrapes. In two minutes all of our timers fire."""
    time.sleep(65)
    began, before = time.monotonic(), [server.tree.cpu_seconds() for server in servers]
    time.sleep(120)
    return [1000 * seconds / (time.monotonic() - began) for seconds in _spent(servers, before)]


def _spent(servers: Sequence[MeasuredServer], before: Sequence[float]) -> list[float]:
    return [server.tree.cpu_seconds() - then for server, then in zip(servers, before, strict=True)]


def table(columns: Mapping[str, Mapping[str, str]]) -> str:
    """Return a Markdown table. Each column maps row titles to cells."""
    titles = dict.fromkeys(title for cells in columns.values() for title in cells)
    rows = ([title, *(cells.get(title, "") for cells in columns.values())] for title in titles)
    return markdown.table(["", *columns], rows)
