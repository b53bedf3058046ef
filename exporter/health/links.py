"""Checks of PCIe, NVLink and the fabric. Only a change is a fault: many links are never up."""

import math

from exporter.health.evidence import Evidence
from exporter.health.trend import FABRIC_WAITING, REPLAY_SECONDS
from exporter.health.verdict import PASS, Action, Level, Verdict

FABRIC_PATIENCE_SECONDS = 600.0
_GIGATRANSFERS = {1: 2.5, 2: 5, 3: 8, 4: 16, 5: 32}  # a second and lane, by generation
_REPLAYS_PER_GIGATRANSFER = 0.06  # a minute: a bit error ratio of 1e-12, as PCIe allows
_FIRST_IDLE_PSTATE = 5
_CRC_ERRORS_A_SECOND = 100
_FABRIC_DONE, _FABRIC_FAILED = 3, 4
_SUMMARY_UNHEALTHY, _SUMMARY_LIMITED = 2, 3


def pcie_replays(e: Evidence) -> Verdict | None:
    if (grown := e.trend.pcie_replays) is None or e.vitals.pcie_replays is None:
        return None
    speed = _GIGATRANSFERS.get(e.vitals.pcie_max_generation or 5, 64)
    allowed = math.ceil(_REPLAYS_PER_GIGATRANSFER * speed * (e.trend.widest_pcie or 16))
    if grown.amount <= allowed * max(1.0, grown.seconds / REPLAY_SECONDS):
        return PASS
    message = f"its PCIe link resends more than {allowed} packets a minute; reseat the card"
    return Verdict(Level.WARN, "pcie_replays", message, Action.CONTACT_SUPPORT)


def pcie_width(e: Evidence) -> Verdict | None:
    """Against the widest seen, since slots are narrow by design. Speed drops whenever it idles."""
    width, widest = e.vitals.pcie_width, e.trend.widest_pcie
    if not width:
        return None
    if width >= widest:
        return PASS
    if (e.vitals.pstate or 0) >= _FIRST_IDLE_PSTATE:
        return None  # some cards give up lanes to save power
    message = f"its PCIe link has dropped from {widest} lanes to {width}; reseat the card"
    return Verdict(Level.WARN, "pcie_width", message, Action.CONTACT_SUPPORT)


def nvlink_down(e: Evidence) -> Verdict | None:
    if e.vitals.links is None or not e.trend.links_seen_up:
        return None
    down = sorted(link for link in e.trend.links_seen_up if e.vitals.links.get(link) == 0)
    message = f"NVLink {', '.join(map(str, down))} (counting from 0) was up and is down"
    return Verdict(Level.FAIL, "nvlink_down", message, Action.RESET_GPU) if down else PASS


def nvlink_errors(e: Evidence) -> Verdict | None:
    retries, errors = e.trend.link_retries, e.trend.link_errors
    if e.vitals.links is None or not (retries or errors):
        return None
    if retries and retries.amount:
        message = "its NVLinks have had to replay or recover"
        return Verdict(Level.FAIL, "nvlink_retries", message, Action.CONTACT_SUPPORT)
    lately = e.trend.link_errors_lately
    if lately and lately.amount >= _CRC_ERRORS_A_SECOND * max(1.0, lately.seconds):
        message = f"its NVLinks have over {_CRC_ERRORS_A_SECOND} transmission errors a second"
        return Verdict(Level.FAIL, "nvlink_error_rate", message, Action.CONTACT_SUPPORT)
    if errors and errors.amount:
        return Verdict(Level.WARN, "nvlink_errors", "its NVLinks have new transmission errors")
    return PASS


def fabric(e: Evidence) -> Verdict | None:
    v = e.vitals
    if v.fabric in FABRIC_WAITING and e.trend.fabric_wait_seconds >= FABRIC_PATIENCE_SECONDS:
        message = "it has not joined its NVLink fabric; check that nvidia-fabricmanager runs"
        return Verdict(Level.WARN, "fabric_not_ready", message)
    if v.fabric not in (_FABRIC_DONE, _FABRIC_FAILED):
        return None
    if v.fabric == _FABRIC_FAILED or v.fabric_summary == _SUMMARY_UNHEALTHY:
        message = "its NVLink fabric has failed; read the fabric manager's log"
        return Verdict(Level.FAIL, "fabric_failed", message, Action.CONTACT_SUPPORT)
    if v.fabric_summary == _SUMMARY_LIMITED:
        return Verdict(Level.WARN, "fabric_limited", "its NVLink fabric has reduced capacity")
    return PASS
