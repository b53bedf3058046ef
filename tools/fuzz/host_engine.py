"""What DCGM's host engine may send: value records, and the replies of a whole conversation."""

import asyncio
import atexit
import contextlib
import math
import struct
from collections.abc import Iterator
from typing import Any, cast

from exporter.dcgm import wire
from exporter.dcgm.client import Client
from exporter.dcgm.wants import Device, Profiling, SwitchFields
from exporter.fields.devices import DeviceSelection
from exporter.model.sources import Failure, OfPart, PartKind
from tools.fuzz.targets import FuzzTarget, assert_stays_text, may_be_refused

_HEADER_BYTES, _RECORDS_AT, _MAX_BODY_BYTES = 20, 820, 4 << 20
_MAX_REQUESTS = 10_000
_VERSION, _GPUS, _MIG_TREE, _OFFERED, _VALUES, _ENTITIES, _LINKS = 10, 34, 50, 51, 52, 14, 43
_PATCH = struct.Struct("<HHB")  # which replies, an offset in them, and how many bytes follow

_UUID = "GPU-0"
_OF_SWITCHES = frozenset({OfPart(PartKind.SWITCH, 858), OfPart(PartKind.SWITCH_LINK, 780)})
_WANTS = (
    Profiling((Device(_UUID), Device(_UUID, 2)), frozenset({1001, 1009})),
    SwitchFields(_OF_SWITCHES, DeviceSelection(), frozenset({_UUID})),
)

# A loop opens sockets of its own, which a target may not do once the fuzzing has begun.
_LOOP = asyncio.new_event_loop()
atexit.register(_LOOP.close)


def _check_record(record: wire.Record) -> None:
    if isinstance(answer := record.answer, Failure):
        return
    assert record.status == 0, "a failed record has no value"
    if isinstance(answer, str):
        assert not answer.startswith("<<<"), "a blank is no value"
        assert_stays_text(text=answer)
    else:
        assert math.isfinite(answer)
        assert answer < (2**47 if isinstance(answer, float) else 0x7FFFFFFFFFFFFFF0), (
            "it is a blank"
        )


def check_records(data: bytes) -> None:
    body = bytes(_RECORDS_AT - 4) + struct.pack("<I", len(data)) + data
    with may_be_refused(wire.EngineError):
        for count, record in enumerate(wire.records(wire.Reply(body)), 1):
            assert 24 * count <= len(data), "each record takes room"
            _check_record(record)


