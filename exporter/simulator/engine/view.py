"""The simulated node as its engine sees it at one moment: entities, faults and values."""

from typing import NamedTuple, TypeAlias

from exporter.model.sources import Code, Failure
from exporter.nvml import abi
from exporter.simulator import faults
from exporter.simulator.answers import Load, Name, Table, look_up
from exporter.simulator.engine import releases
from exporter.simulator.engine.releases import COMPUTE_INSTANCE, GPU, GPU_INSTANCE, LINK, SWITCH
from exporter.simulator.engine_table import SimulatedEngine, SimulatedEngineFault, SimulatedSwitch
from exporter.simulator.mig import MigDevice
from exporter.simulator.node import SimulatedNode, made_up_uuid

EntityKey: TypeAlias = tuple[int, int]  # its kind and its id

_MIB = 1 << 20
_IDS_PER_GPU = 100  # so that no instance has the id that NVML gives it
_NO_NVML = "Cannot load NVML; DCGM will proceed without managing GPUs."


class BlankValue(NamedTuple):
    """A value that says why there is none, by its distance from the first blank of its type."""

    offset: int = 0


EngineAnswer: TypeAlias = int | float | str | BlankValue | Failure  # with a code of DCGM's

BLANK, NOT_SUPPORTED = BlankValue(), BlankValue(2)
_BLANKS: dict[int, BlankValue] = {
    Code.NOT_FOUND: BlankValue(1),
    Code.NOT_SUPPORTED: NOT_SUPPORTED,
    Code.NO_PERMISSION: BlankValue(3),
}


class OnGpu(NamedTuple):
    """A GPU or a MIG instance: the GPU's place in the file, and the instance's device."""

    place: int
    mig: MigDevice | None = None
    parent: EntityKey = (0, 0)


class OnSwitch(NamedTuple):
    """A switch, or one of its links."""

    switch: SimulatedSwitch
    link: int | None = None


class EngineView:
    """Holds one version of the node's file, at one time of the node's and the wall clock."""

    def __init__(self, node: SimulatedNode, seconds: float, wall: float) -> None:
        self.node, self.seconds, self.wall = node, seconds, wall
        self.engine = node.engine or SimulatedEngine()
        self.personality = releases.personality_of(self.engine.version)
        self.on_gpus = self._find_gpus()
        self.on_switches = self._find_switches()

    def fault(self, kind: str, place: int | None = None) -> SimulatedEngineFault | None:
        in_force = (f for f in self.engine.faults if f.after <= self.seconds < f.until)
        return next((f for f in in_force if f.kind == kind and f.gpu in (None, place)), None)

    def has(self, entity: EntityKey) -> bool:
        return entity in self.on_gpus or entity in self.on_switches

    def ids(self, kind: int) -> list[int]:
        return sorted(number for of, number in (*self.on_gpus, *self.on_switches) if of == kind)

    def model(self, place: int) -> str:
        return str(self.nvml(OnGpu(place), "Name"))

    def uuid(self, gpu: OnGpu) -> str:
        if self.fault("no_nvml"):
            return _NO_NVML
        own = str(self.nvml(gpu, "UUID"))
        return made_up_uuid(own) if self.fault("other_node") else own

    def offered(self, place: int) -> list[int]:
        """Return the profiling fields for which the GPU has an answer, even one that fails."""
        names = {name for table in self.node.gpus[place].tables for name, _ in table}
        return [field for field in sorted(releases.PROFILING) if _metric(field) in names]

    def read(self, entity: EntityKey, field: int) -> EngineAnswer:
        if part := self.on_switches.get(entity):
            return self._of_switch(part, field)
        gpu = self.on_gpus[entity]
        if self.fault("gpu_lost", gpu.place):
            return Failure(releases.DcgmReturn.GPU_LOST)
        if field == releases.UUID:
            return self.uuid(gpu)
        if field == releases.TEMPERATURE:
            return _converted(self.nvml(OnGpu(gpu.place), "Temperature", 0), field)
        if field not in (releases.OF_INSTANCES if gpu.mig else releases.PROFILING):
            return NOT_SUPPORTED
        return _converted(self.nvml(gpu, _metric(field)), field)

    def nvml(self, gpu: OnGpu, name: Name, *inputs: int) -> object:
        """Return what NVML would answer."""
        device = gpu.mig or self.node.gpus[gpu.place]
        tables = device.tables if gpu.mig else self._overrides(gpu.place) + device.tables
        halts = faults.halts(self.node.faults, gpu.place)
        return look_up(tables, name, inputs, Load.at(self.seconds, device.load, gpu.place, halts))

    def _overrides(self, place: int) -> list[Table]:
        return [
            faults.overrides(fault)
            for fault in reversed(self.node.faults)
            if fault.touches(place) and fault.after <= self.seconds < fault.until
        ]

    def _of_switch(self, part: OnSwitch, field: int) -> EngineAnswer:
        if field not in (releases.OF_SWITCHES if part.link is None else releases.OF_LINKS):
            return NOT_SUPPORTED
        load = Load.at(self.seconds, self.node.gpus[0].load if self.node.gpus else 0, 0)
        inputs = () if part.link is None else (part.link,)
        return _converted(look_up(part.switch.tables, str(field), inputs, load), field)

    def _find_gpus(self) -> dict[EntityKey, OnGpu]:
        """Each GPU has its neighbour's number, and instances are numbered afresh by position."""
        found: dict[EntityKey, OnGpu] = {}
        for place, gpu in enumerate(self.node.gpus):
            number = (place + 1) % max(len(self.node.gpus), 2)
            found[GPU, number] = OnGpu(place)
            first = (number + 1) * _IDS_PER_GPU
            parents: dict[int, EntityKey] = {}
            for slot, device in enumerate(gpu.mig):
                parent = parents.setdefault(device.instance, (GPU_INSTANCE, first + len(parents)))
                found.setdefault(parent, OnGpu(place, device, (GPU, number)))
                found[COMPUTE_INSTANCE, first + slot] = OnGpu(place, device, parent)
        return found

    def _find_switches(self) -> dict[EntityKey, OnSwitch]:
        found: dict[EntityKey, OnSwitch] = {}
        for switch in self.engine.switches or ():
            found[SWITCH, switch.id] = OnSwitch(switch)
            if (shift := self.personality.parent_shift) is not None:
                for link in switch.up | switch.down:
                    found[LINK, SWITCH + (link << 8) + (switch.id << shift)] = OnSwitch(
                        switch, link
                    )
        return found


def _metric(field: int) -> Name:
    return "GPM", abi.constant(f"GPM_METRIC_{releases.PROFILING[field]}")


def _converted(answer: object, field: int) -> EngineAnswer:
    """Return an answer in DCGM's unit. A negative error is DCGM's own, and fails the record."""
    if isinstance(answer, Failure):
        return answer if answer.code < 0 else _BLANKS.get(answer.code, BLANK)
    if field in releases.TEXTS:
        return str(answer)
    if not isinstance(answer, int | float):
        return BLANK
    if field in releases.RATIOS:
        return answer / 100
    whole = answer * _MIB if field in releases.BYTE_RATES else answer
    return int(whole) if abs(whole) < 1 << 63 else BLANK
