"""What the engine keeps for its clients: groups, watches, and the latest sample of each field."""

import itertools
import struct
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from exporter.model.sources import Failure
from exporter.simulator.engine.releases import PROFILING, RATIOS, TEXTS, DcgmReturn
from exporter.simulator.engine.view import BLANK, BlankValue, EngineAnswer, EngineView, EntityKey

_BLANK_TEXTS = ("<<<NULL>>>", "<<<NOT_FOUND>>>", "<<<NOT_SUPPORTED>>>", "<<<NOT_PERM>>>")
_BLANK_INTEGER = 0x7FFF_FFFF_FFFF_FFF0
_BLANK_DOUBLE = 2.0**47
_MAX_TEXT_BYTES = 255


class StandInWatch(NamedTuple):
    """One client's watch of some fields on some entities."""

    connection: int
    group: int
    field_group: int
    entities: frozenset[EntityKey]
    fields: frozenset[int]
    interval: float  # in seconds
    since: float  # on the node's clock


@dataclass
class StandInRecord:
    """What the engine has been asked, and what is open now. Another thread may read it."""

    commands: Counter[str] = field(default_factory=Counter)  # by name
    mistakes: deque[str] = field(default_factory=lambda: deque(maxlen=100))  # malformed requests
    listening: bool | None = None  # False while it is down, and None while it does not run
    accepted: int = 0  # connections, ever
    connections: frozenset[int] = frozenset()
    watches: tuple[StandInWatch, ...] = ()


class StandInGroup(NamedTuple):
    """A group of entities."""

    connection: int
    entities: set[EntityKey]


class StandInFieldGroup(NamedTuple):
    """A group of fields."""

    connection: int
    name: bytes
    fields: frozenset[int]


class StandInSample(NamedTuple):
    """A field's value, and when it was taken."""

    answer: EngineAnswer
    microseconds: int = 0  # since 1970
    due: float = 0.0  # on the node's clock


class StandInMemory:
    """Owns all that one run of the engine keeps. A restart forgets it."""

    def __init__(self, record: StandInRecord) -> None:
        self.record = record
        self.groups: dict[int, StandInGroup] = {}
        self.field_groups: dict[int, StandInFieldGroup] = {}
        # The real engine keeps the lower ids for itself.
        self.group_ids, self.field_group_ids = itertools.count(2), itertools.count(4)
        self.paused = False
        self._samples: dict[tuple[EntityKey, int], StandInSample] = {}

    def end_watches(self, **of: int) -> None:
        """End each watch that has all of these values."""
        self.record.watches = tuple(
            watch for watch in self.record.watches if not of.items() <= watch._asdict().items()
        )

    def forget(self, connection: int) -> None:
        self.end_watches(connection=connection)
        self.groups = {n: g for n, g in self.groups.items() if g.connection != connection}
        self.field_groups = {
            n: g for n, g in self.field_groups.items() if g.connection != connection
        }

    def latest(self, view: EngineView, entity: EntityKey, number: int) -> StandInSample:
        """Return a field's latest sample. As in the real engine, that outlives its watch."""
        dues = [
            view.seconds - (view.seconds - watch.since) % watch.interval
            for watch in self.record.watches
            if entity in watch.entities and number in watch.fields
        ]
        last = self._samples.get((entity, number))
        if dues and (not last or (max(dues) > last.due + 1e-3 and not view.fault("frozen"))):
            paused = number in PROFILING and (self.paused or view.fault("paused"))
            taken = view.wall - (view.seconds - max(dues))
            last = self._samples[entity, number] = StandInSample(
                BLANK if paused else view.read(entity, number), int(taken * 1e6), max(dues)
            )
        return last or StandInSample(Failure(DcgmReturn.NOT_WATCHED))


def value_record(entity: EntityKey, number: int, sample: StandInSample, *, typed: bool) -> bytes:
    """Return a sample as it is sent. Unless `typed`, one that failed is the integer 0."""
    answer, status, microseconds = sample.answer, 0, sample.microseconds
    letter = b"s" if number in TEXTS else b"d" if number in RATIOS else b"i"
    if isinstance(answer, Failure):
        status, microseconds = max(answer.code, -128), 0
        letter, answer = (letter, BLANK) if typed else (b"i", 0)
    if isinstance(answer, BlankValue):
        first = _BLANK_DOUBLE if letter == b"d" else _BLANK_INTEGER
        answer = _BLANK_TEXTS[answer.offset] if letter == b"s" else first + answer.offset
    if isinstance(answer, str):
        value = answer.encode()[:_MAX_TEXT_BYTES] + b"\0"
    else:
        value = struct.pack("<d" if letter == b"d" else "<q", answer)
    kind, entity_id = entity
    head = (24 + len(value), 1, letter, status, kind & 0xFF, number, microseconds, entity_id)
    return struct.pack("<HBcbBHqI4x", *head) + value
