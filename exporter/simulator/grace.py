"""The files of a simulated node's Grace CPUs, laid out as the kernel does. Values are made up."""

import errno
import fnmatch
from collections.abc import Callable, Mapping
from functools import cache

MAX_CPUS = 4
_CORES = 72
_PERCENTS = (20, 0, 4, 75, 0, 1, 0, 0, 0, 0)  # in the columns of /proc/stat
_METER_WATTS = {"Module": 1450, "Grace": 118, "CPU": 84, "SysIO": 6}
_ZONE = {
    "temp": "52500",
    "trip_point_0_type": "critical",
    "trip_point_0_temp": "104500",
    "trip_point_1_type": "passive",
    "trip_point_1_temp": "95000",
}


class SimulatedTree:
    """A tree of files that exist only as text, by their paths."""

    def __init__(self, files: Callable[[], Mapping[str, str]]) -> None:
        self._files = files

    def glob(self, pattern: str) -> list[str]:
        return fnmatch.filter(self._files(), pattern)

    def read(self, path: str) -> str:
        if (text := self._files().get(path)) is None:
            raise FileNotFoundError(errno.ENOENT, "not simulated", path)
        return text


@cache
def sysfs_files(cpus: int) -> dict[str, str]:
    if not cpus:
        return {}
    files = {"devices/soc0/soc_id": "jep106:036b:0241"}
    files["devices/system/node/has_cpu"] = f"0-{cpus - 1}"
    for cpu in range(cpus):
        cores = range(cpu * _CORES, (cpu + 1) * _CORES)
        files[f"devices/system/node/node{cpu}/cpulist"] = f"{cores[0]}-{cores[-1]}"
        files |= {f"devices/system/cpu/cpu{n}/cpufreq/scaling_cur_freq": "3375000" for n in cores}
        files[f"devices/system/cpu/cpu{cores[0]}/topology/physical_package_id"] = str(cpu)
        zone = {"device/description": f"Thermal Zone Skt{cpu} TJMax", **_ZONE}
        files |= {f"class/thermal/thermal_zone{cpu}/{name}": text for name, text in zone.items()}
        for n, (rail, watts) in enumerate(_METER_WATTS.items(), start=cpu * len(_METER_WATTS)):
            meter = f"class/hwmon/hwmon{n}/device/power1"
            files[f"{meter}_oem_info"] = f"{rail} Power Socket {cpu}"
            files[f"{meter}_average"] = f"{watts}000000"
            if rail == "Grace":
                files[f"{meter}_cap"] = "300000000"
    return files


def procfs_files(cpus: int, seconds: float) -> dict[str, str]:
    """Its ticks are finer than a kernel's, so that every window gives the same shares."""
    counts = " ".join(str(percent * int(seconds * 100)) for percent in _PERCENTS)
    return {"stat": "\n".join(f"cpu{core} {counts}" for core in range(cpus * _CORES))}
