"""A GPU's NVLinks, and its peers at their other ends."""

from collections.abc import Mapping
from dataclasses import replace

import pynvml

from exporter.model.sources import (
    LINK,
    PENDING,
    UNSUPPORTED,
    Answer,
    Call,
    Failure,
    FieldValue,
    Gpm,
    Rate,
    call,
)
from exporter.nvml import bindings
from exporter.nvml.adapters import ask
from exporter.nvml.calls import Handle, attempt
from exporter.nvml.library import touching_peer
from exporter.nvml.values import read_values

_COUNT = FieldValue("FI_DEV_NVLINK_LINK_COUNT")
_MOST_LINKS = 64  # a bound on what a confused driver may claim
_STATES = [FieldValue("FI_DEV_NVLINK_GET_STATE", link) for link in range(_MOST_LINKS)]


def link_states(handle: Handle) -> Answer:
    """By link: 0 inactive, 1 active, 2 asleep, 3 active without traffic, or a Failure."""
    count, _ = read_values(handle, [_COUNT])[_COUNT]
    if isinstance(count, Failure):
        return count
    if not 0 < count <= _MOST_LINKS:
        return UNSUPPORTED
    samples = read_values(handle, _STATES[:count])
    return {
        source.scope: (
            ask(handle, call("NvLinkState", source.scope))  # all that older drivers have
            if state == UNSUPPORTED
            else state
        )
        for source, (state, _) in samples.items()
    }


def for_link(each: Call | FieldValue | Rate | Gpm, link: int) -> Call | FieldValue | Rate | Gpm:
    match each:
        case Call():
            return replace(each, args=tuple(link if arg == LINK else arg for arg in each.args))
        case FieldValue():
            return replace(each, scope=link)
        case Rate():
            return Rate(tuple(replace(counter, scope=link) for counter in each.counters))
        case Gpm():
            return Gpm(each.name.format(link=link))


class Peers:
    """Owns the status towards each peer.

    Each is asked for once, since that touches the other GPU, whose trouble must stay its own.
    """

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._known: dict[str, int] = {}

    def statuses(self, healthy: Mapping[int, str] | None) -> Answer:
        if healthy is None:
            return PENDING
        for bus_id in set(healthy.values()) - set(self._known):
            with touching_peer():
                status = attempt(self._ask, bus_id)
            if status == UNSUPPORTED:
                return status
            if not isinstance(status, Failure):  # else the peer is at fault, and is left out
                self._known[bus_id] = status
        return {n: self._known[bus_id] for n, bus_id in healthy.items() if bus_id in self._known}

    def _ask(self, bus_id: str) -> int:
        peer = bindings.nvmlDeviceGetHandleByPciBusId(bus_id)
        return int(
            bindings.nvmlDeviceGetP2PStatus(self._handle, peer, pynvml.NVML_P2P_CAPS_INDEX_NVLINK)
        )
