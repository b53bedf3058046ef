"""The checks of what lies between a program and the GPUs. None means that it cannot be judged."""

from collections.abc import Iterator
from typing import NamedTuple

from exporter.doctor.report import Finding
from exporter.health.advice import FOR_DRIVER, for_driver
from exporter.host.machine import CONTROL_DEVICE, DeviceFiles
from exporter.model.gpus import DriverError
from exporter.model.snapshot import Snapshot
from exporter.model.verdicts import Action, Level

RUN_AGAIN = "This is no fault of a GPU. Mend it, and run doctor again."
ENGINE_FIX = "No GPU is at fault, and only its own fields are absent. See docs/profiling.md."

# Each fault is told once, by the check of the layer where it lies.
_FAULTS = {
    DriverError.NO_CONTAINER_RUNTIME: ("container_runtime", "this container was given no driver"),
    DriverError.LIBRARY_NOT_FOUND: ("library", "NVML cannot be loaded"),
    DriverError.NO_PERMISSION: ("permissions", "the driver refuses this user"),
    DriverError.DRIVER_NOT_LOADED: ("driver", "the kernel module is not loaded"),
    DriverError.VERSION_MISMATCH: ("driver", "the library does not match the kernel module"),
    DriverError.CRASHED: ("driver", "NVML crashed"),
    DriverError.HUNG: ("driver", "the driver is hung"),
    DriverError.STARTING: ("driver", "no GPU gave a whole reading in time"),
    DriverError.RELEASED: ("driver", "the GPUs are released, so no GPU was examined"),
    DriverError.UNWATCHED: ("driver", "doctor itself could not ask it"),
    DriverError.UNKNOWN: ("driver", "NVML does not start"),
}
_FIXES = FOR_DRIVER | {  # the exporter's own texts count on its trying again
    DriverError.CRASHED: (
        "Check whether nvidia-smi crashes too. If it recurs, reinstall or change the driver."
    ),
    DriverError.STARTING: FOR_DRIVER[DriverError.HUNG],
    DriverError.UNWATCHED: RUN_AGAIN,
}
_ANSWERS_OF_THE_LIBRARY = (
    DriverError.NO_PERMISSION,
    DriverError.DRIVER_NOT_LOADED,
    DriverError.VERSION_MISMATCH,
    DriverError.UNKNOWN,
)


class Observation(NamedTuple):
    """All that doctor has seen of the node."""

    snapshot: Snapshot
    in_container: bool
    device_files: DeviceFiles
    state_is_private: bool = False  # and is the default one, which nobody has asked for
    is_remote: bool = False  # it has only asked an exporter


def _library_loads(seen: Observation) -> bool:
    fault = seen.snapshot.fault
    return fault is None or fault.reason in _ANSWERS_OF_THE_LIBRARY or bool(seen.snapshot.gpus)


def _container_runtime(seen: Observation) -> Finding | None:
    if not seen.in_container:
        return Finding("container_runtime", Level.PASS, "not in a container")
    if _library_loads(seen) and CONTROL_DEVICE in seen.device_files:
        return Finding("container_runtime", Level.PASS, "this container was given the driver")
    return None


def _library(seen: Observation) -> Finding | None:
    return Finding("library", Level.PASS, "NVML loads") if _library_loads(seen) else None


def _device_files(seen: Observation) -> Finding | None:
    if CONTROL_DEVICE in seen.device_files:
        message = f"{CONTROL_DEVICE} and {len(seen.device_files) - 1} for GPUs"
        return Finding("device_files", Level.PASS, message)
    if seen.snapshot.fault is None:  # as in WSL 2
        return Finding("device_files", Level.PASS, f"NVML works without {CONTROL_DEVICE}")
    if not _library_loads(seen):
        return None  # they are made when NVML first starts
    fix = "Run nvidia-smi as root on the host, which makes it. Recreate a container after that."
    return Finding("device_files", Level.FAIL, f"there is no {CONTROL_DEVICE}", "absent", fix)


