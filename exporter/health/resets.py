"""How a reset is recognised, since NVML never says that there was one.

A reset needs every handle closed, ours too. So a sign that shows while ours stayed open is believed
only if it lasts, and an error that comes and goes is no sign at all. A release alone is no reset.

The signs are an energy counter that has started anew (or without one, the count of ECC errors), a
new binding or version of the driver, and the end of the driver's wish for a reset. A reset is
missed if the card has no such sign, or has used more energy since than it had before.
"""

import math
from typing import NamedTuple

from exporter.model.gpus import OUT_OF_REACH, State
from exporter.model.readings import Vitals
from exporter.util.known import known_to_differ

# The energy counter starts at a reset, so these bound how long ago that was.
_MOST_MILLIWATTS, _LEAST_MILLIWATTS = 2_000_000, 5_000
_DOUBT_SECONDS = 2.0
_ADVICE_TO_RESET = (1, 2, 4, 6, 7)  # recovery actions, rebooting included


def least_uptime(v: Vitals) -> float:
    """The card has run for at least this many seconds since it was last reset."""
    return (v.energy or 0) / _MOST_MILLIWATTS


def most_uptime(v: Vitals) -> float:
    return math.inf if v.energy is None else v.energy / _LEAST_MILLIWATTS


class ResetSigns(NamedTuple):
    """What a card last showed of the things that a reset changes."""

    driver_version: str | None = None
    energy: int | None = None
    energy_at: float = 0.0
    errors: int | None = None  # they can be cleared by hand, so they count only without energy
    advised: bool = False  # the driver wants it reset
    out_of_reach: State | None = None
    rebound: bool = False  # it has been bound to the driver anew
    rebooted: bool = False  # and not read since, so that a new driver is no further repair
    closed_at: float | None = None  # when its worker ended, if that was after its last reading
    doubted_at: float | None = None  # since when a counter has been lower, with the handle open

    def after(
        self, v: Vitals, state: State | None, now: float
    ) -> tuple["ResetSigns", float | None]:
        """Also return the earliest time of the reset that this reading shows, if it shows one."""
        if state in OUT_OF_REACH:
            return self._replace(out_of_reach=state, closed_at=None), None
        if state not in (State.OK, State.DEGRADED):
            return self, None

        fell, closed = self._has_fallen(v, now), self.closed_at is not None
        doubted_at = now if self.doubted_at is None else self.doubted_at
        if self._is_certain(v) or (closed and (fell or self._has_come_back(v))):
            return ResetSigns()._seeing(v, now), now if self.closed_at is None else self.closed_at
        if not fell:
            return self._seeing(v, now), None
        if now - doubted_at < _DOUBT_SECONDS or v.energy == 0:  # a running card has used some
            return self._replace(doubted_at=doubted_at), None
        return ResetSigns()._seeing(v, now), doubted_at

    def roughly(self) -> "ResetSigns":
        """Return what is worth saving again when it changes. The energy is, when it has doubled."""
        doublings = self.energy and self.energy.bit_length()
        return self._replace(energy=doublings, energy_at=0.0, closed_at=None, doubted_at=None)

    def _is_certain(self, v: Vitals) -> bool:
        new_driver = known_to_differ(self.driver_version, v.driver_version)
        return not self.rebooted and (self.rebound or new_driver)

    def _has_fallen(self, v: Vitals, now: float) -> bool:
        """A counter that has only slipped back, and could not have come so far anew, has not."""
        if self.energy is None:
            return v.uncorrectable_errors is not None and v.uncorrectable_errors < (
                self.errors or 0
            )
        if v.energy is None or v.energy >= self.energy:
            return False
        return v.energy < self.energy / 2 or least_uptime(v) <= now - self.energy_at

    def _has_come_back(self, v: Vitals) -> bool:
        """The driver keeps its mark until a reset. A lost GPU's energy counter knows better."""
        withdrawn = self.advised and v.recovery_action not in (None, *_ADVICE_TO_RESET)
        found = self.out_of_reach is State.LOST and None in (self.energy, v.energy)
        return withdrawn or found or self.out_of_reach is State.RESET_REQUIRED

    def _seeing(self, v: Vitals, now: float) -> "ResetSigns":
        """Each sign keeps its last value for as long as it cannot be read."""
        advice = v.recovery_action
        return ResetSigns(
            v.driver_version or self.driver_version,
            *((self.energy, self.energy_at) if v.energy is None else (v.energy, now)),
            errors=self.errors if v.uncorrectable_errors is None else v.uncorrectable_errors,
            advised=self.advised if advice is None else advice in _ADVICE_TO_RESET,
        )
