"""The collector's time limits, in seconds."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Timing:
    interval: float
    read_timeout: float
    init_timeout: float
    kill_after: float
    xid_window: float = 300.0
    clock_window: float = 300.0

    @property
    def max_age(self) -> float:
        """No value is served once it is older than this."""
        return 2 * self.interval + self.read_timeout

    @property
    def follow_up(self) -> float:
        """Until the second sample of a rate, or the second try of a failed core reading."""
        return min(1.0, self.interval)

    @property
    def tick(self) -> float:
        """Between looks at the workers while something is being waited for."""
        return min(max(self.read_timeout / 10, 0.02), 0.5)

    @property
    def calm_tick(self) -> float:
        """The same while all is well. Waking up is most of what an idle exporter costs."""
        return 3 * self.tick


class Backoff:
    """A delay that doubles each time it is used."""

    def __init__(self, first: float = 1.0, longest: float = 60.0) -> None:
        self._first = self._next = first
        self._longest = longest

    def take(self) -> float:
        delay, self._next = self._next, min(2 * self._next, self._longest)
        return delay

    def reset(self) -> None:
        self._next = self._first
