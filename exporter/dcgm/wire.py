"""The host engine's frames and value records. Pure.

They are DCGM's own C structures, little-endian, and are the same from DCGM 3.0 to 4.6 unless a
command's name says otherwise.
"""

import math
import struct
from collections.abc import Iterator
from enum import Enum, IntEnum
from typing import Any, NamedTuple

from exporter.model.sources import FROM_ENGINE, Answer, Reason

HEADER = struct.Struct("<IIIIi")  # magic, request id, length of the body, type, status
MOST_BYTES = 4 << 20
RECORDS_AT = 820  # in a request for values and in its reply

_MAGIC, _MODULE_COMMAND = 0xADBCBCAD, 0x0300
_PREAMBLE = struct.Struct("<6I")  # length, module, command, connection, request id, version word
_RECORD = struct.Struct("<HxcbBHqI4x")  # length, type, status, kind, field, time, entity
_NUMBERS = {b"d": struct.Struct("<d"), b"i": struct.Struct("<q")}
_FIRST_BLANKS = {b"d": (2**47,), b"i": (0x7FFFFFFFFFFFFFF0, 0x7FFFFFF0)}
_BLANK_REASONS = (Reason.PENDING, Reason.NOT_SUPPORTED, Reason.NOT_SUPPORTED, Reason.NO_PERMISSION)
_BLANK = FROM_ENGINE[_BLANK_REASONS[0]]


class Command(Enum):
    """Every command that is ever sent. None changes a GPU, or what another client sees.

    Each is its number, its version word, and the offset of its result if it has one.
    """

    LOGIN = 36, 0x01000020, 28
    VERSION = 10, 0x0100021C, None
    GPUS = 34, 0x010000A4, 160
    MIG_TREE = 50, 0x01011F24, 73504
    PROFILING_FIELDS = 51, 0x01000578, None
    MAKE_GROUP = 11, 0x01000430, 1064
    ADD_ENTITY = 35, 0x01000028, 36
    MAKE_FIELD_GROUP = 38, 0x01000230, 552
    WATCH = 29, 0x01000038, 52
    VALUES = 52, 0x023FE334, 812
    ENTITIES_3 = 14, 0x01000128, 292
    ENTITIES_4 = 14, 0x02001028, 4132
    LINK_STATES_3 = 43, 0x020015D8, 5588
    LINK_STATES_4 = 43, 0x030039D8, 14804

    def __init__(self, number: int, word: int, result_at: int | None) -> None:
        self.number, self.word, self.result_at = number, word, result_at

    @property
    def size(self) -> int:
        return RECORDS_AT if self is Command.VALUES else self.word & 0xFFFFFF


class EntityKind(IntEnum):
    """What an entity is."""

    GPU = 1
    SWITCH = 3
    INSTANCE = 4
    LINK = 6


class EngineEntity(NamedTuple):
    """Something that has fields, by the engine's own number for it."""

    kind: int
    id: int


UNKNOWN_FIELD, GPUS_DIFFER, NO_MODULE = -13, -23, -33
_ABOUT_NO_ONE_GPU = (-12, -20, -24, -29, NO_MODULE, -34, -37, -38, -54, -56)
_OTHER_VERSION = Reason.ERROR, "it is of a version that this exporter cannot speak to"
_NO_PROFILING = Reason.NOT_SUPPORTED, "it cannot profile GPUs of this model"
_COUNTERS_TAKEN = Reason.ERROR, "another program, such as Nsight, holds the GPUs' counters"
_RESULTS = {
    -6: (Reason.NOT_SUPPORTED, "it does not support that"),
    -12: _OTHER_VERSION,
    UNKNOWN_FIELD: (Reason.NOT_SUPPORTED, "it does not know the field"),
    -14: (Reason.PENDING, "it has no values yet"),
    -16: (Reason.ERROR, "it has dropped the watch"),
    -17: (Reason.NO_PERMISSION, "it lacks a permission"),
    -18: (Reason.ERROR, "it has lost a GPU"),
    -19: (Reason.ERROR, "a GPU needs a reset"),
    -20: _OTHER_VERSION,
    -22: _NO_PROFILING,
    GPUS_DIFFER: (Reason.ERROR, "GPUs of one model offer different fields"),
    -24: (Reason.ERROR, "its clients have used up its groups"),
    -29: (Reason.NO_PERMISSION, "it must run as root, with CAP_SYS_ADMIN"),
    NO_MODULE: (Reason.ERROR, "its profiling module is not installed, or did not start"),
    -34: _COUNTERS_TAKEN,
    -36: _NO_PROFILING,
    -37: _COUNTERS_TAKEN,
    -38: (Reason.ERROR, "these GPUs cannot measure so many profiling fields at once"),
    -54: (Reason.PENDING, "it is paused"),
    -56: (Reason.ERROR, "it has no NVML"),
    -67: (Reason.ERROR, "it has detached from the GPUs"),
}
_OTHER_RESULT = Reason.ERROR, "it refuses a request"


