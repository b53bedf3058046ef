"""A simulated node's driver, for a worker to load."""

import errno
import os

from exporter.simulator.library import StandIn
from exporter.simulator.mishaps import suffer
from exporter.simulator.scene import Scene


class SimulatedDriver:
    def __init__(self, node: str, epoch: float) -> None:
        self._scene = Scene(node, epoch)

    def load(self) -> StandIn:
        if self._scene.has(None, "library_absent", "no_container_runtime"):
            raise OSError("libnvidia-ml.so.1 is in none of the usual places")
        suffer(self._scene, None, stall=("load_hang",), crash="load_crash")
        return StandIn(self._scene)

    def open_control_device(self) -> None:
        if self._scene.has(None, "denied"):
            raise OSError(errno.EPERM, os.strerror(errno.EPERM))
        if self._scene.has(None, "no_container_runtime", "driver_not_loaded"):
            raise OSError(errno.ENOENT, os.strerror(errno.ENOENT))
