"""What a worker can be asked for, and what it can answer.

A source names one thing to fetch from NVML. Equal sources are fetched once, however many
fields need them, and sources of different kinds are never equal. Constants go by their name in
nvml.h, less the `NVML_` prefix, so that the serving process needs no bindings.
"""

import copyreg
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, IntEnum, StrEnum
from typing import Any, NamedTuple, TypeAlias


class Interned(type):
    """Makes one object for each value, even across a pickle, so that equal means identical.

    Sources are the keys of every reading, and hashing a dataclass by its members is slow.
    """

    def __init__(cls, *args: Any) -> None:
        super().__init__(*args)
        cls._made: dict[tuple[Any, ...], Any] = {}
        copyreg.pickle(cls, lambda source: (cls, tuple(vars(source).values())))

    def __call__(cls, *args: Any, **keywords: Any) -> Any:
        if not keywords and args in cls._made:
            return cls._made[args]
        new = super().__call__(*args, **keywords)
        return cls._made.setdefault(tuple(vars(new).values()), new)


ALL_LINKS = 0xFFFFFFFF
LINK = -1  # within PerLink: each link's own number


@dataclass(frozen=True, eq=False)
class Call(metaclass=Interned):
    """One function: `ClockInfo` is nvmlDeviceGetClockInfo, `SystemGetX` is nvmlSystemGetX."""

    function: str
    args: tuple[str | int, ...] = ()


@dataclass(frozen=True, eq=False)
class FieldValue(metaclass=Interned):
    """One entry in a batched nvmlDeviceGetFieldValues."""

    name: str
    scope: int = 0


@dataclass(frozen=True, eq=False)
class Rate(metaclass=Interned):
    """How much some cumulative field values grew a second, summed, since the last reading."""

    counters: tuple[FieldValue, ...]


@dataclass(frozen=True, eq=False)
class Gpm(metaclass=Interned):
    """One GPU performance monitoring metric, averaged since the last reading."""

    name: str


@dataclass(frozen=True, eq=False)
class PerLink(metaclass=Interned):
    """A source asked for each NVLink that is up. The answer is a dict, by link.

    The link's number takes the place of LINK in arguments and scopes, and of `{link}` in a name.
    """

    each: Call | FieldValue | Rate | Gpm


class Own(Enum):
    """What the worker knows without a call of its own."""

    XID_WATCH = "xid_watch"  # 1 while Xid events are being received
    LINKS = "links"  # each NVLink's state, by its number
    MIG_SLOTS = "mig_slots"  # in MIG mode: how many devices fit, or why some cannot be seen
    PEERS = "peers"  # the NVLink peer-to-peer status towards each other GPU, by its number
    TRANSCRIPT = "transcript"  # every answer of the library so far, for `record`

    __hash__ = object.__hash__  # an Enum's own is written in Python


class PartKind(StrEnum):
    """What a node has beside its GPUs. NVML knows none of these."""

    SWITCH = "NVSwitch"
    SWITCH_LINK = "link of an NVSwitch"
    CPU = "Grace CPU"
    CORE = "core of a Grace CPU"


SWITCH_PARTS = (PartKind.SWITCH, PartKind.SWITCH_LINK)
CPU_PARTS = (PartKind.CPU, PartKind.CORE)


@dataclass(frozen=True, eq=False)
class OfPart(metaclass=Interned):
    """A field of a switch or a CPU, by DCGM's number for it. No worker is asked for one."""

    kind: PartKind
    id: int


Source: TypeAlias = Call | FieldValue | Rate | Gpm | PerLink | Own | OfPart


def call(function: str, *args: str | int) -> Call:
    return Call(function, args)


def is_system(source: Source) -> bool:
    """Whether this is about the node, and so takes no handle."""
    return isinstance(source, Call) and source.function.startswith("System")


class Code(IntEnum):
    """The NVML return codes that change what we do."""

    UNINITIALIZED = 1
    INVALID_ARGUMENT = 2
    NOT_SUPPORTED = 3
    NO_PERMISSION = 4
    NOT_FOUND = 6
    INSUFFICIENT_POWER = 8
    DRIVER_NOT_LOADED = 9
    TIMEOUT = 10
    IRQ_ISSUE = 11
    LIBRARY_NOT_FOUND = 12
    FUNCTION_NOT_FOUND = 13
    CORRUPTED_INFOROM = 14
    GPU_IS_LOST = 15
    RESET_REQUIRED = 16
    OPERATING_SYSTEM = 17
    LIB_RM_VERSION_MISMATCH = 18
    MEMORY = 20
    NO_DATA = 21
    INSUFFICIENT_RESOURCES = 23
    ARGUMENT_VERSION_MISMATCH = 25
    DEPRECATED = 26
    NOT_READY = 27
    GPU_NOT_FOUND = 28
    UNKNOWN = 999


class Reason(StrEnum):
    """Why a field has no value."""

    NOT_SUPPORTED = "not_supported"
    NO_PERMISSION = "no_permission"
    PENDING = "pending"
    STALE = "stale"
    IMPLAUSIBLE = "implausible"
    ERROR = "error"


