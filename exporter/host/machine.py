"""The machine around the driver: its PCI bus, its device files and its container."""

import contextlib
import glob
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol, TypeAlias

from exporter.host.file_tree import FileTree, MountedTree
from exporter.model.gpus import PciGpu, nvml_spelling

_NVIDIA = b"0x10de"
_GPU_CLASSES = (b"0x0300", b"0x0302")  # with a display and without; not audio or NVSwitch
_HEADER_BYTES = 4  # the vendor and device ids

CONTROL_DEVICE = "/dev/nvidiactl"
DeviceFiles: TypeAlias = dict[str, bool]  # those that exist, and whether this user may use each

_CONTAINER_FILES = ("/.dockerenv", "/run/.containerenv")
_CONTAINER_VARIABLES = ("KUBERNETES_SERVICE_HOST", "container")


class PciBus:
    """Owns the list of the bus's GPUs, since a server has too many devices to look up each time."""

    def __init__(self, sysfs: Path) -> None:
        self._directory = f"{sysfs}/bus/pci/devices"
        self._entries: list[tuple[str, int]] = []  # with the inode, which a new device changes
        self._changed = False
        self._gpus: dict[str, tuple[str, str]] = {}  # each one's directory and slot, by address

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
        return tuple(sorted(_state(bus_id, *found) for bus_id, found in self._gpus.items()))

    def _survey(self) -> Iterator[tuple[str, tuple[str, str]]]:
        for name, _ in self._entries:
            device = f"{self._directory}/{name}"
            try:
                if _is_gpu(device) and (bus_id := nvml_spelling(name)):
                    yield bus_id, (device, _slot(device))
            except OSError:  # perhaps removed while we looked; the next scan will tell
                self._entries = []


def _is_gpu(device: str) -> bool:
    return (
        _read(f"{device}/vendor").strip() == _NVIDIA
        and _read(f"{device}/class").startswith(_GPU_CLASSES)
        and not os.path.islink(f"{device}/physfn")  # a virtual function of another
    )


def _slot(device: str) -> str:
    try:
        limits = [_read(f"{device}/../max_link_{limit}") for limit in ("width", "speed")]
    except OSError:  # as in most virtual machines
        return ""
    return b"".join(limits).decode(errors="replace")


def _state(bus_id: str, device: str, slot: str) -> PciGpu:
    gpu = PciGpu(bus_id, None, slot=slot)
    with contextlib.suppress(OSError):
        gpu = gpu._replace(driver=os.path.basename(os.readlink(f"{device}/driver")))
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


class Machine(Protocol):
    """What is asked of the host, whether it is real or simulated."""

    def pci_gpus(self) -> tuple[PciGpu, ...] | None: ...

    def in_container(self) -> bool: ...

    def device_files(self) -> DeviceFiles: ...

    def boot_id(self) -> str | None: ...

    def file_trees(self) -> tuple[FileTree, FileTree]:
        """Return its /sys and its /proc."""


def was_given_every_gpu(machine: Machine) -> bool:
    return not machine.in_container() or os.environ.get("NVIDIA_VISIBLE_DEVICES") == "all"


def read_boot_id(procfs: Path) -> str | None:
    try:
        return _read(f"{procfs}/sys/kernel/random/boot_id").decode(errors="replace").strip() or None
    except OSError:
        return None


class ThisMachine:
    """The real host. Owns the view of its PCI bus."""

    def __init__(self, sysfs: Path, procfs: Path) -> None:
        self._bus, self._sysfs, self._procfs = PciBus(sysfs), sysfs, procfs

    def file_trees(self) -> tuple[FileTree, FileTree]:
        return MountedTree(self._sysfs), MountedTree(self._procfs)

    def boot_id(self) -> str | None:
        return read_boot_id(self._procfs)

    def pci_gpus(self) -> tuple[PciGpu, ...] | None:
        return self._bus.scan()

    def in_container(self) -> bool:
        return any(map(os.path.exists, _CONTAINER_FILES)) or any(
            map(os.environ.get, _CONTAINER_VARIABLES)
        )

    def device_files(self) -> DeviceFiles:
        """None is opened, since that can wake a GPU or wait for a hung driver."""
        paths = glob.glob(CONTROL_DEVICE) + sorted(glob.glob("/dev/nvidia[0-9]*"))
        return {path: os.access(path, os.R_OK | os.W_OK) for path in paths}
