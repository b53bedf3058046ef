"""The same verdicts in the words of DCGM_EXP_GPU_HEALTH_STATUS."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from exporter.health import slow
from exporter.model.verdicts import PASS, Action, Level, Verdict, gravest

WATCHES = (
    *("ALL", "PCIE", "NVLINK", "PMU", "MCU", "MEM"),
    *("SM", "INFOROM", "THERMAL", "POWER", "DRIVER"),
)
_CATEGORIES = {
    "PCIE": "HARDWARE_PCIE",
    "NVLINK": "HARDWARE_NVLINK",
    "MEM": "HARDWARE_MEMORY",
    "THERMAL": "HARDWARE_THERMAL",
    "POWER": "HARDWARE_POWER",
}
# A watch and an error code, by a verdict's reason or else by its check.
_WORDS = {
    "reachable": ("ALL", "NVML_API"),
    "gpu_lost": ("ALL", "FALLEN_OFF_BUS"),
    "gpu_missing": ("ALL", "FALLEN_OFF_BUS"),
    "gpu_reset_required": ("DRIVER", "GPU_RECOVERY_RESET"),
    "xid": ("ALL", "XID_ERROR"),
    "xid_63": ("MEM", "PENDING_PAGE_RETIREMENTS"),
    "xid_64": ("MEM", "ROW_REMAP_FAILURE"),
    "xid_79": ("ALL", "FALLEN_OFF_BUS"),
    "xid_94": ("ALL", "CONTAINED_ERROR"),
    "xid_95": ("ALL", "UNCONTAINED_ERROR"),
    "recovery_action": ("DRIVER", "GPU_RECOVERY_RESET"),
    "node_wide_reboot": ("DRIVER", "GPU_RECOVERY_REBOOT"),
    "drain_p2p": ("DRIVER", "GPU_RECOVERY_DRAIN_P2P"),
    "drain_and_reset": ("DRIVER", "GPU_RECOVERY_DRAIN_RESET"),
    "ecc": ("MEM", "VOLATILE_DBE_DETECTED"),
    "row_remap": ("MEM", "ROW_REMAP_FAILURE"),
    "row_remap_pending": ("MEM", "PENDING_ROW_REMAP"),
    "retired_pages": ("MEM", "RETIRED_PAGES_LIMIT"),
    "page_retirement_pending": ("MEM", "PENDING_PAGE_RETIREMENTS"),
    "sram": ("MEM", "SRAM_THRESHOLD"),
    "inforom": ("INFOROM", "CORRUPT_INFOROM"),
    "slowdown": ("THERMAL", "CLOCK_THROTTLE_THERMAL"),
    "power_brake": ("POWER", "CLOCK_THROTTLE_POWER"),
    "temperature": ("THERMAL", "TEMP_VIOLATION"),
    "pcie_replays": ("PCIE", "PCI_REPLAY_RATE"),
    "pcie_width": ("PCIE", "PCIE_WIDTH"),
    "pcie_generation": ("PCIE", "PCIE_GENERATION"),
    "nvlink_down": ("NVLINK", "NVLINK_DOWN"),
    "nvlink_errors": ("NVLINK", "NVLINK_ERROR_THRESHOLD"),
    "nvlink_retries": ("NVLINK", "NVLINK_ERROR_CRITICAL"),
    "nvlink_error_rate": ("NVLINK", "NVLINK_CRC_ERROR_THRESHOLD"),
    "fabric": ("NVLINK", "FABRIC_PROBE_STATE"),
    "nvswitch": ("NVLINK", "SXID_ERROR"),
}
_NO_WORDS = ("ALL", "UNKNOWN")  # for a check that DCGM has no counterpart of


class DcgmWatch(NamedTuple):
    """One series of DCGM_EXP_GPU_HEALTH_STATUS."""

    name: str
    value: int  # 0 pass, 10 warn, 20 fail
    code: str = "DCGM_FR_OK"
    category: str = "NONE"
    severity: str = "NONE"


def watches(verdicts: Mapping[str, Verdict], *, readable: bool) -> Iterator[DcgmWatch]:
    """Of a GPU that cannot be read, only the watches with something to say."""
    found: dict[str, dict[Verdict, str]] = {}
    for check, verdict in verdicts.items():
        if verdict.level and check != slow.CHECK:
            watch, code = _WORDS.get(verdict.reason) or _WORDS.get(check, _NO_WORDS)
            found.setdefault(watch, {})[verdict] = code
    for name in WATCHES:
        worst = gravest(found.get(name, ())) or PASS
        if worst.level:
            category = _CATEGORIES.get(name, "HARDWARE_OTHER")
            code = f"DCGM_FR_{found[name][worst]}"
            yield DcgmWatch(name, 10 * worst.level, code, category, _severity(worst))
        elif readable:
            yield DcgmWatch(name, 0)


def _severity(verdict: Verdict) -> str:
    if verdict.action in (Action.RESET_GPU, Action.REBOOT_NODE):
        return "RESET"
    return "ISOLATE" if verdict.level is Level.FAIL else "MONITOR"
