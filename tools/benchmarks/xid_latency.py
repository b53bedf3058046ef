"""Measure the time from a critical Xid to /metrics and to a node condition, at a 30 s interval."""

import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from exporter.conditions.rules import RESET
from tests.api_server import NODE, ApiServer
from tools.harness.exporter import ExporterProcess, serving
from tools.harness.nodes import CLibrary, pci_address
from tools.harness.processes import wait_for

GPUS = 8
# Each trial ends on a poll, so the next falls this far into the cycle. No pause is the worst case.
PAUSES = (0.0, 0.0, 0.2, 0.4, 0.6, 0.8, 1.0, 1.2)


def delay(trial: int, cause: Callable[[], None], is_known: Callable[[], bool]) -> float:
    time.sleep(PAUSES[trial])
    began = time.monotonic()
    cause()
    while not is_known():
        time.sleep(0.01)
    return time.monotonic() - began


def fails(exporter: ExporterProcess, gpu: int) -> bool:
    return exporter.scrape().value("nvml_gpu_health", gpu=gpu, check="xid") == 2


def to_condition(library: CLibrary, trial: int, cause: Callable[[int], None]) -> float:
    """Each trial has an exporter of its own, since only the node's first fault sets a condition."""
    api, log = ApiServer(library.directory), library.directory / "kmsg"
    log.write_text("")

    def status() -> str | None:
        return api.conditions.get(RESET, {}).get("status")  # type: ignore[no-any-return]

    env = library.env(GPUS) | api.environment | {"NODE_NAME": NODE}
    try:
        with serving(library.directory, ["--kmsg", log, "--node-conditions=on"], env):
            wait_for(lambda: status() == "False")
            return delay(trial, partial(cause, 0), lambda: status() == "True")
    finally:
        api.stop()


def show(title: str, delays: list[float]) -> None:
    print(f"{title}, s: median {statistics.median(delays):.2f}, worst {max(delays):.2f}")


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        library = CLibrary(Path(directory, "driver")).build()
        (log := library.directory / "kmsg").touch()

        def line(gpu: int) -> None:
            with log.open("a") as file:
                file.write(f"NVRM: Xid (PCI:{pci_address(gpu)[:-2]}): 119, pid=1\n")

        def event(gpu: int) -> None:
            library.set(f"{gpu}.xid", 119)

        for source, cause in {"event": event, "kernel log": line}.items():
            log.write_text("")
            with serving(library.directory, ["--kmsg", log], library.env(GPUS)) as exporter:
                exporter.settled()
                delays = [
                    delay(gpu, partial(cause, gpu), partial(fails, exporter, gpu))
                    for gpu in range(GPUS)
                ]
            show(f"{source} to /metrics", delays)
            show(f"{source} to a condition", [to_condition(library, n, cause) for n in range(GPUS)])


if __name__ == "__main__":
    main()