def _permissions(seen: Observation) -> Finding | None:
    if barred := [path for path, usable in seen.device_files.items() if not usable]:
        message = f"this user may not read and write {', '.join(barred)}"
        fix = _FIXES[DriverError.NO_PERMISSION]
        return Finding("permissions", Level.WARN, message, "no_permission", fix)
    if seen.device_files:
        return Finding("permissions", Level.PASS, "this user may use the device files")
    return None


def _driver(seen: Observation) -> Finding | None:
    if seen.snapshot.fault:
        return None
    version = seen.snapshot.driver_version
    return Finding("driver", Level.PASS, f"version {version}" if version else "it answers")


def _kernel_log(seen: Observation) -> Finding | None:
    if (up := seen.snapshot.sources.get("kernel_log")) is None:
        return None
    if up and (count := seen.snapshot.unparsed_xid_lines):
        message = f"{count} of its lines look like Xids, and are not understood"
        fix = "Run doctor with --debug to see them, and please report their form."
        return Finding("kernel_log", Level.WARN, message, "unparsed", fix)
    if up:
        return Finding("kernel_log", Level.PASS, "it was searched for Xids")
    fix = "Check the path in --kmsg. Reading /dev/kmsg needs the device, and usually CAP_SYSLOG."
    return Finding("kernel_log", Level.WARN, "it cannot be read", "unreadable", fix)


def _state(seen: Observation) -> Finding | None:
    if "state" not in seen.snapshot.sources:
        return None
    if seen.state_is_private:
        message = "this user may not read it, so only what can be read now is judged"
        return Finding("state", Level.PASS, message)
    if problem := seen.snapshot.state_problem:
        message = f"a remembered fault may be missing here: {problem}"
        fix = "Run doctor as a user who can read --state-dir, and see docs/state.md."
        return Finding("state", Level.WARN, message, "unreadable", fix)
    return Finding("state", Level.PASS, "what the exporter remembers was read")


def _engine(seen: Observation) -> Finding | None:
    """As a running exporter reports it."""
    if (up := seen.snapshot.sources.get("dcgm")) is None:
        return None
    if up:
        return Finding("dcgm", Level.PASS, "the host engine answers")
    message = "the host engine cannot be used; the exporter's log says why"
    return Finding("dcgm", Level.WARN, message, "unusable", ENGINE_FIX)


def _gpu_count(seen: Observation) -> Finding | None:
    counts = seen.snapshot.counts
    if "nvml" not in counts:
        return None
    layers = {"pci": "on the PCI bus", "nvml": "in NVML", "expected": "expected"}
    message = ", ".join(f"{counts[key]} {where}" for key, where in layers.items() if key in counts)
    if counts["nvml"]:  # a shortfall is told by the GPUs that are missing
        return Finding("gpu_count", Level.PASS, message)
    fix = "Check `lspci -k` and `dmesg`. In a container, check which GPUs it was given."
    return Finding("gpu_count", Level.FAIL, f"the driver has no GPU: {message}", "no_gpus", fix)


_CHECKS = {
    "container_runtime": _container_runtime,
    "library": _library,
    "device_files": _device_files,
    "permissions": _permissions,
    "driver": _driver,
    "kernel_log": _kernel_log,
    "state": _state,
    "dcgm": _engine,
    "gpu_count": _gpu_count,
}
_OF_THIS_MACHINE = ("container_runtime", "library", "device_files", "permissions")


def _fault(seen: Observation) -> Finding | None:
    if not seen.snapshot.fault:
        return None
    reason, detail, overdue = seen.snapshot.fault
    check, what = _FAULTS[reason]
    action, fix = for_driver(seen.snapshot)
    return Finding(
        check,
        Level.WARN if reason in (DriverError.RELEASED, DriverError.UNWATCHED) else Level.FAIL,
        f"{what}: {detail}" if detail else what,
        reason,
        _FIXES[reason] if action is Action.NONE else fix,
        Action.REBOOT_NODE if overdue else Action.NONE,
    )


def findings(seen: Observation) -> Iterator[Finding]:
    fault = _fault(seen)
    for name, check in _CHECKS.items():
        if fault and fault.check == name:
            yield fault
        elif not (seen.is_remote and name in _OF_THIS_MACHINE) and (finding := check(seen)):
            yield finding
