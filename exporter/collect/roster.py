"""Which GPUs there are. Each is keyed by its PCI address, and keeps its number for good."""

from collections.abc import Iterator

from exporter.collect.gpu import Gpu
from exporter.collect.snapshot import State
from exporter.collect.timing import Timing
from exporter.fields.devices import Devices
from exporter.host.pci import PciGpu
from exporter.nvml.messages import Discovered


class Roster:
    def __init__(self, timing: Timing, devices: Devices) -> None:
        self._timing, self._devices = timing, devices
        self._gpus: list[Gpu] = []
        self.counted: int | None = None  # by NVML, at the last discovery
        self.in_doubt = False  # NVML's order may have changed since
        self._addresses: list[str] = []  # of the GPUs that NVML counted, if the bus tells
        self._absent: set[Gpu] = set()

    def __iter__(self) -> Iterator[Gpu]:
        return iter(self._gpus)

    def __len__(self) -> int:
        return len(self._gpus)

    def safe_addresses(self) -> tuple[str, ...]:
        """Of the GPUs that are answering now. Looking up any other could stall or crash."""
        return tuple(self._well().values())

    def peers(self) -> dict[int, str] | None:
        """The GPUs that another's worker may touch, once each has been tried."""
        return self._well() if all(gpu.tried for gpu in self._gpus) else None

    def enrol(self, found: Discovered, bus: tuple[PciGpu, ...]) -> None:
        """Find a GPU for each place in NVML's order that no known one fills."""
        self.counted = found.total
        bound = [pci.bus_id for pci in bus if pci.driver == "nvidia"]
        self._addresses = bound if len(bound) == found.total else []  # else some are not ours
        for gpu in self._gpus:
            gpu.index = found.indexes.get(gpu.identity.bus_id or "", gpu.index)
        filled = {gpu.index for gpu in self._gpus if gpu.status.state is not State.MISSING}
        for index in sorted(set(range(found.total)) - filled):
            numbers = {gpu.identity.number for gpu in self._gpus}
            number = max(numbers) + 1 if index in numbers else index
            if back := next((gpu for gpu in self._gpus if gpu.displaced and not gpu.worker), None):
                back.index, back.displaced = index, False
            elif self._devices.may_need(number):
                self._gpus.append(Gpu(number, index, self._timing, self._is_taken))

    def tidy(self) -> None:
        """Drop a newcomer that turned out to be a known GPU, and place the nameless."""
        absent = {gpu for gpu in self._gpus if gpu.displaced or gpu.status.state is State.MISSING}
        self.in_doubt |= bool(absent - self._absent)
        self._absent = absent
        self._gpus = [gpu for gpu in self._gpus if gpu.tried or not gpu.displaced]

        # A GPU too sick to give its address has the one that is left over. NVML counts in
        # address order.
        nameless = [gpu for gpu in self._gpus if not gpu.identity.bus_id and not gpu.displaced]
        if not nameless or not all(gpu.tried for gpu in nameless):
            return
        spare = [bus_id for bus_id in self._addresses if not self._is_taken(bus_id)]
        if len(spare) == len(nameless):
            for gpu, bus_id in zip(sorted(nameless, key=lambda g: g.index), spare, strict=True):
                gpu.identity = gpu.identity._replace(bus_id=bus_id)

    def _is_taken(self, bus_id: str) -> bool:
        return any(gpu.identity.bus_id == bus_id for gpu in self._gpus)

    def _well(self) -> dict[int, str]:
        well = (gpu.identity for gpu in self._gpus if gpu.worker and gpu.status.state is State.OK)
        return {gpu.number: gpu.bus_id for gpu in well if gpu.bus_id}
