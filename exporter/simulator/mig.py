"""The MIG devices of a simulated GPU."""

import uuid
from dataclasses import dataclass
from typing import Any

from exporter.fields.field import MIB
from exporter.simulator.answers import Table, check_load, parse_table

# What a GPU stops answering in MIG mode.
_WITHHELD = (
    *("UtilizationRates", "EncoderUtilization", "DecoderUtilization"),
    *("FI_DEV_REMAPPED_COR", "FI_DEV_REMAPPED_UNC", "FI_DEV_REMAPPED_FAILURE"),
    *("FI_DEV_REMAPPED_PENDING", "FI_DEV_NVLINK_LINK_COUNT"),
    *("FI_DEV_NVLINK_THROUGHPUT_DATA_RX", "FI_DEV_NVLINK_THROUGHPUT_DATA_TX"),
)
PARENT = parse_table(
    {"MigMode": [1, 1], "MaxMigDeviceCount": 7}
    | {name: {"error": "NOT_SUPPORTED"} for name in _WITHHELD}
)


@dataclass(frozen=True)
class MigDevice:
    """A compute instance. Those with the same `instance` share one GPU instance."""

    instance: int
    load: float | str
    tables: list[Table]


def made_up_mig_uuid(bus_id: str, slot: int) -> str:
    return f"MIG-{uuid.uuid5(uuid.NAMESPACE_OID, f'{bus_id}/{slot}')}"


def mig_devices(bus_id: str, card: Table, described: list[dict[str, Any]]) -> tuple[MigDevice, ...]:
    devices: list[MigDevice] = []
    for raw in described:
        devices.append(_mig_device(bus_id, devices, card, **raw))
    return tuple(devices)


def _mig_device(
    bus_id: str,
    earlier: list[MigDevice],
    card: Table,
    /,
    *,
    instance: int,
    slices: int,
    memory_mib: int,
    used_mib: int = 0,
    load: float | str = 0.0,
    answers: dict[str, Any] | None = None,
) -> MigDevice:
    """The keyword parameters are the keys that the file may have."""
    memory = {"total": memory_mib * MIB, "used": used_mib * MIB}
    memory["free"] = memory["total"] - memory["used"]
    described = {
        "GpuInstanceId": instance,
        "ComputeInstanceId": sum(device.instance == instance for device in earlier),
        "UUID": made_up_mig_uuid(bus_id, len(earlier)),
        "Attributes_v2": {"gpuInstanceSliceCount": slices, "memorySizeMB": memory_mib},
        "MemoryInfo": memory,
        "MemoryInfo_v2": memory,
    }
    activity = {key: answer for key, answer in card.items() if key[0][0] == "GPM"}
    tables = [parse_table(answers or {}), parse_table(described), activity]
    return MigDevice(instance, check_load(load), tables)
