"""Conversions from NVML's units to DCGM's."""

from exporter.fields.field import MIB, Convert
from exporter.model.sources import PENDING, UNSUPPORTED, Failure

_PSTATE_UNKNOWN = 32
_P2P_OK = 0
_NO_BYTE = 0xFF
_FABRIC_NONE, _FABRIC_COMPLETED, _DCGM_FABRIC_FAILED = 0, 3, 4
_DCGM_NVML_ERROR = -8
_COMPUTE_MODES = {0: 0, 2: 1, 3: 2}  # DCGM has no number for NVML's retired mode 1

# By nvmlBrandType_t, in DCGM's spelling.
_BRANDS = (
    *("Unknown", "Quadro", "Tesla", "NVS", "Grid", "GeForce", "Titan"),
    *("NVIDIA Virtual Applications", "NVIDIA Virtual PC", "NVIDIA Virtual Compute Server"),
    *("NVIDIA RTX Virtual Workstation", "NVIDIA vGaming"),
    *("Quadro RTX", "NVIDIA RTX", "NVIDIA", "GeForce RTX", "Titan RTX"),
)


def thousandths(value: float) -> float:
    return value / 1000


def whole_thousandths(value: float) -> int:
    return int(value // 1000)


def nanoseconds_to_seconds(nanoseconds: int) -> float:
    return nanoseconds / 1_000_000_000


def millions(value: int) -> int:
    return value * 1_000_000


def kib_to_bytes(kib: float) -> int:
    return int(kib * 1024)


def whole_mib(size: int) -> int:
    return size // MIB


def mib_to_bytes(mib: float) -> int:
    return int(mib * MIB)


def percent_to_ratio(percent: float) -> float:
    return round(percent / 100, 6)


def nonzero_celsius(degrees: int) -> int | Failure:
    """Some cards without the sensor or limit answer 0 instead of NOT_SUPPORTED."""
    return degrees or UNSUPPORTED


def pstate(state: int) -> int | Failure:
    return UNSUPPORTED if state == _PSTATE_UNKNOWN else state


def used_ratio(memory: dict[str, int]) -> float:
    return round(memory["used"] / (memory["total"] - memory["reserved"]), 6)


def brand(number: int) -> str:
    return _BRANDS[number if number < len(_BRANDS) else 0]


def compute_mode(mode: int) -> int:
    return _COMPUTE_MODES[mode]


def compute_capability(version: list[int]) -> int:
    major, minor = version
    return (major << 16) + minor


def signed_word(position: int) -> Convert:
    """One word of a bit mask. It is not picked, since here all-ones is a value like any other."""
    return lambda words: int.from_bytes(words[position].to_bytes(8), signed=True)


def peer_mask(peers: dict[int, int]) -> int:
    return sum(1 << gpu for gpu, status in peers.items() if status == _P2P_OK)


def bit_error_ratio(packed: int) -> float:
    return float(f"{packed >> 8 & 0xF}e-{packed & 0xFF}")


def fabric_status(fabric: dict[str, int]) -> int:
    failed = fabric["state"] == _FABRIC_COMPLETED and fabric["status"]
    return _DCGM_FABRIC_FAILED if failed else fabric["state"]


def fabric_error(fabric: dict[str, int]) -> int | Failure:
    if fabric["state"] != _FABRIC_COMPLETED:
        return UNSUPPORTED if fabric["state"] == _FABRIC_NONE else PENDING
    return _DCGM_NVML_ERROR if fabric["status"] else 0


def uuid_text(octets: list[int]) -> str:
    digits = bytes(octets).hex()
    return "-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))


def guid_text(octets: list[int]) -> str | Failure:
    guid = bytes(octets[:8])
    return f"0x{int.from_bytes(guid, 'little'):016x}" if guid.strip(b"\0\xff") else UNSUPPORTED


def serial_text(octets: list[int]) -> str | Failure:
    serial = bytes(octets).partition(b"\0")[0].strip(b"\xff")
    return serial.decode(errors="replace") or UNSUPPORTED


def known_byte(byte: int) -> int | Failure:
    return UNSUPPORTED if byte == _NO_BYTE else byte
