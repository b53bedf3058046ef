"""The checks of a GPU's PCIe link, its NVLinks and its fabric.

Many links are narrow, slow or down by design. So a link is judged against the best that it has
been, and against the node's GPUs of the same build.
"""

import math
import re
from collections.abc import Callable
from functools import lru_cache
from operator import attrgetter

from exporter.health.evidence import MOOT, UNPROVEN, WAITING, Evidence
from exporter.health.trend import FABRIC_WAITING, REPLAY_SECONDS, BestLinks, links_up
from exporter.model.verdicts import PASS, Action, Level, Verdict, gravest

_GIGATRANSFERS = {1: 2.5, 2: 5, 3: 8, 4: 16, 5: 32}  # a second and lane, by generation
_REPLAYS_PER_GIGATRANSFER = 0.06  # a minute: a bit error ratio of 1e-12, as PCIe allows
_FIRST_IDLE_PSTATE = 5
_ERRORS_A_SECOND = 100
_WORRYING_RATIO, _FAILING_RATIO = 1e-12, 1e-9  # the second is hundreds of errors a second

_ADD_IN_CARD = re.compile(r"PCIE|\bNVL\b", re.IGNORECASE)
_BOARD_MODULE = re.compile(r"SXM|HBM")
_MOST_LINKS_IN_A_MESH = 6  # up to Volta, where the GPUs of a part of a board rightly differ

_FABRIC_DONE, _FABRIC_FAILED = 3, 4
_SUMMARY_UNHEALTHY, _SUMMARY_LIMITED = 2, 3
_FAILED = Verdict(
    Level.FAIL,
    "fabric_failed",
    "its NVLink fabric has failed; read the fabric manager's log",
    Action.CONTACT_SUPPORT,
)
_UNHEALTHY = _FAILED._replace(message="a route of its NVLink fabric is unhealthy")
_MISCONFIGURED = _FAILED._replace(message="its NVLink fabric is wrongly configured")
_LIMITED = Verdict(Level.WARN, "fabric_limited", "its NVLink fabric has reduced capacity")
_RECOVERING = Verdict(Level.WARN, "fabric_recovering", "its NVLink fabric is recovering")
# The parts of the health mask: where each begins, its bits, and the values that are a fault.
_MASK = (
    (0, 0x3, (1,), _LIMITED),
    (2, 0x3, (1,), _RECOVERING),
    (4, 0x3, (1,), _UNHEALTHY),
    (6, 0x3, (1,), _RECOVERING),
    (8, 0xF, range(2, 16), _MISCONFIGURED),
)


def _is_on_a_board(e: Evidence) -> bool:
    """The modules of one board are wired alike. Add-in cards differ in their slots and bridges."""
    return _is_module(e.build.model, has_fabric=bool(e.vitals.fabric))


@lru_cache
def _is_module(model: str, *, has_fabric: bool) -> bool:
    return not _ADD_IN_CARD.search(model) and (has_fabric or bool(_BOARD_MODULE.search(model)))


