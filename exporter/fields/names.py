"""Field names as people type them, and DCGM's names that NVML cannot supply."""

import difflib
import heapq
import re

from exporter.fields.catalog import BY_NAME

# Where two names differ only in case, the upper-case one is the likelier intent.
_BY_FOLDED = {name.casefold(): name for name in sorted(BY_NAME, reverse=True)}
_SHORTLIST = 40

# Why, and the names less `DCGM_FI_` and `DEV_`, as patterns.
_UNSERVED = {
    "was removed from DCGM": r"""
        (MEM_COPY|GPU)_UTIL_SAMPLES (GRAPHICS|COMPUTE)_PIDS NVSWITCH_(LATENCY|BANDWIDTH)_\w+_P\d\d
    """,
    "is about a ConnectX adapter, which NVML does not read": r"CONNECTX_\w+",
    "is about the guests of a vGPU host, which are not read": r"""
        VGPU_(SUPPORTED|CREATABLE|INSTANCE|VM|TYPE|ENC|FBC|LICENSE_INSTANCE)_\w+
        VGPU_(TYPE|UUID|DRIVER_VERSION|MEMORY_USAGE|FRAME_RATE_LIMIT|PCI_ID|GPU_INSTANCE_ID)
        VGPU_(PROCESS_)?UTIL_INFO VGPU_UTILIZATIONS VGPU_PER_PROCESS_UTILIZATION
        SUPPORTED_TYPE_INFO (CREATABLE|SUPPORTED)_VGPU_TYPE_IDS VGPU_FB_USED_BYTES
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
        SYSTEM_(VGPU|INTERNAL|NVSWITCH|CONNECTX|FIELD)_((FIRST|LAST)_ID|MAX_IDS)
    """,
}


def proper_spelling(typed: str) -> str | None:
    """The catalog's name for what was typed in any letter case, if there is one."""
    return typed if typed in BY_NAME else _BY_FOLDED.get(typed.casefold())


def _distinctive(name: str) -> str:
    """Without the prefix that makes every name look like every other."""
    return name.casefold().removeprefix("dcgm_").removeprefix("fi_")


def nearest(typed: str) -> str:
    """The valid name that looks most like this one."""
    names = {_distinctive(name): name for name in _BY_FOLDED.values() if name.isupper()}
    wanted = _distinctive(typed[:100])
    matcher = difflib.SequenceMatcher(b=wanted)

    def letters_in_common(name: str) -> float:
        matcher.set_seq1(name)
        return matcher.quick_ratio()

    # Comparing it properly with every name is slow enough for a bad file to delay the start.
    shortlist = heapq.nlargest(_SHORTLIST, names, key=letters_in_common)
    return names[difflib.get_close_matches(wanted, shortlist, n=1, cutoff=0)[0]]


def resembles_a_field(typed: str) -> bool:
    """Return whether this is within a few slips of a valid name."""
    return bool(difflib.get_close_matches(typed.casefold(), _BY_FOLDED, n=1, cutoff=0.8))


def why_unserved(name: str) -> str | None:
    """Why there is no such field here, if DCGM has one of that name."""
    name = name.upper()
    if not name.startswith("DCGM_"):
        return None
    short = name.removeprefix("DCGM_FI_").removeprefix("DEV_")
    for why, patterns in _UNSERVED.items():
        if re.fullmatch("|".join(patterns.split()), short):
            return why
    return None
