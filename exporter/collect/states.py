"""The states that a GPU can be in."""

from enum import StrEnum
from typing import NamedTuple


class State(StrEnum):
    STARTING = "starting"
    OK = "ok"
    DEGRADED = "degraded"
    LOST = "lost"
    RESET_REQUIRED = "reset_required"
    NO_PERMISSION = "no_permission"
    HUNG = "hung"
    CRASHED = "crashed"
    MISSING = "missing"
    PASSTHROUGH = "passthrough"
    RELEASED = "released"


NOT_FAULTS = (State.PASSTHROUGH, State.RELEASED)  # nor is the GPU ours to read


class Status(NamedTuple):
    """A GPU's state, and the evidence for it."""

    state: State
    detail: str = ""
