"""Find whose a process is, with no help from the scheduler that started it.

GPUs are looked up one after another, the one with the fewest processes first. What was read of a
process is kept, so a lookup that runs out of time gets further the next time. While a read of /proc
stays blocked, no later lookup finds any owner.

A process is known by its PID and start time. One that began after the driver listed its PID has no
owner for that reading, so a reused PID is never billed to the earlier process.
"""

import asyncio
import logging
import time
from collections.abc import Collection, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Protocol, TypeAlias

from exporter.host.procfs import Cgroup, Procfs, ticks_at
from exporter.model.workloads import Workload
from exporter.util.threads import in_thread
from exporter.workloads import systemd
from exporter.workloads.containers import ContainerProcesses
from exporter.workloads.holdings import OwnersByPid
from exporter.workloads.nomad import NomadTasks
from exporter.workloads.pods import PodNamed, PodProcesses
from exporter.workloads.process_info import Environments, Named, ProcessInfo, Recogniser
from exporter.workloads.slurm import SlurmJobs

log = logging.getLogger(__name__)

MAX_PROCESSES = 10_000  # This is for each GPU, with all its MIG instances.

_BUDGET_SECONDS = 2.0  # The GPUs of one lookup share this, and no batch starts after it.
_STUCK_SECONDS = 1.0  # A batch that runs this far past the budget is no longer waited for.
_BATCH = 64

GpuKey: TypeAlias = int | str


class LeftOut(StrEnum):
    """Why one GPU's processes have no owners, while other GPUs' may."""

    TOO_MANY = "too_many_processes"
    OUT_OF_TIME = "out_of_time"


_WHY = {
    LeftOut.TOO_MANY: f"the limit is {MAX_PROCESSES:,} for each GPU",
    LeftOut.OUT_OF_TIME: f"they were not all looked up within {_BUDGET_SECONDS:g} s",
}


class ProcessOwners(Protocol):
    """Knows whose a process is."""

    def obstacle(self) -> str | None:
        """Why the driver's PIDs cannot be looked up at all, with what to do; None if they can."""

    def owners(self, pids: Collection[int], seen_at: float) -> Mapping[int, tuple[Workload, ...]]:
        """Each one's owners, the likeliest scheduler first. May block: it runs in a thread.

        `seen_at` is when the driver listed them, on the monotonic clock. A process that began
        later has reused the PID, and is left out like one that is gone or has no owner.
        """


class ProcfsOwners:
    """Finds a process's owners from /proc. Owns the recognisers, and a cache of what was read."""

    def __init__(
        self,
        procfs: Procfs,
        pod_named: PodNamed,
        *,
        allocation_named: Named,
        container_named: Named,
        trusted: bool = False,
    ) -> None:
        """`trusted` says that the driver's PIDs are this procfs's, whatever the namespace."""
        self._procfs, self._trusted = procfs, trusted
        self._environments = Environments(procfs)
        self._cache: dict[int, tuple[int, ProcessInfo]] = {}  # Each PID has its start time too.
        self._sweep_above = 0
        self.slurm = slurm = SlurmJobs(procfs)
        nomad = NomadTasks(allocation_named, container_named)
        pods = PodProcesses(pod_named, [procfs.root / "1/root/var/log", Path("/var/log")])
        # Owners nest, so every match in a rank counts, the innermost first. A later rank is
        # asked only if the earlier ones found nothing.
        self._ranks: list[list[Recogniser]] = [
            [
                slurm.by_cgroup,
                nomad.by_cgroup,
                pods.by_cgroup,
                ContainerProcesses(container_named).by_cgroup,
            ],
            [slurm.by_environment, nomad.by_environment],
            [systemd.unit],
        ]

    def obstacle(self) -> str | None:
        if self._trusted or not self._procfs.is_live():
            return None
        if not self._procfs.shares_host_pids():
            return (
                "the exporter is outside the host's PID namespace; "
                "run it with hostPID: true or --pid=host"
            )
        if self._procfs.hides_others():
            return (
                f"{self._procfs.root} hides other users' processes (hidepid, or systemd's "
                "ProtectProc); add the exporter to that mount's gid, or give it CAP_SYS_PTRACE"
            )
        return None

    def owners(self, pids: Collection[int], seen_at: float) -> Mapping[int, tuple[Workload, ...]]:
        if self.obstacle():
            return {}
        self._forget_ended()
        listed = ticks_at(seen_at)
        # A job's processes mostly look alike, and naming a pod can take a search of directories.
        alike: dict[object, tuple[Workload, ...]] = {}
        return {pid: owners for pid in pids if (owners := self._owners(pid, listed, alike))}

    def _forget_ended(self) -> None:
        """Drop ended processes whenever the cache has doubled, which keeps the cost linear."""
        if len(self._cache) > self._sweep_above:
            live = self._cache.keys() & self._procfs.pids()
            self._cache = {pid: self._cache[pid] for pid in live}
            self._sweep_above = 2 * len(live) + _BATCH

    def _owners(
        self, pid: int, listed: float, alike: dict[object, tuple[Workload, ...]]
    ) -> tuple[Workload, ...]:
        started = self._procfs.started(pid)
        if started is None or started > listed:
            return ()
        # The cgroups are read every time, since a process can be moved.
        cgroups, ranks = self._procfs.cgroups(pid), self._ranks
        try:
            process = self._info(pid, started, cgroups)
        except TimeoutError:  # then only its cgroups can tell, and only where they are sure
            process, ranks = ProcessInfo(cgroups, self._procfs.uid(pid), {}), ranks[:1]
        if self._procfs.started(pid) != started:  # some of that may have been its successor's
            return ()
        key = (cgroups, process.uid, *process.variables.items(), len(ranks))
        if key not in alike:
            alike[key] = _recognise(process, ranks)
        return alike[key]

    def _info(self, pid: int, started: int, cgroups: tuple[Cgroup, ...]) -> ProcessInfo:
        """Read each process once: reading an environment waits for that process's memory lock."""
        if (cached := self._cache.get(pid)) and (cached[0], cached[1].cgroups) == (
            started,
            cgroups,
        ):
            return cached[1]
        process = ProcessInfo(cgroups, self._procfs.uid(pid), self._environments.read(pid, started))
        self._cache[pid] = started, process
        return process


