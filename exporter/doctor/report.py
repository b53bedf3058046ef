"""The findings: as a table for people, and with the inventory as a document for programs."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from exporter.fields.catalog.memory import sizes
from exporter.health import journal, slow
from exporter.model.gpus import Identity
from exporter.model.snapshot import GpuSnapshot, Snapshot
from exporter.model.sources import MEMORY, PENDING
from exporter.model.verdicts import Action, Level

FORMAT = 1  # rises only when a key goes, or changes its meaning
_WIDTH = 100
_HISTORY_SHOWN = 5
_MARKS = {Level.PASS: "ok", Level.WARN: "WARN", Level.FAIL: "FAIL"}


class Finding(NamedTuple):
    """What one check makes of the node or of one GPU."""

    check: str
    level: Level
    message: str
    reason: str = ""  # a short code for programs; empty for a pass
    fix: str = ""
    action: Action = Action.NONE
    gpu: Identity | None = None


def decisive(findings: Sequence[Finding]) -> list[Finding]:
    """Return those that may bear on whether a node is in service. A slow GPU only informs."""
    return [finding for finding in findings if finding.check != slow.CHECK]


def worst(findings: Sequence[Finding]) -> Level:
    return max(finding.level for finding in findings)


def table(
    findings: Sequence[Finding], gpus: Sequence[GpuSnapshot] = (), *, simulated: bool
) -> Iterator[str]:
    width = max(len(_subject(finding)) for finding in findings)
    journals = {gpu.identity: gpu.journal for gpu in gpus}
    for subject, group in groupby(findings, key=lambda finding: finding.gpu or finding.check):
        rows, indent = list(group), len(_MARKS[Level.FAIL]) + width + 4
        for finding in rows:  # each in one line, for grep
            yield f"{_MARKS[finding.level]:4}  {_subject(finding):{width}}  {finding.message}"
        for fix in dict.fromkeys(finding.fix for finding in rows):
            yield from _wrap(fix, indent)
        past = journals.get(subject, ()) if isinstance(subject, Identity) else ()
        for entry in [entry for entry in past if entry.reasons][-_HISTORY_SHOWN:]:
            yield " " * indent + f"History: {journal.describe(entry)}"

    levels = [finding.level for finding in findings]
    tally = f"{levels.count(Level.FAIL)} failure(s), {levels.count(Level.WARN)} warning(s)"
    yield ""
    yield (tally if worst(findings) else "Healthy") + (" (simulated)" if simulated else "")


def _subject(finding: Finding) -> str:
    if not (gpu := finding.gpu):
        return finding.check.replace("_", " ").replace("gpu", "GPU")
    return " ".join(str(part) for part in ("GPU", gpu.number, gpu.bus_id) if part is not None)


def _wrap(fix: str, indent: int) -> list[str]:
    """Never within a `command`, so that it can be copied."""
    parts = fix.split("`")
    parts[1::2] = [command.replace(" ", "\N{NO-BREAK SPACE}") for command in parts[1::2]]
    lines = textwrap.wrap(
        "`".join(parts),
        _WIDTH,
        initial_indent=" " * indent + "Fix: ",
        subsequent_indent=" " * (indent + len("Fix: ")),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [line.replace("\N{NO-BREAK SPACE}", " ") for line in lines]


def document(findings: Sequence[Finding], snapshot: Snapshot, *, simulated: bool) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "simulated": simulated,
        "level": worst(findings).name.lower(),
        "findings": [_finding(finding) for finding in findings],
        "gpus": [_inventory(gpu, findings) for gpu in snapshot.every_gpu],
    }


def _finding(finding: Finding) -> dict[str, Any]:
    return {
        "check": finding.check,
        "level": finding.level.name.lower(),
        "index": finding.gpu.number if finding.gpu else None,
        "pci_bus_id": finding.gpu.bus_id if finding.gpu else None,
        "reason": finding.reason or None,
        "message": finding.message,
        "action": finding.action,
        "fix": finding.fix or None,
    }


def _inventory(gpu: GpuSnapshot, findings: Sequence[Finding]) -> dict[str, Any]:
    memory = sizes(gpu.answers.get(MEMORY, PENDING))
    own = [finding for finding in findings if finding.gpu == gpu.identity]
    return {
        "index": gpu.identity.number,
        "uuid": gpu.identity.uuid,
        "model": gpu.identity.model,
        "pci_bus_id": gpu.identity.bus_id,
        **{f"memory_{part}_bytes": memory.get(part) for part in ("total", "used", "free")},
        "state": gpu.status.state,
        "level": worst(own).name.lower() if own else None,
        "history": [entry._asdict() for entry in reversed(gpu.journal)],
    }
