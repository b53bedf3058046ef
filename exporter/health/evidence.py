"""What a check may look at, and what it may answer beside a verdict.

A fault stands for as long as its check answers None, which means that it cannot be judged.
"""

import math
from typing import NamedTuple

from exporter.health.pace import PaceWindow
from exporter.health.policy import Policy
from exporter.health.trend import BestLinks, Trend
from exporter.health.xids import XidHistory
from exporter.model.gpus import DriverFault, State, Status
from exporter.model.readings import NO_VITALS, Vitals
from exporter.model.verdicts import Level, Verdict

UNPROVEN = Verdict(Level.PASS, "unproven")  # a pass that is too young to end a fault
WAITING = Verdict(Level.PASS, "waiting")  # as None, but there will soon be a verdict
MOOT = Verdict(Level.PASS, "moot")  # no verdict, and the end of any fault: it does not apply


class Build(NamedTuple):
    """GPUs that are equal in this should have equal links."""

    model: str = ""
    slot: str = ""
    nvlinks: int = 0
    max_width: int | None = None
    max_generation: int | None = None


class NodeLinks(NamedTuple):
    """What the links of one GPU are judged against: all the node's GPUs, itself included."""

    cards: tuple[tuple[Build, BestLinks], ...] = ()
    read_since: float = math.inf  # every GPU that answers has been read since then
    in_mig_mode: bool = False  # one of them is
    after_mig_mode: bool = False  # one was, so lately that links may still be training
    one_is_away: bool = False  # so that its peers' links to it are down
    one_was_away: bool = False  # as lately
    has_unseen_gpus: bool = False  # that -d or a container leaves out


class UsualPace(NamedTuple):
    """What the node's GPUs of one model reach. A figure is 0 where too few of them have one."""

    clock: float = 0.0  # in MHz, under load
    power_limit: float = 0.0
    is_hot: bool = False


class Evidence(NamedTuple):
    """Everything that a check may look at."""

    status: Status = Status(State.OK)
    vitals: Vitals = NO_VITALS
    trend: Trend = Trend()
    best: BestLinks = BestLinks()
    xids: XidHistory = XidHistory()
    dead_sensor: str = ""
    watching_xids: bool = True
    build: Build = Build()
    unbound: bool = False  # alive on the bus, but with no driver or another than NVIDIA's
    singled_out: bool = False  # since it hung or crashed, another GPU has answered
    driver: DriverFault | None = None
    node: NodeLinks = NodeLinks()
    window: PaceWindow = PaceWindow()
    usual: UsualPace = UsualPace()
    switches: Verdict | None = None  # on the node's NVSwitches

    @property
    def policy(self) -> Policy:
        return self.xids.policy
