"""The checks. A new one is a function and a row in CHECKS; evidence.py says what it may answer.

Corrected errors, lifetime counts, idling and the software power cap are normal, and raise nothing.
docs/runbook.md says when each verdict ends.
"""

from collections.abc import Callable, Collection, Iterator

from exporter.fields.xids import XidKind
from exporter.health import links, slow
from exporter.health.evidence import MOOT, UNPROVEN, Evidence
from exporter.health.xids import XidHistory
from exporter.model.gpus import DriverError, State
from exporter.model.readings import Vitals
from exporter.model.verdicts import PASS, Action, Level, Verdict, gravest

_BY_STATE = {
    State.DEGRADED: (Level.FAIL, Action.RESET_GPU),
    State.LOST: (Level.FAIL, Action.REBOOT_NODE),
    State.MISSING: (Level.FAIL, Action.REBOOT_NODE),
    State.RESET_REQUIRED: (Level.FAIL, Action.RESET_GPU),
    State.HUNG: (Level.FAIL, Action.RESET_GPU),
    State.CRASHED: (Level.FAIL, Action.RESET_GPU),
    State.NO_PERMISSION: (Level.WARN, Action.NONE),  # configuration, not sickness
}
_DRIVER_HUNG = Verdict(Level.FAIL, "driver_hung", "the driver is hung, and may yet recover")
_DRIVER_STAYS_HUNG = _DRIVER_HUNG._replace(
    message="the driver is hung, which no single GPU is blamed for", action=Action.REBOOT_NODE
)
# These states are the GPU's own only once another GPU has answered. Until then they may be this.
_DRIVERS_TOO = {
    State.HUNG: (DriverError.HUNG, _DRIVER_HUNG),
    State.CRASHED: (
        DriverError.CRASHED,
        Verdict(Level.FAIL, "driver_crashed", "the library crashes on every GPU"),
    ),
}
_SAY_NOTHING_OF_XIDS = ("driver_hung", "driver_crashed", "gpu_crashed")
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

_MOST_RETIRED_PAGES = 63  # the card's table is full at 64

SLOWDOWN_SECONDS = 10.0  # anything shorter is a blip
_LOWEST_REACHED = 75  # no card's limit is lower, so a cooler one cannot have passed it
_POWER_BRAKE = 0x80
_LOWEST_LIMIT = 50  # a limit below this is an offset, or nonsense, and not degrees Celsius


def reachable(e: Evidence) -> Verdict | None:
    state, detail = e.status
    if state is State.OK:
        return PASS
    if state not in _BY_STATE:
        return MOOT if state is State.PASSTHROUGH else None
    if e.unbound and state in (State.LOST, State.MISSING):
        return Verdict(Level.WARN, "unbound", "it is on the bus, but not bound to NVIDIA's driver")
    if state is State.HUNG and e.driver and e.driver.overdue:
        return _DRIVER_STAYS_HUNG
    if state in _DRIVERS_TOO and not e.singled_out:
        reason, verdict = _DRIVERS_TOO[state]
        return verdict if e.driver and e.driver.reason is reason else None
    level, action = _BY_STATE[state]
    known_as = " (nvidia-smi shows ERR!)" if state is State.DEGRADED else ""
    return Verdict(level, f"gpu_{state}", f"it is {state}: {detail}{known_as}", action)


def sensors(e: Evidence) -> Verdict | None:
    message = f"{e.dead_sensor}, and has never been seen to work; the rest of the GPU answers"
    return Verdict(Level.WARN, "dead_sensor", message) if e.dead_sensor else None


def xid(e: Evidence) -> Verdict | None:
    verdicts = list(standing_xids(e.xids))
    for held in e.xids.doubtful.values():
        verdict = _of_xid(held.code, kind := e.xids.kind(held))
        if not _live_reading_agrees(e, kind):
            message = f"{verdict.message}, unless it has been reset unseen since then"
            verdict = verdict._replace(level=Level.WARN, message=message)
        verdicts.append(verdict)
    return gravest(verdicts) or (PASS if e.watching_xids else None)


def standing_xids(xids: XidHistory) -> Iterator[Verdict]:
    for code, held in xids.standing.items():
        yield _of_xid(code, xids.kind(held), xids.struck.get(code, ()))


def _of_xid(code: int, kind: XidKind, places: Collection[int | None] = ()) -> Verdict:
    level = Level.FAIL if kind.severity == "critical" else Level.WARN
    instances = sorted(each for each in places if each is not None)
    where = ", on " + " and ".join(f"MIG instance {n}" for n in instances) if instances else ""
    return Verdict(level, f"xid_{code}", f"Xid {code}: {kind.name}{where}", Action(kind.action))


def _live_reading_agrees(e: Evidence, kind: XidKind) -> bool:
    """An old line may be from before a reset, so alone it is only a warning."""
    v = e.vitals
    if kind.cause == "memory" and (v.uncorrectable_errors or v.remap_failed or v.remap_pending):
        return True
    sick = reachable(e) or PASS
    its_own = sick.level is Level.FAIL and sick.reason not in _SAY_NOTHING_OF_XIDS
    return its_own or v.recovery_action in (1, 4, 6)


def recovery_action(e: Evidence) -> Verdict | None:
    advice = (
        e.xids.logged_recovery if e.vitals.recovery_action is None else e.vitals.recovery_action
    )
    if advice is None:
        return None
    unknown = Verdict(Level.WARN, "unknown_advice", f"the driver advises action {advice}")
    return _RECOVERY.get(advice, unknown)


def ecc(e: Evidence) -> Verdict | None:
    errors = e.vitals.uncorrectable_errors
    if errors is None:
        return None
    message = "it has had uncorrectable ECC errors since its last reset"
    return Verdict(Level.FAIL, "uncorrectable_ecc", message, Action.RESET_GPU) if errors else PASS


