"""Which workers are stuck and on what, and when to give up on one.

One lock in the kernel covers every GPU, so a stall often spreads, and starting or ending an
NVML process can widen it. Time in which we did not run is no evidence, and is not counted.

A worker is stalled once a call passes --read-timeout, or starting NVML passes --init-timeout. If
the call returns, the same worker carries on. After --kill-after it is killed, once, and replaced
only when it is really gone. On a hung driver, only one worker is killed in each --kill-after.
"""

import time
from collections import deque
from collections.abc import Collection, Iterator
from enum import IntEnum
from typing import NamedTuple

from exporter.collect.settings import Timing
from exporter.model.readings import Reading
from exporter.util.durations import moment
from exporter.workers.pool import Worker
from exporter.workers.protocol import Started

_SLOW = 0.25  # of --read-timeout: a worker that has waited this long may be part of a wider stall
_SUSPECT = 0.5  # and after this long, the others are asked to find out
_RESUMED = 2.0  # times --read-timeout: a stall ends once calls have been in time for this long
_TICK = 0.05  # of its limit: we look this often during a wait, to measure a pause that closely
_PAUSES_KEPT = 64


class StuckOn(IntEnum):
    """What a worker is waiting for, from the weakest evidence to the strongest."""

    US = 0  # it is in no call, or is stopped
    DRIVER = 1
    GPU = 2


class Stall(NamedTuple):
    """One or more waits of a worker that have passed their limit, with little time between."""

    since: float
    on: StuckOn
    seen_at: float  # when a wait was last seen past its limit


class Stalls:
    """Owns each stuck worker's stall, the times when we were paused, and the pace of killing."""

    def __init__(self, timing: Timing) -> None:
        self.stuck: dict[Worker, Stall] = {}
        self._timing = timing
        self._pauses: deque[tuple[float, float]] = deque(maxlen=_PAUSES_KEPT)
        self._last_killed: Worker | None = None
        self._killed_at = 0.0

    def note_pause(self, start: float, end: float) -> None:
        self._pauses.append((start, end))

    def note_answer(self, worker: Worker, answer: Started | Reading) -> None:
        """A reading whose every call was in time ends a stall. One late call's return does not."""
        late = isinstance(answer, Reading) and answer.longest_call >= self._timing.read_timeout
        if not late and not worker.dismissed:  # which owes us its exit
            self.stuck.pop(worker, None)

    def watch(self, workers: Collection[Worker], now: float) -> list[Worker]:
        """Note the stalls, and return the workers whose stall has ended in mid-reading."""
        self.stuck = {worker: stall for worker, stall in self.stuck.items() if not worker.gone}
        resumed = []
        for worker in workers:
            stall, on = self.stuck.get(worker), _waits_for(worker)
            if self.is_overdue(worker, now):
                if stall is None or on > stall.on:
                    stall = Stall(worker.waiting_since() or now, on, now)
                self.stuck[worker] = stall._replace(seen_at=now)
            elif stall and not worker.dismissed and self._has_resumed(stall, now):
                del self.stuck[worker]
                resumed.append(worker)
        return resumed

    def run_time(self, since: float | None, now: float) -> float:
        """Return for how long we have run between these two times."""
        if since is None:
            return 0.0
        paused = sum(end - max(start, since) for start, end in self._pauses if end > since)
        return now - since - paused

    def waited(self, worker: Worker, now: float) -> float:
        """Return how long its present wait has lasted, which may be less than its stall."""
        return self.run_time(worker.waiting_since(), now)

    def is_overdue(self, worker: Worker, now: float) -> bool:
        return self.waited(worker, now) >= self._limit(worker)

    def may_be_ending(self, now: float) -> bool:
        """Return whether the late call of every stuck worker has returned."""
        return bool(self.stuck) and not any(self.is_overdue(w, now) for w in self.stuck)

    def suspect_from(self, since: float | None, now: float) -> float:
        """Return when a wait is half way to the limit. An answer after that clears the driver."""
        return now - self.run_time(since, now) + _SUSPECT * self._timing.read_timeout

    def is_slow(self, worker: Worker, now: float) -> bool:
        """Return whether it has been in one call for long enough to be part of a wider stall."""
        if worker in self.stuck:
            return self.stuck[worker].on is not StuckOn.US
        in_call = worker.started and _waits_for(worker) is not StuckOn.US
        return in_call and self.waited(worker, now) >= _SLOW * self._timing.read_timeout

    def describe(self, worker: Worker, now: float) -> str:
        """Name the moment and not the length, since the text is kept while the stall lasts."""
        since = moment(time.time() - (now - (worker.waiting_since() or now)))
        if worker.stopped:
            return "the worker has been stopped by a signal; send it SIGCONT"
        if call := worker.call:
            return f"{call} has not returned since {since}"
        return f"the worker has been silent since {since}; check our limits on CPU and memory"

    def end_one(self, now: float, *, driver_hung: bool) -> Worker | None:
        """Kill a worker that has been stuck for too long, if there is one, and each only once."""
        last, kill_after = self._last_killed, self._timing.kill_after
        if driver_hung and last and not (last.gone and now - self._killed_at >= kill_after):
            return None
        for worker in sorted(self.stuck, key=self.stuck.__getitem__):
            too_long = self.run_time(self.stuck[worker].since, now) >= kill_after
            if too_long and not worker.killed and self.is_overdue(worker, now):
                worker.kill()
                self._last_killed, self._killed_at = worker, now
                return worker
        return None

    def deadlines(self, workers: Collection[Worker], now: float) -> Iterator[float]:
        """Yield the times at which to look again. Some may have passed."""
        kill_after = self._timing.kill_after
        yield self._killed_at + kill_after
        for stall in self.stuck.values():
            yield now - self.run_time(stall.since, now) + kill_after
        for worker in workers:
            if worker.waiting_since() is not None:
                limit = self._limit(worker)
                yield now + min(limit - self.waited(worker, now), _TICK * limit)

    def _has_resumed(self, stall: Stall, now: float) -> bool:
        return self.run_time(stall.seen_at, now) >= _RESUMED * self._timing.read_timeout

    def _limit(self, worker: Worker) -> float:
        # The last close shuts the GPUs down, which is as slow as starting them.
        reading = worker.started and worker.call != "nvmlShutdown"
        return self._timing.read_timeout if reading else self._timing.init_timeout


def _waits_for(worker: Worker) -> StuckOn:
    if worker.stopped or not worker.call:
        return StuckOn.US
    return StuckOn.GPU if worker.on_gpu else StuckOn.DRIVER
