"""Every target, by name."""

import pkgutil

from fuzz.target import Target

TARGETS = {
    "counters": "fuzz.counters:TARGET",
    "device-ids": "fuzz.devices:IDS",
    "device-list": "fuzz.devices:LIST",
    "cgroups": "fuzz.processes:TARGET",
    "kernel-log": "fuzz.kernel_log:TARGET",
    "flags": "fuzz.flags:TARGET",
    "durations": "fuzz.flags:DURATIONS",
    "config-file": "fuzz.config_file:TARGET",
}


def load(name: str) -> Target:
    """Only when it is wanted, since instrumenting all of the exporter takes seconds."""
    target: Target = pkgutil.resolve_name(TARGETS[name])
    return target
