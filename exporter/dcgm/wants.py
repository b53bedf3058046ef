"""What to ask the engine for, and where in the engine that is found.

A want is a value. When it changes, a new connection takes the place of its old one.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

from exporter.dcgm import wire
from exporter.dcgm.client import Client
from exporter.dcgm.wire import EngineEntity, EngineError
from exporter.fields.catalog import BY_NAME
from exporter.fields.devices import DeviceSelection
from exporter.fields.field import MIB
from exporter.model.parts import Part
from exporter.model.readings import MigInstance
from exporter.model.snapshot import GpuSnapshot, Snapshot
from exporter.model.sources import Answers, Gpm, OfPart, PartKind, Source, is_unprofiled

_ENGINE_ACTIVE = 1001
_SHARES = (
    *("GR_ENGINE_ACTIVE", "SM_ACTIVE", "SM_OCCUPANCY", "PIPE_TENSOR_ACTIVE", "DRAM_ACTIVE"),
    *("PIPE_FP64_ACTIVE", "PIPE_FP32_ACTIVE", "PIPE_FP16_ACTIVE"),
)
_MORE_SHARES = (
    *(f"PIPE_{pipe}_ACTIVE" for pipe in ("TENSOR_IMMA", "TENSOR_HMMA", "TENSOR_DFMA", "INT")),
    *(f"{engine}{n}_ACTIVE" for engine in ("NVDEC", "NVJPG") for n in range(8)),
    *("NVOFA0_ACTIVE", "NVOFA1_ACTIVE"),
)
_RATES = [f"{bus}_{way}_BYTES" for bus in ("PCIE", "NVLINK") for way in ("TX", "RX")]
_LINK_RATES = [f"NVLINK_L{n}_{way}_BYTES" for n in range(18) for way in ("TX", "RX")]


class Profiled(NamedTuple):
    """DCGM's number for a profiling field, and the factor from its unit to that of NVML's GPM."""

    id: int
    factor: float


PROFILED: dict[Source, Profiled] = {
    BY_NAME[f"DCGM_FI_PROF_{name}"].source: Profiled(number, factor)
    for first, names, factor in (
        (_ENGINE_ACTIVE, _SHARES, 100),
        (1009, _RATES, 1 / MIB),
        (1013, _MORE_SHARES, 100),
        (1040, _LINK_RATES, 1 / MIB),
    )
    for number, name in enumerate(names, first)
}


class Device(NamedTuple):
    """A GPU, or one of its MIG instances."""

    uuid: str
    instance: int | None = None
    layout: tuple[str, ...] = ()  # an instance's profile and UUIDs, since its id is used again

    @classmethod
    def of(cls, uuid: str, part: MigInstance) -> "Device":
        return cls(uuid, part.id, (part.profile, *part.uuids))

    def __str__(self) -> str:
        return self.uuid if self.instance is None else f"instance {self.instance} of {self.uuid}"


Subject: TypeAlias = Device | Part


class Group(NamedTuple):
    """Entities that are watched for the same fields, and what each one is to us."""

    subjects: Mapping[EngineEntity, Subject]
    fields: tuple[int, ...]


class Layout(NamedTuple):
    """What the engine has of a want."""

    groups: tuple[Group, ...] = ()
    unknown: tuple[Device, ...] = ()  # to the engine

    async def renumbered(self, client: Client) -> set[EngineEntity]:
        """Return the MIG instances whose numbers the engine has since dropped or given away."""
        places = {
            entity: (subject.uuid, subject.instance)
            for group in self.groups
            for entity, subject in group.subjects.items()
            if isinstance(subject, Device) and subject.instance is not None
        }
        present = await client.instances() if places else {}
        return {entity for entity, place in places.items() if present.get(place) != entity}


class Want(Protocol):
    """What one connection is for."""

    async def find(self, client: Client) -> Layout: ...


def lacking(answers: Answers) -> list[Source]:
    """Return the profiling sources that the engine may have, unless NVML has GPM here."""
    metrics = [source for source in answers if isinstance(source, Gpm)]
    if not all(is_unprofiled(answers[source]) for source in metrics):
        return []
    return [source for source in metrics if source in PROFILED]


def _devices_of(gpu: GpuSnapshot) -> dict[Device, Answers]:
    if not (uuid := gpu.identity.uuid) or is_never_profiled(gpu):
        return {}
    return {Device(uuid): gpu.answers} | {Device.of(uuid, i): i.answers for i in gpu.instances}


def is_never_profiled(gpu: GpuSnapshot) -> bool:
    return "GeForce" in (gpu.identity.model or "")


def uuids_of(snapshot: Snapshot) -> frozenset[str]:
    return frozenset(filter(None, (gpu.identity.uuid for gpu in snapshot.gpus)))


@dataclass(frozen=True)
class Profiling:
    """The profiling fields of like GPUs. One GPU that lacks a field fails the watch for all."""

    devices: tuple[Device, ...]
    fields: frozenset[int]

    @classmethod
    def of(cls, gpus: list[GpuSnapshot]) -> "Profiling | None":
        lacks = {d: lacking(answers) for g in gpus for d, answers in _devices_of(g).items()}
        if not (fields := {PROFILED[source].id for lack in lacks.values() for source in lack}):
            return None
        return cls(
            tuple(device for device, lack in lacks.items() if lack),
            frozenset({_ENGINE_ACTIVE, *fields}),  # SM activity can read 0 if it is watched alone
        )

    async def find(self, client: Client) -> Layout:
        gpus = await client.gpus()
        known: dict[tuple[str, int | None], EngineEntity] = {(u, None): gpus[u] for u in gpus}
        if any(device.instance is not None for device in self.devices):
            known.update((await client.instances()).items())
        found = [d for d in self.devices if d[:2] in known and d.uuid in gpus]
        uuids = dict.fromkeys(device.uuid for device in found)
        offers = {self.fields & await client.profiling_fields(gpus[uuid]) for uuid in uuids}
        if len(offers) > 1:
            raise wire.refusal(wire.GPUS_DIFFER)
        subjects = {known[device[:2]]: device for device in found}
        groups = tuple(Group(subjects, tuple(sorted(fields))) for fields in offers)
        return Layout(groups, tuple(device for device in self.devices if device not in found))


@dataclass(frozen=True)
class Presence:
    """No field at all. It shows whether this node's engine answers, while none is needed."""

    uuids: frozenset[str]

    async def find(self, client: Client) -> Layout:
        if self.uuids.isdisjoint(await client.gpus()):
            raise EngineError("it has none of this node's GPUs")
        return Layout()


