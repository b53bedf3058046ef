"""The stand-in library. The bindings call it as they would the real one, with ctypes arguments.

Most functions need no code: their answer is looked up by name and arguments, and written into
whatever the caller passed to be filled. Only those that deal in handles have handlers.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from exporter.nvml import abi
from exporter.simulator.devices import Devices, ReturnError
from exporter.simulator.events import Events
from exporter.simulator.gpm import Sampling
from exporter.simulator.processes import Processes
from exporter.simulator.scene import Scene

# The first driver branch that exports functions whose names start so.
_SINCE = {
    "nvmlDeviceGetGridLicensableFeatures_v4": 495,
    "nvmlDeviceGetMemoryInfo_v2": 510,
    "nvmlDeviceGetComputeRunningProcesses_v3": 510,
    "nvmlGpm": 520,
    "nvmlDeviceGetCurrentClocksEventReasons": 535,
    "nvmlDeviceGetGpuFabricInfoV": 550,
    "nvmlDeviceGetMarginTemperature": 570,
    "nvmlDeviceGetTemperatureV": 570,
}


class StandIn:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._devices = devices = Devices(scene)
        self._handlers = {
            name: handler
            for part in (devices, Sampling(devices), Events(devices), Processes(devices))
            for name, handler in part.handlers.items()
        }

    def __getattr__(self, function: str) -> Callable[..., int]:
        branch = int(self._scene.node.driver.partition(".")[0])
        too_new = any(function.startswith(name) and branch < at for name, at in _SINCE.items())
        if too_new or not function.startswith("nvml"):
            raise AttributeError(function)
        name = abi.short_name(function)
        handler = self._handlers.get(name) or partial(self._devices.call, name)

        def call(*args: Any) -> int:
            try:
                handler(*args)
            except ReturnError as error:
                return error.code
            return 0

        return call
