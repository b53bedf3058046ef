"""Keep what the library answers, in the words of a simulated node's file."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import pynvml

from exporter.model.sources import Code, Failure
from exporter.nvml import abi
from exporter.nvml.values import samples_in

# Saved with their pace, so that a rate comes out the same when the node is replayed.
_CUMULATIVE = ("FI_DEV_NVLINK_THROUGHPUT_", "FI_DEV_TOTAL_ENERGY_CONSUMPTION")
# These deal in handles, which mean nothing to another process.
_PLUMBING = (
    "nvmlInit",
    "nvmlShutdown",
    "nvmlEventSet",
    "nvmlGpmSampleAlloc",
    "nvmlGpmSampleFree",
    "nvmlDeviceGetHandleBy",
)


@cache
def _names(prefix: str) -> dict[int, str]:
    """The bindings' constants with this prefix, by value. The first name of each wins."""
    return {
        value: name.removeprefix("NVML_")
        for name, value in reversed(vars(pynvml).items())
        if name.startswith(f"NVML_{prefix}")
    }


def _key(name: str, inputs: tuple[int, ...]) -> str:
    return f"{name}({', '.join(map(str, inputs))})" if inputs else name


def _error(code: int) -> dict[str, str | int]:
    return {"error": _names("ERROR_").get(code, "").removeprefix("ERROR_") or code}


class Transcript:
    """Listens between the bindings and a library, and owns the latest answer to each call."""

    def __init__(self, library: Any) -> None:
        self._library = library
        self._earlier: dict[str, tuple[int, float]] = {}
        self._slots: dict[int | None, int] = {}  # of the MIG devices, by handle
        self._sampled: int | None = None  # the slot of the latest GPM sample
        self.devices: dict[int | None, dict[str, Any]] = {None: {}}  # by slot; None is the GPU

    def __getattr__(self, name: str) -> Callable[..., int]:
        function = getattr(self._library, name, lambda *_: Code.FUNCTION_NOT_FOUND.value)
        if name.startswith(_PLUMBING):
            return function

        def noted(*args: Any) -> int:
            code: int = function(*args)
            self._note(abi.short_name(name), code, args)
            return code

        return noted

    def _note(self, name: str, code: int, args: tuple[Any, ...]) -> None:
        inputs, outputs = abi.split(args)
        slot = self._slots.get(_address(args[0])) if args else None
        answers = self.devices.setdefault(slot, {})
        if name == "FieldValues":
            answers.update(self._field(entry, code) for entry in outputs[0])
        elif name == "GpmMetricsGet":
            metrics = outputs[0].metrics[: outputs[0].numMetrics]
            self.devices[self._sampled].update(_metric(metric, code) for metric in metrics)
        elif code:
            answers[_key(name, inputs)] = _error(code)
        elif name == "MigDeviceHandleByIndex":
            self._slots[_address(outputs[0])] = inputs[0]
        elif name in ("GpmSampleGet", "GpmMigSampleGet"):
            having = (
                s for s, said in self.devices.items() if (said.get("GpuInstanceId"),) == inputs
            )
            self._sampled = next(having, None)
        else:
            values = abi.plain(outputs)
            answers[_key(name, inputs)] = values[0] if len(values) == 1 else values

    def _field(self, entry: Any, code: int) -> tuple[str, Any]:
        key = _key(_names("FI_")[entry.fieldId], (entry.scopeId,))
        [(value, seconds)] = samples_in(entry)
        if code or isinstance(value, Failure):
            return key, _error(code or value.code)
        before, then = self._earlier.get(key, (value, seconds))
        self._earlier[key] = value, seconds
        if key.startswith(_CUMULATIVE) and value > before and seconds > then:
            return key, {"start": value, "per_second": round((value - before) / (seconds - then))}
        return key, value


def _metric(metric: Any, code: int) -> tuple[str, Any]:
    failed = code or metric.nvmlReturn
    return _names("GPM_METRIC_")[metric.metricId], _error(failed) if failed else metric.value


def _address(arg: Any) -> int | None:
    return ctypes.cast(arg, ctypes.c_void_p).value if isinstance(arg, ctypes._Pointer) else None
