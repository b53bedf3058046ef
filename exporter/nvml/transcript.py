"""Keep what the library answers, in the words of a simulated node's file."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import pynvml

from exporter.fields.sources import Code, Failure
from exporter.nvml import abi
from exporter.nvml.values import sample_of

# Saved with their pace, so that a rate comes out the same when the node is replayed.
_CUMULATIVE = ("FI_DEV_NVLINK_THROUGHPUT_", "FI_DEV_TOTAL_ENERGY_CONSUMPTION")
# These deal in handles, which mean nothing to another process.
_PLUMBING = ("nvmlInit", "nvmlShutdown", "nvmlEventSet", "nvmlGpmSample", "nvmlDeviceGetHandleBy")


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
    """Stands between the bindings and a library, and only listens."""

    def __init__(self, library: Any) -> None:
        self._library = library
        self._earlier: dict[str, tuple[int, float]] = {}
        self.answers: dict[str, Any] = {}

    def __getattr__(self, name: str) -> Callable[..., int]:
        function = getattr(self._library, name, lambda *_: Code.FUNCTION_NOT_FOUND.value)
        if name.startswith(_PLUMBING):
            return function

        def noted(*args: Any) -> int:
            code: int = function(*args)
            self._note(abi.short_name(name), code, *abi.split(args))
            return code

        return noted

    def _note(self, name: str, code: int, inputs: tuple[int, ...], outputs: list[Any]) -> None:
        if name == "FieldValues":
            for entry in outputs[0]:
                self._note_field(entry, code)
        elif name == "GpmMetricsGet":
            for metric in outputs[0].metrics[: outputs[0].numMetrics]:
                failed = code or metric.nvmlReturn
                key = _names("GPM_METRIC_")[metric.metricId]
                self.answers[key] = _error(failed) if failed else metric.value
        elif code:
            self.answers[_key(name, inputs)] = _error(code)
        elif not any(isinstance(output, ctypes._Pointer) for output in outputs):
            values = abi.plain(outputs)
            self.answers[_key(name, inputs)] = values[0] if len(values) == 1 else values

    def _note_field(self, entry: Any, code: int) -> None:
        key = _key(_names("FI_")[entry.fieldId], (entry.scopeId,))
        value, seconds = sample_of(entry)
        if code or isinstance(value, Failure):
            self.answers[key] = _error(code or value.code)
            return
        before, then = self._earlier.get(key, (value, seconds))
        self._earlier[key] = value, seconds
        if key.startswith(_CUMULATIVE) and value > before and seconds > then:
            value = {"start": value, "per_second": round((value - before) / (seconds - then))}
        self.answers[key] = value
