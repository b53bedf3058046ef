"""The checks. A new one is a function and a row in CHECKS; None means that it cannot be judged.

docs/runbook.md says when each verdict clears.
"""

from collections.abc import Callable

from exporter.collect.states import State
from exporter.fields.xids import XidKind
from exporter.health import links, memory, thermal
from exporter.health.evidence import Evidence
from exporter.health.verdict import PASS, Action, Level, Verdict, gravest

_BY_STATE = {
    State.DEGRADED: (Level.FAIL, Action.RESET_GPU),
    State.LOST: (Level.FAIL, Action.REBOOT_NODE),
    State.MISSING: (Level.FAIL, Action.REBOOT_NODE),
    State.RESET_REQUIRED: (Level.FAIL, Action.RESET_GPU),
    State.HUNG: (Level.FAIL, Action.RESET_GPU),
    State.CRASHED: (Level.FAIL, Action.RESET_GPU),
    State.NO_PERMISSION: (Level.WARN, Action.NONE),  # configuration, not sickness
}
_REBOOT = "the driver wants the node rebooted; it says so on every GPU, whichever is at fault"
_RECOVERY = {
    0: PASS,
    1: Verdict(Level.FAIL, "driver_advises_reset", "the driver wants it reset", Action.RESET_GPU),
    2: Verdict(Level.FAIL, "node_wide_reboot", _REBOOT, Action.REBOOT_NODE),
    3: Verdict(
        Level.WARN, "drain_p2p", "the driver wants its peer traffic stopped", Action.CONTACT_SUPPORT
    ),
    4: Verdict(
        Level.FAIL, "drain_and_reset", "the driver wants it drained, then reset", Action.RESET_GPU
    ),
    5: Verdict(Level.WARN, "imex_domain", "the driver wants its IMEX domain recovered"),
    6: Verdict(Level.FAIL, "bus_reset", "the driver wants its bus reset", Action.RESET_GPU),
    7: Verdict(Level.FAIL, "node_wide_reboot", _REBOOT, Action.REBOOT_NODE),
}


def reachable(e: Evidence) -> Verdict | None:
    state, detail = e.status
    if state is State.OK:
        return PASS
    if state not in _BY_STATE:
        return None
    if e.unbound and state in (State.LOST, State.MISSING):
        return Verdict(Level.WARN, "unbound", "it is on the bus, but not bound to NVIDIA's driver")
    if e.driver_hung and state is State.HUNG:
        message = "the driver is hung, which no single GPU is blamed for"
        return Verdict(Level.FAIL, "driver_hung", message, Action.REBOOT_NODE)
    level, action = _BY_STATE[state]
    return Verdict(level, f"gpu_{state}", f"it is {state}: {detail}", action)


def xid(e: Evidence) -> Verdict | None:
    confirmed = [old for old in e.xids.before_start if _live_reading_agrees(e, old[1])]
    verdicts = (
        Verdict(
            Level.FAIL if kind.severity == "critical" else Level.WARN,
            f"xid_{code}",
            f"Xid {code}: {kind.name}",
            Action(kind.action),
        )
        for code, kind in (*e.xids.standing, *confirmed)
    )
    return gravest(verdicts) or (PASS if e.watching_xids else None)


def _live_reading_agrees(e: Evidence, kind: XidKind) -> bool:
    """An old line may be from before a reset, so alone it proves nothing."""
    v = e.vitals
    if kind.cause == "memory" and (v.uncorrectable_errors or v.remap_failed or v.remap_pending):
        return True
    sick = None if e.driver_hung or e.status.state is State.CRASHED else reachable(e)
    return bool(sick and sick.level is Level.FAIL) or v.recovery_action in (1, 4, 6)


def recovery_action(e: Evidence) -> Verdict | None:
    advice = (
        e.xids.logged_recovery if e.vitals.recovery_action is None else e.vitals.recovery_action
    )
    if advice is None:
        return None
    unknown = Verdict(Level.WARN, "unknown_advice", f"the driver advises action {advice}")
    return _RECOVERY.get(advice, unknown)


CHECKS: dict[str, Callable[[Evidence], Verdict | None]] = {
    "reachable": reachable,
    "xid": xid,
    "recovery_action": recovery_action,
    "ecc": memory.ecc,
    "row_remap": memory.row_remap,
    "retired_pages": memory.retired_pages,
    "slowdown": thermal.slowdown,
    "temperature": thermal.temperature,
    "pcie_replays": links.pcie_replays,
    "pcie_width": links.pcie_width,
    "nvlink_down": links.nvlink_down,
    "nvlink_errors": links.nvlink_errors,
    "fabric": links.fabric,
}


def judge(evidence: Evidence) -> dict[str, Verdict]:
    verdicts = {name: check(evidence) for name, check in CHECKS.items()}
    return {name: verdict for name, verdict in verdicts.items() if verdict}
