"""NVIDIA GPUs on the PCI bus, from sysfs."""

import re
from pathlib import Path
from typing import NamedTuple

_NVIDIA = "0x10de"
_GPU_CLASSES = ("0x0300", "0x0302")  # with and without a display; not audio, USB or NVSwitch
_HEADER_BYTES = 4  # the vendor and device ids
_ADDRESS = re.compile(r"([0-9a-f]{4,8}):([0-9a-f]{2}:[0-9a-f]{2})(?:\.([0-7]))?", re.IGNORECASE)


class PciGpu(NamedTuple):
    bus_id: str
    driver: str | None  # the kernel driver bound to it
    is_dead: bool = False  # its configuration reads as all ones, as when it is off the bus

    @property
    def is_bound(self) -> bool:
        return self.driver == "nvidia"

    @property
    def is_passed_through(self) -> bool:
        return "vfio" in (self.driver or "")


def nvml_spelling(address: str) -> str | None:
    """`0000:0c:00.0` or `0000:0c:00` as `00000000:0C:00.0`. None if it is no PCI address."""
    if parts := _ADDRESS.fullmatch(address):
        return f"{parts[1]:0>8}:{parts[2]}.{parts[3] or 0}".upper()
    return None


def scan(sysfs: Path) -> tuple[PciGpu, ...] | None:
    """The GPUs in address order, or None where there is no PCI bus to look at."""
    try:
        devices = list((sysfs / "bus/pci/devices").iterdir())
    except OSError:
        return None
    return tuple(sorted(filter(None, map(_gpu, devices))))


def _gpu(device: Path) -> PciGpu | None:
    bus_id, driver = nvml_spelling(device.name), device / "driver"
    try:
        if (
            bus_id is None
            or (device / "vendor").read_text().strip() != _NVIDIA
            or not (device / "class").read_text().startswith(_GPU_CLASSES)
            or (device / "physfn").is_symlink()  # a virtual function of another
        ):
            return None
        gpu = PciGpu(bus_id, driver.readlink().name if driver.is_symlink() else None)
        return gpu if gpu.is_passed_through else gpu._replace(is_dead=_is_dead(device))
    except OSError:  # removed while we looked
        return None


def _is_dead(device: Path) -> bool:
    """`vendor` and the like are cached, so only `config` shows a device that has gone."""
    status = device / "power/runtime_status"
    try:
        if status.exists() and status.read_text().startswith("suspend"):
            return False  # reading would wake it
        with (device / "config").open("rb", buffering=0) as config:
            return config.read(_HEADER_BYTES) == b"\xff" * _HEADER_BYTES
    except OSError:
        return False