class EngineError(Exception):
    """The engine did not give what was asked for. The message is for the operator."""

    def __init__(self, message: str, reason: Reason = Reason.ERROR, result: int = 0) -> None:
        super().__init__(message)
        self.reason, self.result = reason, result

    @property
    def may_be_about_one_gpu(self) -> bool:
        return self.result not in (0, *_ABOUT_NO_ONE_GPU)


def refusal(result: int) -> EngineError:
    reason, words = _RESULTS.get(result, _OTHER_RESULT)
    return EngineError(f"{words} (DCGM's code {result})", reason, result)


def nonsense(what: str) -> EngineError:
    return EngineError(f"its reply is not that of a host engine: {what}")


def request(command: Command, number: int, *members: tuple[Any, ...]) -> bytes:
    """Return a frame. Each member is an offset in the body, a `struct` format, and its values."""
    body = bytearray(command.size)
    _PREAMBLE.pack_into(body, 0, len(body), 0, command.number, 0, number, command.word)
    for offset, form, *values in members:
        struct.pack_into(f"<{form}", body, offset, *values)
    return HEADER.pack(_MAGIC, number, len(body), _MODULE_COMMAND, 0) + body


def read_header(header: bytes, command: Command, number: int) -> tuple[int, int]:
    """Return a reply's length and status. No more need be read than the command can have."""
    magic, answers, length, kind, status = HEADER.unpack(header)
    if (magic, answers, kind) != (_MAGIC, number, _MODULE_COMMAND):
        raise nonsense("a header that answers no request")
    least = 0 if status else command.size
    if not least <= length <= (MOST_BYTES if command is Command.VALUES else command.size):
        raise nonsense(f"a body of {length} bytes")
    return length, status


class Reply(NamedTuple):
    """A body that is at least as long as its command's structure."""

    body: bytes

    def get(self, offset: int, form: str = "I") -> Any:
        return struct.unpack_from(f"<{form}", self.body, offset)[0]

    def text(self, offset: int, size: int) -> str:
        return _text(self.body[offset : offset + size])

    def items(self, count_at: int, first: int, size: int, most: int) -> range:
        """Return the offset of each item of an array that is in use."""
        if (count := self.get(count_at)) > most:
            raise nonsense(f"{count} items where {most} fit")
        return range(first, first + count * size, size)


class Record(NamedTuple):
    """The latest value of one field of one entity, or why there is none."""

    entity: EngineEntity
    field: int
    status: int
    time: float  # Unix time
    answer: Answer


def records(reply: Reply) -> Iterator[Record]:
    body, at = reply.body, RECORDS_AT
    if (end := at + reply.get(at - 4)) > len(body):
        raise nonsense("records beyond its end")
    while at < end:
        if at + _RECORD.size > end:
            raise nonsense("a part of a record")
        length, kind_of_value, status, kind, field, micros, entity = _RECORD.unpack_from(body, at)
        if not _RECORD.size <= length <= end - at:
            raise nonsense(f"a record of {length} bytes")
        value = body[at + _RECORD.size : at + length]
        answer = _failure(status) if status else _answer(kind_of_value, value)
        if answer is _BLANK and not status and kind in (EntityKind.SWITCH, EntityKind.LINK):
            answer = FROM_ENGINE[Reason.NOT_SUPPORTED]  # A GPU has it only while it is paused.
        yield Record(EngineEntity(kind, entity), field, status, micros / 1e6, answer)
        at += length


def _failure(status: int) -> Answer:
    """Up to DCGM 4.4.1 such a record has the value 0, which must not be served."""
    return FROM_ENGINE[_RESULTS.get(status, _OTHER_RESULT)[0]]


def _answer(kind: bytes, value: bytes) -> Answer:
    if kind == b"s":
        text = _text(value)
        return FROM_ENGINE[Reason.NOT_SUPPORTED] if text.startswith("<<<") else text
    if kind not in _NUMBERS or len(value) != _NUMBERS[kind].size:
        return FROM_ENGINE[Reason.ERROR]
    [number] = _NUMBERS[kind].unpack(value)
    for first in _FIRST_BLANKS[kind]:
        for place, reason in enumerate(_BLANK_REASONS):
            if number == first + place:
                return FROM_ENGINE[reason]
    return number if -math.inf < number < _FIRST_BLANKS[kind][0] else FROM_ENGINE[Reason.ERROR]


def _text(octets: bytes) -> str:
    return octets.partition(b"\0")[0].decode(errors="replace")
