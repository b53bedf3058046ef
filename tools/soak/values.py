"""What the simulated GPUs answer: values that show which GPU they are from, and when."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from exporter.simulator.node import made_up_uuid
from tools.harness.nodes import bus_id
from tools.harness.processes import MIB

TEMP, USED, XID = "DCGM_FI_DEV_GPU_TEMP", "DCGM_FI_DEV_FB_USED", "DCGM_FI_DEV_XID_ERRORS"
ENERGY, FREE = "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", "DCGM_FI_DEV_FB_FREE"
RATE = "DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL"
ACTIVE, ENGINE_CLOCK = "DCGM_FI_PROF_GR_ENGINE_ACTIVE", "DCGM_FI_PROF_PCIE_TX_BYTES"


class GpuInstance(NamedTuple):
    """A simulated GPU, or one of its MIG instances."""

    gpu: int
    instance: int = 0  # This is the MIG instance, or 0 for the whole GPU.


# These two count time, from a start that is the GPU's own. Free memory is one of them because it
# still reads on a GPU in ERR!. It counts milliseconds, and energy grows at the GPU's power.
CLOCKS = (ENERGY, FREE)
_MILLISECONDS_APART = 100_000_000  # This is more than a day.

# Where the host engine gives it, PCIe traffic counts time too, and grows by 1 MiB/s in each tick.
ENGINE_TICK_SECONDS = 0.1

_IN_EVERY_FILE: dict[str, Callable[[GpuInstance], float]] = {
    TEMP: lambda device: 30 + device.gpu,
    USED: lambda device: 1000 + 100 * device.gpu + device.instance,
    "DCGM_FI_DEV_POWER_USAGE": lambda device: 200 + device.gpu,
    ACTIVE: lambda device: (10 + 4 * device.gpu + device.instance / 4) / 100,
    "DCGM_FI_DEV_GPU_UTIL": lambda _: 100,
    RATE: lambda _: 2500,
}
OPTIONAL: dict[str, Callable[[GpuInstance], float]] = {  # Reloads add and remove these.
    "DCGM_FI_DEV_SM_CLOCK": lambda _: 1980,
    "DCGM_FI_DEV_MEM_CLOCK": lambda _: 2619,
    "DCGM_FI_DEV_MEMORY_TEMP": lambda _: 54,
    "DCGM_FI_PROF_DRAM_ACTIVE": lambda _: 0.105,
}
CONSTANTS = _IN_EVERY_FILE | OPTIONAL | {ENGINE_CLOCK: lambda _: 120.5 * MIB}
ALWAYS = (*CLOCKS, *_IN_EVERY_FILE, XID)


def counters_file(optional: Iterable[str] = ()) -> str:
    names = (*ALWAYS, ENGINE_CLOCK, *optional)
    return "".join(f"{name}, {'counter' if name == ENERGY else 'gauge'}\n" for name in names)


def uuid(gpu: int) -> str:
    """Return the UUID of the card that is in this slot at first."""
    return made_up_uuid(bus_id(gpu))


def has_gpm(gpu: int) -> bool:
    """Every third GPU lacks it, as before Hopper, so its profiling fields are the engine's."""
    return gpu % 3 != 2


def clock_start(gpu: int) -> int:
    return (gpu + 1) * _MILLISECONDS_APART


def milliwatts(gpu: int) -> int:
    return round(1000 * CONSTANTS["DCGM_FI_DEV_POWER_USAGE"](GpuInstance(gpu)))


def days_of_energy(gpu: int) -> int:
    """Return the energy counter of a card that has run for days."""
    return 1000 * clock_start(gpu)


def answers(gpu: int, uuid: str, energy_start: int) -> dict[str, Any]:
    device = GpuInstance(gpu)
    without_gpm = {
        "GpmQueryDeviceSupport": {"isSupportedDevice": 0},
        "GPM_METRIC_PCIE_TX_PER_SEC": {"start": 0, "per_second": 1 / ENGINE_TICK_SECONDS},
    }
    return {
        **_of_any_device(device),
        **({} if has_gpm(gpu) else without_gpm),
        "UUID": uuid,
        "Temperature": CONSTANTS[TEMP](device),
        "PowerUsage": milliwatts(gpu),
        "FI_DEV_TOTAL_ENERGY_CONSUMPTION": {"start": energy_start, "per_second": milliwatts(gpu)},
    }


def mig_instance(device: GpuInstance) -> dict[str, Any]:
    size = {"slices": 1, "memory_mib": 9984}
    return {"instance": device.instance, **size, "load": 1.0, "answers": _of_any_device(device)}


def _of_any_device(device: GpuInstance) -> dict[str, Any]:
    memory = {
        "total": 2 * clock_start(device.gpu) * MIB,
        "used": CONSTANTS[USED](device) * MIB,
        "free": {"start": clock_start(device.gpu) * MIB, "per_second": 1000 * MIB},
    }
    return {"MemoryInfo_v2": memory, "GPM_METRIC_GRAPHICS_UTIL": 100 * CONSTANTS[ACTIVE](device)}
