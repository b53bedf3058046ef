"""Answer a `Call`: by the binding of the same name, or by an adapter where it needs more.

An adapter raises as the bindings do, or returns a Failure. A worker reads one GPU, so what an
adapter remembers is about that GPU alone.
"""

import contextlib
import ctypes
import math
import os
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import pynvml

from exporter.model.sources import ERROR, UNSUPPORTED, Answer, Call, Code, Failure, is_system
from exporter.nvml import abi, bindings, processes
from exporter.nvml.calls import Adapter, Handle, attempt, entry_failure, first_available

FLASH_REREAD_SECONDS = 3600.0
_ARCHITECTURES = {
    2: "Kepler", 3: "Maxwell", 4: "Pascal", 5: "Volta", 6: "Turing",
    7: "Ampere", 8: "Ada", 9: "Hopper", 10: "Blackwell", 13: "Rubin",
}  # fmt: skip


def _meaning(code: Code, answer: Answer, function: Adapter) -> Adapter:
    """The same call, for which this return code stands for an answer."""

    def call(*args: Any) -> Any:
        try:
            return function(*args)
        except pynvml.NVMLError as error:
            if error.value != code:
                raise
            return answer

    return call


def _of_a_part(function: Adapter) -> Adapter:
    """For a call that names a link, a sensor or a memory which the GPU may not have."""
    return _meaning(Code.INVALID_ARGUMENT, UNSUPPORTED, function)


def _from_flash(function: Adapter, if_corrupt: Answer) -> Adapter:
    """For a call that is slow because it reads the board's flash."""
    read = _meaning(Code.CORRUPTED_INFOROM, if_corrupt, function)
    answer, read_at = None, -math.inf

    def call(handle: Any) -> Any:
        nonlocal answer, read_at
        if time.monotonic() - read_at >= FLASH_REREAD_SECONDS:
            answer, read_at = read(handle), time.monotonic()
        return answer

    return call


def _filling(function: Adapter, new_struct: Callable[[], Any]) -> Adapter:
    """For the bindings that hand our struct straight on: without `byref` they crash."""

    def call(handle: Any) -> Any:
        function(handle, ctypes.byref(struct := new_struct()))
        return struct

    return call


class _PlatformInfo(ctypes.Structure):
    """nvmlPlatformInfo_v2_t. The bindings declare its bytes as text, which ends at a zero."""

    _fields_ = (
        ("version", ctypes.c_uint),
        *((name, ctypes.c_ubyte * 16) for name in ("ibGuid", "chassisSerialNumber")),
        *((name, ctypes.c_ubyte) for name in ("slotNumber", "trayIndex", "hostId")),
        *((name, ctypes.c_ubyte) for name in ("peerType", "moduleId")),
    )


_fabric_struct = first_available(
    _filling(bindings.nvmlDeviceGetGpuFabricInfoV, bindings.c_nvmlGpuFabricInfo_v3_t),
    _filling(bindings.nvmlDeviceGetGpuFabricInfoV, bindings.c_nvmlGpuFabricInfo_v2_t),
    _filling(bindings.nvmlDeviceGetGpuFabricInfo, bindings.c_nvmlGpuFabricInfo_t),
)
_mig_modes = _meaning(Code.NOT_SUPPORTED, [0, 0], bindings.nvmlDeviceGetMigMode)


def _fabric(handle: Any) -> Any:
    """Without a fabric, the other members are zeros that mean nothing."""
    fabric = _fabric_struct(handle)
    return fabric if fabric.state else {"state": fabric.state}


def _architecture_name(handle: Any) -> Answer:
    return _ARCHITECTURES.get(bindings.nvmlDeviceGetArchitecture(handle), UNSUPPORTED)


def _cuda_visible_devices(handle: Any) -> str:
    return f"{'MIG-' if _mig_modes(handle)[0] else ''}{bindings.nvmlDeviceGetUUID(handle)}"


def _mig_max_slices(handle: Any) -> int:
    if not _mig_modes(handle)[0]:
        return 0
    slices: list[int] = [bindings.nvmlDeviceGetMaxMigDeviceCount(handle)]
    for profile in range(pynvml.NVML_GPU_INSTANCE_PROFILE_COUNT):
        with contextlib.suppress(pynvml.NVMLError):  # no GPU has them all
            slices.append(bindings.nvmlDeviceGetGpuInstanceProfileInfo(handle, profile).sliceCount)
    return max(slices)