def _patches(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    at = 0
    while at + _PATCH.size <= len(data):
        command, offset, size = _PATCH.unpack_from(data, at)
        at += _PATCH.size + size
        yield command, offset, data[at - size : at]


def _key(body: bytes) -> int:
    """Return a request's command, or if that is for values, the last field that it asks for."""
    if body[8] != _VALUES:
        return body[8]
    last = 548 + 2 * (body[804] - 1)
    return int.from_bytes(body[last : last + 2], "little")


class PatchedEcho:
    """Both streams of a connection. Each reply is its request, with the input's patches over it.

    A real reply is mostly that too, and can be far longer than a fuzzer's input.
    """

    def __init__(self, data: bytes) -> None:
        self._patches = list(_patches(data))
        self._unread = b""
        self._requests = 0

    def write(self, request: bytes) -> None:
        self._requests += 1
        assert self._requests < _MAX_REQUESTS, "the conversation does not end"
        command = _key(request[_HEADER_BYTES:])
        patches = [(offset, new) for of, offset, new in self._patches if of == command]
        size = max([len(request), *(offset + len(new) for offset, new in patches)])
        reply = bytearray(request.ljust(size, b"\0"))
        struct.pack_into("<I", reply, 8, size - _HEADER_BYTES)
        for offset, new in patches:
            reply[offset : offset + len(new)] = new
        self._unread += reply

    async def readexactly(self, size: int) -> bytes:
        assert size <= _MAX_BODY_BYTES, "no reply is that long"
        if size > len(self._unread):
            raise asyncio.IncompleteReadError(self._unread, size)
        data, self._unread = self._unread[:size], self._unread[size:]
        return data


async def _converse(data: bytes) -> int:
    """Ask as the exporter would, and return how many records came of it."""
    values = 0
    for want in _WANTS:
        streams = cast(Any, PatchedEcho(data))
        client = Client(streams, streams, seconds=math.inf)
        with may_be_refused(wire.EngineError), contextlib.suppress(asyncio.IncompleteReadError):
            await client.log_in()
            for subjects, fields in (await want.find(client)).groups:
                if subjects and fields:
                    await client.watch([*subjects], fields, 1.0, math.inf)
                    for record in await client.values([*subjects], fields):
                        assert record.entity in subjects
                        assert record.field in fields
                        _check_record(record)
                        values += 1
    return values


def converse(data: bytes) -> int:
    return _LOOP.run_until_complete(_converse(data))


def check_replies(data: bytes) -> None:
    converse(data)


def _record(
    kind: int, field: int, letter: bytes, value: bytes, status: int = 0, entity: int = 0
) -> bytes:
    head = (24 + len(value), 1, letter, status, kind, field, 1_700_000_000_000_000, entity)
    return struct.pack("<HBcbBHqI4x", *head) + value


def _patch(command: int, offset: int, layout: str, *values: object) -> bytes:
    new = struct.pack(f"<{layout}", *values)
    return _PATCH.pack(command, _HEADER_BYTES + offset, len(new)) + new


def _values(last_field: int, records: bytes) -> bytes:
    return _patch(last_field, _RECORDS_AT - 4, f"I{len(records)}s", len(records), records)


def _healthy(version: str, ids: int) -> bytes:
    """Return the patches of an engine with a GPU, a MIG instance, a switch and a link."""
    number = struct.pack("<q", 40)
    return b"".join((
        _patch(_VERSION, 28, "16s", f"version:{version};".encode()),
        _patch(_GPUS, 156, "I", 1),
        _patch(_MIG_TREE, 28, "5I8s", 1, 4, 0, 1, 0, _UUID.encode()),
        _patch(_MIG_TREE, 180, "I", 2),
        _patch(_OFFERED, 36, "IHHIHH", 1, 1, 1, 2, 1001, 1009),
        _patch(_ENTITIES, 28 + 4 * ids, "I", 1),
        _patch(_LINKS, 2464, "III", 1, 0, 3),
        _values(54, _record(1, 54, b"s", f"{_UUID}\0".encode())),
        _values(1009, _record(4, 1001, b"d", struct.pack("<d", 0.75))),
        _values(858, _record(3, 780, b"i", number, -6) + _record(3, 858, b"i", number)),
        _values(780, _record(6, 780, b"i", number, entity=3)),
    ))  # fmt: skip


_ODD_VALUES = [
    *(struct.pack("<d", number) for number in (2.0**47, math.nan, math.inf, -math.inf)),
    *(struct.pack("<q", number) for number in (0x7FFFFFFFFFFFFFF2, 0x7FFFFFF0, -1)),
    b"<<<NULL>>>",
]
RECORDS = FuzzTarget(
    check_records,
    seeds=[
        _record(1, 1002, b"d", struct.pack("<d", 0.75)) + _record(1, 1009, b"i", bytes(8), -16),
        _record(1, 54, b"s", b'GPU-"\\\n\xff\0') + _record(6, 877, b"s", b"<<<NULL>>>\0"),
        _record(4, 1001, b"d", struct.pack("<d", 2.0**47 + 2)) + bytes(24),
    ],
    words=_ODD_VALUES,
)
REPLIES = FuzzTarget(
    check_replies,
    seeds=[_healthy("3.3.9", 64), _healthy("4.2.3", 1024), _healthy("4.6.0", 1024)],
    words=[*_ODD_VALUES, *(struct.pack("<i", code) for code in (-12, -33, -36, 64, 448, 1024))],
)
