"""The Slurm job of a process, and what its environment says of that job.

The job's id is in the cgroup's path. From Slurm 26.05 the path has a SLUID instead, and the id
comes from the title of the step's slurmstepd, or else from SLURM_JOB_ID. Without Slurm's cgroup
plugins there is only that variable.
"""

import contextlib
import re
import threading
from collections.abc import Collection
from functools import lru_cache

from exporter.host.procfs import Procfs
from exporter.model.workloads import Job, Workload
from exporter.workloads.process_info import NUMBER, Environments, ProcessInfo, user_name

_V1 = re.compile(rf"/uid_(?P<uid>{NUMBER})/job_(?P<job>{NUMBER})(?:/|$)")
_V2 = re.compile(rf"/job_(?P<job>{NUMBER})/step_")
_SLUID = re.compile(r"/(?P<sluid>s[0-9A-HJKMNP-TV-Z]{13})/step_")
_STEP_DAEMON = re.compile(rf"slurmstepd: \[({NUMBER})\.")
_SLURMS_OWN = re.compile(r"/step_extern(?:/|$)|/step_[^/]+/slurm$")  # These run as root.
_NODE_DAEMON = re.compile(r"/slurmd\.service$")
_REMEMBERED = 4096


class SlurmJobs:
    """Recognises a process of a Slurm job, in any thread.

    It owns a cache of the id behind each SLUID, and what the latest jobs' processes have said.
    """

    def __init__(self, procfs: Procfs) -> None:
        self._procfs = procfs
        self._id_of = lru_cache(maxsize=1024)(self._ask_step_daemon)
        self._environments = Environments(procfs)  # for `find` alone
        self._jobs: dict[str, Job] = {}
        self._noting = threading.Lock()

    def by_cgroup(self, process: ProcessInfo) -> Workload | None:
        return self._noted(self._in_cgroup(process), process)

    def by_environment(self, process: ProcessInfo) -> Workload | None:
        """For a cluster that runs without the cgroup plugins."""
        job = _number(process, "SLURM_JOB_ID")
        return self._noted(_job(job, process.uid) if job else None, process)

    def find(self, ids: Collection[str]) -> set[Workload]:
        """Return the workloads of these jobs, from the cgroups of all processes, on a GPU or not.

        One that has only Slurm's own processes here may lack its user. Where slurmd runs, so may
        one that has no process at all.
        """
        found = set()
        for pid in self._procfs.pids():
            process = ProcessInfo(self._procfs.cgroups(pid), None, {})
            if (workload := self._in_cgroup(process)) and workload.workload in ids:
                is_task = not process.search(_SLURMS_OWN)
                found.add((is_task and self._of_task(pid, process)) or workload)
            elif process.search(_NODE_DAEMON):
                found |= {_job(job, None) for job in ids}
        return found

    def job_of(self, workload: Workload) -> Job | None:
        return self._jobs.get(workload.workload) if workload.scheduler == "slurm" else None

    def may_learn_of(self, workload: Workload) -> bool:
        return False  # The process that shows a job tells all that there is to know.

    def _of_task(self, pid: int, process: ProcessInfo) -> Workload | None:
        process = process._replace(uid=self._procfs.uid(pid))
        with contextlib.suppress(TimeoutError):
            variables = self._environments.read(pid, self._procfs.started(pid) or 0)
            process = process._replace(variables=variables)
        return self.by_cgroup(process)

    def _noted(self, workload: Workload | None, process: ProcessInfo) -> Workload | None:
        """A process with an environment that is not the job's, or unreadable, says nothing."""
        if workload and "SLURM_JOB_ID" in process.variables:
            account = process.variables.get("SLURM_JOB_ACCOUNT", "")
            job = Job.from_text(_leader(workload.workload, process), "slurm", account)
            with self._noting:
                self._jobs[workload.workload] = job
                if len(self._jobs) > _REMEMBERED:
                    del self._jobs[next(iter(self._jobs))]
        return workload

    def _in_cgroup(self, process: ProcessInfo) -> Workload | None:
        if found := process.search(_V1):
            return _job(found["job"], int(found["uid"]))
        if found := process.search(_V2):
            return _job(found["job"], process.uid)
        if found := process.search(_SLUID):
            sluid = found["sluid"]
            return _job(
                self._id_of(sluid) or _number(process, "SLURM_JOB_ID") or sluid, process.uid
            )
        return None

    def _ask_step_daemon(self, sluid: str) -> str | None:
        """A SLUID does not hold the job's id. The title of the daemon beside its tasks does."""
        beside = re.compile(rf"/{sluid}/step_[^/]+/slurm$")
        for pid in self._procfs.pids():
            its_daemon = any(beside.search(path) for _, path in self._procfs.cgroups(pid))
            if its_daemon and (found := _STEP_DAEMON.match(self._procfs.title(pid))):
                return found[1]
        return None


def _number(process: ProcessInfo, variable: str) -> str | None:
    text = process.variables.get(variable, "")
    return text if re.fullmatch(NUMBER, text) else None


def _leader(job: str, process: ProcessInfo) -> str:
    """Return the id of the heterogeneous job that this is a part of, or else its own.

    The parts have consecutive ids. A job that one of them submits inherits the variables.
    """
    first, size = _number(process, "SLURM_JOB_ID_HET_GROUP_0"), _number(process, "SLURM_HET_SIZE")
    if first and size and job.isdigit() and 0 <= int(job) - int(first) < int(size):
        return first
    return job


def _job(job: str, uid: int | None) -> Workload:
    return Workload("slurm", job, user=user_name(uid))
