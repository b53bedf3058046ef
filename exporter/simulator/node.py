"""A simulated node's file. docs/simulator.md describes the format."""

import os
import re
import tomllib
import uuid
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from exporter.model.gpus import nvml_spelling
from exporter.model.workloads import Job, Workload
from exporter.simulator.answers import Table, check_load, parse_table
from exporter.simulator.engine_table import SimulatedEngine, parse_engine
from exporter.simulator.faults import Fault, parse_fault
from exporter.simulator.grace import MAX_CPUS
from exporter.simulator.mig import PARENT, MigDevice, mig_devices
from exporter.util.errors import ConfigError

FORMAT = 1
NODES = Path(__file__).with_name("nodes")
_CARDS = Path(__file__).with_name("cards")

MAX_FILE_BYTES = 4 << 20
MAX_DEPTH = 16  # This limits both nested brackets and the parts of a dotted key.
MAX_TABLES = 100_000  # Each opening bracket and each dot counts, since it can make a table.
_MAX_PROBLEM_LENGTH = 300

# The closing quotes are optional, so that an unclosed string is not searched again and again.
_STRING_OR_COMMENT = re.compile(
    r"""
      "{3} (?: [^"\\]++ | \\. | "(?!"") )*+ "{0,5}
    | '{3} (?: [^']++ | '(?!'') )*+ '{0,5}
    | " (?: [^"\\\n]++ | \\. )*+ "?
    | ' [^'\n]*+ '?
    | \# [^\n]*+
    """,
    re.VERBOSE | re.DOTALL,
)
_LONG_KEY = re.compile(rf"(?:\.[^.,=\n]*+){{{MAX_DEPTH}}}")


class SimulatedOwner(NamedTuple):
    """A process's `owner`, or one entry of a GPU's `held_by`."""

    workload: Workload
    job: Job | None  # None if the entry says nothing of it


@dataclass(frozen=True)
class SimulatedProcess:
    """One entry of a GPU's `processes`."""

    pid: int
    memory_mib: int | None = None
    sm: int | None = None  # percent; by default it follows the GPU's load
    mig: int | None = None  # its place in the GPU's `mig`
    owner: SimulatedOwner | None = None


@dataclass(frozen=True)
class SimulatedGpu:
    """One entry of a node's `gpus`."""

    bus_id: str
    load: float | str
    tables: list[Table]  # the first that has an answer gives it
    mig: tuple[MigDevice, ...]
    processes: tuple[SimulatedProcess, ...]
    held_by: tuple[SimulatedOwner, ...]


@dataclass(frozen=True)
class SimulatedNode:
    """One version of a node's file."""

    driver: str
    gpus: tuple[SimulatedGpu, ...]
    faults: tuple[Fault, ...]
    answers: Table  # to the calls that take no GPU
    engine: SimulatedEngine | None = None
    container: bool = False
    boot_seconds: float = 0.0
    others_on_bus: tuple[str, ...] = ()  # GPUs that were not given to this container
    lock_file: str = ""  # holds the driver's global lock, if the node has one
    boot_id: str = "simulated"  # a new one, when the exporter starts, is a reboot
    grace_cpus: int = 0


def shipped_names() -> list[str]:
    return sorted(path.stem for path in NODES.glob("*.toml"))


def locate(name_or_file: str) -> Path:
    if name_or_file in shipped_names():
        return NODES / f"{name_or_file}.toml"
    if not Path(name_or_file).is_file():
        known = ", ".join(shipped_names())
        raise ConfigError(f"{name_or_file!r} is no file, and none of the simulated nodes: {known}")
    return Path(name_or_file).absolute()


def load_node(path: Path) -> SimulatedNode:
    try:
        return _node(**_read(path))
    except (OSError, ValueError, TypeError, AttributeError, OverflowError) as error:
        problem = " ".join(str(error).removeprefix("_")[:_MAX_PROBLEM_LENGTH].split())
        raise ConfigError(f"the simulated node {str(path)!r} is unusable: {problem}") from error


