"""DCGM's numbers, and what differs between the releases that the stand-in can play."""

import re
from dataclasses import dataclass
from enum import IntEnum

GPU, SWITCH, GPU_INSTANCE, COMPUTE_INSTANCE, LINK = 1, 3, 4, 5, 6  # the kinds of entity
UUID, TEMPERATURE = 54, 150

# The GPM metric that gives each profiling field its value.
RATIOS = {
    **dict(enumerate(("GRAPHICS_UTIL", "SM_UTIL", "SM_OCCUPANCY", "ANY_TENSOR_UTIL"), 1001)),
    **dict(enumerate(("DRAM_BW_UTIL", "FP64_UTIL", "FP32_UTIL", "FP16_UTIL"), 1005)),
    **{1013 + n: f"{unit}_TENSOR_UTIL" for n, unit in enumerate(("IMMA", "HMMA", "DFMA"))},
    1016: "INTEGER_UTIL",
    **{1017 + n: f"NVDEC_{n}_UTIL" for n in range(8)},
    **{1025 + n: f"NVJPG_{n}_UTIL" for n in range(8)},
    1033: "NVOFA_0_UTIL",
}
BYTE_RATES = {
    first + n: f"{bus}_{way}_PER_SEC"
    for first, bus in (
        (1009, "PCIE"),
        (1011, "NVLINK_TOTAL"),
        *((1040 + 2 * link, f"NVLINK_L{link}") for link in range(18)),
    )
    for n, way in enumerate(("TX", "RX"))
}
PROFILING = RATIOS | BYTE_RATES
OF_INSTANCES = frozenset((*range(1001, 1009), *range(1013, 1017)))

OF_SWITCHES = frozenset((*range(701, 708), *range(856, 865), *range(866, 870), 878, 1524))
OF_LINKS = frozenset((*range(780, 825), 865, *range(870, 879)))
TEXTS = frozenset((UUID, 877, 878, 1524))

_FIELDS = frozenset((UUID, TEMPERATURE, *PROFILING, *OF_SWITCHES, *OF_LINKS))


class DcgmReturn(IntEnum):
    """The engine's result codes."""

    OK = 0
    BAD_PARAMETER = -1
    GENERAL_FAILURE = -3
    NO_SUCH_GROUP = -5
    NOT_SUPPORTED = -6
    WRONG_VERSION = -12
    UNKNOWN_FIELD = -13
    NOT_WATCHED = -16
    GPU_LOST = -18
    RESET_REQUIRED = -19
    UNKNOWN_COMMAND = -20
    GPUS_DIFFER = -23
    LIMIT = -24
    NAME_TAKEN = -26
    NOT_ROOT = -29
    TOO_LARGE = -31
    NO_MODULE = -33
    IN_USE = -34
    NO_PROFILING = -36
    LIBRARY_FAILED = -37
    NO_NVML = -56


class DcgmReturnError(Exception):
    """Leaves a command with this result code."""

    def __init__(self, code: int) -> None:
        self.code = code


@dataclass(frozen=True)
class Personality:
    """How one release of DCGM behaves."""

    major: int
    max_entities: int  # in a group, and in a list
    links_per_switch: int
    parent_shift: int | None  # in a link's id; None where the parent does not fit in it
    typed_failures: bool  # a failed record has its field's type and a blank, and not a zero
    fields: frozenset[int]


_V3_3_9 = Personality(3, 64, 64, 16, typed_failures=False, fields=_FIELDS - {1524})
_V4_2_3 = Personality(4, 1024, 256, None, typed_failures=False, fields=_FIELDS - {1524})
_V4_6_0 = Personality(4, 1024, 256, 24, typed_failures=True, fields=_FIELDS)


def personality_of(version: str) -> Personality:
    """Return the nearest one. Text without a number is taken for the newest."""
    numbers = tuple(map(int, re.findall(r"[0-9]+", version)))
    if not numbers or numbers >= (4, 3):
        return _V4_6_0
    return _V4_2_3 if numbers >= (4,) else _V3_3_9
