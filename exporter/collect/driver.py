"""Whether NVML can be reached, and the discovery that finds out when no GPU's worker can tell.

While no worker is left, discovery alone tries again, after 1 s, doubling to 60 s. It also runs when
the PCI devices change, unless some process is stuck. It touches no GPU that could be sick, and
stays until the workers have started, so that GPUs without persistence mode boot only once.
"""

import math
import time

from exporter.collect.settings import Timing
from exporter.model.gpus import DriverError, DriverFault, PciGpu
from exporter.util.backoff import Backoff
from exporter.workers.pool import Worker, WorkerPool
from exporter.workers.protocol import Discover, DriverFailed

_NOTHING_INJECTED = (DriverError.LIBRARY_NOT_FOUND, DriverError.DRIVER_NOT_LOADED)
_STEADY_SECONDS = 60.0  # a driver that works this long earns a fresh back-off


class DriverState:
    """Owns the verdict on the driver, which stands until there is new evidence."""

    def __init__(self, timing: Timing, *, in_container: bool) -> None:
        self.fault: DriverFault | None = DriverFault(DriverError.STARTING)
        self.sick_at = -math.inf  # the last time at which it was hung or crashing
        self.overdue_at = math.inf  # when a hang has outlasted the driver's own recovery
        self.since = time.time()  # when it came up, or its fault was noticed
        self._reason: DriverError | None = DriverError.STARTING  # as of then
        self._timing, self._in_container = timing, in_container

    def is_(self, *reasons: DriverError) -> bool:
        return self.fault is not None and self.fault.reason in reasons

    def advance(self, now: float, *, may_be_recovering: bool) -> None:
        if (reason := self.fault.reason if self.fault else None) is not self._reason:
            self._reason, self.since = reason, time.time()
        if self.is_(DriverError.HUNG, DriverError.CRASHED):
            self.sick_at = now
        overdue = now >= self.overdue_at and not may_be_recovering
        if self.fault and self.is_(DriverError.HUNG) and overdue:
            self.fault = self.fault._replace(overdue=True)

    def note_pause(self, seconds: float) -> None:
        self.overdue_at += seconds

    def note_up(self) -> None:
        self.fault = None

    def note_stall(self, detail: str, now: float) -> None:
        """A stall is noticed one --read-timeout after it began, or later."""
        if not self.is_(DriverError.HUNG):
            self.fault = DriverFault(DriverError.HUNG, detail)
            self.overdue_at = now - self._timing.read_timeout + self._timing.recovery

    def note_failure(self, failure: DriverFailed, bus: tuple[PciGpu, ...] | None) -> None:
        lacks_runtime = self._lacks_container_runtime(failure, bus or ())
        reason = DriverError.NO_CONTAINER_RUNTIME if lacks_runtime else failure.reason
        self.fault = DriverFault(reason, failure.detail)

    def note_crashes(self, detail: str, now: float) -> None:
        self.fault, self.sick_at = DriverFault(DriverError.CRASHED, detail), now

    def note_own_trouble(self, detail: str) -> None:
        """It says nothing about the driver, so it replaces no verdict."""
        if self.is_(DriverError.STARTING, DriverError.UNWATCHED):
            self.fault = DriverFault(DriverError.UNWATCHED, detail)

    def note_released(self) -> None:
        self.fault = DriverFault(DriverError.RELEASED)

    def note_resumed(self) -> None:
        if self.is_(DriverError.RELEASED):
            self.fault = DriverFault(DriverError.STARTING)

    def _lacks_container_runtime(self, failure: DriverFailed, bus: tuple[PciGpu, ...]) -> bool:
        if failure.device_files or failure.reason not in _NOTHING_INJECTED:
            return False
        no_library = failure.reason is DriverError.LIBRARY_NOT_FOUND
        return any(no_library or pci.is_bound for pci in bus) and self._in_container


class Discovery:
    """Owns the short-lived worker that starts NVML and counts the GPUs, and its back-off."""

    def __init__(self, pool: WorkerPool) -> None:
        self.worker: Worker | None = None
        self.has_counted = False  # that worker has, and now only keeps the GPUs open
        self.not_before = 0.0
        self._pool = pool
        self._backoff = Backoff()
        self._known: tuple[str, ...] = ()
        self._steady_since = math.inf

    @property
    def counting(self) -> bool:
        return self.worker is not None and not self.has_counted

    @property
    def shows_driver_starts(self) -> bool:
        """Whether NVML has just started, so that the GPUs' own workers may start too.

        They need not wait for the count if it has GPUs to look up, which may have fallen ill.
        """
        worker = self.worker
        if worker is None or not worker.started or worker.dismissed:
            return False
        return self.has_counted or bool(self._known)

    def try_start(self, known: tuple[str, ...], now: float) -> bool:
        if self.worker or now < self.not_before:
            return False
        self.worker, self._known, self.has_counted = self._pool.spawn(Discover(known)), known, False
        self.not_before = math.inf  # it is set at the exit, unless `skip_wait` comes first
        return True

    def dismiss_if_done(self) -> None:
        if self.worker and self.has_counted:
            self.worker.dismiss()

    def note_count(self) -> None:
        self.has_counted = True

    def note_exit(self, now: float) -> None:
        self.worker = None
        self.not_before = min(self.not_before, now + self._backoff.take())

    def note_driver(self, now: float, *, works: bool) -> None:
        self._steady_since = min(self._steady_since, now) if works and not self.worker else math.inf
        if now - self._steady_since >= _STEADY_SECONDS:
            self.reset_backoff()

    def reset_backoff(self) -> None:
        self._backoff.reset()

    def skip_wait(self) -> None:
        self.not_before = 0.0
