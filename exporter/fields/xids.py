"""What each Xid code means. The table is xids.csv.

Codes and actions follow NVIDIA's Xid catalog of October 2025 and the open kernel modules;
names, causes and severities are this project's own judgement.
"""

import csv
from pathlib import Path
from typing import NamedTuple


class XidKind(NamedTuple):
    """One row of the table."""

    name: str
    cause: str
    severity: str
    action: str
    dcgm_message: str  # dcgm-exporter's wording, where alerts are known to match on it


_UNLISTED = XidKind("Unknown Error", "unknown", "warning", "contact_support", "")

with Path(__file__).with_suffix(".csv").open(encoding="utf-8") as _table:
    XIDS = {int(row.pop("code")): XidKind(**row) for row in csv.DictReader(_table)}


def describe(code: int, *, fatal: bool | None = None) -> XidKind:
    """`fatal` is what the kernel's line says, for the codes whose gravity varies."""
    kind = XIDS.get(code, _UNLISTED)
    if fatal is None:
        return kind
    severity, action = ("critical", "reset_gpu") if fatal else ("warning", "none")
    return kind._replace(severity=severity, action=action)


def err_msg(code: int) -> str:
    """The `err_msg` label of DCGM_FI_DEV_XID_ERRORS."""
    kind = describe(code)
    return (kind.dcgm_message or kind.name) if code else "No Error"


def is_jobs_own(code: int, severity: str) -> bool:
    return severity != "critical" and describe(code).cause == "application"
