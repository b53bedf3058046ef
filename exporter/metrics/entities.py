"""What the counters' series are about: whole GPUs and MIG instances."""

from collections.abc import Iterator, Sequence
from enum import Flag, auto
from typing import NamedTuple

from exporter.fields.devices import ALL, DeviceSelection
from exporter.fields.field import Field
from exporter.model.gpus import State
from exporter.model.readings import MigInstance, Reading
from exporter.model.snapshot import GpuSnapshot, Snapshot, Xid
from exporter.model.sources import (
    BAR1,
    ENGINE_ACTIVE,
    ERROR,
    MEMORY,
    PENDING,
    REFUSED,
    UNSUPPORTED,
    Answer,
    Gpm,
    Own,
    call,
)
from exporter.model.workloads import Allocation, Holding, Holdings, Slot

_WITHOUT_A_READING = {
    **dict.fromkeys((State.STARTING, State.RELEASED, State.OK, State.DEGRADED), PENDING),
    State.UNWATCHED: PENDING,
    State.NO_PERMISSION: REFUSED,
}
_USUAL_SLOTS = 7
_UUID = call("UUID")
_OF_COMPUTE_INSTANCES = (MEMORY, BAR1, ENGINE_ACTIVE)


class MigLevel(Flag):
    """The parts of a MIG GPU that a field is about."""

    GPU = auto()
    INSTANCE = auto()
    COMPUTE = auto()
    ANY = GPU | INSTANCE | COMPUTE


class Entity(NamedTuple):
    """A whole GPU, one of its MIG instances, or a compute instance of that."""

    gpu: GpuSnapshot
    instance: MigInstance | None = None
    compute: int | None = None

    @property
    def _uuid(self) -> str | None:
        """That of a compute instance."""
        if not self.instance or self.compute is None:
            return None
        return self.instance.uuids[self.instance.compute_ids.index(self.compute)]

    @property
    def slot(self) -> Slot:
        return Slot(self.gpu.identity.key, self.instance.id if self.instance else None)

    def answer(self, field: Field) -> Answer:
        """An instance repeats its GPU's answer wherever it has none of its own."""
        if not (answers := self.gpu.answers):
            return _WITHOUT_A_READING.get(self.gpu.status.state, ERROR)
        if self.instance and not isinstance(field.source, Own):
            if field.source is _UUID and self._uuid:
                return self._uuid
            if field.per_instance:
                return self.instance.answers.get(field.source, PENDING)
            if isinstance(field.source, Gpm):
                return UNSUPPORTED
        return answers.get(field.source, PENDING)

    def holders(self, holdings: Holdings) -> Sequence[Holding]:
        """Those of its slot, less the allocations that name another compute instance there."""
        held = holdings.get(self.slot, ())
        if not (self.instance and self._uuid):
            return held
        siblings = set(self.instance.uuids) - {self._uuid}

        def is_here(allocation: Allocation) -> bool:
            return not any(uuid in allocation.device_id for uuid in siblings)

        return [each._replace(allocations=(*filter(is_here, each.allocations),)) for each in held]

    def as_last_seen(self) -> "Entity":
        return Entity(self.gpu._replace(reading=Reading(self.gpu.last_whole, 0.0, 0.0)))

    def suffered(self, xid: Xid) -> bool:
        """An Xid that names no instance is the whole GPU's, and so every instance's too."""
        if self.instance:
            return xid.instance in (None, self.instance.id)
        return xid.instance is None or not self.gpu.instances


def _numbered(gpu: GpuSnapshot) -> dict[int, MigInstance]:
    slots = gpu.answers.get(Own.MIG_SLOTS)
    first = (gpu.identity.number or 0) * (slots if isinstance(slots, int) else _USUAL_SLOTS)
    return dict(enumerate(gpu.instances, start=first))


def chosen(gpu: GpuSnapshot, devices: DeviceSelection) -> list[Entity]:
    whole = devices.whole(gpu.identity.number or 0, has_instances=bool(gpu.instances))
    parts = [Entity(gpu, part) for n, part in _numbered(gpu).items() if devices.instance(n)]
    return [Entity(gpu), *parts] if whole else parts


def by_level(gpu: GpuSnapshot, selected: list[Entity]) -> Iterator[tuple[Entity, MigLevel]]:
    """Yield each entity with the fields that dcgm-exporter 4.9 serves for it."""
    parts = [entity for entity in selected if entity.instance]
    if selected:
        yield Entity(gpu), MigLevel.GPU if len(parts) == len(selected) else MigLevel.ANY
    for part in parts:
        assert part.instance
        yield part, MigLevel.INSTANCE
        for compute in part.instance.compute_ids:
            yield part._replace(compute=compute), MigLevel.COMPUTE


def level_of(field: Field) -> MigLevel:
    if field.source is Own.XID_WATCH:
        return MigLevel.ANY
    if field.source in _OF_COMPUTE_INSTANCES:
        return MigLevel.COMPUTE
    return MigLevel.INSTANCE if field.per_instance else MigLevel.GPU


def unmatched(snapshot: Snapshot, devices: DeviceSelection) -> Iterator[str]:
    """Each number or range in `-d` that names nothing on this node."""
    gpus = [gpu.identity.number for gpu in snapshot.gpus]
    instances = [number for gpu in snapshot.gpus for number in _numbered(gpu)]
    for letter, spans, present in (("g", devices.gpus, gpus), ("i", devices.instances, instances)):
        for span in () if spans == ALL else spans:
            if not any(number in span for number in present):
                yield f"{letter}:{span[0]}" + (f"-{span[-1]}" if len(span) > 1 else "")
