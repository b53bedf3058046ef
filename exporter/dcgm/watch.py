"""Keep one want watched: connect, poll, and after any trouble start again.

A change needs a new connection. The old one is polled until the new one has values, so that one
GPU's fault leaves no gap in those of its like.
"""

import asyncio
import itertools
import math
import time
from collections.abc import Callable
from typing import NamedTuple

from exporter.dcgm import client
from exporter.dcgm.address import Address
from exporter.dcgm.samples import Poll, Samples, WallClock
from exporter.dcgm.wants import Layout, Subject, Want
from exporter.dcgm.wire import EngineEntity, EngineError
from exporter.model.sources import FROM_ENGINE, Answer, Failure, Reason
from exporter.util.backoff import Backoff

_LONGEST_POLL_SECONDS = 10.0
_LONGEST_RETRY_SECONDS = 30.0
_POLLS_BETWEEN_SURVEYS = 6  # A link can go down, and the engine can learn late of a MIG change.
_STOPPED = "its values have stopped changing their time"

_PENDING = FROM_ENGINE[Reason.PENDING]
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


class Watch:
    """Owns the latest samples of one want, and a task for each of up to two connections."""

    def __init__(
        self,
        settings: EngineSettings,
        group: asyncio.TaskGroup,
        changed: Callable[[], None],
        clock: WallClock,
        inherited: Samples,
    ) -> None:
        self._settings, self._group, self._changed = settings, group, changed
        self._clock = clock
        self._want: Want | None = None
        self._present: asyncio.Task[None] | None = None
        self._outgoing: asyncio.Task[None] | None = None
        self._layout: Layout | None = None  # None unless the present connection has samples
        self._problem: str | None = None
        self.samples = inherited
        self.lack: Failure | None = _PENDING  # why there are no samples
        self.last_samples = inherited  # These outlast a failure.
        self.may_have_one_bad_gpu = False
        self.expires = math.inf  # when its next poll is overdue
        self.version = ""

    @property
    def is_starting(self) -> bool:
        return self.lack is _PENDING and not self._problem

    def problem(self, now: float) -> str | None:
        return self._problem or ("it is slow to begin a watch" if now >= self.expires else None)

    def answer(self, subject: Subject, field: int, now: float) -> Answer:
        if (found := self.samples.answer(subject, field, now)) is not None:
            return found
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
                asked = time.monotonic(), time.time()
                found = [await engine.values([*group.subjects], group.fields) for group in groups]
                renumbered |= await layout.renumbered(engine)
                self._take(Poll(itertools.chain(*found), renumbered, *asked), layout)
                await asyncio.sleep(settings.poll)

                # With nothing to poll, the survey is what shows that the engine is still there.
                is_due = polls % _POLLS_BETWEEN_SURVEYS == 0 or not groups
                is_outdated = renumbered or (is_due and await want.find(engine) != layout)
                if is_outdated and self._is_present():
                    self._connect(want)
                elif is_due:
                    if self.samples.have_stopped(time.monotonic()):  # A new watch may start them.
                        raise EngineError(_STOPPED, Reason.STALE)
                    backoff.reset()

    def _take(self, poll: Poll, layout: Layout) -> None:
        max_age = self._settings.max_age
        self.last_samples = self.samples = self.samples.after(poll, layout, max_age, self._clock)
        self.expires = poll.monotonic + max_age
        self._problem = _problem_with(layout, self.samples)
        if self._is_present():
            self._drop_outgoing()
            self._layout, self.lack, self.may_have_one_bad_gpu = layout, None, False
        self._changed()

    def _fail(self, error: EngineError) -> None:
        self._drop_outgoing()
        self.may_have_one_bad_gpu = error.may_be_about_one_gpu
        self.samples, self._layout = Samples(), None
        self.lack, self.expires = FROM_ENGINE[error.reason], math.inf
        self._problem = None if error.reason is Reason.NOT_SUPPORTED else str(error)
        self._changed()


def _problem_with(layout: Layout, samples: Samples) -> str | None:
    """Return what is wrong with an engine that answers."""
    if layout.unknown:
        return f"it does not know {layout.unknown[0]}"
    if samples.have_stopped(now := time.monotonic()):
        return _STOPPED
    return "it has no values, as when it is paused" if samples.have_all_failed(now) else None
