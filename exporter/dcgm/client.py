"""One connection to a host engine. Closing it ends all that it has asked the engine to watch."""

import asyncio
import contextlib
import itertools
import re
import secrets
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

from exporter.dcgm import wire
from exporter.dcgm.address import Address
from exporter.dcgm.wire import Command, EngineEntity, EngineError, EntityKind, Record, Reply
from exporter.util.threads import in_thread

_MOST_ENTITIES = 64  # in a request for values, and in a group of DCGM 3
_UUID = 54
_LINK_UP = 3
_EMPTY_GROUP = 1
_SAMPLES_KEPT = 3
_NEWEST = (4, 6, 0)


@contextlib.asynccontextmanager
async def connect(address: Address, seconds: float) -> AsyncIterator["Client"]:
    """Log in. Whatever goes wrong with the engine, in the block too, is an `EngineError`."""
    try:
        async with asyncio.timeout(seconds):
            connected = await in_thread(address.connect, seconds)
        reader, writer = await asyncio.open_connection(sock=connected)
        try:
            client = Client(reader, writer, seconds)
            await client.log_in()
            yield client
        finally:
            writer.transport.abort()
    except TimeoutError as error:
        raise EngineError("it does not answer in time") from error
    except asyncio.IncompleteReadError as error:
        raise EngineError("it has closed the connection") from error
    except OSError as error:
        raise EngineError(error.strerror or str(error)) from error


class Client:
    """Owns a connection, and asks one thing at a time, since the engine has few threads."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, seconds: float
    ) -> None:
        self._reader, self._writer, self._seconds = reader, writer, seconds
        self._numbers = itertools.cycle(range(1, 1 << 10))
        self.version_text = "unknown"
        self._version: tuple[int, ...] = _NEWEST  # which is tried if it names none

    async def log_in(self) -> None:
        await self._ask(Command.LOGIN)
        reply = await self._ask(Command.VERSION, (24, "I", 0x02000204))
        if found := re.match(r"version:([0-9]{1,4}(\.[0-9]{1,4}){2})", reply.text(28, 512)):
            self.version_text, self._version = found[1], tuple(map(int, found[1].split(".")))

    async def gpus(self) -> dict[str, EngineEntity]:
        """Return them by UUID. The engine's numbers need not be NVML's."""
        reply = await self._ask(Command.GPUS)
        listed = [EngineEntity(EntityKind.GPU, reply.get(at)) for at in reply.items(156, 28, 4, 32)]
        found = await self.values(listed, [_UUID], live=True)
        return {each.answer: each.entity for each in found if isinstance(each.answer, str)}

    async def instances(self) -> dict[tuple[str, int], EngineEntity]:
        """Return the MIG instances by their GPU's UUID and NVML's id for them."""
        reply = await self._ask(Command.MIG_TREE, (24, "I", 0x02011F08))
        return {
            (reply.text(at + 16, 128), reply.get(at + 148)): EngineEntity(
                EntityKind.INSTANCE, reply.get(at + 4)
            )
            for at in reply.items(28, 32, 164, 448)
            if reply.get(at) == EntityKind.INSTANCE
        }

    async def profiling_fields(self, gpu: EngineEntity) -> set[int]:
        reply = await self._ask(Command.PROFILING_FIELDS, (24, "I", 0x03000560), (32, "I", gpu.id))
        return {
            reply.get(at, "H")
            for one_set in reply.items(36, 40, 136, 10)
            for at in reply.items(one_set + 4, one_set + 8, 2, 64)
        }

    async def switches(self) -> list[EngineEntity]:
        command, most = (Command.ENTITIES_3, 64) if self._is_3 else (Command.ENTITIES_4, 1024)
        reply = await self._ask(command, (24, "I", EntityKind.SWITCH))
        return [
            EngineEntity(EntityKind.SWITCH, reply.get(at))
            for at in reply.items(28 + 4 * most, 28, 4, most)
        ]

    async def switch_links(self) -> dict[tuple[int, int], EngineEntity]:
        """Return the links that are up, by their switch's id and their own number."""
        if self._is_3:
            command, word, links, shift = Command.LINK_STATES_3, 0x030015BC, 64, 16
        elif self._version >= (4, 3, 1):
            command, word, links, shift = Command.LINK_STATES_4, 0x040039BC, 256, 24
        else:
            return {}  # In these releases a link's id has no room for its switch.
        reply = await self._ask(command, (24, "I", word))
        return {
            (switch, link): EngineEntity(
                EntityKind.LINK, EntityKind.SWITCH + (link << 8) + (switch << shift)
            )
            for at in reply.items(2464, 2468, 4 + 4 * links, 12)
            for link in range(links)
            if (switch := reply.get(at)) < 256 and reply.get(at + 4 + 4 * link) == _LINK_UP
        }

    async def watch(
        self,
        entities: Sequence[EngineEntity],
        fields: Sequence[int],
        interval: float,
        patience: float,
    ) -> None:
        """The engine answers once it has first values, which may take `patience` seconds."""
        name = f"nvml-exporter-{secrets.token_hex(8)}".encode()  # All its clients share the names.
        made = await self._ask(
            Command.MAKE_FIELD_GROUP,
            (24, "II", 0x01000210, len(fields)),
            (40, "256s", name),
            (296, f"{len(fields)}H", *fields),
        )
        for some in _batches(entities):
            group = (await self._ask(Command.MAKE_GROUP, (24, "I1024s", _EMPTY_GROUP, name))).get(
                1056
            )
            for entity in some:
                await self._ask(Command.ADD_ENTITY, (24, "III", group, *entity))
            pace = round(interval * 1e6), _SAMPLES_KEPT * interval, 0
            members = (24, "IIqdi", group, made.get(32), *pace)
            await self._ask(Command.WATCH, members, seconds=patience)

    async def values(
        self, entities: Sequence[EngineEntity], fields: Sequence[int], *, live: bool = False
    ) -> list[Record]:
        """Return the records that were asked for, and no others."""
        found: dict[tuple[EngineEntity, int], Record] = {}
        for some in _batches(entities):
            reply = await self._ask(
                Command.VALUES,
                (28, f"{2 * len(some)}I", *itertools.chain(*some)),
                (540, "I", len(some)),
                (548, f"{len(fields)}H", *fields),
                (804, "II", len(fields), live),
            )
            asked = set(itertools.product(some, fields))
            for record in itertools.islice(wire.records(reply), len(asked)):
                if (key := (record.entity, record.field)) in asked:
                    found[key] = record
        return list(found.values())

    @property
    def _is_3(self) -> bool:
        return self._version < (4,)

    async def _ask(self, command: Command, *members: tuple[Any, ...], seconds: float = 0) -> Reply:
        number = next(self._numbers)
        async with asyncio.timeout(max(seconds, self._seconds)):
            self._writer.write(wire.request(command, number, *members))
            header = await self._reader.readexactly(wire.HEADER.size)
            length, status = wire.read_header(header, command, number)
            reply = Reply(await self._reader.readexactly(length))
        if result := status or (command.result_at and reply.get(command.result_at, "i")):
            raise wire.refusal(result)
        return reply


def _batches(entities: Sequence[EngineEntity]) -> Iterator[Sequence[EngineEntity]]:
    return (entities[at : at + _MOST_ENTITIES] for at in range(0, len(entities), _MOST_ENTITIES))
