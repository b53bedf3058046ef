"""DCGM's fields that NVML cannot supply, and why. Naming one is not a mistake."""

import re

# Why, and the names less `DCGM_FI_` and `DEV_`, as patterns.
_CAUSES = {
    "was removed from DCGM": r"""
        (MEM_COPY|GPU)_UTIL_SAMPLES (GRAPHICS|COMPUTE)_PIDS NVSWITCH_(LATENCY|BANDWIDTH)_\w+_P\d\d
    """,
    "is about an NVSwitch, which NVML does not read": r"NVSWITCH_\w+ SXID_(NON_)?FATAL_ERROR",
    "is about the CPU, which NVML does not read": r"""
        CPU_(UTIL|CLOCK|TEMP|POWER)_\w+ CPU_(VENDOR|MODEL) (SYSIO|MODULE)_POWER_(UTIL_CURRENT|WATTS)
    """,
    "is about a ConnectX adapter, which NVML does not read": r"CONNECTX_\w+",
    "is about the guests of a vGPU host, which are not read": r"""
        VGPU_(SUPPORTED|CREATABLE|INSTANCE|VM|TYPE|ENC|FBC|LICENSE_INSTANCE)_\w+
        VGPU_(TYPE|UUID|DRIVER_VERSION|MEMORY_USAGE|FRAME_RATE_LIMIT|PCI_ID|GPU_INSTANCE_ID)
        VGPU_(PROCESS_)?UTIL_INFO VGPU_UTILIZATIONS VGPU_PER_PROCESS_UTILIZATION
        SUPPORTED_TYPE_INFO (CREATABLE|SUPPORTED)_VGPU_TYPE_IDS
    """,
    "is the result of a DCGM diagnostic, which only DCGM can run": r"DIAG_\w+_RESULT DIAG_STATUS",
    "comes from the IMEX service, not from NVML": r"IMEX_(DOMAIN|DAEMON)_STATUS",
    "is a binary structure, which no metric can hold": r"""
        SYSTEM_(PCI|NVLINK)_TOPOLOGY SYSTEM_GPU_AFFINITY GPU_TOPOLOGY_(PCI|NVLINK|AFFINITY)
        (SYSTEM_GPU_)?SYNC_BOOST MIG_(ATTRIBUTES|GI_INFO|CI_INFO) CLOCKS_SUPPORTED SUPPORTED_CLOCKS
        BOARD_POWER_PROFILE_(REQUESTED|ENFORCED|SUPPORTED)_MASK
        (REQUESTED|ENFORCED|VALID)_POWER_PROFILE_MASK
        PROCESS_ACCOUNTING_STATS ACCOUNTING_DATA (ENC|FBC)_STATS FBC_SESSIONS_INFO
    """,
    "is about DCGM's own state, not about a GPU": r"""
        SYSTEM_GPU_BIND_EVENT BIND_UNBIND_EVENT DCGM_EXP_FIELD_POLICY_\w+
        DCGM_EXP_SYSTEM_HEALTH_STATUS
    """,
    "has no source in NVML, and no value in DCGM either": r"NVLINK_ERROR GPU_NVLINK_ERRORS",
    "marks a range of DCGM's field numbers, and has no value": r"""
        (SYSTEM_FIELD_)?UNKNOWN MAX_(VGPU_|NVSWITCH_)?FIELDS INTERNAL_FIELDS_0_(START|END)
        (FIRST|LAST)_(VGPU|NVSWITCH|CONNECTX)_FIELD_ID PROF_NVLINK_THROUGHPUT_(FIRST|LAST)
    """,
}


def cause(name: str) -> str | None:
    """Why there is no such field here, if DCGM has one of that name."""
    name = name.upper()
    if not name.startswith("DCGM_"):
        return None
    short = name.removeprefix("DCGM_FI_").removeprefix("DEV_")
    for why, patterns in _CAUSES.items():
        if re.fullmatch("|".join(patterns.split()), short):
            return why
    return None
