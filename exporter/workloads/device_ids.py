"""Which GPU a device plugin's id stands for."""

import re
from collections.abc import Iterable

from exporter.collect.snapshot import GpuSnapshot
from exporter.host.pci import nvml_spelling
from exporter.workloads.model import Slot

_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_OF_A_GPU = re.compile(rf"(?:MIG-)?(GPU-{_UUID})(?:-\d+|/\d+/\d+)?")  # HAMi's -N; MIG's old /GI/CI
_BY_MINOR = re.compile(r"(nvidia\d+)(?:/gi\d+)?(?:/vgpu\d+)?")  # GKE


def _name(device_id: str) -> str:
    """Without the part that tells one share of a device from another."""
    whole = device_id.partition("::")[0]
    found = _OF_A_GPU.fullmatch(whole) or _BY_MINOR.fullmatch(whole)
    return found[1] if found else nvml_spelling(whole) or whole


def offered(device_ids: Iterable[str], gpus: Iterable[GpuSnapshot]) -> tuple[set[int | None], int]:
    """The numbers of our GPUs among these devices, and how many GPUs there are in all.

    Replicas and MIG slices count as their GPU. A slice of a GPU that we do not know cannot be
    told from its siblings, and is not counted.
    """
    numbers = {
        name: gpu.identity.number
        for gpu in gpus
        for name in (
            gpu.identity.uuid,
            gpu.identity.bus_id,
            f"nvidia{gpu.identity.minor}",
            *gpu.mig_uuids,
        )
    }
    names = set(map(_name, device_ids))
    ours = {numbers[name] for name in names if name in numbers}
    others = {name for name in names if name not in numbers and not name.startswith("MIG-")}
    return ours, len(ours) + len(others)


def locate(device_id: str, gpus: Iterable[GpuSnapshot]) -> Slot | None:
    name = _name(device_id)
    for gpu in gpus:
        number = gpu.identity.number or 0
        if name in (gpu.identity.uuid, gpu.identity.bus_id, f"nvidia{gpu.identity.minor}"):
            return Slot(number)
        for instance in gpu.instances:
            if name in instance.uuids:
                return Slot(number, instance.id)
    return None
