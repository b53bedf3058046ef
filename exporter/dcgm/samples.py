"""The engine's latest values, each aged, since it goes on giving one that it stopped measuring."""

import math
import time
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from exporter.dcgm.wants import Layout, Subject
from exporter.dcgm.wire import EngineEntity, Record
from exporter.model.sources import FROM_ENGINE, Answer, Failure, Reason

_CLOCK_SLACK_SECONDS = 0.1
_STALE = FROM_ENGINE[Reason.STALE]


class Poll(NamedTuple):
    """One round of values, and when it was asked for."""

    records: Iterable[Record]
    renumbered: Container[EngineEntity]  # whose records may be another instance's
    monotonic: float
    wall: float


class WallClock:
    """Owns what is known of the wall clock's steps back, after which a stamp has two meanings."""

    def __init__(self) -> None:
        self._lead = time.time() - time.monotonic()
        self._earlier_lead = self._ambiguous_until = -math.inf

    def note(self, poll: Poll) -> None:
        before, self._lead = self._lead, poll.wall - poll.monotonic
        if self._lead < before - _CLOCK_SLACK_SECONDS:
            self._earlier_lead = max(self._earlier_lead, before)
            self._ambiguous_until = max(self._ambiguous_until, poll.monotonic + before)

    def lost_since(self, stamp: float) -> float:
        """Return the most by which the clock may have been set back since it showed this."""
        return max(0.0, self._earlier_lead - self._lead) if stamp <= self._ambiguous_until else 0.0


class _AgedAnswer(NamedTuple):
    """A field's latest answer."""

    answer: Answer
    stamp: float = 0.0  # the engine's
    expires: float = math.inf  # on the monotonic clock
    polled: float = 0.0  # when it was last seen to be the latest

    def at(self, now: float) -> Answer:
        return self.answer if now < self.expires else _STALE


@dataclass(frozen=True)
class Samples:
    """The latest sample of each field of each subject."""

    latest: Mapping[tuple[Subject, int], _AgedAnswer] = field(default_factory=dict)

    def __or__(self, other: "Samples") -> "Samples":
        return Samples({**self.latest, **other.latest})

    @property
    def subjects(self) -> list[Subject]:
        return list(dict.fromkeys(subject for subject, _ in self.latest))

    def answer(self, subject: Subject, number: int, now: float) -> Answer | None:
        sample = self.latest.get((subject, number))
        return sample.at(now) if sample else None

    def after(self, poll: Poll, layout: Layout, max_age: float, clock: WallClock) -> "Samples":
        clock.note(poll)
        records = {(record.entity, record.field): record for record in poll.records}

        def sample(entity: EngineEntity, number: int, earlier: _AgedAnswer | None) -> _AgedAnswer:
            if entity in poll.renumbered:
                return earlier or _AgedAnswer(FROM_ENGINE[Reason.PENDING])
            record = records.get((entity, number))
            if record is None or isinstance(record.answer, Failure | str):
                return _AgedAnswer(record.answer if record else FROM_ENGINE[Reason.ERROR])
            if earlier and earlier.stamp == record.time:
                return earlier._replace(polled=poll.monotonic)
            was_set_back = record.time > time.time() + _CLOCK_SLACK_SECONDS
            age = math.inf if was_set_back else max(0.0, poll.wall - record.time)
            if earlier and earlier.stamp:  # It came after the last poll, whatever the clock says.
                age = min(age, poll.monotonic - earlier.polled)
            else:
                age += clock.lost_since(record.time)
            expires = poll.monotonic - age + max_age
            return _AgedAnswer(record.answer, record.time, expires, poll.monotonic)

        return Samples(
            {
                (subject, number): sample(entity, number, self.latest.get((subject, number)))
                for group in layout.groups
                for entity, subject in group.subjects.items()
                for number in group.fields
            }
        )

    def have_stopped(self, now: float) -> bool:
        numbers = [each for each in self.latest.values() if isinstance(each.answer, int | float)]
        return bool(numbers) and all(now >= each.expires for each in numbers)

    def have_all_failed(self, now: float) -> bool:
        answers = (each.at(now) for each in self.latest.values())
        offered = [each for each in answers if each is not FROM_ENGINE[Reason.NOT_SUPPORTED]]
        return bool(offered) and all(isinstance(each, Failure) for each in offered)
