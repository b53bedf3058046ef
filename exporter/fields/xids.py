"""What each Xid code means. The table is xids.csv.

Codes and actions follow NVIDIA's Xid catalog of October 2025 and the open kernel modules;
names, causes and severities are this project's own judgement.
"""

import csv
from pathlib import Path
from typing import NamedTuple


class XidKind(NamedTuple):
    name: str
    cause: str
    severity: str
    action: str
    dcgm_message: str  # dcgm-exporter's wording, where alerts are known to match on it


_UNLISTED = XidKind("Unknown Error", "unknown", "warning", "contact_support", "")

with Path(__file__).with_suffix(".csv").open(encoding="utf-8") as _table:
    XIDS = {int(row.pop("code")): XidKind(**row) for row in csv.DictReader(_table)}


def describe(code: int) -> XidKind:
    return XIDS.get(code, _UNLISTED)


def err_msg(code: int) -> str:
    """The `err_msg` label of DCGM_FI_DEV_XID_ERRORS."""
    kind = describe(code)
    return (kind.dcgm_message or kind.name) if code else "No Error"
