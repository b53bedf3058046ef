"""The stand-in's Xid events: those of each `xid` fault that begins while it is watching."""

from collections import Counter
from typing import Any

from exporter.fields.sources import Code
from exporter.nvml import abi
from exporter.simulator.devices import Devices, Handlers, ReturnError, point
from exporter.simulator.faults import Fault

_XID_EVENT = 0x8
_NO_INSTANCE = 0xFFFFFFFF


class Events:
    def __init__(self, devices: Devices) -> None:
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
        for fault in self._devices.scene.faults(self._watched):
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