@dataclass(frozen=True)
class SwitchFields:
    """The fields of the NVSwitches and their links that `-s` chooses."""

    sources: frozenset[OfPart]
    chosen: DeviceSelection
    uuids: frozenset[str]  # of this node's GPUs

    async def find(self, client: Client) -> Layout:
        await Presence(self.uuids).find(client)
        try:
            switches = await client.switches()
        except EngineError as error:
            if error.result != wire.NO_MODULE:  # which is how it says that there are none
                raise
            return Layout()

        # A field that this release does not know would fail the watch for all.
        asked = await client.values(switches[:1], sorted(source.id for source in self.sources))
        fields = {record.field for record in asked if record.status != wire.UNKNOWN_FIELD}
        of_links = fields & {each.id for each in self.sources if each.kind is PartKind.SWITCH_LINK}
        links = await client.switch_links() if of_links else {}
        groups = (
            self._group({switch: Part(switch.id) for switch in switches}, fields),
            self._group({link: Part(*place) for place, link in links.items()}, of_links),
        )
        return Layout(groups)

    def _group(self, parts: Mapping[EngineEntity, Part], fields: set[int]) -> Group:
        chosen = {entity: part for entity, part in parts.items() if self.chosen.has(part)}
        return Group(chosen, tuple(sorted(fields)))
