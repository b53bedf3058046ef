"""The stand-in library. The bindings call it as they would the real one, with ctypes arguments.

Most functions need no code here: their answer is looked up by name and arguments, and written
into whatever the caller passed to be filled. Only those that deal in handles are methods.
"""

import ctypes
import time
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from exporter.fields.sources import Answer, Code, Failure
from exporter.host.pci import nvml_spelling
from exporter.nvml import abi
from exporter.simulator import faults
from exporter.simulator.answers import Load, Name, look_up
from exporter.simulator.faults import Fault
from exporter.simulator.mishaps import suffer
from exporter.simulator.scene import Scene

SUCCESS = 0
_XID_EVENT = 0x8
_NO_INSTANCE = 0xFFFFFFFF
_DOUBLE, _UNSIGNED, _SIGNED = (0, "dVal"), (3, "ullVal"), (4, "sllVal")

# The first driver branch that exports functions whose names start so.
_SINCE = {
    "nvmlDeviceGetMemoryInfo_v2": 510,
    "nvmlDeviceGetGridLicensableFeatures_v4": 495,
    "nvmlGpm": 520,
    "nvmlDeviceGetTemperatureV": 570,
}


class _ReturnError(Exception):
    """Leaves a call with this return code."""

    def __init__(self, code: int) -> None:
        self.code = int(code)


def _point(pointer: Any, number: int) -> None:
    ctypes.c_void_p.from_buffer(pointer).value = number + 1  # never null


def _number(pointer: Any) -> int:
    return (ctypes.c_void_p.from_buffer(pointer).value or 0) - 1


