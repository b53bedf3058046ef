"""From flags to the node that a command reads: this machine, or a simulated one."""

import logging
import os
import time
from collections.abc import Iterable
from dataclasses import dataclass

from exporter.cli.flags import DriverFlags
from exporter.collect.collector import Collector
from exporter.collect.timing import Timing
from exporter.errors import ConfigError
from exporter.fields.sources import Source
from exporter.host.machine import Machine, ThisMachine
from exporter.nvml.messages import Backend

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Target:
    flags: DriverFlags
    backend: Backend
    machine: Machine

    def collector(self, interval: float, sources: Iterable[Source]) -> Collector:
        if self.backend.node:
            log.warning("Every value is simulated, from %s", self.backend.node)
        flags = self.flags
        timing = Timing(interval, flags.read_timeout, flags.init_timeout, flags.kill_after)
        return Collector(self.backend, self.machine, timing, sources)


def choose(flags: DriverFlags, *, transcribe: bool = False) -> Target:
    if flags.simulate is None:
        library = os.path.abspath(flags.nvml_library) if flags.nvml_library else None
        return Target(flags, Backend(library, transcribe=transcribe), ThisMachine(flags.sysfs))
    if flags.nvml_library:
        raise ConfigError("--simulate and --nvml-library exclude each other")

    from exporter.simulator.machine import SimulatedMachine
    from exporter.simulator.scene import Scene

    scene = Scene(flags.simulate, epoch=time.monotonic())
    backend = Backend(None, str(scene.path), scene.epoch, transcribe)
    return Target(flags, backend, SimulatedMachine(scene))
