"""Xids, as NVML events. One set per GPU, because a failed wait names no GPU."""

from ctypes import byref
from typing import Any

import pynvml

from exporter.model.readings import XidEvent
from exporter.model.sources import PENDING, UNSUPPORTED, Answer, Failure
from exporter.nvml import bindings
from exporter.nvml.calls import Handle, attempt

_NO_INSTANCE = 0xFFFFFFFF
_MOST_PER_POLL = 1000  # so that a storm cannot keep the worker from its readings


class XidWatch:
    """Owns one GPU's event set, or the reason that it has none."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._set: Any = None
        self._failure: Failure = PENDING

    def ensure(self) -> Answer:
        """Register unless that is done. 1 while Xids are being watched, else why not."""
        if self._set is None and (failure := attempt(self._register)):
            self._stop(failure)
        return self._failure if self._set is None else 1

    def poll(self) -> list[XidEvent]:
        """The Xids that have arrived. Never waits."""
        events = []
        for _ in range(_MOST_PER_POLL if self._set is not None else 0):
            if (event := attempt(self._next)) is None:
                break
            if isinstance(event, Failure):
                self._stop(event)  # it may go on failing, so the next reading retries
                break
            if event.eventType & pynvml.nvmlEventTypeXidCriticalError:
                instance = None if event.gpuInstanceId == _NO_INSTANCE else event.gpuInstanceId
                events.append(XidEvent(event.eventData, instance))
        return events

    def close(self) -> None:
        self._stop(PENDING)

    def _next(self) -> Any:
        """Return an event, a Failure, or None if there is none, for which the binding raises."""
        event = pynvml.c_nvmlEventData_t()
        code = bindings.call_directly("nvmlEventSetWait_v2", self._set, byref(event), 0)
        if code == pynvml.NVML_ERROR_TIMEOUT:
            return None
        return Failure(code) if code else event

    def _register(self) -> Failure | None:
        xids = pynvml.nvmlEventTypeXidCriticalError
        if not bindings.nvmlDeviceGetSupportedEventTypes(self._handle) & xids:
            return UNSUPPORTED
        if not bindings.has("nvmlEventSetWait_v2"):
            return UNSUPPORTED
        self._set = bindings.nvmlEventSetCreate()
        bindings.nvmlDeviceRegisterEvents(self._handle, xids, self._set)
        return None

    def _stop(self, failure: Failure) -> None:
        if self._set is not None:
            attempt(bindings.nvmlEventSetFree, self._set)
        self._set, self._failure = None, failure
