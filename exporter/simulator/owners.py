"""The workloads of a simulated node, as a scheduler and as the owners of its processes."""

from collections.abc import Collection, Mapping

from exporter.simulator.node import Node
from exporter.simulator.scene import Scene
from exporter.workloads.model import Allocation, Workload


class SimulatedOwners:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._made: tuple[Node | None, tuple[Allocation, ...]] = None, ()

    async def run(self) -> None:
        """The scene follows its file by itself."""

    def allocations(self) -> tuple[Allocation, ...]:
        if (node := self._scene.node) is not self._made[0]:
            held = ((owner, gpu) for gpu in node.gpus for owner in gpu.held_by)
            self._made = node, tuple(Allocation(owner, gpu.bus_id) for owner, gpu in held)
        return self._made[1]

    def sources(self) -> Mapping[str, bool]:
        return {}

    def blind(self) -> str | None:
        return None

    def owners(self, pids: Collection[int], seen_at: float) -> Mapping[int, tuple[Workload, ...]]:
        running = (process for gpu in self._scene.node.gpus for process in gpu.processes)
        return {p.pid: (p.owner,) for p in running if p.owner and p.pid in pids}
