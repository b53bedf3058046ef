"""The engine's commands. Each fills in the body of its request, which is then the reply."""

import struct
from collections.abc import Callable
from typing import Any, NamedTuple

from exporter.model.sources import Failure
from exporter.simulator.engine.releases import (
    COMPUTE_INSTANCE,
    GPU,
    LINK,
    PROFILING,
    SWITCH,
    DcgmReturn,
    DcgmReturnError,
)
from exporter.simulator.engine.view import EngineView, EntityKey, OnGpu
from exporter.simulator.engine.watches import (
    StandInFieldGroup,
    StandInGroup,
    StandInMemory,
    StandInSample,
    StandInWatch,
    value_record,
)

RECORDS_AT = 820  # in the reply to "values", whose request ends there

_MAX_GROUPS = 64
_MAX_GPUS = 32
_MAX_MIG_RECORDS = 448
_MIN_PROFILING_MICROSECONDS = 100_000
_BUILD = "arch:x86_64;buildtype:Debug;buildid:0;builddate:x;commit:x;branch:x;buildplatform:x"

# The major and minor number of each set of profiling fields. The first three take turns.
_SETS = {
    (1, 1): (1002, 1003, 1004, 1006),
    (1, 2): (1002, 1003, 1004, 1007),
    (1, 3): (1008, *range(1013, 1017)),
    (2, 0): (1005,),
    (3, 0): (1009, 1010),
    (4, 0): (1001,),
    (5, 0): (1011, 1012, *range(1040, 1076)),
    (6, 0): tuple(range(1017, 1034)),
}
_MODULE_FAULTS = {"no_nvml": DcgmReturn.NO_NVML, "no_module": DcgmReturn.NO_MODULE}
_WATCH_FAULTS = {"not_root": DcgmReturn.NOT_ROOT, "counters_taken": DcgmReturn.LIBRARY_FAILED}


def _require(condition: object, code: DcgmReturn = DcgmReturn.BAD_PARAMETER) -> None:
    if not condition:
        raise DcgmReturnError(code)


