"""The engine's socket: connections, frames, and the faults that spoil them."""

import asyncio
import contextlib
import itertools
import struct
import time
from collections.abc import Callable

from exporter.simulator.engine.commands import COMMANDS, RECORDS_AT, StandInRequest
from exporter.simulator.engine.releases import DcgmReturn, DcgmReturnError
from exporter.simulator.engine.view import EngineView
from exporter.simulator.engine.watches import StandInMemory, StandInRecord
from exporter.simulator.live_node import LiveNode

_FRAME = struct.Struct("<IIIIi")  # magic, request id, length, type, status
_BODY = struct.Struct("<6I")  # length, module, command, connection, request id, version word
_MAGIC = 0xADBCBCAD
_MODULE_COMMAND = 0x0300
_MAX_BODY_BYTES = 4 << 20

_LOOK_SECONDS = 0.1  # between looks for the start or the end of the fault `down`
_PIECE_SECONDS = 0.002  # between the pieces of a split frame

# Where each fault writes in a reply, and what.
_SPOILED_HEADERS = {
    "wrong_magic": (0, b"HTTP"),
    "wrong_request_id": (4, b"\xfe\xff\xff\x7f"),
    "huge_length": (8, b"\xf0\xff\xff\x7f"),
}


class StandInEngine:
    """Serves a simulated node as DCGM's host engine would. Owns the connections and the record."""

    def __init__(self, live: LiveNode, wall_clock: Callable[[], float] = time.time) -> None:
        self.record = StandInRecord()
        self._live, self._wall_clock = live, wall_clock
        self._memory = StandInMemory(self.record)
        self._clients: set[asyncio.Task[None]] = set()

    async def run(self, address: str | tuple[str, int]) -> None:
        """Serve on a Unix socket's path, or on a host and port, until cancelled."""
        try:
            while True:
                if (await self._look()).fault("down"):
                    self.record.listening = False
                    await asyncio.sleep(_LOOK_SECONDS)
                else:
                    await self._listen(address)
        finally:
            self.record.listening = None

    async def _listen(self, address: str | tuple[str, int]) -> None:
        """Serve from a fresh start, until the node's file says that the engine is down."""
        self._memory = StandInMemory(self.record)
        if isinstance(address, str):
            server = await asyncio.start_unix_server(self._accept, address)
        else:
            server = await asyncio.start_server(self._accept, *address)
        self.record.listening = True
        try:
            while not (await self._look()).fault("down"):  # noqa: ASYNC110
                await asyncio.sleep(_LOOK_SECONDS)
        finally:
            server.close()
            for client in self._clients:
                client.cancel()
            await asyncio.gather(*self._clients, return_exceptions=True)

    async def _look(self) -> EngineView:
        """The node's file is read in a thread, since this loop may be the exporter's own."""
        node = await asyncio.to_thread(lambda: self._live.node)
        return EngineView(node, self._live.seconds, self._wall_clock())

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.record.accepted += 1
        connection = self.record.accepted
        self.record.connections |= {connection}

        def close(client: asyncio.Task[None]) -> None:
            self._clients.remove(client)
            self._memory.forget(connection)
            self.record.connections -= {connection}
            writer.transport.abort()

        client = asyncio.create_task(self._serve(connection, reader, writer))
        client.add_done_callback(close)
        self._clients.add(client)

    async def _serve(
        self, connection: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                header = await reader.readexactly(_FRAME.size)
                magic, request_id, length, kind, _ = _FRAME.unpack(header)
                if magic != _MAGIC or length > _MAX_BODY_BYTES:
                    self.record.mistakes.append(f"a frame began {header.hex()}")
                    return
                body = bytearray(await reader.readexactly(length))
                whole = length >= _BODY.size and _BODY.unpack_from(body)[0] == length
                if not (whole and request_id and kind == _MODULE_COMMAND):
                    self.record.mistakes.append(f"no reply to {(header + body[:24]).hex()}")
                    continue
                view = await self._look()
                status = self._carry_out(body, connection, view)
                await _send(_reply(request_id, status, body, view), writer, view)

    def _carry_out(self, body: bytearray, connection: int, view: EngineView) -> int:
        """Fill the body in, and return the frame's status."""
        _, module, number, _, _, word = _BODY.unpack_from(body)
        request = StandInRequest(body, connection, view, self._memory)
        request.put(12, "I", connection)
        command = COMMANDS[view.personality.major].get((module, number))
        self.record.commands[command.name if command else f"{module}/{number}"] += 1
        if not command:
            return DcgmReturn.UNKNOWN_COMMAND
        if word != command.word or view.fault("unknown_words"):
            return DcgmReturn.WRONG_VERSION
        if len(body) != command.size:
            self.record.mistakes.append(f"{command.name} had {len(body)} of {command.size} bytes")
            return DcgmReturn.BAD_PARAMETER
        try:
            if command.inner_word and request.get(24, "I") != (command.inner_word,):
                raise DcgmReturnError(DcgmReturn.WRONG_VERSION)
            command.carry_out(request)
        except DcgmReturnError as error:
            if command.result_at is None:
                return error.code
            request.put(command.result_at, "i", error.code)
        if command.name == "values" and len(body) > RECORDS_AT:
            _spoil_records(request, view)
        return DcgmReturn.OK


def _spoil_records(request: StandInRequest, view: EngineView) -> None:
    if view.fault("empty_record"):
        request.put(RECORDS_AT, "H", 0)
    if view.fault("cut_record"):
        del request.body[-5:]
        request.put(RECORDS_AT - 4, "I", len(request.body) - RECORDS_AT)


def _reply(request_id: int, status: int, body: bytearray, view: EngineView) -> bytes:
    struct.pack_into("<I", body, 0, len(body))
    frame = bytearray(_FRAME.pack(_MAGIC, request_id, len(body), _MODULE_COMMAND, status) + body)
    for kind, (offset, nonsense) in _SPOILED_HEADERS.items():
        if view.fault(kind):
            frame[offset : offset + len(nonsense)] = nonsense
    return bytes(frame)


async def _send(frame: bytes, writer: asyncio.StreamWriter, view: EngineView) -> None:
    if view.fault("silent"):
        return
    if slow := view.fault("slow"):
        await asyncio.sleep(slow.seconds)
    cuts = (3, _FRAME.size, _FRAME.size + 5, len(frame) - 1) if view.fault("split") else ()
    for start, end in itertools.pairwise((0, *cuts, len(frame))):
        if start:
            await asyncio.sleep(_PIECE_SECONDS)
        writer.write(frame[start:end])
        await writer.drain()
