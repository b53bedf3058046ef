"""What a check concludes."""

from collections.abc import Iterable
from enum import IntEnum, StrEnum
from typing import NamedTuple


class Level(IntEnum):
    """The value of nvml_gpu_health."""

    PASS = 0
    WARN = 1
    FAIL = 2


class Action(StrEnum):
    """From the mildest to the gravest."""

    NONE = "none"
    RESTART_APP = "restart_app"
    RESTART_FABRIC_MANAGER = "restart_fabric_manager"
    RESET_GPU = "reset_gpu"
    REBOOT_NODE = "reboot_node"
    CONTACT_SUPPORT = "contact_support"


_ACTIONS = tuple(Action)


class Verdict(NamedTuple):
    """What one check says of one GPU, and what to do about it."""

    level: Level
    reason: str = ""  # a short code, fit for a label
    message: str = ""
    action: Action = Action.NONE

    @property
    def gravity(self) -> tuple[Level, int]:
        return self.level, _ACTIONS.index(self.action)


PASS = Verdict(Level.PASS)


class Advice(NamedTuple):
    """All that is wrong with one GPU and what to do, in the words that every output uses."""

    level: Level
    action: Action
    reason: str  # of its gravest verdict
    cause: str  # what each fault first said, so it does not change with each reading
    steps: str  # numbered, in their order; empty if there is no action
    jobs: tuple[str, ...]  # that were on it when the fault was found


class Happening(StrEnum):
    """What a card's journal records."""

    FAULT = "fault"
    RESET = "reset"
    REBOOT = "reboot"
    CLEAR = "clear"


class JournalEntry(NamedTuple):
    """One thing that happened to a card."""

    kind: Happening
    time: float  # Unix time at which it was noticed
    reasons: tuple[str, ...] = ()  # the fault's own, or those of the faults that this was to end
    jobs: tuple[str, ...] = ()  # that were on the card at a fault
    by: str = ""  # the user who cleared it


def gravest(verdicts: Iterable[Verdict]) -> Verdict | None:
    return max(verdicts, key=lambda verdict: verdict.gravity, default=None)
