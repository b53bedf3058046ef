"""What the serving process and its workers tell each other: messages, and a page of progress.

A worker notes each call on that page of shared memory before making it. That is how the serving
process knows that one is stuck, in which function, and since when.
"""

import ctypes
import errno
import mmap
import pickle
import socket
import struct
import time
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from exporter.model.gpus import DriverError
from exporter.model.readings import Partial, Reading, XidEvent
from exporter.model.sources import Answer, Source

_LENGTH = struct.Struct("=I")  # goes before each message

# What each refusal of the kernel's means, and how to mend it.
LIMITS = {
    errno.EAGAIN: "the limit on processes is reached; raise ulimit -u, TasksMax or the PID limit",
    errno.EMFILE: "the limit on open files is reached; raise ulimit -n or LimitNOFILE",
    errno.ENFILE: "the node's limit on open files is reached; raise fs.file-max",
    errno.ENOMEM: "there is no memory for it; raise the exporter's memory limit",
}


class LibraryChoice(NamedTuple):
    """To the template: which library its workers are to load, and how to treat it."""

    library: str | None = None  # a path, instead of the usual places
    node: str | None = None  # a simulated node's file, instead of any library
    epoch: float = 0.0  # when that node's clock started, on the monotonic clock
    transcribe: bool = False  # keep every answer, for `record`


class Discover(NamedTuple):
    """A worker's job: count the GPUs, and say where these ones now stand in the driver's order."""

    known: tuple[str, ...]


class WatchGpu(NamedTuple):
    """A worker's job: read one GPU, found by its address if that is known, else by position."""

    position: int  # in the driver's order
    bus_id: str | None
    trim: bool = False  # hand the library's pages of zeros back


class Query(NamedTuple):
    """What a reading is to hold."""

    sources: tuple[Source, ...]
    per_instance: tuple[Source, ...]  # for each MIG instance as well
    peers: dict[int, str] | None  # the other healthy GPUs' addresses; None while they start
    without_gpm: tuple[Source, ...] = ()  # also these, if the GPU has no profiling counters


class Read(NamedTuple):
    """To a worker: take a reading now."""

    query: Query | None  # None: the same as last time
    reprobe: bool  # also ask for what was unsupported


class Started(NamedTuple):
    """The library is loaded and initialised."""

    trimming: str | None = None  # what came of it, if it was asked for
    spoilt: bool = False  # by trimming, so this worker must be replaced and read nothing


class DriverFailed(NamedTuple):
    """The driver is out of this worker's reach. It exits next."""

    reason: DriverError
    detail: str
    device_files: bool = True  # whether /dev/nvidiactl exists


class Discovered(NamedTuple):
    """The answer to `Discover`."""

    total: int
    positions: dict[str, int]  # by address


class Identified(NamedTuple):
    """As much of the GPU's identity as could be read so far."""

    bus_id: str | None = None
    uuid: str | None = None
    model: str | None = None
    minor: int | None = None


class OwnFailure(NamedTuple):
    """The worker cannot work, for a reason that is neither the GPU's nor the driver's."""

    detail: str  # the cause, and how to mend it

    @classmethod
    def of(cls, error: OSError) -> "OwnFailure":
        cause = LIMITS.get(error.errno or 0) or f"{error}; please report this"
        return cls(f"no worker can be started: {cause}")


class Crashed(NamedTuple):
    """The worker has died of a fatal signal, in a call on its GPU."""

    detail: str


class Exited(NamedTuple):
    """A worker's last message, which the pool writes for it once it is really gone."""

    failure: DriverFailed | OwnFailure | Crashed | None  # None if it went because it was told to
    killed: bool = False


Job: TypeAlias = Discover | WatchGpu
Request: TypeAlias = LibraryChoice | Job | Read
WorkerFailure: TypeAlias = DriverFailed | OwnFailure  # the worker exits next
Message: TypeAlias = (
    Started | Discovered | Identified | Partial | Reading | XidEvent | WorkerFailure | Exited
)


class SentAnswers(dict[Source, Answer]):
    """Answers on their way. Every reading has the same keys, so those are pickled only once."""

    def __reduce__(self) -> tuple[object, ...]:
        return _answers, (_dumps_once(tuple(self)), list(self.values()))


_dumps_once, _loads_once = lru_cache(pickle.dumps), lru_cache(pickle.loads)


def _answers(sources: bytes, values: list[Answer]) -> dict[Source, Answer]:
    return dict(zip(_loads_once(sources), values, strict=True))


def _framed(message: Request | Message) -> bytes:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return _LENGTH.pack(len(body)) + body


_READ_AGAIN = Read(None, reprobe=False)  # nearly every request is this one
_FRAMED_READ_AGAIN = _framed(_READ_AGAIN)


def send(channel: socket.socket, message: Request | Message) -> None:
    is_usual = type(message) is Read and message == _READ_AGAIN
    channel.sendall(_FRAMED_READ_AGAIN if is_usual else _framed(message))


def receive(channel: socket.socket) -> Request:
    """Wait for one request and take nothing beyond it. EOFError once the other side is gone."""
    (length,) = _LENGTH.unpack(_exactly(channel, _LENGTH.size))
    request: Request = _loads_once(_exactly(channel, length))
    return request


def _exactly(channel: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := channel.recv(size - len(data))):
            raise EOFError
        data += more
    return data


def drain(buffer: bytearray) -> Iterator[Message]:
    """Take the complete messages off the front of a buffer."""
    while len(buffer) >= _LENGTH.size:
        end = _LENGTH.size + _LENGTH.unpack_from(buffer)[0]
        if len(buffer) < end:
            return
        body = buffer[_LENGTH.size : end]
        del buffer[:end]
        yield pickle.loads(body)


class Progress(ctypes.Structure):
    """A page of shared memory where a worker notes which library call it is in, and since when.

    A stuck process cannot send a message, so the worker writes here and the serving process looks.
    """

    _fields_ = (
        ("since", ctypes.c_double),  # when it last entered or left the library
        ("longest", ctypes.c_double),  # of its calls since the reading began
        ("pid", ctypes.c_int),
        ("on_gpu", ctypes.c_bool),  # the call is on its own GPU, and not the driver or a peer
        ("call", ctypes.c_char * 96),  # empty between calls
    )
    since: float
    longest: float
    pid: int
    on_gpu: bool
    call: bytes

    @classmethod
    def map(cls, descriptor: int) -> "Progress":
        return cls.from_buffer(mmap.mmap(descriptor, ctypes.sizeof(cls)))

    def enter(self, call: bytes, *, on_gpu: bool = False) -> None:
        self.since = time.monotonic()  # first, so a reader never pairs this call with an old time
        self.on_gpu = on_gpu
        self.call = call

    def leave(self) -> None:
        self.call = b""
        now = time.monotonic()
        took, self.since = now - self.since, now
        if took > self.longest:
            self.longest = took
