"""When each answer of a reading was read. It matters only while the driver is slow."""

import time
from collections.abc import Callable, Iterable

from exporter.model.readings import AnswerKey, Partial
from exporter.model.sources import Answer, Answers, Source

_SLOW_SECONDS = 0.5  # the answers of a quicker reading all count as read at its start


class Timeline:
    """Owns the times of the reading under way, and sends its answers ahead once it takes long."""

    def __init__(self, send: Callable[[Partial], None] = lambda _: None) -> None:
        self._send = send
        self.begin()

    def begin(self) -> None:
        self.started = self._last = time.monotonic()
        self.read_at: dict[AnswerKey, float] = {}  # of the answers that were sent ahead
        self._unsent: list[tuple[int | None, Answers, float]] = []

    def note(
        self, answers: Answers, instance: int | None = None, read_at: float | None = None
    ) -> None:
        """Unless `read_at` says otherwise, these were read since the last note."""
        self._unsent.append((instance, answers, read_at or self._last))
        self._last = now = time.monotonic()
        if now - self.started >= _SLOW_SECONDS:
            self._send_ahead(now)

    def note_combined(self, source: Source, answer: Answer, parts: Iterable[Source]) -> None:
        """This is made of other answers, and so is as old as the oldest of them."""
        times = (self.read_at.get((None, part), self.started) for part in parts)
        self.note({source: answer}, read_at=min(times, default=None))

    def _send_ahead(self, now: float) -> None:
        unsent = [((of, s), each[s], at) for of, each, at in self._unsent for s in each]
        self._unsent = []
        times = {key: at for key, _, at in unsent}
        self.read_at |= times
        self._send(Partial({key: answer for key, answer, _ in unsent}, times, now))
