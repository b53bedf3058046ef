"""What Grafana would ask Prometheus, read from the shipped JSON."""

import json
import re
import time
from typing import NamedTuple

from tests.harness import ROOT

DASHBOARDS = ROOT / "helm/nvml-exporter/files/dashboards"


class Query(NamedTuple):
    board: str
    title: str
    expression: str
    points: int = 0  # of a range query
    labels: tuple[str, ...] = ()  # that its legend or its table's columns name
    pattern: str = ""  # a variable's

    def ask(self, server, seconds, window, until=None, **chosen):
        """Over the `seconds` before `until`, or now. Variables that are not `chosen` are at All."""
        now = until or time.time()
        values = dict.fromkeys(("gpu", "namespace", "workload", "nodes"), ".*")
        values |= {"__rate_interval": f"{window}s"} | chosen
        values |= {"__range": f"{seconds}s", "__range_s": str(seconds)}
        query = re.sub(r"\$([a-z_]+)", lambda name: values[name[1]], self.expression)
        if not self.points:
            return server.api("query", query=query, time=until or "")["result"]
        step = round(seconds / self.points, 3)
        found = server.api("query_range", query=query, start=now - seconds, end=now, step=step)
        return found["result"]

    def choices(self, found):
        """A variable's matches in the lines that query_result() makes of these series."""
        pattern = self.pattern.strip("/").replace("(?<", "(?P<")
        pairs = (sorted(series["metric"].items()) for series in found)
        lines = (", ".join(f'{name}="{value}"' for name, value in labels) for labels in pairs)
        return {re.search(pattern, line).groups() for line in lines}


def queries():
    for path in sorted(DASHBOARDS.glob("*.json")):
        content, board = json.loads(path.read_text()), path.stem.removeprefix("nvml-")
        for variable in content["templating"]["list"]:
            if variable["type"] == "query":
                expression = re.fullmatch(r"query_result\((.*)\)", variable["query"])[1]
                yield Query(board, f"${variable['name']}", expression, pattern=variable["regex"])
        for panel in content["panels"]:
            columns = [
                name
                for step in panel.get("transformations", [])
                for name in step["options"].get("indexByName", [])
                if not name.startswith("Value")
            ]
            for target in panel.get("targets", []):
                legend = re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))
                points = panel["maxDataPoints"] if target["range"] else 0
                yield Query(board, panel["title"], target["expr"], points, (*columns, *legend))
                columns = []  # the first query makes the rows, and the others add values
