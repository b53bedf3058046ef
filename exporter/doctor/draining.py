"""Decide whether to drain or resume a Slurm node. What others have done to it is respected."""

from typing import NamedTuple

from exporter.doctor.outcome import Outcome, conclude
from exporter.doctor.remote import Answered, NoAnswerError, no_answer
from exporter.doctor.report import decisive
from exporter.doctor.scontrol import SlurmNode

PREFIX = "nvml-exporter: "
DRAIN, RESUME = "DRAIN", "RESUME"
_LONGEST_REASON = 200
# The beginnings of the states and flags in which Slurm or an operator is in charge of the node.
_OUT_OF_SERVICE = ("DOWN", "FAIL", "FUTURE", "INVAL", "POWER", "REBOOT")


class NodeHealth(NamedTuple):
    """What the exporter's answer means for the node."""

    outcome: Outcome
    line: str
    doubt: str = ""  # why it may not return to service yet, although no GPU has failed


class SlurmDecision(NamedTuple):
    """The state to give the node and the reason for Slurm, or why it is left as it is."""

    state: str | None
    reason: str = ""


def health_of(answer: Answered | NoAnswerError) -> NodeHealth:
    """A return to service takes what `resume` takes: every GPU passes, and nothing is unknown."""
    if isinstance(answer, NoAnswerError):
        return NodeHealth(*conclude([no_answer(answer)], None))
    findings = decisive(answer.findings)
    doubts = (f"{f.gpu} has the warning {f.reason}" for f in findings if f.gpu and f.level)
    return NodeHealth(*conclude(findings, answer.unknown), next(doubts, ""))


def decide(
    health: NodeHealth, node: SlurmNode, *, resume: bool = False, drain_unknown: bool = False
) -> SlurmDecision:
    if any(flag.startswith(_OUT_OF_SERVICE) for flag in node.flags):
        return SlurmDecision(None, f"its state is {node.state}")
    is_ours = node.reason.startswith(PREFIX)
    if "DRAIN" in node.flags:
        if is_ours:
            return _after_our_drain(health, node, resume=resume)
        return SlurmDecision(None, f"someone else drained it: {node.reason or 'no reason given'}")
    if health.outcome is Outcome.WELL:
        return SlurmDecision(None, "it is in service")
    if health.outcome is Outcome.UNKNOWN and not drain_unknown:
        return SlurmDecision(None, "its health is unknown, and --drain-unknown is not given")
    return SlurmDecision(DRAIN, node.reason if node.reason and not is_ours else _reason(health))


def _after_our_drain(health: NodeHealth, node: SlurmNode, *, resume: bool) -> SlurmDecision:
    if health.outcome is Outcome.FAILED:
        if node.reason == _reason(health):
            return SlurmDecision(None, "it is drained already")
        return SlurmDecision(DRAIN, _reason(health))
    if health.outcome is Outcome.UNKNOWN:  # the reason still names the fault that is being mended
        return SlurmDecision(None, "it stays drained while its health is unknown")
    if health.doubt:
        return SlurmDecision(None, f"it stays drained while {health.doubt}")
    if not resume:
        return SlurmDecision(None, "it stays drained, since --resume is not given")
    return SlurmDecision(RESUME)


def _reason(health: NodeHealth) -> str:
    """Return one short line that Slurm stores unchanged. It would strip a double quote."""
    printable = "".join(c if c.isprintable() else " " for c in health.line).replace('"', "'")
    return (PREFIX + " ".join(printable.split()))[:_LONGEST_REASON].rstrip()
