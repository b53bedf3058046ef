"""What is known of a node's NVSwitches and Grace CPUs."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from exporter.model.sources import STALE, Answers, Failure


class Part(NamedTuple):
    """A switch or a CPU, or one of its links or cores."""

    number: int
    within: int | None = None


class PartsReading(NamedTuple):
    """The latest answers about all the switches of a node, or all its CPUs."""

    answers: Mapping[Part, Answers]  # by `OfPart` source
    expires: float = math.inf  # on the monotonic clock
    lack: Failure | None = None  # why there may be parts that are not among them

    def at(self, now: float) -> "PartsReading":
        return self if now < self.expires else PartsReading({}, lack=STALE)
