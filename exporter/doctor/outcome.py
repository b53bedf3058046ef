"""The findings as a program that drains nodes needs them: well, failed or unknown."""

from collections.abc import Sequence
from enum import IntEnum

from exporter.doctor.report import Finding, decisive
from exporter.health.node import Unknown
from exporter.model.gpus import DriverError
from exporter.model.verdicts import Action, Level

# Doctor fails these, but they may be the asker's own trouble, or may soon be over.
_INCONCLUSIVE = (
    *(DriverError.LIBRARY_NOT_FOUND, DriverError.NO_CONTAINER_RUNTIME, DriverError.NO_PERMISSION),
    *(DriverError.STARTING, DriverError.HUNG, "absent", "no_gpus", "not_read", "no_answer"),
)


class Outcome(IntEnum):
    """The numbers are node-problem-detector's exit codes."""

    WELL = 0
    FAILED = 1
    UNKNOWN = 2


def conclude(findings: Sequence[Finding], unknown: Unknown | None) -> tuple[Outcome, str]:
    """Also return one line, which starts with what matters most. A warning is no failure."""
    failed = [each for each in findings if each.level is Level.FAIL and each.check != "kubelet"]
    sure = [f for f in failed if f.action is not Action.NONE or f.reason not in _INCONCLUSIVE]
    if sure:
        lead = max(sure, key=lambda f: (list(Action).index(f.action), f.check == "xid"))
        action = "" if lead.action is Action.NONE else f" {lead.action}"
        return Outcome.FAILED, f"{_subject(lead)} {lead.reason}{action}: {lead.message}"
    for finding in failed:
        return Outcome.UNKNOWN, f"{_subject(finding)} {finding.reason}: {finding.message}"
    if unknown:
        return Outcome.UNKNOWN, f"{unknown.reason}: {unknown.message}"
    warnings = sum(finding.level is not Level.PASS for finding in decisive(findings))
    return Outcome.WELL, "No GPU has failed" + (f"; {warnings} warning(s)" if warnings else "")


def _subject(finding: Finding) -> str:
    if not (gpu := finding.gpu):
        return finding.check
    return f"GPU {gpu.key}".rstrip()
