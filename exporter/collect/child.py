"""One child process, as the serving process sees it. Nothing here ever waits."""

import asyncio
import contextlib
import ctypes
import os
import signal
import socket
import time
from collections.abc import Callable
from typing import NamedTuple

from exporter import memory_file
from exporter.collect.timing import Timing
from exporter.nvml import messages
from exporter.nvml.messages import DriverError, Failed, Read, Reading, Report, Request, Started
from exporter.nvml.progress import Progress


class Exited(NamedTuple):
    """A child's last report, made for it once it is really gone."""

    failure: Failed | None  # None if it went because it was told to


class Child:
    def __init__(self, timing: Timing, listener: Callable[[Report | Exited], None]) -> None:
        self._timing, self._listener = timing, listener
        self._channel: socket.socket | None = None
        self._progress = Progress()
        self._buffer = bytearray()
        self._failure: Failed | None = None
        self.born = time.monotonic()
        self._owed_since: float | None = self.born  # when we began to expect a word from it
        self._stalled_at: float | None = None
        self.started = False  # NVML is initialised
        self.answered = False  # it has delivered a reading
        self.dismissed = False
        self.killed = False
        self.gone = False

    def connect(self, hand_over: Callable[[int, int], None]) -> None:
        """Make the channel and the progress page, and pass on the child's ends of them."""
        self._channel, theirs = socket.socketpair()
        with theirs, open(memory_file.create("nvml-progress"), "wb") as page:
            page.truncate(ctypes.sizeof(Progress))
            self._progress = Progress.map(page.fileno())
            hand_over(theirs.fileno(), page.fileno())
        self._channel.setblocking(False)
        asyncio.get_running_loop().add_reader(self._channel, self._receive)

    @property
    def pid(self) -> int:
        """0 until it has been forked."""
        return self._progress.pid

    @property
    def busy(self) -> bool:
        return self._owed_since is not None

    def send(self, request: Request) -> None:
        if isinstance(request, Read):
            self._owed_since = time.monotonic()
        if self._channel:
            with contextlib.suppress(OSError):  # it is dying, which `finish` will report
                messages.send(self._channel, request)

    def watch(self, now: float) -> None:
        """A stall ends with the answer that it owes, not with the return of one slow call."""
        if not self.busy and not self._progress.call:
            self._stalled_at = None
        # The last close shuts the GPUs down, which is as slow as starting them.
        reading = self.started and self._progress.call != b"nvmlShutdown"
        limit = self._timing.read_timeout if reading else self._timing.init_timeout
        if self._stalled_at is None and (waiting := self.waiting(now)) >= limit:
            self._stalled_at = now - waiting

    @property
    def stuck(self) -> bool:
        return self._stalled_at is not None

    def waiting(self, now: float) -> float:
        """How long it has been stuck, in one call, or silent while it owes us an answer."""
        if self._stalled_at is not None:
            return now - self._stalled_at
        if not self.started:
            return now - self.born
        if self._progress.call:
            return now - self._progress.since
        if self._owed_since is None:
            return 0.0
        return now - max(self._owed_since, self._progress.since)

    def describe_stall(self, now: float) -> str:
        call, seconds = self._progress.call.decode(errors="replace"), f"{self.waiting(now):.1f} s"
        if call:
            return f"{call} has not returned for {seconds}"
        return f"the worker has been silent for {seconds}"

    def dismiss(self) -> None:
        """Ask it to shut NVML down and exit."""
        self.dismissed = True
        self._owed_since = self._owed_since or time.monotonic()
        # The signal first: arriving second, it could cut short the clean-up that the EOF began.
        self._signal(signal.SIGTERM)
        if self._channel:
            self._channel.shutdown(socket.SHUT_WR)  # reaches one that is not forked yet, too

    def kill(self) -> None:
        self.killed = True
        self._signal(signal.SIGKILL)

    def reaped(self, status: int) -> None:
        while self._channel and self._receive():  # its last words
            pass
        code, call = os.waitstatus_to_exitcode(status), self._progress.call.decode(errors="replace")
        how = f"died of {_signal_name(-code)}" if code < 0 else f"exited with status {code}"
        self.finish(f"the worker {how} in {call}" if call else f"the worker {how}")

    def finish(self, how: str) -> None:
        self._close()
        self.gone = True
        expected = self.dismissed or self.killed
        self._listener(
            Exited(None if expected else self._failure or Failed(DriverError.CRASHED, how))
        )

    def _signal(self, number: int) -> None:
        # Only we reap it, so until then the PID cannot have passed to another process.
        if self.pid and not self.gone:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def _receive(self) -> bool:
        assert self._channel
        try:
            data = self._channel.recv(1 << 16)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        if not data:
            self._close()
            self._owed_since = self._owed_since or time.monotonic()  # now it owes us its exit
            if not self.pid:
                self.finish("the template process ended before it forked a worker")
            return False
        self._buffer += data
        for report in messages.drain(self._buffer):
            self._take(report)
        return True

    def _take(self, report: Report) -> None:
        if isinstance(report, Failed):
            self._failure = report
            return
        self.started |= isinstance(report, Started)
        self.answered |= isinstance(report, Reading)
        if isinstance(report, Started | Reading) and not self.dismissed:
            self._owed_since = self._stalled_at = None
        self._listener(report)

    def _close(self) -> None:
        if self._channel:
            asyncio.get_running_loop().remove_reader(self._channel)
            self._channel.close()
            self._channel = None


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
