"""The stand-in's GPM samples."""

from typing import Any

from exporter.fields.sources import Code, Failure
from exporter.simulator.answers import Load
from exporter.simulator.devices import Devices, Handlers, Place, ReturnError, number_of, point


class Sampling:
    def __init__(self, devices: Devices) -> None:
        self._devices = devices
        self._samples: dict[int, tuple[Place, Load] | None] = {}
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

    def _take(self, place: Place, sample: Any) -> None:
        load = self._devices.load(place)
        refusal = self._devices.answer(place, "GpmSampleGet", (), load)
        if isinstance(refusal, Failure) and refusal.code != Code.NOT_SUPPORTED:
            raise ReturnError(refusal.code)
        self._samples[number_of(sample)] = place, load

    def _take_of_instance(self, parent: Any, instance: int, sample: Any) -> None:
        gpu = self._devices.enter(parent).gpu
        for slot, device in enumerate(self._devices.scene.node.gpus[gpu].mig):
            if device.instance == instance:
                return self._take(Place(gpu, slot, device), sample)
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
