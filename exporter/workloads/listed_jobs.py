"""The jobs of --hpc-job-mapping-dir as holders, under the names that their processes will have.

A file gives only an id. If that is a Slurm job's, its processes are a workload with a user too,
and the holder must be that same workload, or one job would have two accounts.

So a number waits 10 s for a process of that Slurm job. After that it is Slurm's all the same if
slurmd runs here, and else an `hpc` workload. If a holder's scheduler or user is learnt late, its
counters start again under the new labels.
"""

import asyncio
import contextlib
import re
from collections.abc import Callable, Collection, Iterable, Mapping

from exporter.model.workloads import Jobs, Slot, Workload
from exporter.util.backoff import Backoff
from exporter.util.threads import in_thread
from exporter.workloads.jobs import FIRST_WORD_SECONDS
from exporter.workloads.process_info import NUMBER


class ListedJobs:
    """Owns when each job was first listed, and which Slurm workload it has turned out to be."""

    def __init__(
        self, files: Callable[[], Jobs], find: Callable[[Collection[str]], Iterable[Workload]]
    ) -> None:
        """`find` looks for Slurm's jobs of these ids among all processes, and may block."""
        self._files, self._find = files, find
        self._listed_at: dict[str, float] = {}
        self._of_slurm: dict[str, Workload] = {}
        self._arrival, self._backoff = asyncio.Event(), Backoff(1.0, 60.0)

    async def run(self, changed: Callable[[], None]) -> None:
        """Look for each job whose user is unknown, ever more rarely, since it may never be."""
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._backoff.take() if self._sought() else None):
                    await self._arrival.wait()
            self._arrival.clear()
            if sought := self._sought():
                found = await in_thread(self._find, sought)
                still_sought = self._sought()
                self._learn(each for each in found if each.workload in still_sought)
                changed()

    def current(self, now: float) -> dict[Slot, list[Workload]]:
        """Return who is listed. A prolog runs before its job, so a newcomer is waited for."""
        files = self._files()
        listed = {job for jobs in files.values() for job in jobs}
        if listed - self._listed_at.keys():
            self._backoff.reset()
            self._arrival.set()
        self._listed_at = {job: self._listed_at.get(job, now) for job in listed}
        self._of_slurm = {job: who for job, who in self._of_slurm.items() if job in listed}
        awaited = {job for job in self._sought() if now - self._listed_at[job] < FIRST_WORD_SECONDS}
        return {
            slot: [self._of_slurm.get(j) or Workload("hpc", j) for j in jobs if j not in awaited]
            for slot, jobs in files.items()
        }

    def holders(
        self, running: Mapping[Slot, Collection[Workload]], now: float
    ) -> dict[Slot, list[Workload]]:
        """Return who is listed, given the owners of the processes on each slot."""
        self._learn(each for here in running.values() for each in here)
        holders = self.current(now)
        for slot, here in running.items():
            # A prolog may write another name than the id, such as that of an array's task.
            if any(w.scheduler == "slurm" and w.workload not in self._listed_at for w in here):
                holders[slot] = [
                    each for each in holders.get(slot, ()) if each.user or each in here
                ]
        return holders

    def _learn(self, workloads: Iterable[Workload]) -> None:
        """Of two with one id the later in order stands, so a known user beats an unknown one."""
        self._of_slurm |= {w.workload: w for w in sorted(workloads) if w.scheduler == "slurm"}

    def _sought(self) -> set[str]:
        named = {job for job, workload in self._of_slurm.items() if workload.user}
        return {job for job in self._listed_at.keys() - named if re.fullmatch(NUMBER, job)}
