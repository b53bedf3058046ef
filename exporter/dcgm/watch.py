"""Keep one want watched: connect, poll, and after any trouble start again.

A change needs a new connection. The old one is polled until the new one has values, so that one
GPU's fault leaves no gap in those of its like.
"""

import asyncio
import itertools
import math
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from exporter.dcgm import client
from exporter.dcgm.address import Address
from exporter.dcgm.wants import Layout, Subject, Want
from exporter.dcgm.wire import EngineEntity, EngineError, Record
from exporter.model.sources import FROM_ENGINE, Answer, Failure, Reason
from exporter.util.backoff import Backoff

_LONGEST_POLL_SECONDS = 10.0
_LONGEST_RETRY_SECONDS = 30.0
_CLOCK_SLACK_SECONDS = 0.1
_POLLS_BETWEEN_SURVEYS = 6  # A link can go down, and the engine can learn late of a MIG change.
_STOPPED = "its values have stopped changing their time"

_PENDING, _STALE = FROM_ENGINE[Reason.PENDING], FROM_ENGINE[Reason.STALE]
_UNSUPPORTED, _ERROR = FROM_ENGINE[Reason.NOT_SUPPORTED], FROM_ENGINE[Reason.ERROR]


class EngineSettings(NamedTuple):
    """Where the engine is, and the time limits in seconds."""

    address: Address
    interval: float
    read_timeout: float  # for one reply
    init_timeout: float  # for a new watch's first values

    @property
    def max_age(self) -> float:
        """The same as for a value from NVML."""
        return 2 * self.interval + self.read_timeout

    @property
    def poll(self) -> float:
        return min(self.interval, _LONGEST_POLL_SECONDS)


class _Moment(NamedTuple):
    """One time on both clocks."""

    monotonic: float
    wall: float


class _AgedAnswer(NamedTuple):
    """A field's latest answer."""

    answer: Answer
    stamp: float = 0.0  # the engine's
    expires: float = math.inf  # on the monotonic clock