class StandInRequest:
    """One request's body, and what is needed to answer it. Offsets count from the body's start."""

    def __init__(
        self, body: bytearray, connection: int, view: EngineView, memory: StandInMemory
    ) -> None:
        self.body, self._connection, self._view, self._memory = body, connection, view, memory

    def get(self, offset: int, layout: str) -> tuple[Any, ...]:
        return struct.unpack_from(f"<{layout}", self.body, offset)

    def put(self, offset: int, layout: str, *values: object) -> None:
        struct.pack_into(f"<{layout}", self.body, offset, *values)

    def login(self) -> None:
        _require(self.get(24, "I") == (0,))  # Watches that outlive their client are not offered.

    def version(self) -> None:
        self.put(28, "511s", f"version:{self._view.engine.version};{_BUILD}".encode())

    def gpus(self) -> None:
        self._list(self._view.ids(GPU), _MAX_GPUS)

    def entities(self) -> None:
        (kind,) = self.get(24, "I")
        if kind in (SWITCH, LINK):
            _require(self._view.engine.switches is not None, DcgmReturn.NO_MODULE)
        self._list(self._view.ids(kind), self._view.personality.max_entities)

    def mig_tree(self) -> None:
        view = self._view
        _require(not view.fault("no_nvml"), DcgmReturn.NO_NVML)
        instances = [(entity, gpu) for entity, gpu in view.on_gpus.items() if gpu.mig]
        _require(len(instances) <= _MAX_MIG_RECORDS, DcgmReturn.TOO_LARGE)
        self.put(24, "II", 0, len(instances))  # The real engine clears the word too.
        for n, (entity, gpu) in enumerate(instances):
            compute = view.nvml(gpu, "ComputeInstanceId") if entity[0] == COMPUTE_INSTANCE else -1
            size = view.nvml(gpu, "Attributes_v2")
            slices = size.get("gpuInstanceSliceCount", 0) if isinstance(size, dict) else 0
            uuid = view.uuid(OnGpu(gpu.place)).encode()
            numbers = (gpu.place, view.nvml(gpu, "GpuInstanceId"), compute, 0, slices)
            known = (number if isinstance(number, int) else -1 for number in numbers)
            self.put(32 + 164 * n, "4I127sx5i", *entity, *gpu.parent, uuid, *known)

    def link_states(self) -> None:
        switches, room = self._view.engine.switches, self._view.personality.links_per_switch
        _require(switches is not None, DcgmReturn.NO_MODULE)
        gpus = self._view.ids(GPU)[:_MAX_GPUS]
        self.put(28, "I", len(gpus))
        for n, gpu in enumerate(gpus):
            self.put(32 + 76 * n, "I", gpu)
        self.put(2464, "I", len(switches or ()))
        for n, switch in enumerate(switches or ()):
            known = dict.fromkeys(switch.down, 2) | dict.fromkeys(switch.up, 3)
            states = (known.get(link, 0) for link in range(room))
            self.put(2468 + 4 * (room + 1) * n, f"{room + 1}I", switch.id, *states)

    def offered(self) -> None:
        offered = self._offered((GPU, self.get(32, "I")[0]))
        sets = {name: [f for f in fields if f in offered] for name, fields in _SETS.items()}
        sets = {name: fields for name, fields in sets.items() if fields}
        self.put(36, "I", len(sets))
        for n, (name, fields) in enumerate(sets.items()):
            self.put(40 + 136 * n, f"HHI{len(fields)}H", *name, len(fields), *fields)

    def make_group(self) -> None:
        _require(self.get(24, "I") == (1,))  # Only empty groups are offered.
        _require(len(self._memory.groups) < _MAX_GROUPS, DcgmReturn.LIMIT)
        number = next(self._memory.group_ids)
        self._memory.groups[number] = StandInGroup(self._connection, set())
        self.put(1056, "Q", number)

    def add_entity(self) -> None:
        number, kind, entity_id = self.get(24, "III")
        entities = self._group(number).entities
        _require(self._view.has((kind, entity_id)) and (kind, entity_id) not in entities)
        _require(len(entities) < self._view.personality.max_entities, DcgmReturn.LIMIT)
        entities.add((kind, entity_id))

    def drop_group(self) -> None:
        (number,) = self.get(24, "I")
        self._group(number)
        self._memory.end_watches(group=number)
        del self._memory.groups[number]

    def make_field_group(self) -> None:
        groups = self._memory.field_groups
        (count,), name = self.get(28, "I"), self.get(40, "256s")[0].partition(b"\0")[0]
        _require(name and 0 < count <= 128)
        fields = frozenset(self.get(296, f"{count}H"))
        _require(fields <= self._view.personality.fields)
        _require(all(group.name != name for group in groups.values()), DcgmReturn.NAME_TAKEN)
        _require(len(groups) < _MAX_GROUPS, DcgmReturn.LIMIT)
        number = next(self._memory.field_group_ids)
        groups[number] = StandInFieldGroup(self._connection, name, fields)
        self.put(32, "Q", number)

    def drop_field_group(self) -> None:
        (number,) = self.get(32, "Q")
        self._field_group(number)
        self._memory.end_watches(field_group=number)
        del self._memory.field_groups[number]

    def watch(self) -> None:
        group, field_group, microseconds = self.get(24, "IIq")
        entities = frozenset(self._group(group).entities)
        fields = self._field_group(field_group).fields
        _require(entities and microseconds > 0)
        if profiling := fields.intersection(PROFILING):
            self._check_profiling(entities, profiling)
            _require(microseconds >= _MIN_PROFILING_MICROSECONDS)
        self._memory.end_watches(group=group, field_group=field_group)
        pace = microseconds / 1e6, self._view.seconds
        watch = StandInWatch(self._connection, group, field_group, entities, fields, *pace)
        self._memory.record.watches += (watch,)

    def unwatch(self) -> None:
        group, field_group = self.get(24, "II")
        self._group(group)
        self._field_group(field_group)
        self._memory.end_watches(group=group, field_group=field_group)

    def values(self) -> None:
        (entities,), (fields, flags) = self.get(540, "I"), self.get(804, "II")
        _require(0 < entities <= 64 and 0 < fields <= 128)
        known, typed = self._view.personality.fields, self._view.personality.typed_failures
        records = b"".join(
            value_record(entity, field, self._sample(entity, field, flags), typed=typed)
            for entity in struct.iter_unpack("<II", self.body[28 : 28 + 8 * entities])
            for field in self.get(548, f"{fields}H")
            if field in known or not typed
        )
        self.put(816, "I", len(records))
        self.body += records

    def pause(self) -> None:
        self._meet_faults(_MODULE_FAULTS)
        self._memory.paused = self.get(24, "?")[0]

    def _list(self, ids: list[int], room: int) -> None:
        _require(len(ids) <= room, DcgmReturn.TOO_LARGE)
        self.put(28, f"{len(ids)}I", *ids)
        self.put(28 + 4 * room, "I", len(ids))

    def _group(self, number: int) -> StandInGroup:
        group = self._memory.groups.get(number)
        _require(group and group.connection == self._connection, DcgmReturn.NO_SUCH_GROUP)
        return self._memory.groups[number]

    def _field_group(self, number: int) -> StandInFieldGroup:
        group = self._memory.field_groups.get(number)
        _require(group and group.connection == self._connection, DcgmReturn.NO_SUCH_GROUP)
        return self._memory.field_groups[number]

    def _meet_faults(self, codes: dict[str, DcgmReturn]) -> None:
        for kind, code in codes.items():
            _require(not self._view.fault(kind), code)

    def _offered(self, entity: EntityKey) -> set[int]:
        self._meet_faults(_MODULE_FAULTS)
        _require(entity in self._view.on_gpus)
        place = self._view.on_gpus[entity].place
        _require(not self._view.fault("gpu_lost", place), DcgmReturn.GPU_LOST)
        _require(not self._view.fault("gpu_refused", place), DcgmReturn.RESET_REQUIRED)
        _require(offered := self._view.offered(place), DcgmReturn.NO_PROFILING)
        return set(offered)

    def _check_profiling(self, entities: frozenset[EntityKey], fields: frozenset[int]) -> None:
        """One GPU that cannot do it fails the watch, and a connection may watch one model."""
        offers = [self._offered(entity) for entity in sorted(entities)]
        self._meet_faults(_WATCH_FAULTS)
        _require(len(models := self._models(entities)) == 1, DcgmReturn.GPUS_DIFFER)
        _require(all(fields <= offered for offered in offers), DcgmReturn.NOT_SUPPORTED)
        for watch in self._memory.record.watches:
            if watch.connection == self._connection and watch.fields & PROFILING.keys():
                _require(self._models(watch.entities) <= models, DcgmReturn.IN_USE)

    def _models(self, entities: frozenset[EntityKey]) -> set[str]:
        gpus = self._view.on_gpus
        return {self._view.model(gpus[entity].place) for entity in entities if entity in gpus}

    def _sample(self, entity: EntityKey, field: int, flags: int) -> StandInSample:
        if field not in self._view.personality.fields:
            return StandInSample(Failure(DcgmReturn.UNKNOWN_FIELD))
        if not self._view.has(entity):
            return StandInSample(Failure(DcgmReturn.BAD_PARAMETER))
        if not flags & 1:
            return self._memory.latest(self._view, entity, field)
        if field in PROFILING:
            return StandInSample(Failure(DcgmReturn.GENERAL_FAILURE))
        return StandInSample(self._view.read(entity, field), int(self._view.wall * 1e6))


