"""Whose a process is, with no help from the scheduler that started it."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from pathlib import Path

from exporter.host.procfs import Cgroup, Procfs, ticks_at
from exporter.workloads import systemd
from exporter.workloads.clues import Clues, Named, Recogniser
from exporter.workloads.containers import ContainerProcesses
from exporter.workloads.environments import Environments
from exporter.workloads.model import Workload
from exporter.workloads.nomad import NomadTasks
from exporter.workloads.pod_processes import PodNamed, PodProcesses
from exporter.workloads.slurm import SlurmJobs

_REMEMBERED = 4096


class Processes:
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
        self._clues = lru_cache(maxsize=_REMEMBERED)(self._gather)
        slurm, nomad = SlurmJobs(procfs), NomadTasks(allocation_named, container_named)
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

    def blind(self) -> str | None:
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
        if self.blind():
            return {}
        listed = ticks_at(seen_at)
        return {pid: owners for pid in pids if (owners := self._owners(pid, listed))}

    def _owners(self, pid: int, listed: float) -> tuple[Workload, ...]:
        started = self._procfs.started(pid)
        if started is None or started > listed:
            return ()
        # The cgroups are read every time, since a process can be moved.
        cgroups, ranks = self._procfs.cgroups(pid), self._ranks
        try:
            clues = self._clues(pid, started, cgroups)
        except TimeoutError:  # then only its cgroups can tell, and only where they are sure
            clues, ranks = Clues(cgroups, self._procfs.uid(pid), {}), ranks[:1]
        if self._procfs.started(pid) != started:  # some of that may have been its successor's
            return ()
        for rank in ranks:
            if owners := tuple(owner for recognise in rank if (owner := recognise(clues))):
                return owners
        return ()

    def _gather(self, pid: int, started: int, cgroups: tuple[Cgroup, ...]) -> Clues:
        """Once for each process: reading an environment waits for that process's memory lock."""
        return Clues(cgroups, self._procfs.uid(pid), self._environments.read(pid, started))
