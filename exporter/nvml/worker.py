"""The life of one forked child: start NVML, do a job, and shut NVML down."""

import os
import select
import signal
import socket
import sys
import time
import traceback
from collections.abc import Iterable
from typing import Any

from exporter.model.gpus import DriverError
from exporter.model.readings import MigInstance, Partial, Reading
from exporter.model.sources import (
    OUT_OF_RESOURCES,
    Answer,
    Code,
    Failure,
    Own,
    Reason,
    Source,
    call,
    is_system,
)
from exporter.nvml import bindings, library
from exporter.nvml.adapters import ask
from exporter.nvml.calls import attempt
from exporter.nvml.library import Driver
from exporter.nvml.reader import Reader
from exporter.nvml.timeline import Timeline
from exporter.nvml.transcript import Transcript
from exporter.nvml.trim import trim
from exporter.util import libc
from exporter.workers import protocol
from exporter.workers.protocol import (
    LIMITS,
    Discover,
    Discovered,
    DriverFailed,
    Identified,
    LibraryChoice,
    OwnFailure,
    Progress,
    Query,
    Read,
    SentAnswers,
    Started,
    WatchGpu,
    WorkerFailure,
)

XID_POLL_SECONDS = 1.4  # as seldom as still gets a critical Xid to /metrics within 2 s

_LOST = Failure(Code.GPU_IS_LOST.value)
_IDENTITY = {"bus_id": "PciInfo", "uuid": "UUID", "model": "Name", "minor": "MinorNumber"}

# After any of these, from any call, only a new process can reach the driver.
_FATAL: dict[int, DriverError] = {
    Code.UNINITIALIZED: DriverError.UNKNOWN,
    Code.DRIVER_NOT_LOADED: DriverError.DRIVER_NOT_LOADED,
    Code.LIBRARY_NOT_FOUND: DriverError.LIBRARY_NOT_FOUND,
    Code.LIB_RM_VERSION_MISMATCH: DriverError.VERSION_MISMATCH,
}
_FROM_INIT = _FATAL | {
    Code.FUNCTION_NOT_FOUND: DriverError.LIBRARY_NOT_FOUND,  # some other library
    Code.NO_PERMISSION: DriverError.NO_PERMISSION,
    Code.OPERATING_SYSTEM: DriverError.NO_PERMISSION,
}


class CannotGoOnError(Exception):
    """Ends the worker, which first sends this report."""

    def __init__(self, report: WorkerFailure) -> None:
        self.report = report


def run(driver: Driver, choice: LibraryChoice, channel: socket.socket, progress: Progress) -> int:
    """Do the job that arrives on the channel, until told to stop. Returns the exit status."""
    signal.signal(signal.SIGTERM, _leave)
    try:
        job = protocol.receive(channel)
        libc.set_process_name(
            f"nvml-gpu{job.position}" if isinstance(job, WatchGpu) else "nvml-discovery"
        )
        loaded = _load(driver, progress)
        transcript = Transcript(loaded) if choice.transcribe else None
        library.install(transcript or loaded, progress)
        _start(driver)
        started = Started(*trim(loaded)) if isinstance(job, WatchGpu) and job.trim else Started()
        if started.spoilt:
            protocol.send(channel, started)
            protocol.receive(channel)  # It is dismissed, and leaves without another call.
            return 0
        try:
            protocol.send(channel, started)
            if isinstance(job, WatchGpu):
                _GpuWorker(channel, progress, job, transcript).run()
            elif isinstance(job, Discover):
                _discover(channel, job)
        finally:
            attempt(bindings.nvmlShutdown)
    except (SystemExit, EOFError, ConnectionError):
        return 0
    except CannotGoOnError as error:
        protocol.send(channel, error.report)
    except Exception as error:
        protocol.send(channel, OwnFailure(_describe(error)))
    return 1