class StandIn:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._listed: list[int] = []  # as the real one does, it looks only once
        self._samples: dict[int, tuple[int, Load] | None] = {}
        self._watched: int | None = None
        self._delivered: Counter[Fault] = Counter()
        self._wall_at_epoch = time.time() - scene.seconds

    def __getattr__(self, function: str) -> Callable[..., int]:
        branch = int(self._scene.node.driver.partition(".")[0])
        too_new = any(function.startswith(name) and branch < at for name, at in _SINCE.items())
        if too_new or not function.startswith("nvml"):
            raise AttributeError(function)
        name = abi.short_name(function)
        handler = partial(_HANDLERS[name], self) if name in _HANDLERS else partial(self._any, name)

        def call(*args: Any) -> int:
            try:
                handler(*args)
            except _ReturnError as error:
                return error.code
            return SUCCESS

        return call

    def _meet_faults(self, gpu: int | None, codes: Mapping[str, Code]) -> None:
        suffer(self._scene, gpu, stall=("block", "spin"), crash="crash")
        for fault in self._scene.faults(gpu):
            if fault.kind in codes:
                raise _ReturnError(codes[fault.kind])

    def _enter(self, handle: Any) -> int:
        """The start of every call on a GPU. Returns its place in the node's file."""
        gpu = _number(handle)
        self._meet_faults(gpu, faults.CALL_CODES)
        if gpu >= len(self._scene.node.gpus) or self._scene.has(gpu, "unlisted"):
            raise _ReturnError(Code.GPU_IS_LOST)
        return gpu

    def _load(self, gpu: int) -> Load:
        return Load.at(self._scene.seconds, self._scene.node.gpus[gpu].load, gpu)

    def _answer(self, gpu: int, name: Name, inputs: tuple[int, ...], load: Load) -> Answer:
        overrides = [faults.overrides(fault) for fault in reversed(self._scene.faults(gpu))]
        return look_up(overrides + self._scene.node.gpus[gpu].tables, name, inputs, load)

    def _any(self, name: str, *args: Any) -> None:
        inputs, outputs = abi.split(args)
        if args and isinstance(args[0], ctypes._Pointer):
            gpu = self._enter(args[0])
            answer = self._answer(gpu, name, inputs, self._load(gpu))
        else:
            answer = look_up([self._scene.node.answers], name, inputs, Load(0, 0, 0))
        if isinstance(answer, Failure):
            raise _ReturnError(answer.code)
        for output, value in zip(outputs, [answer] if len(outputs) == 1 else answer, strict=False):
            abi.fill(output, value)

    def _init(self, _flags: int) -> None:
        time.sleep(max(0.0, self._scene.node.boot_seconds - self._scene.seconds))
        self._meet_faults(None, faults.INIT_CODES)
        places = range(len(self._scene.node.gpus))
        self._listed = [gpu for gpu in places if not self._scene.has(gpu, "unlisted")]

    def _count(self, count: Any) -> None:
        count._obj.value = len(self._listed)

    def _by_index(self, index: Any, handle: Any) -> None:
        if index.value >= len(self._listed):
            raise _ReturnError(Code.INVALID_ARGUMENT)
        self._meet_faults(self._listed[index.value], faults.LOOKUP_CODES)
        _point(handle._obj, self._listed[index.value])

    def _by_bus_id(self, bus_id: Any, handle: Any) -> None:
        addresses = [self._scene.node.gpus[gpu].bus_id for gpu in self._listed]
        if (wanted := nvml_spelling(bus_id.value.decode())) not in addresses:
            raise _ReturnError(Code.NOT_FOUND)
        self._by_index(ctypes.c_uint(addresses.index(wanted or "")), handle)

    def _index(self, handle: Any, index: Any) -> None:
        index._obj.value = self._listed.index(self._enter(handle))

    def _pci_info(self, handle: Any, info: Any) -> None:
        self._any("PciInfo_v3", handle, info)
        info._obj.busId = self._scene.node.gpus[_number(handle)].bus_id

    def _field_values(self, handle: Any, _count: Any, entries: Any) -> None:
        gpu = self._enter(handle)
        load = self._load(gpu)
        for entry in entries._obj:
            answer = self._answer(gpu, ("FI", entry.fieldId), (entry.scopeId,), load)
            entry.timestamp = int((self._wall_at_epoch + load.seconds) * 1e6)
            if isinstance(answer, Failure):
                entry.nvmlReturn = answer.code
            else:
                whole = _SIGNED if answer < 0 else _UNSIGNED
                entry.valueType, member = _DOUBLE if isinstance(answer, float) else whole
                setattr(entry.value, member, answer)

    def _sample_alloc(self, sample: Any) -> None:
        _point(sample._obj, len(self._samples))
        self._samples[len(self._samples)] = None

    def _sample_get(self, handle: Any, sample: Any) -> None:
        gpu = self._enter(handle)
        answer = self._answer(gpu, "GpmSampleGet", (), load := self._load(gpu))
        if isinstance(answer, Failure) and answer.code != Code.NOT_SUPPORTED:
            raise _ReturnError(answer.code)
        self._samples[_number(sample)] = gpu, load

    def _metrics_get(self, request: Any) -> None:
        request = request._obj
        first, second = (self._samples[_number(s)] for s in (request.sample1, request.sample2))
        if not (
            request.version and first and second and second[1].seconds - first[1].seconds > 0.1
        ):
            raise _ReturnError(Code.INVALID_ARGUMENT)
        gpu, load = second
        for metric in request.metrics[: request.numMetrics]:
            answer = self._answer(gpu, ("GPM", metric.metricId), (), load)
            if isinstance(answer, Failure):
                metric.nvmlReturn = answer.code
            else:
                metric.value = answer

    def _event_set_create(self, event_set: Any) -> None:
        _point(event_set._obj, 0)

    def _register_events(self, handle: Any, _types: Any, _event_set: Any) -> None:
        self._watched = self._enter(handle)
        self._delivered = self._xids()  # events have no history

    def _xids(self) -> Counter[Fault]:
        return Counter(f for f in self._scene.faults(self._watched) if f.kind == "xid")

    def _wait(self, _event_set: Any, event: Any, _timeout: Any) -> None:
        self._delivered &= (xids := self._xids())
        if not (fault := next(iter(xids - self._delivered), None)):
            raise _ReturnError(Code.TIMEOUT)
        self._delivered[fault] += 1
        instance = {"gpuInstanceId": _NO_INSTANCE, "computeInstanceId": _NO_INSTANCE}
        abi.fill(event._obj, {"eventType": _XID_EVENT, "eventData": fault.xid, **instance})

    def _nothing(self, *_: Any) -> None:
        pass


_HANDLERS: dict[str, Callable[..., None]] = {
    "InitWithFlags": StandIn._init,
    "Shutdown": StandIn._nothing,
    "Count_v2": StandIn._count,
    "HandleByIndex_v2": StandIn._by_index,
    "HandleByPciBusId_v2": StandIn._by_bus_id,
    "Index": StandIn._index,
    "PciInfo_v3": StandIn._pci_info,
    "FieldValues": StandIn._field_values,
    "GpmSampleAlloc": StandIn._sample_alloc,
    "GpmSampleFree": StandIn._nothing,
    "GpmSampleGet": StandIn._sample_get,
    "GpmMetricsGet": StandIn._metrics_get,
    "EventSetCreate": StandIn._event_set_create,
    "EventSetFree": StandIn._nothing,
    "DeviceRegisterEvents": StandIn._register_events,
    "EventSetWait_v2": StandIn._wait,
}