def _toml(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than {MAX_FILE_BYTES >> 20} MiB")
    text = content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    _check_structure(_STRING_OR_COMMENT.sub("", text))
    return tomllib.loads(text)


def _check_structure(syntax: str) -> None:
    """Refuse what tomllib cannot afford, given the text without its strings and comments.

    It recurses for each bracket, is quadratic in a key's parts, and takes about 1 KiB for a table.
    """
    if sum(map(syntax.count, "[{.")) > MAX_TABLES:
        raise ValueError(f"it has more than {MAX_TABLES:,} tables, lists and dots")
    if _LONG_KEY.search(syntax):
        raise ValueError(f"it has a key of more than {MAX_DEPTH} parts")
    steps = (1 if bracket[0] in "[{" else -1 for bracket in re.finditer(r"[][{}]", syntax))
    if max(accumulate(steps), default=0) > MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep")


def _read(path: Path) -> dict[str, Any]:
    raw = _toml(path)
    if (found := raw.pop("format", None)) != FORMAT:
        raise ValueError(f"it has format = {found!r}, and this version reads format = {FORMAT}")
    if (base := raw.pop("extends", None)) is None:
        return raw
    if base not in shipped_names():
        raise ValueError(f"it extends {base!r}, which is none of {', '.join(shipped_names())}")
    return _read(locate(base)) | raw


# The keyword parameters of the next two are the keys that the file may have.
def _node(
    *,
    driver: str,
    gpus: tuple[dict[str, Any], ...] = (),
    faults: tuple[dict[str, Any], ...] = (),
    answers: dict[str, Any] | None = None,
    engine: dict[str, Any] | None = None,
    load: float | str = 0.0,
    container: bool = False,
    boot_seconds: float = 0.0,
    others_on_bus: tuple[str, ...] = (),
    lock_file: str = "",
    boot_id: str = "simulated",
    grace_cpus: int = 0,
) -> SimulatedNode:
    if type(grace_cpus) is not int or not 0 <= grace_cpus <= MAX_CPUS:
        raise ValueError(f"grace_cpus is {grace_cpus!r}, and must be from 0 to {MAX_CPUS}")
    if not driver.partition(".")[0].isdigit():
        raise ValueError(f"{driver!r} is not a driver version")
    cards = {name: _card(name) for name in {gpu.get("card") for gpu in gpus} if name}
    return SimulatedNode(
        driver=driver,
        gpus=tuple(_gpu(cards, load, place, **gpu) for place, gpu in enumerate(gpus)),
        faults=tuple(parse_fault(fault, len(gpus)) for fault in faults),
        answers=parse_table(_system_answers(driver) | (answers or {})),
        engine=None if engine is None else parse_engine(len(gpus), **engine),
        container=container,
        boot_seconds=float(boot_seconds),
        others_on_bus=tuple(map(_address, others_on_bus)),
        lock_file=os.fspath(lock_file),
        boot_id=str(boot_id),
        grace_cpus=grace_cpus,
    )


def _gpu(
    cards: dict[str, Table],
    node_load: float | str,
    place: int,
    /,
    *,
    bus_id: str,
    load: float | str | None = None,
    card: str | None = None,
    answers: dict[str, Any] | None = None,
    mig: list[dict[str, Any]] | None = None,
    processes: tuple[dict[str, Any], ...] = (),
    held_by: tuple[dict[str, str], ...] = (),
) -> SimulatedGpu:
    address = _address(bus_id)
    made_up = parse_table({"UUID": made_up_uuid(address), "PciInfo_v3": {}, "MinorNumber": place})
    model = cards.get(card or "", {})
    tables = [parse_table(answers or {}), {} if mig is None else PARENT, model, made_up]
    return SimulatedGpu(
        bus_id=address,
        load=check_load(node_load if load is None else load),
        tables=tables,
        mig=mig_devices(address, model, mig or []),
        processes=tuple(_process(**raw) for raw in processes),
        held_by=tuple(map(_owner, held_by)),
    )


def _owner(raw: dict[str, str]) -> SimulatedOwner:
    labels = {label: str(text) for label, text in raw.items()}
    of_job = {label: labels.pop(label) for label in Job._fields if label in labels}
    workload = Workload(**labels)
    job = Job.from_text(**Job.of_its_own(workload)._asdict() | of_job)
    return SimulatedOwner(workload, job if of_job else None)


def _process(*, owner: dict[str, str] | None = None, **numbers: int) -> SimulatedProcess:
    if not all(isinstance(number, int) and number >= 0 for number in numbers.values()):
        raise ValueError(f"a process is described by whole numbers, not {numbers}")
    return SimulatedProcess(**numbers, owner=_owner(owner) if owner else None)


def _system_answers(driver: str) -> dict[str, Any]:
    return {
        "SystemGetDriverVersion": driver,
        "SystemGetNVMLVersion": f"12.{driver}",
        "SystemGetProcessName": "nvml-exporter",
    }


def _address(bus_id: str) -> str:
    if not (address := nvml_spelling(bus_id)):
        raise ValueError(f"{bus_id!r} is not a PCI address")
    return address


@cache  # every process reads the node again at each edit, and its cards are most of that
def _card(name: str) -> Table:
    if name not in (known := sorted(path.stem for path in _CARDS.glob("*.toml"))):
        raise ValueError(f"the card {name!r} is none of {', '.join(known)}")
    return parse_table(_toml(_CARDS / f"{name}.toml"))


def made_up_uuid(bus_id: str) -> str:
    return f"GPU-{uuid.uuid5(uuid.NAMESPACE_OID, bus_id)}"
