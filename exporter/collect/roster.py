"""Which GPUs there are. Each is keyed by its PCI address, and keeps its number for good."""

from collections.abc import Iterator

from exporter.collect.gpu import Gpu
from exporter.collect.snapshot import State
from exporter.collect.timing import Timing
from exporter.fields.devices import Devices
from exporter.host.pci import PciGpu
from exporter.nvml.messages import Discovered

# Looking one of these up could stall or crash discovery, or says nothing of its place.
_UNSAFE_TO_TOUCH = (State.HUNG, State.CRASHED, State.LOST, State.RESET_REQUIRED)


class Roster:
    def __init__(self, timing: Timing, devices: Devices) -> None:
        self._timing, self._devices = timing, devices
        self._gpus: list[Gpu] = []
        self.counted: int | None = None  # by NVML, at the last discovery

    def __iter__(self) -> Iterator[Gpu]:
        return iter(self._gpus)

    def __len__(self) -> int:
        return len(self._gpus)

    def safe_addresses(self) -> tuple[str, ...]:
        safe = (gpu for gpu in self._gpus if gpu.status.state not in _UNSAFE_TO_TOUCH)
        return tuple(gpu.identity.bus_id for gpu in safe if gpu.identity.bus_id)

    def peers(self) -> dict[int, str] | None:
        """The GPUs that another's worker may touch, once each has been tried."""
        if not all(gpu.tried for gpu in self._gpus):
            return None
        well = (gpu.identity for gpu in self._gpus if gpu.status.state is State.OK)
        return {gpu.number: gpu.bus_id for gpu in well if gpu.bus_id}

    def enrol(self, found: Discovered) -> None:
        """Add a GPU for each place in NVML's order that no known one fills."""
        self.counted = found.total
        filled = set()
        for gpu in list(self._gpus):
            bus_id = gpu.identity.bus_id
            if bus_id is None and gpu.index >= found.total:
                self._drop(gpu)
            elif bus_id in found.indexes:
                gpu.index = found.indexes[bus_id]
                filled.add(gpu.index)
            elif bus_id is None or gpu.status.state in _UNSAFE_TO_TOUCH:
                filled.add(gpu.index)  # a sick GPU keeps its place
        for index in sorted(set(range(found.total)) - filled):
            numbers = {gpu.identity.number for gpu in self._gpus}
            number = max(numbers) + 1 if index in numbers else index
            if self._devices.may_need(number):
                self._gpus.append(Gpu(number, index, self._timing))

    def tidy(self, bus: tuple[PciGpu, ...]) -> None:
        """Drop a newcomer that turned out to be a known GPU, and place the nameless."""
        addresses = set()
        for gpu in list(self._gpus):
            if gpu.identity.bus_id in addresses:
                self._drop(gpu)
            elif gpu.identity.bus_id:
                addresses.add(gpu.identity.bus_id)

        # A GPU too sick to give its address has the one that is left over. NVML counts in
        # address order. Where more are left over, the others belong to other containers.
        nameless = [gpu for gpu in self._gpus if gpu.identity.bus_id is None]
        spare = [
            pci.bus_id for pci in bus if pci.driver == "nvidia" and pci.bus_id not in addresses
        ]
        if len(spare) == len(nameless) and all(gpu.tried for gpu in nameless):
            for gpu, bus_id in zip(sorted(nameless, key=lambda g: g.index), spare, strict=True):
                gpu.identity = gpu.identity._replace(bus_id=bus_id)

    def _drop(self, gpu: Gpu) -> None:
        self._gpus.remove(gpu)
        if gpu.worker:
            gpu.worker.dismiss()
