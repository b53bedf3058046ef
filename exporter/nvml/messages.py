"""What the serving process and its children say to each other, and how it is framed."""

import pickle
import socket
import struct
from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import Any, NamedTuple, TypeAlias, get_args

from exporter.fields.sources import Answers, Failure, Source


class DriverError(StrEnum):
    """Why NVML cannot be reached."""

    STARTING = "starting"
    LIBRARY_NOT_FOUND = "library_not_found"
    NO_CONTAINER_RUNTIME = "no_container_runtime"
    DRIVER_NOT_LOADED = "driver_not_loaded"
    VERSION_MISMATCH = "version_mismatch"
    NO_PERMISSION = "no_permission"
    CRASHED = "crashed"
    HUNG = "hung"
    RELEASED = "released"
    UNKNOWN = "unknown"


class Backend(NamedTuple):
    """To the template: which library its children are to load."""

    library: str | None = None  # a path, instead of the usual places
    node: str | None = None  # a simulated node's file, instead of any library
    epoch: float = 0.0  # when that node's clock started, on the monotonic clock
    transcribe: bool = False  # keep every answer, for `record`
    trim: bool = False  # hand the library's pages of zeros back


class Discover(NamedTuple):
    """A child's job: count the GPUs, and say where these ones now stand in NVML's order."""

    known: tuple[str, ...]


class Attend(NamedTuple):
    """A child's job: read one GPU, found by its address if that is known, else by position."""

    position: int  # in NVML's order
    bus_id: str | None


class Order(NamedTuple):
    """What a reading is to hold."""

    sources: tuple[Source, ...]
    per_instance: tuple[Source, ...]  # for each MIG instance as well
    peers: dict[int, str] | None  # the other healthy GPUs' addresses; None while they start


class Read(NamedTuple):
    """To a worker: take a reading now."""

    order: Order | None  # None: the same as last time
    reprobe: bool  # also ask for what was unsupported


class Started(NamedTuple):
    """NVML is loaded and initialised."""

    trimming: str | None = None  # what came of it, if it was asked for


class Failed(NamedTuple):
    """NVML is out of this process's reach. It exits next."""

    reason: DriverError
    detail: str
    device_files: bool = True  # whether /dev/nvidiactl exists


class Discovered(NamedTuple):
    total: int
    indexes: dict[str, int]


class Identified(NamedTuple):
    """As much of the GPU's identity as could be read so far."""

    bus_id: str | None = None
    uuid: str | None = None
    model: str | None = None
    minor: int | None = None


class Instance(NamedTuple):
    """A MIG GPU instance."""

    id: int
    profile: str
    uuids: tuple[str, ...]  # of its compute instances
    answers: Answers


class Reading(NamedTuple):
    answers: Answers
    started: float  # on the monotonic clock; no answer is older
    duration: float
    lookup: Failure | None = None  # why there is no handle to ask
    instances: tuple[Instance, ...] = ()

    def rekeyed(self, keys: Mapping[Any, Any]) -> "Reading":
        """Sources travel as their places in the order: they cost more to send than the answers."""

        def swap(answers: Answers) -> Answers:
            return {keys.get(key, key): answer for key, answer in answers.items()}

        parts = tuple([part._replace(answers=swap(part.answers)) for part in self.instances])
        return Reading(swap(self.answers), self.started, self.duration, self.lookup, parts)


class XidEvent(NamedTuple):
    code: int
    instance: int | None = None  # the MIG instance that it names


Request: TypeAlias = Backend | Discover | Attend | Read
Report: TypeAlias = Started | Failed | Discovered | Identified | Reading | XidEvent

_KINDS = (*get_args(Request), *get_args(Report))  # a number is quicker to send than a class
_LENGTH = struct.Struct("=I")


def send(channel: socket.socket, message: Request | Report) -> None:
    body = pickle.dumps((_KINDS.index(type(message)), *message), pickle.HIGHEST_PROTOCOL)
    channel.sendall(_LENGTH.pack(len(body)) + body)


def receive(channel: socket.socket) -> Request:
    """Wait for one message and take nothing beyond it. EOFError once the other side is gone."""
    (length,) = _LENGTH.unpack(_exactly(channel, _LENGTH.size))
    request: Request = _load(_exactly(channel, length))
    return request


def _load(body: bytes | bytearray) -> Any:
    kind, *members = pickle.loads(body)
    return _KINDS[kind](*members)


def _exactly(channel: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := channel.recv(size - len(data))):
            raise EOFError
        data += more
    return data


def drain(buffer: bytearray) -> Iterator[Report]:
    """Take the complete messages off the front of a buffer."""
    while len(buffer) >= _LENGTH.size:
        end = _LENGTH.size + _LENGTH.unpack_from(buffer)[0]
        if len(buffer) < end:
            return
        body = buffer[_LENGTH.size : end]
        del buffer[:end]
        yield _load(body)
