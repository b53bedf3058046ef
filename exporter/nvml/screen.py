"""Withhold power and energy that cannot be true of this card.

`Field.value` applies the bounds that need only the answer itself.
"""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from exporter.fields.bounds import MOST_WATTS, OVERSHOOT
from exporter.fields.field import ALL_ONES
from exporter.model.sources import (
    ENERGY,
    IMPLAUSIBLE,
    PENDING,
    POWER,
    POWER_INSTANT,
    POWER_LIMITS,
    Answer,
    Failure,
    Reason,
)
from exporter.nvml.adapters import ask
from exporter.nvml.calls import Handle

SCREENED = frozenset((POWER, POWER_INSTANT, ENERGY))

_LOWEST_LIMIT = 10_000  # milliwatts; a card whose highest limit is below this has not told it
_COUNTER_LAG_SECONDS = 30.0  # the driver adds to the energy counter in steps


class _Energy(NamedTuple):
    """One answer of the energy counter."""

    millijoules: float
    at: float

    def could_follow(self, earlier: "_Energy") -> bool:
        seconds = self.at - earlier.at + _COUNTER_LAG_SECONDS
        return self.millijoules - earlier.millijoules <= MOST_WATTS * 1000 * seconds


class Screen:
    """Owns one card's highest power limit, and its latest energy counts."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._limits: Answer = PENDING
        self._served: _Energy | None = None
        self._previous: _Energy | None = None

    def __call__(self, answers: Mapping[Any, Answer]) -> Mapping[Any, Answer]:
        """Return these answers, with IMPLAUSIBLE in place of each that breaks its rule."""
        for source in SCREENED.intersection(answers):
            answer = answers[source]
            could_be = self._could_have_used if source is ENERGY else self._could_draw
            if type(answer) in (int, float) and answer not in ALL_ONES and not could_be(answer):
                answers = {**answers, source: IMPLAUSIBLE}
        return answers

    def _could_draw(self, milliwatts: float) -> bool:
        if isinstance(self._limits, Failure) and self._limits.reason is not Reason.NOT_SUPPORTED:
            self._limits = ask(self._handle, POWER_LIMITS)
        highest = 0 if isinstance(self._limits, Failure) else self._limits[1]
        return highest < _LOWEST_LIMIT or milliwatts <= OVERSHOOT * highest

    def _could_have_used(self, millijoules: float) -> bool:
        """After a leap, the counter is believed again once it is back, or counts on from there."""
        now = _Energy(millijoules, time.monotonic())
        previous, self._previous = self._previous, now
        if self._served and previous and not now.could_follow(self._served):
            counts_on = millijoules > previous.millijoules and now.could_follow(previous)
            if not counts_on:
                return False
        self._served = now
        return True
