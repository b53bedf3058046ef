"""From flags to the node that a command reads: this machine, or a simulated one."""

import logging
import os
import socket
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from exporter.cli.flags import DriverFlags, JudgeFlags, ServeFlags
from exporter.collect.loop import CollectLoop
from exporter.collect.settings import CollectSettings, Timing
from exporter.fields.devices import DeviceSelection
from exporter.fields.estimates import Estimates
from exporter.health.policy import Policy
from exporter.host.machine import Machine, ThisMachine
from exporter.model.sources import Source
from exporter.state import directory
from exporter.util.errors import ConfigError
from exporter.workers.pool import WorkerPool
from exporter.workers.protocol import LibraryChoice

if TYPE_CHECKING:
    from exporter.simulator.live_node import LiveNode
    from exporter.simulator.machine import SimulatedOwners

log = logging.getLogger(__name__)

_SYSFS, _PROCFS, _KERNEL_LOG = Path("/sys"), Path("/proc"), Path("/dev/kmsg")


@dataclass(frozen=True)
class NodeAccess:
    """How to reach a node: the library for its workers, its host, and any simulated workloads."""

    flags: DriverFlags
    library: LibraryChoice
    machine: Machine
    owners: "SimulatedOwners | None" = None
    policy: Policy = field(default_factory=Policy)
    live: "LiveNode | None" = None

    @property
    def is_barred_from_default_state(self) -> bool:
        is_default = isinstance(self.flags, JudgeFlags) and self.flags.state_dir is None
        return is_default and not os.access(directory.DEFAULT, os.R_OK | os.X_OK)

    def collecting(self, interval: float, always_read: tuple[Source, ...]) -> CollectLoop:
        if self.library.node:
            log.warning("Every value is simulated, from %s", self.library.node)
        settings = replace(
            _settings(self.flags, interval), also_read=always_read, policy=self.policy
        )
        return CollectLoop(WorkerPool("exporter.worker_main", self.library), self.machine, settings)


def _settings(flags: DriverFlags, interval: float) -> CollectSettings:
    timing = Timing(interval, flags.read_timeout, flags.init_timeout, flags.kill_after)
    devices = DeviceSelection()
    if isinstance(flags, ServeFlags):
        devices = DeviceSelection.parse(flags.devices)
        xids, clocks = flags.xid_count_window_size, flags.clock_events_count_window_size
        timing = replace(timing, xid_window=xids, clock_window=clocks)
    return CollectSettings(
        timing=timing,
        devices=devices,
        expected=flags.expect_gpus,
        estimates=estimates(flags) if isinstance(flags, ServeFlags) else Estimates(),
        trim=flags.trim_memory,
        release_file=flags.release_file,
        # This machine's Xids are no business of a simulated node.
        kernel_log=flags.kmsg or (None if flags.simulate else _KERNEL_LOG),
        kernel_log_required=flags.kmsg is not None,
        state_dir=state_dir(flags) if isinstance(flags, JudgeFlags) else None,
        writes_state=isinstance(flags, ServeFlags),
    )


def estimates(flags: ServeFlags) -> Estimates:
    engine_active, profiling = flags.estimate_engine_active, flags.estimate_profiling
    return Estimates.chosen(engine_active=engine_active, profiling=profiling)


def host_name() -> str:
    return os.environ.get("NODE_NAME") or socket.gethostname()


def state_dir(flags: JudgeFlags) -> Path | None:
    if flags.state_dir is None and flags.simulate is None and os.path.lexists(directory.DEFAULT):
        return directory.DEFAULT
    return None if flags.state_dir == directory.OFF else flags.state_dir


def _policy(flags: DriverFlags) -> Policy:
    if not (isinstance(flags, JudgeFlags) and flags.policy_file):
        return Policy()
    from exporter.config import policy_file  # yaml costs memory that others need not pay

    return policy_file.load(flags.policy_file)


def choose(flags: DriverFlags, *, transcribe: bool = False) -> NodeAccess:
    choice = LibraryChoice(transcribe=transcribe)
    procfs, policy = flags.procfs if isinstance(flags, JudgeFlags) else None, _policy(flags)
    if flags.simulate is None:
        library = os.path.abspath(flags.nvml_library) if flags.nvml_library else None
        machine = ThisMachine(flags.sysfs or _SYSFS, procfs or _PROCFS)
        return NodeAccess(flags, choice._replace(library=library), machine, policy=policy)
    if flags.nvml_library:
        raise ConfigError("--simulate and --nvml-library exclude each other")

    from exporter.simulator.live_node import LiveNode
    from exporter.simulator.machine import SimulatedMachine, SimulatedOwners

    live = LiveNode(flags.simulate, epoch=time.monotonic(), logs=True)
    choice = choice._replace(node=str(live.path), epoch=live.epoch)
    simulated = SimulatedMachine(live, flags.sysfs, procfs)
    return NodeAccess(flags, choice, simulated, SimulatedOwners(live), policy, live)
