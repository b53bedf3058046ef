"""The simulated library's calls that need code: Xid events, GPM samples and process lists."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from exporter.model.sources import Code, Failure
from exporter.nvml import abi
from exporter.simulator.answers import Load
from exporter.simulator.devices import (
    Handlers,
    HandleTarget,
    ReturnError,
    SimulatedDevices,
    number_of,
    point,
)
from exporter.simulator.faults import Fault
from exporter.simulator.node import SimulatedProcess

_XID_EVENT = 0x8
_NO_INSTANCE = 0xFFFFFFFF

_INSUFFICIENT_SIZE = 7
_UNKNOWN_MEMORY = 0xFFFFFFFFFFFFFFFF
_UNSIGNED_INT = 1


class EventCalls:
    """Delivers each `xid` fault that begins while it watches. Owns the count of those delivered."""

    def __init__(self, devices: SimulatedDevices) -> None:
        self._devices = devices
        self._watched: int | None = None
        self._delivered: Counter[Fault] = Counter()
        self.handlers: Handlers = {
            "EventSetCreate": lambda event_set: point(event_set._obj, 0),
            "EventSetFree": lambda _: None,
            "DeviceRegisterEvents": self._register,
            "EventSetWait_v2": self._wait,
        }

    def _register(self, handle: Any, _types: Any, _event_set: Any) -> None:
        self._watched = self._devices.enter(handle).gpu
        self._delivered = self._xids()  # events have no history

    def _xids(self) -> Counter[Fault]:
        xids = Counter[Fault]()
        for fault in self._devices.live.faults(self._watched):
            if fault.kind == "xid":
                xids[fault] += fault.times
        return xids

    def _wait(self, _event_set: Any, event: Any, _timeout: Any) -> None:
        self._delivered &= (xids := self._xids())
        if not (fault := next(iter(xids - self._delivered), None)):
            raise ReturnError(Code.TIMEOUT)
        self._delivered[fault] += 1
        content = {
            "eventType": _XID_EVENT,
            "eventData": fault.xid,
            "gpuInstanceId": _NO_INSTANCE if fault.instance is None else fault.instance,
            "computeInstanceId": _NO_INSTANCE,
        }
        abi.fill(event._obj, content)


class GpmCalls:
    """Owns the GPM samples that this process has allocated."""

    def __init__(self, devices: SimulatedDevices) -> None:
        self._devices = devices
        self._samples: dict[int, tuple[HandleTarget, Load] | None] = {}
        self.handlers: Handlers = {
            "GpmSampleAlloc": self._allocate,
            "GpmSampleFree": self._free,
            "GpmSampleGet": lambda handle, sample: self._take(devices.enter(handle), sample),
            "GpmMigSampleGet": self._take_of_instance,
            "GpmMetricsGet": self._compute,
        }

    def _allocate(self, sample: Any) -> None:
        point(sample._obj, number := max(self._samples, default=-1) + 1)
        self._samples[number] = None

    def _free(self, sample: Any) -> None:
        del self._samples[number_of(sample)]

    def _take(self, place: HandleTarget, sample: Any) -> None:
        load = self._devices.load(place)
        refusal = self._devices.answer(place, "GpmSampleGet", (), load)
        if isinstance(refusal, Failure) and refusal.code != Code.NOT_SUPPORTED:
            raise ReturnError(refusal.code)
        self._samples[number_of(sample)] = place, load

    def _take_of_instance(self, parent: Any, instance: int, sample: Any) -> None:
        gpu = self._devices.enter(parent).gpu
        for slot, device in enumerate(self._devices.live.node.gpus[gpu].mig):
            if device.instance == instance:
                return self._take(HandleTarget(gpu, slot, device), sample)
        raise ReturnError(Code.INVALID_ARGUMENT)

    def _compute(self, request: Any) -> None:
        request = request._obj
        first, second = (self._samples[number_of(s)] for s in (request.sample1, request.sample2))
        if not (
            request.version and first and second and second[1].seconds > first[1].seconds + 0.1
        ):
            raise ReturnError(Code.INVALID_ARGUMENT)
        place, load = second
        for metric in request.metrics[: request.numMetrics]:
            answer = self._devices.answer(place, ("GPM", metric.metricId), (), load)
            if isinstance(answer, Failure):
                metric.nvmlReturn = answer.code
            else:
                metric.value = answer


class ProcessCalls:
    """The process lists and utilisation samples, which are first asked for their size."""

    def __init__(self, devices: SimulatedDevices) -> None:
        self._devices = devices
        self.handlers: Handlers = {
            **{f"ComputeRunningProcesses_v{n}": self._list for n in (2, 3)},
            "ProcessUtilization": self._utilisation,
            "Samples": self._samples,
        }

    def _running(self, place: HandleTarget) -> list[SimulatedProcess]:
        gpu = self._devices.live.node.gpus[place.gpu]
        if place.slot is None:
            return list(gpu.processes)
        return [process for process in gpu.processes if process.mig == place.slot]

    def _list(self, handle: Any, count: Any, entries: Any) -> None:
        found = [
            {
                "pid": process.pid,
                "usedGpuMemory": _UNKNOWN_MEMORY
                if process.memory_mib is None
                else process.memory_mib << 20,
            }
            for process in self._running(self._devices.enter(handle))
        ]
        _deliver(found, count, entries)

    def _utilisation(self, handle: Any, entries: Any, count: Any, _since: Any) -> None:
        place = self._devices.enter(handle)
        self._percent(place)  # refused whenever the GPU's own is
        level = self._devices.load(place).as_shown_by("UtilizationRates").level
        uses = ((p.pid, round(100 * level) if p.sm is None else p.sm) for p in self._running(place))
        if not (busy := [{"pid": pid, "smUtil": sm} for pid, sm in uses if sm]):
            raise ReturnError(Code.NOT_FOUND)
        _deliver(busy, count, entries)

    def _samples(
        self, handle: Any, _kind: Any, _since: Any, kind: Any, count: Any, entries: Any
    ) -> None:
        place = self._devices.enter(handle)
        listed = self._devices.answer(place, "Samples", (), self._devices.load(place))
        percents = listed if isinstance(listed, list) else [self._percent(place)]
        kind._obj.value, count._obj.value = _UNSIGNED_INT, len(percents)
        for entry, percent in zip(entries or (), percents, strict=False):
            entry.sampleValue.uiVal = percent

    def _percent(self, place: HandleTarget) -> int:
        rates = self._devices.answer(place, "UtilizationRates", (), self._devices.load(place))
        if isinstance(rates, Failure):
            raise ReturnError(rates.code)
        return int(rates["gpu"])


def _deliver(found: Sequence[dict[str, int]], count: Any, entries: Any) -> None:
    room, count._obj.value = 0 if entries is None else len(entries), len(found)
    if len(found) > room:
        raise ReturnError(_INSUFFICIENT_SIZE)
    if found:
        abi.fill(entries, list(found))