class StandInCommand(NamedTuple):
    """How a command is called, and where its result goes."""

    carry_out: Callable[[StandInRequest], None]
    word: int
    result_at: int | None  # Without one, the result is the frame's status.
    inner_word: int | None = None  # at offset 24

    @property
    def name(self) -> str:
        return self.carry_out.__name__

    @property
    def size(self) -> int:
        return RECORDS_AT if self.name == "values" else self.word & 0xFFFFFF


_CORE, _PROFILER = 0, 8
_IN_EVERY_RELEASE = {
    (_CORE, 36): StandInCommand(StandInRequest.login, 0x01000020, 28),
    (_CORE, 10): StandInCommand(StandInRequest.version, 0x0100021C, None, 0x02000204),
    (_CORE, 34): StandInCommand(StandInRequest.gpus, 0x010000A4, 160),
    (_CORE, 50): StandInCommand(StandInRequest.mig_tree, 0x01011F24, 73504, 0x02011F08),
    (_CORE, 51): StandInCommand(StandInRequest.offered, 0x01000578, None, 0x03000560),
    (_CORE, 11): StandInCommand(StandInRequest.make_group, 0x01000430, 1064),
    (_CORE, 35): StandInCommand(StandInRequest.add_entity, 0x01000028, 36),
    (_CORE, 13): StandInCommand(StandInRequest.drop_group, 0x01000020, 28),
    (_CORE, 38): StandInCommand(StandInRequest.make_field_group, 0x01000230, 552, 0x01000210),
    (_CORE, 39): StandInCommand(StandInRequest.drop_field_group, 0x01000230, 552, 0x01000210),
    (_CORE, 29): StandInCommand(StandInRequest.watch, 0x01000038, 52),
    (_CORE, 30): StandInCommand(StandInRequest.unwatch, 0x01000038, 52),
    (_CORE, 52): StandInCommand(StandInRequest.values, 0x023FE334, 812),
    (_PROFILER, 4): StandInCommand(StandInRequest.pause, 0x0100001C, None),
}
# By DCGM's major version, and then by module and number.
COMMANDS = {
    3: {
        **_IN_EVERY_RELEASE,
        (_CORE, 14): StandInCommand(StandInRequest.entities, 0x01000128, 292),
        (_CORE, 43): StandInCommand(StandInRequest.link_states, 0x020015D8, 5588, 0x030015BC),
    },
    4: {
        **_IN_EVERY_RELEASE,
        (_CORE, 14): StandInCommand(StandInRequest.entities, 0x02001028, 4132),
        (_CORE, 43): StandInCommand(StandInRequest.link_states, 0x030039D8, 14804, 0x040039BC),
    },
}