def _recognise(process: ProcessInfo, ranks: list[list[Recogniser]]) -> tuple[Workload, ...]:
    for rank in ranks:
        if owners := tuple(owner for recognise in rank if (owner := recognise(process))):
            return owners
    return ()


class OwnerLookup:
    """Owns the one lookup in progress, and which GPUs were left out of their last one.

    It runs in a thread, so a stuck /proc delays nothing. The GPU with the fewest processes goes
    first, so a crowded one cannot use up the time of the others.
    """

    def __init__(self, processes: ProcessOwners) -> None:
        self._processes = processes
        self._running: asyncio.Task[str | None] | None = None
        self._problem: str | None = None
        self._answering = False
        self.left_out: dict[GpuKey, LeftOut] = {}

    @property
    def up(self) -> bool:
        """Whether the processes of every GPU could be looked up."""
        return self._answering and not self.left_out

    def keep_only(self, gpus: Collection[GpuKey]) -> None:
        """Forget the other GPUs. They are no longer read, so no lookup would clear them."""
        self.left_out = {gpu: why for gpu, why in self.left_out.items() if gpu in gpus}

    async def owners(
        self, pids: Mapping[GpuKey, Collection[int]], seen_at: float
    ) -> dict[GpuKey, OwnersByPid]:
        """Return the owners on each GPU where they can be known.

        No earlier answer stands in for a GPU that is absent, since PIDs are reused.
        """
        if self._running and not self._running.done():
            return {}  # still stuck; another thread would only join it
        finished: dict[GpuKey, OwnersByPid] = {}
        self._running = task = asyncio.create_task(in_thread(self._look, pids, seen_at, finished))
        await asyncio.wait([task], timeout=(patience := _BUDGET_SECONDS + _STUCK_SECONDS))
        problem = task.result() if task.done() else f"no answer within {patience:g} s"
        found = finished.copy()  # A stuck thread may add to it later.
        if problem and not self._problem:
            log.warning("Workloads' own usage is unknown: %s", problem)
        elif self._problem and not problem:
            log.info("The source processes is up again")
        self._problem, self._answering = problem, not problem
        for gpu, of_gpu in pids.items():
            if gpu in found:
                self._note_found(gpu)
            elif not problem:
                self._note_left_out(gpu, len(of_gpu))
        return found

    def _note_found(self, gpu: GpuKey) -> None:
        if self.left_out.pop(gpu, None):
            log.info("The owners of the processes on GPU %s are known again", gpu)

    def _note_left_out(self, gpu: GpuKey, count: int) -> None:
        why = LeftOut.TOO_MANY if count > MAX_PROCESSES else LeftOut.OUT_OF_TIME
        if self.left_out.get(gpu) is not why:
            text = "The owners of the %d processes on GPU %s are unknown: %s"
            log.warning(text, count, gpu, _WHY[why])
        self.left_out[gpu] = why

    def _look(
        self,
        pids: Mapping[GpuKey, Collection[int]],
        seen_at: float,
        finished: dict[GpuKey, OwnersByPid],
    ) -> str | None:
        """Add each GPU to `finished` as soon as it is. Return what stopped the lookup, if any."""
        deadline = time.monotonic() + _BUDGET_SECONDS
        asked: set[int] = set()  # A process on several GPUs is looked up once.
        owners: dict[int, tuple[Workload, ...]] = {}
        try:
            if obstacle := self._processes.obstacle():
                return obstacle
            for gpu in sorted(pids, key=lambda gpu: len(pids[gpu])):
                if len(pids[gpu]) > MAX_PROCESSES:
                    return None
                # The order is fixed, so a lookup that ran out of time leaves its start cached.
                new = sorted(set(pids[gpu]) - asked)
                for at in range(0, len(new), _BATCH):
                    if time.monotonic() >= deadline:
                        return None
                    owners |= self._processes.owners(set(new[at : at + _BATCH]), seen_at)
                asked.update(new)
                finished[gpu] = {pid: owners[pid] for pid in pids[gpu] if pid in owners}
        except Exception as error:  # by its type alone: it might quote a process's environment
            return f"looking processes up raised {type(error).__name__}"
        return None
