"""GPU performance monitoring (Hopper and later): averages between two samples."""

import struct
import time
from functools import lru_cache
from itertools import starmap
from typing import Any

import pynvml

from exporter.model.sources import (
    ERROR,
    IMPLAUSIBLE,
    NO_BINDING,
    PENDING,
    UNSUPPORTED,
    Answer,
    Failure,
    Gpm,
    Reason,
)
from exporter.nvml import abi, bindings
from exporter.nvml.calls import Handle, attempt, entry_failure

_SHORTEST_WINDOW = 0.105  # NVML wants samples more than 100 ms apart
_METRICS_PER_CALL = 98  # all that drivers up to 570 have room for
_RESULT = struct.Struct("4xId24x")  # the code and the value in an nvmlGpmMetric_t


class GpmSampler:
    """Owns two sample buffers, and takes each new sample into the older one."""

    def __init__(self, handle: Handle, instance: int | None = None) -> None:
        self._handle, self._instance = handle, instance
        self._buffers: list[Any] = []
        self._sampled_at: float | None = None
        self._absent: bool | None = None

    def is_absent(self) -> bool:
        """Return whether the GPU is known to have no GPM. It is asked only before any sample."""
        if self._absent is None:
            self._absent = _says_absent(attempt(self._check_support))
        return self._absent

    def read(self, metrics: tuple[Gpm, ...]) -> dict[Gpm, Answer]:
        if not metrics:
            self._sampled_at = None
            return {}
        had_baseline = self._sampled_at is not None
        failure = attempt(self._sample)
        self._absent = _says_absent(failure)
        if failure:
            self._sampled_at = None
            return dict.fromkeys(metrics, failure)
        if not had_baseline:
            return dict.fromkeys(metrics, PENDING)
        answers: dict[Gpm, Answer] = dict.fromkeys(metrics, NO_BINDING)
        for batch in _sorted_into_calls(metrics):
            found = attempt(self._compute, batch)
            answers |= dict.fromkeys(batch, found) if isinstance(found, Failure) else found
        return answers

    def close(self) -> None:
        while self._buffers:
            attempt(bindings.nvmlGpmSampleFree, self._buffers.pop())

    def _check_support(self) -> Failure | None:
        support = bindings.nvmlGpmQueryDeviceSupport(self._handle)
        return None if support.isSupportedDevice else UNSUPPORTED

    def _sample(self) -> Failure | None:
        if self._sampled_at is not None:
            if (too_early := self._sampled_at + _SHORTEST_WINDOW - time.monotonic()) > 0:
                time.sleep(too_early)
        elif failure := self._check_support():
            return failure
        while len(self._buffers) < 2:
            self._buffers.append(bindings.nvmlGpmSampleAlloc())
        self._buffers.reverse()
        if self._instance is None:
            bindings.nvmlGpmSampleGet(self._handle, self._buffers[1])
        else:
            bindings.nvmlGpmMigSampleGet(self._handle, self._instance, self._buffers[1])
        self._sampled_at = time.monotonic()
        return None

    def _compute(self, metrics: tuple[Gpm, ...]) -> dict[Gpm, Answer]:
        request = pynvml.c_nvmlGpmMetricsGet_t.from_buffer_copy(_request_for(metrics))
        request.sample1, request.sample2 = self._buffers
        bindings.nvmlGpmMetricsGet(request)
        results = starmap(_value_of, _RESULT.iter_unpack(request.metrics))
        return dict(zip(metrics, results, strict=False))  # The request has room for more.


@lru_cache(maxsize=4)
def _sorted_into_calls(metrics: tuple[Gpm, ...]) -> list[tuple[Gpm, ...]]:
    defined = tuple(metric for metric in metrics if abi.is_defined(metric.name))
    starts = range(0, len(defined), _METRICS_PER_CALL)
    return [defined[start : start + _METRICS_PER_CALL] for start in starts]


@lru_cache(maxsize=4)
def _request_for(metrics: tuple[Gpm, ...]) -> bytes:
    request = pynvml.c_nvmlGpmMetricsGet_t()
    request.version = pynvml.NVML_GPM_METRICS_GET_VERSION
    request.numMetrics = len(metrics)
    for entry, metric in zip(request.metrics[: len(metrics)], metrics, strict=True):
        entry.metricId = abi.constant(metric.name)
    return bytes(request)


def _says_absent(failure: Failure | None) -> bool:
    return failure is not None and failure.reason is Reason.NOT_SUPPORTED


def _value_of(code: int, value: float) -> Answer:
    if code:
        return entry_failure(code)
    if value < 0:
        return IMPLAUSIBLE
    return value if value >= 0 else ERROR  # NaN fails both comparisons
