"""NVIDIA GPUs on the PCI bus, from sysfs."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_NVIDIA = b"0x10de"
_GPU_CLASSES = (b"0x0300", b"0x0302")  # with a display and without; not audio or NVSwitch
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


class Bus:
    """A server has hundreds of devices, so what kind each one is gets looked up only once."""

    def __init__(self, sysfs: Path) -> None:
        self._directory = f"{sysfs}/bus/pci/devices"
        self._entries: list[tuple[str, int]] = []  # with the inode, which a new device changes
        self._changed = False
        self._gpus: dict[str, str] = {}  # each one's directory, by address

    def scan(self) -> tuple[PciGpu, ...] | None:
        """The GPUs in address order, or None where there is no PCI bus to look at."""
        try:
            with os.scandir(self._directory) as listing:
                entries = [(entry.name, entry.inode()) for entry in listing]
        except OSError:
            return None
        changed, self._entries = entries != self._entries, entries
        if changed or self._changed:  # twice, since a new device is listed before it is complete
            self._gpus = dict(self._survey())
        self._changed = changed
        return tuple(sorted(_state(bus_id, device) for bus_id, device in self._gpus.items()))

    def _survey(self) -> Iterator[tuple[str, str]]:
        for name, _ in self._entries:
            device = f"{self._directory}/{name}"
            try:
                if _is_gpu(device) and (bus_id := nvml_spelling(name)):
                    yield bus_id, device
            except OSError:  # perhaps removed while we looked; the next scan will tell
                self._entries = []


def _is_gpu(device: str) -> bool:
    return (
        _read(f"{device}/vendor").strip() == _NVIDIA
        and _read(f"{device}/class").startswith(_GPU_CLASSES)
        and not os.path.islink(f"{device}/physfn")  # a virtual function of another
    )


def _state(bus_id: str, device: str) -> PciGpu:
    gpu = PciGpu(bus_id, None)
    with contextlib.suppress(OSError):
        gpu = PciGpu(bus_id, os.path.basename(os.readlink(f"{device}/driver")))
    return gpu._replace(is_dead=True) if not gpu.is_passed_through and _is_dead(device) else gpu


def _is_dead(device: str) -> bool:
    """`vendor` and the like are cached, so only `config` shows a device that has gone."""
    try:
        with contextlib.suppress(FileNotFoundError):
            if _read(f"{device}/power/runtime_status").startswith(b"suspend"):
                return False  # reading would wake it
        return _read(f"{device}/config", _HEADER_BYTES) == b"\xff" * _HEADER_BYTES
    except OSError:
        return False


def _read(path: str, size: int = 64) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, size)
    finally:
        os.close(descriptor)
