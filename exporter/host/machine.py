"""The machine around the driver: the real one, or a simulated node's."""

import os
from pathlib import Path
from typing import Protocol

from exporter.host import pci

_CONTAINER_FILES = ("/.dockerenv", "/run/.containerenv")
_CONTAINER_VARIABLES = ("KUBERNETES_SERVICE_HOST", "container")


class Machine(Protocol):
    def pci_gpus(self) -> tuple[pci.PciGpu, ...] | None: ...

    def in_container(self) -> bool: ...


class ThisMachine:
    def __init__(self, sysfs: Path) -> None:
        self._sysfs = sysfs

    def pci_gpus(self) -> tuple[pci.PciGpu, ...] | None:
        return pci.scan(self._sysfs)

    def in_container(self) -> bool:
        return any(map(os.path.exists, _CONTAINER_FILES)) or any(
            map(os.environ.get, _CONTAINER_VARIABLES)
        )