class Watch:
    """Owns the latest samples of one want, and a task for each of up to two connections."""

    def __init__(
        self, settings: EngineSettings, group: asyncio.TaskGroup, changed: Callable[[], None]
    ) -> None:
        self._settings, self._group, self._changed = settings, group, changed
        self._want: Want | None = None
        self._present: asyncio.Task[None] | None = None
        self._outgoing: asyncio.Task[None] | None = None
        self._samples: dict[Subject, dict[int, _AgedAnswer]] = {}
        self._layout: Layout | None = None  # None unless the present connection has samples
        self.lack: Failure | None = _PENDING  # why there are no samples
        self._problem: str | None = None
        self.may_have_one_bad_gpu = False
        self.expires = math.inf  # when its next poll is overdue
        self.version = ""

    @property
    def subjects(self) -> list[Subject]:
        return list(self._samples)

    @property
    def is_starting(self) -> bool:
        return self.lack is _PENDING and not self._problem

    def problem(self, now: float) -> str | None:
        return self._problem or ("it is slow to begin a watch" if now >= self.expires else None)

    def answer(self, subject: Subject, field: int, now: float) -> Answer:
        if sample := self._latest(subject, field):
            return sample.answer if now < sample.expires else _STALE
        if self.lack or not self._layout:
            return self.lack or _PENDING
        return _ERROR if subject in self._layout.unknown else _UNSUPPORTED

    def follow(self, want: Want) -> None:
        if want != self._want:
            self._connect(want)

    def stop(self) -> None:
        self._drop_outgoing()
        if self._present:
            self._present.cancel()

    def _connect(self, want: Want) -> None:
        if self._layout:
            self._outgoing, self._layout = self._present, None
        elif self._present:
            self._present.cancel()
        self.expires = min(self.expires, time.monotonic() + self._settings.max_age)
        self._want, self._present = want, self._group.create_task(self._run(want))

    def _drop_outgoing(self) -> None:
        if self._outgoing:
            self._outgoing.cancel()
        self._outgoing = None

    def _is_present(self) -> bool:
        return asyncio.current_task() is self._present

    async def _run(self, want: Want) -> None:
        backoff = Backoff(min(1.0, self._settings.interval), _LONGEST_RETRY_SECONDS)
        while True:
            try:
                await self._poll(want, backoff)
            except EngineError as error:
                if not self._is_present():
                    return
                self._fail(error)
                await asyncio.sleep(backoff.take())

    async def _poll(self, want: Want, backoff: Backoff) -> None:
        settings = self._settings
        async with client.connect(settings.address, settings.read_timeout) as engine:
            self.version, layout = engine.version_text, await want.find(engine)
            groups = [group for group in layout.groups if group.subjects and group.fields]
            for subjects, fields in groups:
                await engine.watch([*subjects], fields, settings.interval, settings.init_timeout)
            renumbered: set[EngineEntity] = set()
            for polls in itertools.count(1):
                asked = _Moment(time.monotonic(), time.time())
                found = [await engine.values([*group.subjects], group.fields) for group in groups]
                renumbered |= await layout.renumbered(engine)
                self._take(layout, itertools.chain(*found), renumbered, asked)
                await asyncio.sleep(settings.poll)
                # With nothing to poll, the survey is what shows that the engine is still there.
                is_due = polls % _POLLS_BETWEEN_SURVEYS == 0 or not groups
                if (renumbered or is_due) and self._is_present():
                    if (renumbered or await want.find(engine) != layout) and self._is_present():
                        self._connect(want)
                    elif self._has_stopped():  # A new watch may start it again.
                        raise EngineError(_STOPPED, Reason.STALE)
                    backoff.reset()

    def _fail(self, error: EngineError) -> None:
        self._drop_outgoing()
        self._samples, self._layout = {}, None
        self.lack, self.expires = FROM_ENGINE[error.reason], math.inf
        self._problem = None if error.reason is Reason.NOT_SUPPORTED else str(error)
        self.may_have_one_bad_gpu = error.may_be_about_one_gpu
        self._changed()

    def _take(
        self,
        layout: Layout,
        records: Iterable[Record],
        renumbered: set[EngineEntity],
        asked: _Moment,
    ) -> None:
        by_key = {(record.entity, record.field): record for record in records}

        def sample(entity: EngineEntity, subject: Subject, field: int) -> _AgedAnswer:
            earlier = self._latest(subject, field)
            if entity in renumbered:  # Its record may be another instance's.
                return earlier or _AgedAnswer(_PENDING)
            return self._sample(by_key.get((entity, field)), earlier, asked)

        self._samples = {
            subject: {field: sample(entity, subject, field) for field in group.fields}
            for group in layout.groups
            for entity, subject in group.subjects.items()
        }
        self.expires = asked.monotonic + self._settings.max_age
        if self._is_present():
            self._drop_outgoing()
            self._layout, self.lack = layout, None
            self._problem = self._judge(layout)
        self._changed()

    def _latest(self, subject: Subject, field: int) -> _AgedAnswer | None:
        return self._samples.get(subject, {}).get(field)

    def _sample(
        self, record: Record | None, earlier: _AgedAnswer | None, asked: _Moment
    ) -> _AgedAnswer:
        """The engine goes on giving a value after it has stopped measuring, so each is aged."""
        if record is None or isinstance(record.answer, Failure | str):
            return _AgedAnswer(record.answer if record else _ERROR)
        if earlier and earlier.stamp == record.time:
            return earlier
        age = asked.wall - record.time
        if earlier and earlier.stamp:  # It has moved, so it is fresh even if the clock was set.
            age = min(age, self._settings.interval)
        elif record.time > time.time() + _CLOCK_SLACK_SECONDS:  # The clock has been set back.
            age = math.inf
        expires = asked.monotonic - max(0.0, age) + self._settings.max_age
        return _AgedAnswer(record.answer, record.time, expires)

    def _answers(self) -> list[Answer]:
        now = time.monotonic()
        return [self.answer(s, f, now) for s, fields in self._samples.items() for f in fields]

    def _has_stopped(self) -> bool:
        numbers = [
            each for each in self._answers() if isinstance(each, int | float) or each is _STALE
        ]
        return bool(numbers) and all(each is _STALE for each in numbers)

    def _judge(self, layout: Layout) -> str | None:
        """Return what is wrong with an engine that answers."""
        if layout.unknown:
            return f"it does not know {layout.unknown[0]}"
        if self._has_stopped():
            return _STOPPED
        offered = [answer for answer in self._answers() if answer is not _UNSUPPORTED]
        if offered and all(isinstance(answer, Failure) for answer in offered):
            return "it has no values, as when it is paused"
        return None
