"""One scrape: when it was made, and what it says of each GPU."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tools.harness.processes import MIB
from tools.harness.scrape import Scrape
from tools.soak import values

_NOISE = ("UUID", "pci_bus_id", "device", "modelName", "Hostname", "hostname")


class Sample(NamedTuple):
    """One series of a page."""

    name: str
    labels: dict[str, str]
    value: float

    @property
    def device(self) -> values.GpuInstance:
        return values.GpuInstance(int(self.labels["gpu"]), int(self.labels.get("GPU_I_ID", 0)))

    def __str__(self) -> str:
        shown = (f"{name}={text}" for name, text in self.labels.items() if name not in _NOISE)
        return f"{self.name}{{{','.join(shown)}}} {self.value}"


class TimedScrape(Scrape):
    """A page, its samples by GPU, and the monotonic times of its request and its response.

    It is `starved` if the machine has just been too busy for the exporter to meet its time limits.
    `energy_starts` has each GPU's energy counter as of the simulator's start.
    """

    def __init__(
        self,
        text: str,
        sent: float,
        received: float,
        energy_starts: Sequence[int],
        *,
        starved: bool = False,
    ) -> None:
        super().__init__(text)
        self._energy_starts = tuple(energy_starts)
        self.sent, self.received, self.starved = sent, received, starved
        self.all = [Sample(name, *each) for name, found in self.samples.items() for each in found]
        self._of: dict[tuple[str | None, str], list[Sample]] = defaultdict(list)
        for sample in self.all:
            self._of[sample.labels.get("gpu"), sample.name].append(sample)

    def of(self, gpu: int, name: str) -> list[Sample]:
        return self._of.get((str(gpu), name), [])

    def state(self, gpu: int) -> str | None:
        return next((each.labels["state"] for each in self.of(gpu, "nvml_gpu_state")), None)

    def uuid(self, gpu: int) -> str:
        return next((each.labels.get("UUID", "") for each in self.of(gpu, "nvml_gpu_state")), "")

    def actions(self, gpu: int) -> dict[str, str]:
        """Return the action for each reason."""
        found = self.of(gpu, "nvml_gpu_action")
        return {each.labels["reason"]: each.labels["action"] for each in found}

    def level(self, gpu: int, check: str) -> float:
        found = self.of(gpu, "nvml_gpu_health")
        return next((each.value for each in found if each.labels["check"] == check), 0)

    def restarts(self, gpu: int) -> float:
        return sum(each.value for each in self.of(gpu, "nvml_exporter_worker_restarts_total"))

    def missing(self, gpu: int) -> list[str]:
        return [name for name in values.ALWAYS if not self.of(gpu, name)]

    def is_complete(self, gpu: int) -> bool:
        return self.driver == "up" and self.state(gpu) == "ok" and not self.missing(gpu)

    def pods(self, gpu: int) -> set[str | None]:
        return {each.labels.get("pod") or None for each in self.of(gpu, values.TEMP)}

    def clocks(self, gpu: int) -> Iterator[float]:
        """Yield when this GPU's values were read, in seconds since the simulator started."""
        for name in values.CLOCKS:
            yield from map(self.seconds_shown, self.of(gpu, name))

    @property
    def engine_up(self) -> float | None:
        found = (each for each in self.all if each.name == "nvml_exporter_source_up")
        return next((each.value for each in found if each.labels["source"] == "dcgm"), None)

    def engine_clocks(self, gpu: int) -> list[float]:
        """Return in which tick the engine measured this GPU, in seconds of its own clock."""
        found = self.of(gpu, values.ENGINE_CLOCK)
        return [each.value / MIB * values.ENGINE_TICK_SECONDS for each in found]

    def seconds_shown(self, clock: Sample) -> float:
        gpu = clock.device.gpu
        if clock.name == values.ENERGY:
            return (clock.value - self._energy_starts[gpu]) / values.milliwatts(gpu)
        return (clock.value - values.clock_start(gpu)) / 1000