_TOO_OLD, _OUT_OF_BOUNDS = -1, -2  # NVML has no such codes
_OF_THE_ENGINE = {reason: -10 - place for place, reason in enumerate(Reason)}
OUT_OF_RESOURCES = (Code.MEMORY, Code.INSUFFICIENT_RESOURCES)  # of the calling process or the host
_REASONS: dict[int, Reason] = {
    Code.NOT_SUPPORTED: Reason.NOT_SUPPORTED,
    Code.DEPRECATED: Reason.NOT_SUPPORTED,
    Code.FUNCTION_NOT_FOUND: Reason.NOT_SUPPORTED,
    Code.ARGUMENT_VERSION_MISMATCH: Reason.NOT_SUPPORTED,
    Code.NO_PERMISSION: Reason.NO_PERMISSION,
    Code.OPERATING_SYSTEM: Reason.NO_PERMISSION,
    Code.NO_DATA: Reason.PENDING,
    Code.NOT_READY: Reason.PENDING,
    **{code: reason for reason, code in _OF_THE_ENGINE.items()},
    _TOO_OLD: Reason.STALE,
    _OUT_OF_BOUNDS: Reason.IMPLAUSIBLE,
}
_CODE_NAMES = {code.value: code.name for code in Code}


class Failure(NamedTuple):
    """The answer that stands in for a value, with NVML's return code."""

    code: int

    @property
    def reason(self) -> Reason:
        return _REASONS.get(self.code, Reason.ERROR)

    @property
    def is_engines(self) -> bool:
        """Whether it is the DCGM host engine's, which is asked only where NVML has no answer."""
        return self.code in _OF_THE_ENGINE.values()

    def __str__(self) -> str:
        if self.code == _OUT_OF_BOUNDS:
            return "a value that cannot be true"
        name = _CODE_NAMES.get(self.code)
        return f"NVML_ERROR_{name}" if name else f"NVML error {self.code}"


UNSUPPORTED = Failure(Code.NOT_SUPPORTED.value)
REFUSED = Failure(Code.NO_PERMISSION.value)
PENDING = Failure(Code.NO_DATA.value)
ERROR = Failure(Code.UNKNOWN.value)
STALE = Failure(_TOO_OLD)
IMPLAUSIBLE = Failure(_OUT_OF_BOUNDS)  # the GPU did answer, with a value that cannot be true
FROM_ENGINE = {reason: Failure(code) for reason, code in _OF_THE_ENGINE.items()}
NO_BINDING = Failure(Code.FUNCTION_NOT_FOUND.value)

# A Failure, or what NVML gave in plain Python: a number, text, a list, or a dict for a struct.
Answer: TypeAlias = Any
Answers: TypeAlias = Mapping[Source, Answer]
NO_ANSWERS: Answers = {}


def is_unprofiled(answer: Answer) -> bool:
    """Whether this answer to a `Gpm` source says that nothing reads the GPU's counters."""
    if not isinstance(answer, Failure):
        return False
    return answer.is_engines or answer.reason in (Reason.NOT_SUPPORTED, Reason.NO_PERMISSION)


# The core readings, which decide whether a GPU is `degraded`.
TEMPERATURE = call("Temperature", "TEMPERATURE_GPU")
POWER = call("PowerUsage")
MEMORY = call("MemoryInfo")
UTILIZATION = call("UtilizationRates")
FAN = call("FanSpeed")
PSTATE = call("PerformanceState")

BAR1 = call("BAR1MemoryInfo")
ENGINE_ACTIVE = Gpm("GPM_METRIC_GRAPHICS_UTIL")
PROCESSES = call("Processes")
PROCESS_USE = call("ProcessUse")
BUSIEST_SAMPLE = call("BusiestSample")
ENERGY = FieldValue("FI_DEV_TOTAL_ENERGY_CONSUMPTION")
POWER_INSTANT = FieldValue("FI_DEV_POWER_INSTANT")
POWER_LIMITS = call("PowerManagementLimitConstraints")
CLOCK_REASONS = call("CurrentClocksEventReasons")

# Texts that a worker reads once and adds to every reading, by their label on nvml_gpu_info.
DETAILS = {
    "architecture": call("ArchitectureName"),
    "serial": call("Serial"),
    "part_number": call("BoardPartNumber"),
    "vbios": call("VbiosVersion"),
    "inforom": call("InforomImageVersion"),
    "gsp_firmware": call("GspFirmwareVersion"),
}

# These belong to the card or its slot, so an answer in its range is not asked for at each reading.
FIXED: dict[Source, range] = {
    call("MaxPcieLinkWidth"): range(1, 33),
    call("MaxPcieLinkGeneration"): range(1, 11),
    **{
        call("TemperatureThreshold", f"TEMPERATURE_THRESHOLD_{limit}"): range(75, 201)
        for limit in ("SHUTDOWN", "SLOWDOWN", "MEM_MAX", "GPU_MAX")
    },
}

# A change in either rightly changes what a GPU supports.
MIG_MODE = call("MigMode")
ECC_MODE = FieldValue("FI_DEV_ECC_CURRENT")
