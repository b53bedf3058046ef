"""What is known about one process, from which each scheduler's module may recognise its own."""

import pwd
import re
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from exporter.host.procfs import Cgroup, Procfs
from exporter.model.workloads import Workload

UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
CONTAINER_ID = r"[0-9a-f]{64}"
NUMBER = r"[0-9]{1,10}"  # of a user or a job, which have 32 bits
# How Nomad's docker driver names a container.
NOMAD_CONTAINER = re.compile(rf"(?P<task>.+)-(?P<allocation>{UUID})")

# All that is ever taken from a process's environment.
VARIABLES = (
    *("SLURM_JOB_ID", "SLURM_JOB_ACCOUNT", "SLURM_JOB_ID_HET_GROUP_0", "SLURM_HET_SIZE"),
    *("NOMAD_ALLOC_ID", "NOMAD_JOB_ID", "NOMAD_NAMESPACE", "NOMAD_TASK_NAME"),
)

_PATIENCE_SECONDS = 0.25
_MOST_STUCK = 16


class ProcessInfo(NamedTuple):
    """What /proc says of one process."""

    cgroups: tuple[Cgroup, ...]
    uid: int | None
    variables: Mapping[str, str]  # the user's to forge, so the cgroups outrank them

    def search(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Anywhere in any hierarchy: a cgroup namespace hides the ancestors that we share."""
        return next(filter(None, (pattern.search(path) for _, path in self.cgroups)), None)


Recogniser: TypeAlias = Callable[[ProcessInfo], Workload | None]
Named: TypeAlias = Callable[[str], Workload | None]  # from an id, as its scheduler last said


@lru_cache(maxsize=1024)
def user_name(uid: int | None) -> str:
    if uid is None:
        return ""
    try:
        return pwd.getpwuid(uid).pw_name.encode(errors="replace").decode()
    except (KeyError, OverflowError):
        return str(uid)


class Environments:
    """Reads environments in threads, and owns the reads that are stuck on a wedged process."""

    def __init__(self, procfs: Procfs) -> None:
        self._procfs = procfs
        self._slow: dict[tuple[int, int], Future[dict[str, str]]] = {}

    def read(self, pid: int, started: int) -> dict[str, str]:
        """Raises TimeoutError, and waits only the first time for a read that does not end."""
        key = pid, started
        reading, patience = self._slow.pop(key, None), 0.0
        self._slow = {other: read for other, read in self._slow.items() if not read.done()}
        if reading is None:
            if len(self._slow) >= _MOST_STUCK:
                raise TimeoutError
            reading, patience = Future(), _PATIENCE_SECONDS
            threading.Thread(target=self._fill, args=(reading, pid), daemon=True).start()
        try:
            return reading.result(patience)
        except TimeoutError:
            self._slow[key] = reading
            raise

    def _fill(self, reading: Future[dict[str, str]], pid: int) -> None:
        reading.set_result(self._procfs.variables(pid, VARIABLES))
