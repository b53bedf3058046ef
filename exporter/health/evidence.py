"""Everything that a check may look at."""

from typing import NamedTuple

from exporter.collect.states import State, Status
from exporter.fields.xids import XidKind
from exporter.health.trend import Trend
from exporter.health.vitals import NO_VITALS, Vitals


class Suspicions(NamedTuple):
    """The Xids that still say something about the GPU."""

    standing: tuple[tuple[int, XidKind], ...] = ()  # critical since its last reset, or recent
    before_start: tuple[tuple[int, XidKind], ...] = ()  # critical, from the kernel's old lines
    logged_recovery: int | None = None  # the driver's advice, from its latest Xid 154


class Evidence(NamedTuple):
    status: Status = Status(State.OK)
    vitals: Vitals = NO_VITALS
    trend: Trend = Trend()
    xids: Suspicions = Suspicions()
    watching_xids: bool = True
    model: str = ""
    unbound: bool = False  # alive on the bus, but with no driver or another than NVIDIA's
    driver_hung: bool = False
