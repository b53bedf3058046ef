"""The stand-in's process lists and utilisation samples: calls that first ask for a size."""

from collections.abc import Sequence
from typing import Any

from exporter.fields.sources import Code, Failure
from exporter.nvml import abi
from exporter.simulator.devices import Devices, Handlers, Place, ReturnError
from exporter.simulator.node import Process

_INSUFFICIENT_SIZE = 7
_UNKNOWN_MEMORY = 0xFFFFFFFFFFFFFFFF
_UNSIGNED_INT = 1


class Processes:
    def __init__(self, devices: Devices) -> None:
        self._devices = devices
        self.handlers: Handlers = {
            **{f"ComputeRunningProcesses_v{n}": self._list for n in (2, 3)},
            "ProcessUtilization": self._utilisation,
            "Samples": self._samples,
        }

    def _running(self, place: Place) -> list[Process]:
        gpu = self._devices.scene.node.gpus[place.gpu]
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
        level = self._devices.load(place).level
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

    def _percent(self, place: Place) -> int:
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
