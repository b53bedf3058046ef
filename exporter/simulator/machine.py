"""A simulated node's PCI bus, container and device files, which never mix with the real ones."""

from pathlib import Path

from exporter.host import pci
from exporter.host.machine import CONTROL_DEVICE, DeviceFiles
from exporter.host.pci import PciGpu
from exporter.simulator.faults import NOT_COUNTED
from exporter.simulator.scene import Scene

_DRIVERS = {"unlisted": None, "driver_not_loaded": None, "passthrough": "vfio-pci"}


class SimulatedMachine:
    def __init__(self, scene: Scene, sysfs: Path | None) -> None:
        self._scene, self._bus = scene, pci.Bus(sysfs) if sysfs else None

    def pci_gpus(self) -> tuple[PciGpu, ...] | None:
        if self._bus:
            return self._bus.scan()
        node = self._scene.node
        ours = (self._gpu(place, gpu.bus_id) for place, gpu in enumerate(node.gpus))
        return tuple(sorted((*ours, *(PciGpu(bus_id, "nvidia") for bus_id in node.others_on_bus))))

    def in_container(self) -> bool:
        return self._scene.node.container or self._scene.has(None, "no_container_runtime")

    def device_files(self) -> DeviceFiles:
        scene = self._scene
        if scene.has(None, "no_container_runtime", "driver_not_loaded"):
            return {}
        places = (n for n in range(len(scene.node.gpus)) if not scene.has(n, *NOT_COUNTED))
        owners = {CONTROL_DEVICE: None} | {f"/dev/nvidia{place}": place for place in places}
        return {path: not scene.has(place, "denied") for path, place in owners.items()}

    def _gpu(self, place: int, bus_id: str) -> PciGpu:
        kinds = [fault.kind for fault in self._scene.faults(place)]
        driver = next((_DRIVERS[kind] for kind in kinds if kind in _DRIVERS), "nvidia")
        return PciGpu(bus_id, driver, is_dead="off_bus" in kinds)