def row_remap(e: Evidence) -> Verdict | None:
    v = e.vitals
    # Some GeForce cards answer without having the feature.
    if "GeForce" in e.build.model or (v.remap_failed is None and not v.unrepairable):
        return None
    if v.remap_failed or v.unrepairable:
        message = "a faulty part of its memory could not be replaced"
        return Verdict(Level.FAIL, "row_remap_failed", message, Action.CONTACT_SUPPORT)
    if v.remap_pending:
        message = "a memory row will be replaced at the next reset; running work is safe"
        return Verdict(Level.WARN, "row_remap_pending", message, Action.RESET_GPU)
    return PASS


def retired_pages(e: Evidence) -> Verdict | None:
    v = e.vitals
    if v.retirement_pending is None:
        return None
    if (retired := (v.retired_single or 0) + (v.retired_double or 0)) >= _MOST_RETIRED_PAGES:
        message = f"{retired} memory pages are retired, and no more can be"
        return Verdict(Level.FAIL, "retired_pages_limit", message, Action.CONTACT_SUPPORT)
    if v.retirement_pending:
        message = "a memory page will be retired at the next reset; running work is safe"
        return Verdict(Level.WARN, "page_retirement_pending", message, Action.RESET_GPU)
    return PASS


def sram(e: Evidence) -> Verdict | None:
    if e.vitals.sram_worn_out is None or "GeForce" in e.build.model:
        return None
    message = "its SRAM has had so many errors that NVIDIA replaces the card"
    worn_out = Verdict(Level.FAIL, "sram_threshold", message, Action.CONTACT_SUPPORT)
    return worn_out if e.vitals.sram_worn_out else PASS


def inforom(e: Evidence) -> Verdict | None:
    if e.vitals.inforom_valid is None:
        return None
    message = "its InfoROM is corrupt, so its record of memory repairs cannot be trusted"
    corrupt = Verdict(Level.WARN, "inforom_corrupt", message, Action.CONTACT_SUPPORT)
    return PASS if e.vitals.inforom_valid else corrupt


def slowdown(e: Evidence) -> Verdict | None:
    if e.vitals.clock_reasons is None:
        return None
    if e.trend.slowed.seconds < SLOWDOWN_SECONDS:
        return PASS if e.trend.slowed.since is None else UNPROVEN
    if e.vitals.clock_reasons & _POWER_BRAKE:
        message = "the power supply is holding its clocks down"
        return Verdict(Level.WARN, "power_brake", message, Action.CONTACT_SUPPORT)
    message = "the hardware is holding its clocks down; check its cooling and power"
    return Verdict(Level.WARN, "hardware_slowdown", message, Action.CONTACT_SUPPORT)


def temperature(e: Evidence) -> Verdict | None:
    """Judge it against the card's own limits, since no one figure fits every model."""
    return gravest(filter(None, (_die(e.vitals), _memory(e.vitals))))


def _limit(degrees: int | None) -> int | None:
    return degrees if degrees is not None and degrees >= _LOWEST_LIMIT else None


def _die(v: Vitals) -> Verdict | None:
    if v.temperature is None:
        return None
    highest, slowing = _limit(v.max_temperature), _limit(v.slowdown_temperature)
    if highest is None and slowing is None and v.margin is not None:
        # Newer cards give only the distance to their limit, and some give 0 when they are cool.
        limit = v.temperature + v.margin
        highest = limit if v.margin > 0 or (v.margin and limit >= _LOWEST_REACHED) else None
        slowing = highest and v.slowdown_margin and highest - v.slowdown_margin
    if slowing and v.temperature >= slowing and v.temperature > (highest or 0):
        message = f"at {v.temperature} °C it has reached its slowdown limit of {slowing} °C"
        return Verdict(Level.FAIL, "overheating", message, Action.CONTACT_SUPPORT)
    if highest and v.temperature > highest:
        message = f"at {v.temperature} °C it is above its limit of {highest} °C; check its cooling"
        return Verdict(Level.WARN, "too_hot", message)
    return PASS if highest or slowing else None


def _memory(v: Vitals) -> Verdict | None:
    degrees, highest = v.memory_temperature, _limit(v.max_memory_temperature)
    if degrees is None or highest is None:
        return None
    message = f"its memory, at {degrees} °C, is above its limit of {highest} °C; check its cooling"
    return Verdict(Level.WARN, "memory_too_hot", message) if degrees > highest else PASS


CHECKS: dict[str, Callable[[Evidence], Verdict | None]] = {
    "reachable": reachable,
    "sensors": sensors,
    "xid": xid,
    "recovery_action": recovery_action,
    "ecc": ecc,
    "row_remap": row_remap,
    "retired_pages": retired_pages,
    "sram": sram,
    "inforom": inforom,
    "slowdown": slowdown,
    "temperature": temperature,
    "pcie_replays": links.pcie_replays,
    "pcie_width": links.pcie_width,
    "pcie_generation": links.pcie_generation,
    "nvlink_down": links.nvlink_down,
    "nvlink_errors": links.nvlink_errors,
    "fabric": links.fabric,
    "nvswitch": lambda e: None if e.status.state is State.PASSTHROUGH else e.switches,
    slow.CHECK: slow.slow,
}


def judge(evidence: Evidence) -> tuple[dict[str, Verdict], dict[str, Exception]]:
    """Return the verdicts, and the exception of each check that raised in place of giving one."""
    verdicts, errors = {}, {}
    for name, check in CHECKS.items():
        try:
            if verdict := check(evidence):
                verdicts[name] = verdict
        except Exception as error:
            errors[name] = error
    return verdicts, errors