def _describe(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "the worker ran out of memory; raise our memory limit"
    *_, (frame, line) = traceback.walk_tb(error.__traceback__)
    where = f"{os.path.basename(frame.f_code.co_filename)}:{line}"
    return f"the worker raised {error!r} at {where}, which is a bug of ours; please report it"


def _leave(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one must not cut the shutdown short
    sys.exit()


def _load(driver: Driver, progress: Progress) -> Any:
    progress.enter(b"dlopen")
    try:
        return driver.load()
    except OSError as error:
        raise _diagnose(driver, DriverError.LIBRARY_NOT_FOUND, str(error)) from error


def _start(driver: Driver) -> None:
    if isinstance(failure := attempt(bindings.nvmlInit), Failure):
        _require_resources(failure)
        reason = _FROM_INIT.get(failure.code, DriverError.UNKNOWN)
        raise _diagnose(driver, reason, f"nvmlInit gave {failure}")


def _diagnose(driver: Driver, reason: DriverError, detail: str) -> CannotGoOnError:
    """NVML reports a barred device as it does a sick one. The device file tells them apart."""
    device_files = True
    try:
        driver.open_control_device()
    except PermissionError as error:
        if reason in (DriverError.UNKNOWN, DriverError.DRIVER_NOT_LOADED):
            reason, detail = DriverError.NO_PERMISSION, f"/dev/nvidiactl: {error.strerror}"
    except OSError as error:
        if error.errno in LIMITS:
            return CannotGoOnError(OwnFailure.of(error))
        device_files = not isinstance(error, FileNotFoundError)
    return CannotGoOnError(DriverFailed(reason, detail, device_files))


def _require_resources(failure: Failure) -> None:
    """NVML reports a device file that it has no descriptor for as it does a sick GPU."""
    if failure.code in OUT_OF_RESOURCES:
        raise CannotGoOnError(OwnFailure(f"NVML gives {failure}; raise our memory limit"))
    try:
        for descriptor in os.pipe():
            os.close(descriptor)
    except OSError as error:
        raise CannotGoOnError(OwnFailure.of(error)) from error


def _require_driver(answers: Iterable[Answer]) -> None:
    for answer in answers:
        if isinstance(answer, Failure) and answer.code in _FATAL:
            raise CannotGoOnError(DriverFailed(_FATAL[answer.code], f"a call gave {answer}"))


def _discover(channel: socket.socket, job: Discover) -> None:
    """Count the GPUs without touching any that could be sick: each worker finds its own."""
    total = attempt(bindings.nvmlDeviceGetCount)
    if isinstance(total, Failure):
        reason = _FROM_INIT.get(total.code, DriverError.UNKNOWN)
        raise CannotGoOnError(DriverFailed(reason, f"nvmlDeviceGetCount gave {total}"))
    indexes = {bus_id: attempt(_index_of, bus_id) for bus_id in job.known}
    found = {bus_id: index for bus_id, index in indexes.items() if isinstance(index, int)}
    protocol.send(channel, Discovered(total, found))
    # Without persistence mode the last close shuts the GPUs down, and the workers would wait
    # for them to boot again. So stay until they have started.
    protocol.receive(channel)


def _index_of(bus_id: str) -> Any:
    return bindings.nvmlDeviceGetIndex(bindings.nvmlDeviceGetHandleByPciBusId(bus_id))


class _GpuWorker:
    """Reads one GPU on request, and passes on its Xids in between. Owns its handle and identity."""

    def __init__(
        self,
        channel: socket.socket,
        progress: Progress,
        job: WatchGpu,
        transcript: Transcript | None,
    ) -> None:
        self._channel, self._job, self._transcript = channel, job, transcript
        self._progress, self._timeline = progress, Timeline(self._send_ahead)
        self._lost = False  # a call of the reading under way has said so
        self._identity = Identified()
        self._unidentified = dict(_IDENTITY)
        self._reader: Reader | None = None
        self._query = Query((), (), None)

    def run(self) -> None:
        requests = select.poll()
        requests.register(self._channel, select.POLLIN)
        try:
            while True:
                asked = requests.poll(XID_POLL_SECONDS * 1000)
                for event in self._reader.xids.poll() if self._reader else ():
                    protocol.send(self._channel, event)
                if asked and isinstance(request := protocol.receive(self._channel), Read):
                    protocol.send(self._channel, self._read(request))
        finally:
            if self._reader:
                self._reader.close()

    def _read(self, request: Read) -> Reading:
        self._query = request.query or self._query
        self._progress.longest, self._lost = 0.0, False
        lookup = self._open()
        self._timeline.begin()
        answers: dict[Source, Answer] = {}
        instances: tuple[MigInstance, ...] = ()
        if self._reader:
            uuid = self._identity.uuid
            answers, instances = self._reader.read(self._query, uuid, reprobe=request.reprobe)
        failures = {answer for answer in answers.values() if type(answer) is Failure}
        _require_driver([lookup, *failures])
        if _LOST in failures:
            # What still succeeds comes from the driver's memory of the GPU, not from the GPU.
            answers = {s: answer if is_system(s) else _LOST for s, answer in answers.items()}
            instances = ()
        if self._transcript:
            answers[Own.TRANSCRIPT] = self._transcript.devices
        started, read_at = self._timeline.started, self._timeline.read_at or None
        duration, longest = time.monotonic() - started, self._progress.longest
        return Reading(SentAnswers(answers), started, duration, lookup, instances, read_at, longest)

    def _send_ahead(self, partial: Partial) -> None:
        self._lost |= _LOST in partial.answers.values()
        if not self._lost:
            protocol.send(self._channel, partial)

    def _open(self) -> Failure | None:
        """Get the handle and the identity, as far as they are still missing."""
        if self._reader is None:
            # Never by UUID, which opens other GPUs while it searches.
            if self._job.bus_id:
                handle = attempt(bindings.nvmlDeviceGetHandleByPciBusId, self._job.bus_id)
            else:
                handle = attempt(bindings.nvmlDeviceGetHandleByIndex, self._job.position)
            if isinstance(handle, Failure):
                _require_resources(handle)
                return handle
            self._reader = Reader(handle, self._timeline)
        # Each part goes out at once, in case the next call never returns.
        for part, function in list(self._unidentified.items()):
            answer = ask(self._reader.handle, call(function))
            if not isinstance(answer, Failure):
                del self._unidentified[part]
                value = answer["busId"] if isinstance(answer, dict) else answer
                self._identity = self._identity._replace(**{part: value})
                protocol.send(self._channel, self._identity)
            elif answer.reason is Reason.NOT_SUPPORTED:
                del self._unidentified[part]
        return None
