"""Count the series that a node of eight GPUs serves, in each of the usual setups."""

from collections.abc import Iterator
from pathlib import Path

from tools import markdown
from tools.benchmarks.fleet.template import GPUS, UUIDS, kubernetes, simulating
from tools.harness import ROOT
from tools.harness.kubelet import pod
from tools.harness.nodes import NodeFile


def report(directory: Path) -> None:
    print(markdown.table(["", "Series", "For each GPU", "Of them `nvml_*`"], _rows(directory)))


def _rows(directory: Path) -> Iterator[list[str]]:
    def count(title: str, node: NodeFile | str, *flags: object) -> list[str]:
        with simulating(directory, node, *flags) as exporter:
            counts = {name: len(found) for name, found in exporter.scrape().samples.items()}
        series = sum(counts.values())
        own = sum(n for name, n in counts.items() if name.startswith("nvml_"))
        return [title, str(series), f"{series / GPUS:.1f}", f"{own / GPUS:.1f}"]

    node = NodeFile(directory / "node.toml", GPUS)
    for counters in sorted((ROOT / "counters").glob("*.csv")):
        yield count(f"`{counters.name}`", node, "-f", counters)
    for release in ("4.8", "4.9", "both"):
        yield count(f"`--compat {release}`", node, "--compat", release)

    with kubernetes(directory, [pod(f"job-{uuid}", uuid) for uuid in UUIDS]) as flags:
        yield count("`-k`, a pod on each GPU", node, *flags)
        yield count("The same, and `--compat both`", node, *flags, "--compat", "both")
    sharing = [pod(f"job-{n}-{uuid}", f"{uuid}::{n}") for uuid in UUIDS for n in range(4)]
    with kubernetes(directory, sharing) as flags:
        yield count("`-k`, four pods on each", node, *flags)
        virtual = "--kubernetes-virtual-gpus"
        yield count(f"The same, and `{virtual}`", node, *flags, virtual)

    yield count("`--workloads`, a job on each GPU", "demo", "--workloads")
    instances = [{"instance": 7 + n, "slices": 1, "memory_mib": 9984} for n in range(7)]
    for gpu in range(GPUS):
        node.change_gpu(gpu, mig=instances)
    yield count("Seven MIG instances in each GPU", node)