def _vgpu_licensed(handle: Any) -> Answer:
    licensing = bindings.nvmlDeviceGetGridLicensableFeatures(handle)
    if not licensing.isGridLicenseSupported:
        return 0
    for feature in licensing.gridLicensableFeatures[: licensing.licensableFeaturesCount]:
        if feature.featureCode == pynvml.NVML_GRID_LICENSE_FEATURE_CODE_VGPU:
            return int(feature.featureState > 0)
    return UNSUPPORTED


def _inforom_valid(handle: Any) -> int:
    bindings.nvmlDeviceValidateInforom(handle)
    return 1


def _number(code: int, value_type: int, value: Any) -> Answer:
    if code:
        return entry_failure(code)
    member = abi.VALUE_MEMBERS.get(value_type)
    return getattr(value, member) if member else ERROR


def _port_counter(handle: Any, link: int, counter_id: int) -> Answer:
    port = bindings.c_nvmlPRMCounterInput_v1_t(link + 1)  # ports count from 1
    counter = bindings.c_nvmlPRMCounter_v1_t(counter_id, port)
    request = bindings.c_nvmlPRMCounterList_v1_t(1, ctypes.pointer(counter))
    bindings.nvmlDeviceReadPRMCounters_v1(handle, request)
    result = counter.outputValue
    return _number(result.status, result.outputType, result.outputValue)


ADAPTERS: dict[str, Adapter] = {
    "MemoryInfo": first_available(
        lambda handle: bindings.nvmlDeviceGetMemoryInfo(handle, pynvml.nvmlMemory_v2),
        bindings.nvmlDeviceGetMemoryInfo,  # before driver 510: `used` includes the reserve
    ),
    "Temperature": first_available(
        bindings.nvmlDeviceGetTemperature,  # deprecated, but the only one before driver 570
        bindings.nvmlDeviceGetTemperatureV,
    ),
    "CurrentClocksEventReasons": first_available(
        bindings.nvmlDeviceGetCurrentClocksEventReasons,
        bindings.nvmlDeviceGetCurrentClocksThrottleReasons,  # its name before driver 535
    ),
    "ArchitectureName": _architecture_name,
    "CudaVisibleDevices": _cuda_visible_devices,
    "GpmSupport": bindings.nvmlGpmQueryDeviceSupport,
    "GpuFabricInfo": _fabric,
    "InforomConfigurationChecksum": _from_flash(
        bindings.nvmlDeviceGetInforomConfigurationChecksum, Failure(Code.CORRUPTED_INFOROM.value)
    ),
    "InforomValid": _from_flash(_inforom_valid, 0),
    "MemoryErrorCounter": _of_a_part(bindings.nvmlDeviceGetMemoryErrorCounter),
    "MigMaxSlices": _mig_max_slices,
    "NvLinkErrorCounter": _of_a_part(bindings.nvmlDeviceGetNvLinkErrorCounter),
    "PlatformInfo": _filling(
        bindings.nvmlDeviceGetPlatformInfo, lambda: _PlatformInfo(pynvml.nvmlPlatformInfo_v2)
    ),
    "PortCounter": _of_a_part(_port_counter),
    "Processes": processes.processes,
    "ProcessUse": processes.ProcessUse(),
    "BusiestSample": processes.busiest_sample,
    "SramEccErrorStatus": _filling(
        bindings.nvmlDeviceGetSramEccErrorStatus, bindings.c_nvmlEccSramErrorStatus_v1_t
    ),
    "SystemGetDeviceCount": bindings.nvmlDeviceGetCount,
    "SystemGetOwnProcessName": lambda: bindings.nvmlSystemGetProcessName(os.getpid()),
    "TemperatureThreshold": _of_a_part(bindings.nvmlDeviceGetTemperatureThreshold),
    "VgpuLicensed": _vgpu_licensed,
}


def ask(handle: Handle, call: Call) -> Answer:
    function, takes_handle, args = _resolve(call)
    result = attempt(function, handle, *args) if takes_handle else attempt(function, *args)
    return result if type(result) in (int, Failure) else abi.plain(result)


@cache
def _resolve(call: Call) -> tuple[Callable[..., Any], bool, list[int]]:
    """Return the function, whether it takes a handle, and its other arguments."""
    prefix = "nvml" if is_system(call) else "nvmlDeviceGet"
    function = ADAPTERS.get(call.function) or getattr(bindings, prefix + call.function)
    if not all(map(abi.is_defined, call.args)):
        return bindings.missing, False, []
    return function, not is_system(call), [abi.constant(arg) for arg in call.args]
