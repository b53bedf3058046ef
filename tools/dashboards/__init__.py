"""The Grafana dashboards, as code. `make dashboards` writes them into the chart."""

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from tools.dashboards import fleet, job, node, workloads
from tools.harness import ROOT

DIRECTORY = ROOT / "helm/nvml-exporter/files/dashboards"


def files() -> dict[str, str]:
    encoder = JSONEncoder(sort_keys=True, indent=2)
    boards = (page.build().build() for page in (fleet, job, node, workloads))
    return {f"{board.uid}.json": encoder.encode(board) + "\n" for board in boards}
