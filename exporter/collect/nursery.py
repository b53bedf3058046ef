"""Have the template fork children, reap them, and end them all at exit."""

import asyncio
import contextlib
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable

from exporter.collect.child import Child, Exited
from exporter.collect.timing import Timing
from exporter.nvml import messages, prctl
from exporter.nvml.messages import Attend, Backend, Discover, Reading, Report, Started

log = logging.getLogger(__name__)

_GATHER_SECONDS = 0.05  # so that a round of readings is usually published once
_GRACE_SECONDS = 2.0  # to shut NVML down
_DYING_SECONDS = 0.5  # for SIGKILL to work, if it is going to


class Nursery:
    def __init__(self, backend: Backend, timing: Timing, changed: Callable[[float], None]) -> None:
        """`changed` is told of each report, and how many seconds that can wait."""
        self._backend, self._timing, self._changed = backend, timing, changed
        self._template: tuple[int, socket.socket] | None = None
        self._children: list[Child] = []
        self._trimming: str | None = None
        prctl.adopt_orphans()
        asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, self._reap)

    @property
    def children(self) -> list[Child]:
        self._children = [child for child in self._children if not child.gone]
        return self._children

    @property
    def pids(self) -> list[int]:
        template = [self._template[0]] if self._template else []
        return template + [child.pid for child in self.children if child.pid]

    def spawn(self, job: Attend | Discover, listener: Callable[[Report | Exited], None]) -> Child:
        """Never raises: a child that cannot be started reports that as its exit."""

        def hear(report: Report | Exited) -> None:
            if isinstance(report, Started) and report.trimming != self._trimming:
                self._trimming = report.trimming
                log.info("--trim-memory %s", report.trimming)
            listener(report)
            more_to_come = isinstance(report, Reading) and any(c.busy for c in self.children)
            self._changed(_GATHER_SECONDS if more_to_come else 0.0)

        child = Child(self._timing, hear)
        self._children.append(child)
        try:
            child.connect(self._fork)
            child.send(job)
        except OSError as error:
            problem = f"no worker could be started: {error}"
            asyncio.get_running_loop().call_soon(child.finish, problem)
        return child

    async def close(self) -> None:
        for child in self.children:
            child.dismiss()
        await self._until_gone(lambda: self.children, _GRACE_SECONDS)
        for pid in self.pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        await self._until_gone(lambda: self.pids, _DYING_SECONDS)

    @staticmethod
    async def _until_gone(remaining: Callable[[], object], seconds: float) -> None:
        for _ in range(round(seconds / 0.01)):
            if not remaining():
                return
            await asyncio.sleep(0.01)

    def _fork(self, *descriptors: int) -> None:
        self._template = self._template or self._start_template()
        socket.send_fds(self._template[1], [b"f"], descriptors, socket.MSG_DONTWAIT)

    def _start_template(self) -> tuple[int, socket.socket]:
        ours, theirs = socket.socketpair()
        with theirs:
            # The same modules as we import, and without `site`, which would only add memory.
            pid = os.posix_spawn(
                sys.executable,
                [sys.executable, "-P", "-S", "-m", "exporter.nvml.template"],
                os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                file_actions=[(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0)],
            )
        messages.send(ours, self._backend)
        return pid, ours

    def _reap(self) -> None:
        """Every child that has exited, and as PID 1 of a container any orphan too."""
        with contextlib.suppress(ChildProcessError):
            while (exited := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = exited
                if self._template and pid == self._template[0]:
                    self._template[1].close()
                    self._template = None
                for child in self.children:
                    if child.pid == pid:
                        child.reaped(status)
