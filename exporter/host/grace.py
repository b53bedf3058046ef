"""Read Grace CPUs from sysfs and /proc/stat. Answers are in the units of DCGM's fields."""

import math
import posixpath
import re
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple, TypeAlias

from exporter.host.file_tree import FileTree
from exporter.model.parts import Part, PartsReading
from exporter.model.sources import (
    ERROR,
    PENDING,
    REFUSED,
    UNSUPPORTED,
    Answer,
    Failure,
    OfPart,
    PartKind,
    Source,
)

_SOC_ID = "jep106:036b:0241"
_NODES, _CORES = "devices/system/node", "devices/system/cpu"
_NUMBER = re.compile(r"-?[0-9]{1,20}")
_SPAN = re.compile(r"([0-9]{1,4})(?:-([0-9]{1,4}))?")
# The two columns that may follow count guests, whose time is in `user` and `nice` already.
_COLUMNS = ("user", "nice", "system", "idle", "iowait", "irq", "softirq", "steal")
_CORE_LINE = re.compile(rf"^cpu([0-9]{{1,4}})((?: +[0-9]{{1,20}}){{{len(_COLUMNS)}}})(?: |$)", re.M)

_Ticks: TypeAlias = dict[str, int]  # by column
_Places: TypeAlias = dict[str | Failure, str]  # sensors' directories, by their names


class _SensorClass(NamedTuple):
    """Where the sensors of one sort are, and the file in which each says what it measures."""

    directories: str
    name_file: str
    per_unit: int  # how many of its counts make a degree or a watt


class _Sensor(NamedTuple):
    """One value of a socket."""

    among: _SensorClass
    name: str  # with a place for the socket's number
    file: str = ""
    trip: str = ""  # or the type of the trip point that has it


_ZONES = _SensorClass("class/thermal/thermal_zone*", "device/description", 1000)
_METERS = _SensorClass("class/hwmon/hwmon*/device", "power1_oem_info", 1_000_000)
_HOTTEST = "Thermal Zone Skt{} TJMax"

_SENSORS: dict[Source, _Sensor] = {
    OfPart(PartKind.CPU, 1110): _Sensor(_ZONES, _HOTTEST, "temp"),
    OfPart(PartKind.CPU, 1111): _Sensor(_ZONES, _HOTTEST, trip="passive"),
    OfPart(PartKind.CPU, 1112): _Sensor(_ZONES, _HOTTEST, trip="critical"),
    OfPart(PartKind.CPU, 1130): _Sensor(_METERS, "CPU Power Socket {}", "power1_average"),
    OfPart(PartKind.CPU, 1131): _Sensor(_METERS, "Grace Power Socket {}", "power1_cap"),
    OfPart(PartKind.CPU, 1132): _Sensor(_METERS, "SysIO Power Socket {}", "power1_average"),
    OfPart(PartKind.CPU, 1133): _Sensor(_METERS, "Module Power Socket {}", "power1_average"),
}
_SHARES: dict[Source, tuple[str, ...]] = {
    OfPart(PartKind.CORE, 1100): tuple(column for column in _COLUMNS if column != "idle"),
    OfPart(PartKind.CORE, 1101): ("user",),
    OfPart(PartKind.CORE, 1102): ("nice",),
    OfPart(PartKind.CORE, 1103): ("system",),
    OfPart(PartKind.CORE, 1104): ("irq",),
}
_CLOCK = OfPart(PartKind.CORE, 1120)
# These are in every reading, so that no series is ever served without a label that is new.
_TEXTS: dict[Source, Answer] = {
    OfPart(PartKind.CPU, 1140): "Nvidia",
    OfPart(PartKind.CPU, 1141): "Grace",
}


