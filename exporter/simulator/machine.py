"""A simulated node's PCI bus, device files and workloads, which never mix with the real ones."""

import asyncio
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from exporter.host.file_tree import FileTree
from exporter.host.machine import CONTROL_DEVICE, DeviceFiles, PciBus, read_boot_id
from exporter.model.gpus import PciGpu
from exporter.model.workloads import Allocation, Job, Workload
from exporter.simulator import grace
from exporter.simulator.faults import NOT_COUNTED
from exporter.simulator.live_node import LiveNode
from exporter.util.threads import in_thread

_LOOK_SECONDS = 0.25  # between looks for an edit to the node's file
_DRIVERS = {"unlisted": None, "driver_not_loaded": None, "passthrough": "vfio-pci"}


class SimulatedMachine:
    """A simulated node's host. With --sysfs, it owns a view of that PCI bus instead."""

    def __init__(self, live: LiveNode, sysfs: Path | None, procfs: Path | None) -> None:
        self._live, self._bus = live, PciBus(sysfs) if sysfs else None
        self._procfs = procfs

    def pci_gpus(self) -> tuple[PciGpu, ...] | None:
        if self._bus:
            return self._bus.scan()
        node = self._live.node
        ours = (self._gpu(place, gpu.bus_id) for place, gpu in enumerate(node.gpus))
        return tuple(sorted((*ours, *(PciGpu(bus_id, "nvidia") for bus_id in node.others_on_bus))))

    def boot_id(self) -> str | None:
        return (self._procfs and read_boot_id(self._procfs)) or self._live.node.boot_id

    def file_trees(self) -> tuple[FileTree, FileTree]:
        live = self._live
        return (
            grace.SimulatedTree(lambda: grace.sysfs_files(live.node.grace_cpus)),
            grace.SimulatedTree(lambda: grace.procfs_files(live.node.grace_cpus, live.seconds)),
        )

    def in_container(self) -> bool:
        return self._live.node.container or self._live.has(None, "no_container_runtime")

    def device_files(self) -> DeviceFiles:
        live = self._live
        if live.has(None, "no_container_runtime", "driver_not_loaded"):
            return {}
        places = (n for n in range(len(live.node.gpus)) if not live.has(n, *NOT_COUNTED))
        owners = {CONTROL_DEVICE: None} | {f"/dev/nvidia{place}": place for place in places}
        return {path: not live.has(place, "denied") for path, place in owners.items()}

    def _gpu(self, place: int, bus_id: str) -> PciGpu:
        kinds = [fault.kind for fault in self._live.faults(place)]
        driver = next((_DRIVERS[kind] for kind in kinds if kind in _DRIVERS), "nvidia")
        return PciGpu(bus_id, driver, is_dead="off_bus" in kinds)


class SimulatedOwners:
    """A simulated node's workloads, as a scheduler and as the owners of its processes."""

    def __init__(self, live: LiveNode) -> None:
        self._live = live
        self._allocations, self._jobs = self._read()

    async def run(self, changed: Callable[[], None]) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            if (found := await in_thread(self._read)) != (self._allocations, self._jobs):
                self._allocations, self._jobs = found
                changed()

    def allocations(self) -> tuple[Allocation, ...]:
        return self._allocations

    def _read(self) -> tuple[tuple[Allocation, ...], dict[Workload, Job]]:
        gpus = self._live.node.gpus
        held = [(owner, gpu.bus_id) for gpu in gpus for owner in gpu.held_by]
        running = (process.owner for gpu in gpus for process in gpu.processes if process.owner)
        owners = (*running, *(owner for owner, _ in held))
        return (
            tuple(Allocation(owner.workload, bus_id) for owner, bus_id in held),
            {workload: job for workload, job in owners if job},
        )

    def job_of(self, workload: Workload) -> Job | None:
        return self._jobs.get(workload)

    def may_learn_of(self, workload: Workload) -> bool:
        return False

    def sources(self) -> Mapping[str, bool]:
        return {}

    def obstacle(self) -> str | None:
        return None

    def owners(self, pids: Collection[int], seen_at: float) -> Mapping[int, tuple[Workload, ...]]:
        self._jobs = self._read()[1]  # A process must not be seen before its job is.
        running = (process for gpu in self._live.node.gpus for process in gpu.processes)
        return {p.pid: (p.owner.workload,) for p in running if p.owner and p.pid in pids}
