"""The machine around the driver: the real one, or a simulated node's."""

import glob
import os
from pathlib import Path
from typing import Protocol, TypeAlias

from exporter.host import pci

CONTROL_DEVICE = "/dev/nvidiactl"
DeviceFiles: TypeAlias = dict[str, bool]  # those that exist, and whether this user may use each

_CONTAINER_FILES = ("/.dockerenv", "/run/.containerenv")
_CONTAINER_VARIABLES = ("KUBERNETES_SERVICE_HOST", "container")


class Machine(Protocol):
    def pci_gpus(self) -> tuple[pci.PciGpu, ...] | None: ...

    def in_container(self) -> bool: ...

    def device_files(self) -> DeviceFiles: ...


class ThisMachine:
    def __init__(self, sysfs: Path) -> None:
        self._bus = pci.Bus(sysfs)

    def pci_gpus(self) -> tuple[pci.PciGpu, ...] | None:
        return self._bus.scan()

    def in_container(self) -> bool:
        return any(map(os.path.exists, _CONTAINER_FILES)) or any(
            map(os.environ.get, _CONTAINER_VARIABLES)
        )

    def device_files(self) -> DeviceFiles:
        """None is opened, since that can wake a GPU or wait for a hung driver."""
        paths = glob.glob(CONTROL_DEVICE) + sorted(glob.glob("/dev/nvidia[0-9]*"))
        return {path: os.access(path, os.R_OK | os.W_OK) for path in paths}
