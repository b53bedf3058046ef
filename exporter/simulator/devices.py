"""The simulated GPUs as one process of the library sees them: handles, faults and answers."""

import ctypes
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

from exporter.model.gpus import nvml_spelling
from exporter.model.sources import Answer, Code, Failure
from exporter.nvml import abi
from exporter.simulator import faults
from exporter.simulator.answers import Load, Name, look_up
from exporter.simulator.blocking import driver_lock, stall_or_crash
from exporter.simulator.live_node import LiveNode
from exporter.simulator.mig import MigDevice

Handlers: TypeAlias = dict[str, Callable[..., None]]  # by the C function's short name

_MOST_GPUS = _MOST_SLOTS = 1024
_CLOCK_STEP = 0.05  # seconds; the least that counts as one
_DOUBLE, _UNSIGNED, _SIGNED = (0, "dVal"), (3, "ullVal"), (4, "sllVal")


class ReturnError(Exception):
    """Leaves a call with this return code."""

    def __init__(self, code: int) -> None:
        self.code = int(code)


def point(pointer: Any, number: int) -> None:
    ctypes.c_void_p.from_buffer(pointer).value = number + 1  # never null


def number_of(pointer: Any) -> int:
    return (ctypes.c_void_p.from_buffer(pointer).value or 0) - 1


class HandleTarget(NamedTuple):
    """Where in the node's file a handle points."""

    gpu: int
    slot: int | None = None  # of a MIG device
    mig: MigDevice | None = None  # as the call found it, since the file may change meanwhile