class GraceReader:
    """Owns the cores' previous times. Every call may block, and only one may run at a time."""

    def __init__(self, sysfs: FileTree, procfs: FileTree, shortest_window: float) -> None:
        self._sysfs, self._times = sysfs, _CoreTimes(procfs, shortest_window)

    def is_grace(self) -> bool:
        paths = self._sysfs.glob("devices/soc*/soc_id")
        return any(_text(self._sysfs, path) == _SOC_ID for path in paths)

    def read(self, wanted: Collection[Source], chosen: Callable[[Part], bool]) -> PartsReading:
        shares = [source for source in wanted if source in _SHARES]
        self._times.advance(needed=bool(shares))
        cpus = self._cpus() if wanted else {}
        if isinstance(cpus, Failure):
            return PartsReading({}, lack=cpus)

        sensors = {source: _SENSORS[source] for source in wanted if source in _SENSORS}
        places = {among: self._places(among) for among in {s.among for s in sensors.values()}}
        sockets = self._sockets(cpus) if sensors else {}
        answers: dict[Part, dict[Source, Answer]] = {}
        for cpu, cores in cpus.items():
            if chosen(Part(cpu)):
                sensed = {s: self._sense(each, sockets[cpu], places) for s, each in sensors.items()}
                means = {s: _mean([self._times.share(s, core) for core in cores]) for s in shares}
                answers[Part(cpu)] = _TEXTS | sensed | means
            for core in cores:
                if chosen(part := Part(cpu, core)):
                    answers[part] = self._of_core(core, shares, clock=_CLOCK in wanted)
        return PartsReading(answers)

    def _cpus(self) -> dict[int, list[int]] | Failure:
        """Return the cores that are online, by CPU. A CPU is a NUMA node that has any."""
        if isinstance(nodes := _number_list(self._sysfs, f"{_NODES}/has_cpu"), Failure):
            return nodes
        cpus = {}
        for node in nodes:
            cores = _number_list(self._sysfs, f"{_NODES}/node{node}/cpulist")
            if isinstance(cores, Failure):
                return cores
            if cores:
                cpus[node] = cores
        return cpus or ERROR

    def _sockets(self, cpus: Mapping[int, list[int]]) -> Mapping[int, int | Failure]:
        """Sensors count sockets from 0, in the order of package ids, which can be any numbers."""
        packages = {}
        for cpu, cores in cpus.items():
            package = _number(self._sysfs, f"{_CORES}/cpu{cores[0]}/topology/physical_package_id")
            if isinstance(package, Failure):
                return dict.fromkeys(cpus, package)
            packages[cpu] = package
        in_order = sorted(set(packages.values()))
        return {cpu: in_order.index(package) for cpu, package in packages.items()}

    def _of_core(self, core: int, shares: Iterable[Source], *, clock: bool) -> dict[Source, Answer]:
        answers: dict[Source, Answer] = {s: self._times.share(s, core) for s in shares}
        if clock:
            answers[_CLOCK] = _number(self._sysfs, f"{_CORES}/cpu{core}/cpufreq/scaling_cur_freq")
        return answers

    def _places(self, among: _SensorClass) -> _Places:
        """They are found anew for each reading, since reloading a driver renumbers them."""
        paths = self._sysfs.glob(f"{among.directories}/{among.name_file}")
        return {_text(self._sysfs, p): p.removesuffix(f"/{among.name_file}") for p in paths}

    def _sense(
        self, sensor: _Sensor, socket: int | Failure, places: Mapping[_SensorClass, _Places]
    ) -> Answer:
        if isinstance(socket, Failure):
            return socket
        if not (directory := places[sensor.among].get(sensor.name.format(socket))):
            return REFUSED if REFUSED in places[sensor.among] else UNSUPPORTED
        if not (file := sensor.file or self._trip_file(directory, sensor.trip)):
            return UNSUPPORTED
        count = _number(self._sysfs, f"{directory}/{file}")
        return count if isinstance(count, Failure) else count / sensor.among.per_unit

    def _trip_file(self, zone: str, trip: str) -> str | None:
        for path in self._sysfs.glob(f"{zone}/trip_point_*_type"):
            if _text(self._sysfs, path) == trip:
                return posixpath.basename(path).replace("_type", "_temp")
        return None


class _CoreTimes:
    """Owns the last sample of /proc/stat, and how each core spent the time before it."""

    def __init__(self, procfs: FileTree, shortest_window: float) -> None:
        self._procfs, self._shortest_window = procfs, shortest_window
        self._ticks: dict[int, _Ticks] = {}
        self._spent: dict[int, _Ticks | Failure] = {}
        self._lack, self._sampled_at = ERROR, -math.inf

    def advance(self, *, needed: bool) -> None:
        """Take a sample, unless so few ticks have passed that the last shares are better."""
        if not needed:
            self._ticks, self._sampled_at = {}, -math.inf
        elif (now := time.monotonic()) - self._sampled_at >= self._shortest_window:
            text = _text(self._procfs, "stat")
            ticks = {} if isinstance(text, Failure) else _parse_stat(text)
            self._lack = text if isinstance(text, Failure) else ERROR
            self._spent = {core: _spent(self._ticks.get(core), ticks[core]) for core in ticks}
            self._ticks, self._sampled_at = ticks, now

    def share(self, source: Source, core: int) -> float | Failure:
        spent = self._spent.get(core, self._lack)
        if isinstance(spent, Failure):
            return spent
        return round(sum(spent[column] for column in _SHARES[source]) / sum(spent.values()), 6)


def _parse_stat(text: str) -> dict[int, _Ticks]:
    return {
        int(core): dict(zip(_COLUMNS, map(int, counts.split()), strict=True))
        for core, counts in _CORE_LINE.findall(text)
    }


def _spent(before: _Ticks | None, now: _Ticks) -> _Ticks | Failure:
    if before is None:
        return PENDING
    spent = {column: now[column] - before[column] for column in _COLUMNS}
    spent["iowait"] = max(0, spent["iowait"])  # the kernel documents that this one can fall
    return spent if min(spent.values()) >= 0 and any(spent.values()) else PENDING


def _mean(shares: list[float | Failure]) -> float | Failure:
    """Cores without a value are left out. If none has one, the reason is the first core's."""
    if known := [share for share in shares if not isinstance(share, Failure)]:
        return round(sum(known) / len(known), 6)
    return shares[0]


def _text(tree: FileTree, path: str) -> str | Failure:
    try:
        return tree.read(path)
    except FileNotFoundError:
        return UNSUPPORTED
    except PermissionError:
        return REFUSED
    except OSError:
        return ERROR


def _number(tree: FileTree, path: str) -> int | Failure:
    if isinstance(text := _text(tree, path), Failure):
        return text
    return int(text) if _NUMBER.fullmatch(text) else ERROR


def _number_list(tree: FileTree, path: str) -> list[int] | Failure:
    """Read a list in the kernel's form, such as `0-3,8`."""
    if isinstance(text := _text(tree, path), Failure):
        return text
    numbers: set[int] = set()
    for span in text.split(",") if text else ():
        if not (ends := _SPAN.fullmatch(span)) or int(ends[2] or ends[1]) < int(ends[1]):
            return ERROR
        numbers.update(range(int(ends[1]), int(ends[2] or ends[1]) + 1))
    return sorted(numbers)