def _usual(e: Evidence, measure: Callable[[BestLinks], int]) -> int:
    """Return what more than half the GPUs of its build reach. In a fabric, half will do."""
    reached = sorted([measure(best) for build, best in e.node.cards if build == e.build])
    if e.best.accepted or not reached:
        return 0
    is_switched = _is_on_a_board(e) and e.vitals.fabric
    return reached[(len(reached) - (0 if is_switched else 1)) // 2]


def _pcie_shortfall(e: Evidence, what: str, has: int) -> Verdict:
    """`what` is `width` or `generation`."""
    reason, best, usual = (
        f"pcie_{what}",
        getattr(e.best, what),
        _usual(e, attrgetter(what)),
    )
    if has < best:
        message = f"its PCIe {what} has dropped from {best} to {has}; reseat the card"
        return Verdict(Level.WARN, reason, message, Action.CONTACT_SUPPORT)
    if has < usual:
        message = f"its PCIe {what} is {has}, and that of the GPUs like it is {usual}"
        action = Action.CONTACT_SUPPORT if _is_on_a_board(e) else Action.NONE  # or it is the slot
        return Verdict(Level.WARN, reason, message, action)
    return PASS


def pcie_width(e: Evidence) -> Verdict | None:
    if not e.vitals.pcie_width:
        return None
    verdict = _pcie_shortfall(e, "width", e.vitals.pcie_width)
    idles = (e.vitals.pstate or 0) >= _FIRST_IDLE_PSTATE  # when some cards give up lanes
    return None if verdict.level and idles else verdict


def pcie_generation(e: Evidence) -> Verdict | None:
    """An idle card slows its link, and may wake in mid-reading. So it takes two busy ones."""
    if not (generation := e.vitals.pcie_generation):
        return None
    verdict = _pcie_shortfall(e, "generation", generation)
    proven = e.trend.busy_at_generation == (generation, generation)
    return verdict if proven or not verdict.level else UNPROVEN


def pcie_replays(e: Evidence) -> Verdict | None:
    grown = e.trend.pcie_replays
    if grown.amount is None or e.vitals.pcie_replays is None:
        return None
    speed = _GIGATRANSFERS.get(e.vitals.pcie_max_generation or 5, 64)
    allowed = math.ceil(_REPLAYS_PER_GIGATRANSFER * speed * (e.best.width or 16))
    if grown.amount <= allowed * max(1.0, grown.seconds / REPLAY_SECONDS):
        return PASS if grown.seconds >= REPLAY_SECONDS else UNPROVEN
    message = f"its PCIe link resends more than {allowed} packets a minute; reseat the card"
    return Verdict(Level.WARN, "pcie_replays", message, Action.CONTACT_SUPPORT)


def nvlink_down(e: Evidence) -> Verdict | None:
    v, down = e.vitals, e.trend.links_down
    well = PASS if e.best.nvlinks and v.links and not v.mig_mode else MOOT
    if v.mig_mode or e.node.in_mig_mode:
        return well
    if v.links is None:
        return None

    up = links_up(v)
    is_regular = _is_on_a_board(e) and len(v.links) > _MOST_LINKS_IN_A_MESH
    usual = _usual(e, lambda best: len(best.nvlinks)) if is_regular else 0
    lacking = e.best.nvlinks - up or (v.links.keys() - up if len(up) < usual else set())
    if not lacking:
        return well
    # A peer's reading may show the cause, so a link counts once all have been read since.
    blamed = sorted(link for link in lacking if down.get(link, math.inf) < e.node.read_since)
    if e.node.one_is_away and v.fabric != _FABRIC_DONE:
        return None  # its links to that GPU are down, for who knows how long
    if not blamed or _may_come_up(e, blamed):
        return WAITING
    which = f"NVLink {', '.join(map(str, blamed))} (counting from 0)"
    what = (
        "was up and is down" if e.best.nvlinks - up else f"is down, and its peers have {usual} up"
    )
    if e.node.has_unseen_gpus:
        message = f"{which} {what}; a GPU that is not watched may be the cause"
        return Verdict(Level.WARN, "nvlink_down", message)
    return Verdict(Level.FAIL, "nvlink_down", f"{which} {what}", Action.RESET_GPU)


def _may_come_up(e: Evidence, links: list[int]) -> bool:
    """Whether they may be training, or be down because of the GPU at their other end."""
    is_young = e.trend.uptime < e.policy.link_wait and e.trend.links_trained.isdisjoint(links)
    is_direct = e.vitals.fabric != _FABRIC_DONE
    return (
        is_young
        or e.vitals.fabric in FABRIC_WAITING
        or e.node.after_mig_mode
        or (is_direct and e.node.one_was_away)
    )


def nvlink_errors(e: Evidence) -> Verdict | None:
    v, retries, errors = e.vitals, e.trend.link_retries, e.trend.link_errors
    if v.links is None or (retries.amount is None and errors.amount is None):
        return None
    if retries.amount:
        message = "its NVLinks have had to replay or recover"
        return Verdict(Level.FAIL, "nvlink_retries", message, Action.CONTACT_SUPPORT)
    lately, ratio = (
        e.trend.link_errors_lately,
        max(v.link5_symbol_ratio or 0, v.link5_effective_ratio or 0),
    )
    if (lately.amount or 0) >= _ERRORS_A_SECOND * max(1.0, lately.seconds):
        message = f"its NVLinks have over {_ERRORS_A_SECOND} transmission errors a second"
        return Verdict(Level.FAIL, "nvlink_error_rate", message, Action.CONTACT_SUPPORT)
    message = f"its NVLinks have a bit error ratio of {ratio:g}"
    if ratio >= _FAILING_RATIO:
        return Verdict(Level.FAIL, "nvlink_error_rate", message, Action.CONTACT_SUPPORT)
    if not e.trend.watched.seconds:
        return WAITING  # for a second count
    if errors.amount:
        return Verdict(Level.WARN, "nvlink_errors", "its NVLinks have new transmission errors")
    return Verdict(Level.WARN, "nvlink_errors", message) if ratio > _WORRYING_RATIO else PASS


def fabric(e: Evidence) -> Verdict | None:
    v = e.vitals
    if v.fabric in FABRIC_WAITING:
        return MOOT if v.mig_mode else _not_joined(e)
    if v.fabric not in (_FABRIC_DONE, _FABRIC_FAILED):
        return None
    mask = v.fabric_mask or 0
    found = [verdict for shift, bits, faults, verdict in _MASK if mask >> shift & bits in faults]
    if v.fabric == _FABRIC_FAILED or v.fabric_summary == _SUMMARY_UNHEALTHY:
        found.append(_FAILED)
    if v.fabric_summary == _SUMMARY_LIMITED:
        found.append(_LIMITED)
    return gravest(found) or PASS


def _not_joined(e: Evidence) -> Verdict:
    """CUDA cannot start meanwhile. A card that has long been running should have joined by now."""
    message = "it has not joined its NVLink fabric, so CUDA cannot start"
    if e.trend.waiting_for_fabric.seconds >= e.policy.fabric_wait:
        return Verdict(Level.FAIL, "fabric_not_ready", message, Action.RESTART_FABRIC_MANAGER)
    if e.trend.uptime >= e.policy.fabric_wait:
        return Verdict(Level.WARN, "fabric_joining", f"{message}; check nvidia-fabricmanager")
    return WAITING
