"""The job of each workload that has an account. Pure but for its state."""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

from exporter.model.workloads import Job, Workload

FIRST_WORD_SECONDS = 10.0  # the longest that a newcomer has no job, while a directory may yet tell


class JobDirectory(Protocol):
    """Knows the jobs of one scheduler's workloads. It never waits."""

    def job_of(self, workload: Workload) -> Job | None:
        """Return None if it does not know, or no longer does."""

    def may_learn_of(self, workload: Workload) -> bool:
        """Return whether a job that it does not know now is worth a short wait."""


class JobBook:
    """Owns the job of each workload, from its arrival until its last account is closed.

    The first that a directory says of a workload stands for as long as it stays, so a label that
    is edited, an outage and a deletion change nothing. One that comes back under the same name
    may be another's, and is asked about again.
    """

    def __init__(self, directories: Sequence[JobDirectory]) -> None:
        self._directories = directories
        self._told: dict[Workload, Job] = {}
        self._settled: set[Workload] = set()  # those that were told of during this stay
        self._arrived: dict[Workload, float] = {}
        self.is_waiting = False  # whether the last update left a newcomer out

    def update(
        self, present: Collection[Workload], accounted: Collection[Workload], now: float
    ) -> Mapping[Workload, Job]:
        """Return the job of each of these, except the newcomers that are still waited for."""
        known = {*present, *accounted}
        self._arrived = {each: self._arrived.get(each, now) for each in known}
        self._told = {each: job for each, job in self._told.items() if each in known}
        self._settled.intersection_update(present)
        for workload in set(present) - self._settled:
            if job := next(filter(None, (d.job_of(workload) for d in self._directories)), None):
                self._told[workload] = job
                self._settled.add(workload)
        untold = known - self._told.keys()
        awaited = {each for each in untold if self._is_awaited(each, now)}
        self.is_waiting = bool(awaited)
        return {each: Job.of_its_own(each) for each in untold - awaited} | self._told

    def _is_awaited(self, workload: Workload, now: float) -> bool:
        is_new = now - self._arrived[workload] < FIRST_WORD_SECONDS
        return is_new and any(each.may_learn_of(workload) for each in self._directories)
