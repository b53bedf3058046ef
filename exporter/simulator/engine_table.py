"""The `[engine]` table of a node's file. docs/simulator.md describes it."""

import math
from dataclasses import dataclass
from typing import Any

from exporter.simulator.answers import Table, parse_table

NONSENSE_KINDS = ("wrong_magic", "huge_length", "wrong_request_id", "cut_record", "empty_record")
ENGINE_KINDS = (
    *("no_module", "not_root", "counters_taken", "no_nvml", "unknown_words"),
    *("paused", "frozen", "other_node", "gpu_lost", "gpu_refused"),
    *("down", "silent", "slow", "split", *NONSENSE_KINDS),
)

MAX_SWITCHES = 12
MAX_LINKS = 64
_MAX_VERSION_LENGTH = 64

# These are made up. A key is the number of a DCGM field.
_SWITCH_VALUES = {
    "858": {"idle": 34, "busy": 52},
    "859": 95,
    "860": 105,
    **{field: {"start": 9_000_000, "per_second": 48_000} for field in ("861", "862")},
    **{field: {"start": 250_000, "per_second": 3_000} for field in ("780", "781")},
    **dict.fromkeys(map(str, (856, 857, 864, *range(782, 789))), 0),
}


@dataclass(frozen=True)
class SimulatedSwitch:
    """One entry of the engine's `switches`."""

    id: int
    up: frozenset[int]
    down: frozenset[int]
    tables: list[Table]


@dataclass(frozen=True)
class SimulatedEngineFault:
    """One entry of the engine's `faults`."""

    kind: str
    gpu: int | None = None  # its place in the file; None for every GPU
    after: float = 0.0
    until: float = math.inf
    seconds: float = 1.0  # that each reply of a slow engine takes


@dataclass(frozen=True)
class SimulatedEngine:
    """A node's host engine. Without `switches`, it has no module for them."""

    version: str = "4.6.0"
    switches: tuple[SimulatedSwitch, ...] | None = None
    faults: tuple[SimulatedEngineFault, ...] = ()


# The keyword parameters of the next two are the keys that the file may have.
def parse_engine(
    gpus: int,
    /,
    *,
    version: str = SimulatedEngine.version,
    switches: list[dict[str, Any]] | None = None,
    faults: tuple[dict[str, Any], ...] = (),
) -> SimulatedEngine:
    if not isinstance(version, str) or len(version) > _MAX_VERSION_LENGTH:
        raise ValueError(f"the engine's version is text of up to {_MAX_VERSION_LENGTH} characters")
    found = None if switches is None else tuple(_switch(**raw) for raw in switches)
    if found and not len(found) == len({switch.id for switch in found}) <= MAX_SWITCHES:
        raise ValueError(f"an engine has up to {MAX_SWITCHES} switches, each with its own id")
    return SimulatedEngine(version, found, tuple(_fault(raw, gpus) for raw in faults))


def _switch(
    *,
    id: int,  # noqa: A002
    up: tuple[int, ...] = (),
    down: tuple[int, ...] = (),
    values: dict[str, Any] | None = None,
) -> SimulatedSwitch:
    if not (isinstance(id, int) and 0 <= id <= 255):
        raise ValueError(f"a switch's id is {id!r}, and must be from 0 to 255")
    links = [*up, *down]
    valid = all(isinstance(link, int) and 0 <= link < MAX_LINKS for link in links)
    if not valid or len(set(links)) < len(links):
        raise ValueError(f"a link is from 0 to {MAX_LINKS - 1}, and is listed once in up or down")
    table = parse_table(values or {})
    if not all(str(name).isdigit() for name, _ in table):
        raise ValueError("a key of a switch's values is the number of a DCGM field, as in 858")
    return SimulatedSwitch(id, frozenset(up), frozenset(down), [table, parse_table(_SWITCH_VALUES)])


def _fault(raw: dict[str, Any], gpus: int) -> SimulatedEngineFault:
    fault = SimulatedEngineFault(**raw)
    if fault.kind not in ENGINE_KINDS:
        raise ValueError(f"{fault.kind!r} is none of {', '.join(ENGINE_KINDS)}")
    if fault.gpu is not None and (
        not fault.kind.startswith("gpu_") or fault.gpu not in range(gpus)
    ):
        raise ValueError(f"the engine's fault {fault.kind} cannot be on GPU {fault.gpu!r}")
    if not all(isinstance(time, int | float) for time in (fault.after, fault.until, fault.seconds)):
        raise ValueError("a fault's after, until and seconds are numbers")
    return fault
