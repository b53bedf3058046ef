"""The PCI bus and the container of a simulated node, so that it never mixes with the real ones."""

from exporter.host.pci import PciGpu
from exporter.simulator.scene import Scene


class SimulatedMachine:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene

    def pci_gpus(self) -> tuple[PciGpu, ...]:
        unbound = ("unlisted", "driver_not_loaded")
        ours = (
            PciGpu(gpu.bus_id, None if self._scene.has(place, *unbound) else "nvidia")
            for place, gpu in enumerate(self._scene.node.gpus)
        )
        others = (PciGpu(bus_id, "nvidia") for bus_id in self._scene.node.others_on_bus)
        return tuple(sorted((*ours, *others)))

    def in_container(self) -> bool:
        return self._scene.node.container or self._scene.has(None, "no_container_runtime")
