"""The faults that a node's file can list. docs/simulator.md describes each."""

import math
import signal
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from exporter.model.sources import Code
from exporter.simulator.answers import Halt, Table, parse_table

DRIVER_KINDS = (
    "library_absent",
    "no_container_runtime",
    "driver_not_loaded",
    "version_mismatch",
    "init_fails",
    "load_crash",
    "load_hang",
)
GPU_KINDS = (
    "err",
    "lost",
    "reset_required",
    "denied",
    "block",
    "spin",
    "slow",
    "crash",
    "unlisted",
    "off_bus",
    "passthrough",
    "xid",
    "answers",
    "stall",
    "idle",
)

NOT_COUNTED = ("unlisted", "off_bus", "passthrough")  # by a process that starts meanwhile

# What each kind makes a call return, by where the call is made.
INIT_CODES = {
    "driver_not_loaded": Code.DRIVER_NOT_LOADED,
    "version_mismatch": Code.LIB_RM_VERSION_MISMATCH,
    "denied": Code.UNKNOWN,
    "init_fails": Code.UNKNOWN,
}
CALL_CODES = {
    "driver_not_loaded": Code.DRIVER_NOT_LOADED,
    "lost": Code.GPU_IS_LOST,
    "reset_required": Code.RESET_REQUIRED,
    "denied": Code.NO_PERMISSION,
}
LOOKUP_CODES = CALL_CODES | {"lost": Code.UNKNOWN}

# What nvidia-smi shows as ERR! and as N/A on such a card. Its name and memory still read.
_ERR_FAILING = (
    "FanSpeed",
    "Temperature",
    "PerformanceState",
    "MigMode",
    "ClockInfo",
    "GpmSampleGet",
)
_ERR_UNSUPPORTED = (
    *("PowerUsage", "UtilizationRates", "EncoderUtilization", "DecoderUtilization"),
    *("FI_DEV_TOTAL_ENERGY_CONSUMPTION", "FI_DEV_MEMORY_TEMP", "FI_DEV_ECC_CURRENT"),
    *(f"FI_DEV_ECC_{bits}_{span}_TOTAL" for bits in ("SBE", "DBE") for span in ("VOL", "AGG")),
)
_ERR = parse_table(
    {name: {"error": "UNKNOWN"} for name in _ERR_FAILING}
    | {name: {"error": "NOT_SUPPORTED"} for name in _ERR_UNSUPPORTED}
)


@dataclass(frozen=True)
class Fault:
    """One entry of a node's `faults`."""

    kind: str
    gpu: int | None = None  # its place in the file; None for every GPU and the driver itself
    after: float = 0.0  # seconds since the exporter started
    until: float = math.inf
    signal: str = "SIGSEGV"
    seconds: float = 1.0  # that each call takes on a slow GPU
    xid: int = 0
    times: int = 1  # that the Xid is reported
    instance: int | None = None  # the MIG instance that the Xid names
    answers: Table = field(default_factory=dict, hash=False)

    def touches(self, gpu: int | None) -> bool:
        return self.gpu in (None, gpu)


def parse_fault(raw: dict[str, Any], gpus: int) -> Fault:
    fault = replace(Fault(**raw), answers=parse_table(raw.get("answers", {})))
    if fault.kind not in DRIVER_KINDS + GPU_KINDS:
        raise ValueError(f"{fault.kind!r} is none of {', '.join(DRIVER_KINDS + GPU_KINDS)}")
    if fault.gpu is not None and (fault.kind in DRIVER_KINDS or fault.gpu not in range(gpus)):
        raise ValueError(f"the fault {fault.kind} cannot be on GPU {fault.gpu!r}")
    if not all(isinstance(time, int | float) for time in (fault.after, fault.until, fault.seconds)):
        raise ValueError("a fault's after, until and seconds are numbers")
    if fault.signal not in signal.Signals.__members__:
        raise ValueError(f"{fault.signal!r} is not a signal")
    if fault.kind == "xid" and not (isinstance(fault.xid, int) and fault.xid > 0):
        raise ValueError("the fault xid needs its code, as in xid = 79")
    if not (isinstance(fault.times, int) and fault.times > 0):
        raise ValueError(f"times is {fault.times!r}, and must be a whole number from 1")
    return fault


def halts(listed: Iterable[Fault], gpu: int) -> list[Halt]:
    """Return every time in which this GPU does no work, past ones too."""
    halting = (fault for fault in listed if fault.kind in ("stall", "idle") and fault.touches(gpu))
    return [Halt(fault.after, fault.until, spins=fault.kind == "stall") for fault in halting]


def overrides(fault: Fault) -> Table:
    return _ERR | fault.answers if fault.kind == "err" else fault.answers
