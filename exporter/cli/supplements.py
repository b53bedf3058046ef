"""From flags to the sources of the fields that NVML lacks: the CPUs' files, and a host engine."""

import logging
import os
from typing import NamedTuple

from exporter.app import Output, Supplement
from exporter.cli.flags import ServeFlags
from exporter.cli.node import NodeAccess
from exporter.collect.cpus import CpuPoll
from exporter.collect.settings import Timing
from exporter.dcgm.address import Address
from exporter.fields.devices import DeviceSelection
from exporter.fields.plan import Plan
from exporter.model.sources import SWITCH_PARTS

log = logging.getLogger(__name__)


class Supplements(NamedTuple):
    """The sources, and what must run beside them for a simulated node's engine to be there."""

    sources: list[Supplement]
    stand_ins: list[Output]

    def warn_of_unread_rows(self, plan: Plan) -> None:
        has_engine = not all(isinstance(source, CpuPoll) for source in self.sources)
        if (rows := plan.rows_of(*SWITCH_PARTS)) and not has_engine:
            text = "Skipping %d row(s) about NVSwitches, such as %s: they need a host engine (-r)"
            log.warning(text, len(rows), rows[0].name)


def from_flags(flags: ServeFlags, access: NodeAccess) -> Supplements:
    limits = flags.collect_interval, flags.read_timeout, flags.init_timeout
    cpus = DeviceSelection.parse_parts(flags.cpu_devices, "-p")
    found = Supplements([CpuPoll(access.machine, cpus, Timing(*limits, flags.kill_after))], [])
    address = Address.parse(flags.remote_hostengine_info or "")
    if not address and access.live and access.live.node.engine:
        from exporter.simulator.engine import StandInEngine

        path = f"\0nvml-exporter-{os.getpid()}-simulated-engine"
        address, stand_in = Address(path), StandInEngine(access.live)
        found.stand_ins.append(lambda _: stand_in.run(path))
    if not address:
        return found
    from exporter.dcgm.engine import Engine  # It costs memory that others need not pay.
    from exporter.dcgm.watch import EngineSettings

    switches = DeviceSelection.parse_parts(flags.switch_devices, "-s")
    found.sources.append(Engine(EngineSettings(address, *limits), switches))
    return found
