"""Conversions from NVML's units to DCGM's."""

from typing import Any

from exporter.fields.field import MIB
from exporter.fields.sources import ERROR, UNSUPPORTED, Failure

_HOTTEST_PLAUSIBLE = 200
_PSTATE_UNKNOWN = 32
_LICENSE_FEATURE_VGPU = 1


def thousandths(value: float) -> float:
    return value / 1000


def whole_thousandths(value: float) -> int:
    return int(value // 1000)


def whole_mib(size: int) -> int:
    return size // MIB


def mib_to_bytes(mib: float) -> int:
    return int(mib * MIB)


def percent_to_ratio(percent: float) -> float:
    return round(percent / 100, 6)


def celsius(degrees: int) -> int | Failure:
    return degrees if degrees <= _HOTTEST_PLAUSIBLE else ERROR


def memory_celsius(degrees: int) -> int | Failure:
    """Some cards without the sensor answer 0 instead of NOT_SUPPORTED."""
    return celsius(degrees) if degrees else UNSUPPORTED


def pstate(state: int) -> int | Failure:
    return UNSUPPORTED if state == _PSTATE_UNKNOWN else state


def vgpu_licensed(licensing: dict[str, Any]) -> int | Failure:
    if not licensing["isGridLicenseSupported"]:
        return 0
    for feature in licensing["gridLicensableFeatures"][: licensing["licensableFeaturesCount"]]:
        if feature["featureCode"] == _LICENSE_FEATURE_VGPU:
            return int(feature["featureState"] > 0)
    return UNSUPPORTED