class SimulatedDevices:
    """Owns the list of GPUs that this process found when it started NVML."""

    def __init__(self, live: LiveNode) -> None:
        self.live = live
        self._listed: list[int] = []  # as the real library does, it looks only once
        self._wall_at_epoch = time.time() - live.seconds
        self.handlers: Handlers = {
            "InitWithFlags": self._init,
            "Shutdown": self._shut_down,
            "Count_v2": self._count,
            "HandleByIndex_v2": self._by_index,
            "HandleByPciBusId_v2": self._by_bus_id,
            "MigDeviceHandleByIndex": self._mig_device,
            "Index": self._index,
            "PciInfo_v3": self._pci_info,
            "FieldValues": self._field_values,
        }

    def enter(self, handle: Any) -> HandleTarget:
        """The start of every call on a GPU."""
        device, gpu = divmod(number_of(handle), _MOST_GPUS)
        self._meet_faults(gpu, faults.CALL_CODES)
        if gpu >= len(self.live.node.gpus) or self.live.has(gpu, *faults.NOT_COUNTED):
            raise ReturnError(Code.GPU_IS_LOST)
        if not device:
            return HandleTarget(gpu)
        instance, slot = divmod(device - 1, _MOST_SLOTS)
        layout = self.live.node.gpus[gpu].mig
        if slot >= len(layout) or layout[slot].instance != instance:  # it has been destroyed
            raise ReturnError(Code.INVALID_ARGUMENT)
        return HandleTarget(gpu, slot, layout[slot])

    def load(self, place: HandleTarget) -> Load:
        device = place.mig or self.live.node.gpus[place.gpu]
        halts = faults.halts(self.live.node.faults, place.gpu)
        return Load.at(self.live.seconds, device.load, place.gpu, halts)

    def answer(
        self, place: HandleTarget, name: Name, inputs: tuple[int, ...], load: Load
    ) -> Answer:
        if place.mig:
            return look_up(place.mig.tables, name, inputs, load)
        gpu = self.live.node.gpus[place.gpu]
        overrides = [faults.overrides(fault) for fault in reversed(self.live.faults(place.gpu))]
        return look_up(overrides + gpu.tables, name, inputs, load)

    def call(self, name: str, *args: Any) -> None:
        """Any function without a handler: look its answer up, and write that where it belongs."""
        inputs, outputs = abi.split(args)
        if args and isinstance(args[0], ctypes._Pointer):
            place = self.enter(args[0])
            answer = self.answer(place, name, inputs, self.load(place))
        else:
            answer = look_up([self.live.node.answers], name, inputs, Load(0, 0, 0))
        if isinstance(answer, Failure):
            raise ReturnError(answer.code)
        for output, value in zip(outputs, [answer] if len(outputs) == 1 else answer, strict=False):
            abi.fill(output, value)

    def _meet_faults(self, gpu: int | None, codes: Mapping[str, Code]) -> None:
        with driver_lock(self.live.lock_file, exclusive=gpu is None):  # None is at init
            stall_or_crash(self.live, gpu, stall=("block", "spin"), crash="crash")
        for fault in self.live.faults(gpu):
            if fault.kind in codes:
                raise ReturnError(codes[fault.kind])

    def _init(self, _flags: int) -> None:
        time.sleep(max(0.0, self.live.node.boot_seconds - self.live.seconds))
        self._meet_faults(None, faults.INIT_CODES)
        places = range(len(self.live.node.gpus))
        self._listed = [gpu for gpu in places if not self.live.has(gpu, *faults.NOT_COUNTED)]

    def _shut_down(self) -> None:
        with driver_lock(self.live.lock_file, exclusive=True):
            self._listed = []

    def _count(self, count: Any) -> None:
        count._obj.value = len(self._listed)

    def _by_index(self, index: Any, handle: Any) -> None:
        if index.value >= len(self._listed):
            raise ReturnError(Code.INVALID_ARGUMENT)
        self._meet_faults(self._listed[index.value], faults.LOOKUP_CODES)
        point(handle._obj, self._listed[index.value])

    def _by_bus_id(self, bus_id: Any, handle: Any) -> None:
        addresses = [self.live.node.gpus[gpu].bus_id for gpu in self._listed]
        if (wanted := nvml_spelling(bus_id.value.decode())) not in addresses:
            raise ReturnError(Code.NOT_FOUND)
        self._by_index(ctypes.c_uint(addresses.index(wanted or "")), handle)

    def _mig_device(self, parent: Any, slot: Any, handle: Any) -> None:
        place = self.enter(parent)
        refusal = self.answer(place, "MigDeviceHandleByIndex", (slot.value,), self.load(place))
        if isinstance(refusal, Failure) and refusal.code != Code.NOT_SUPPORTED:
            raise ReturnError(refusal.code)
        if slot.value >= len(layout := self.live.node.gpus[place.gpu].mig):
            raise ReturnError(Code.NOT_FOUND)
        device = layout[slot.value].instance * _MOST_SLOTS + slot.value + 1
        point(handle._obj, device * _MOST_GPUS + place.gpu)

    def _index(self, handle: Any, index: Any) -> None:
        index._obj.value = self._listed.index(self.enter(handle).gpu)

    def _pci_info(self, handle: Any, info: Any) -> None:
        self.call("PciInfo_v3", handle, info)
        info._obj.busId = self.live.node.gpus[self.enter(handle).gpu].bus_id

    def _field_values(self, handle: Any, _count: Any, entries: Any) -> None:
        place = self.enter(handle)
        load = self.load(place)
        self._follow_wall_clock()
        for entry in entries._obj:
            answer = self.answer(place, ("FI", entry.fieldId), (entry.scopeId,), load)
            entry.timestamp = int((self._wall_at_epoch + load.seconds) * 1e6)
            if isinstance(answer, Failure):
                entry.nvmlReturn = answer.code
            else:
                whole = _SIGNED if answer < 0 else _UNSIGNED
                entry.valueType, member = _DOUBLE if isinstance(answer, float) else whole
                setattr(entry.value, member, answer)

    def _follow_wall_clock(self) -> None:
        """The driver stamps values with it. Following only its steps keeps rates exact."""
        before, wall, after = self.live.seconds, time.time(), self.live.seconds
        if not wall - after - _CLOCK_STEP < self._wall_at_epoch < wall - before + _CLOCK_STEP:
            self._wall_at_epoch = wall - after
