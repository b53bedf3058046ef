"""From flags to the host engine: the one that `-r` names, or a simulated node's own."""

import os
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from exporter.cli.flags import ServeFlags
from exporter.cli.node import NodeAccess
from exporter.dcgm.address import Address
from exporter.dcgm.engine import Engine
from exporter.dcgm.watch import EngineSettings
from exporter.fields.devices import DeviceSelection


class EngineAccess(NamedTuple):
    """Where the engine is, and what must run for a stand-in to be there."""

    address: Address
    stand_in: Callable[[], Awaitable[None]] | None = None


def choose(named: str | None, access: NodeAccess) -> EngineAccess | None:
    if named:
        return EngineAccess(Address.parse(named))
    if not (access.live and access.live.node.engine):
        return None
    from exporter.simulator.engine import StandInEngine

    path = f"\0nvml-exporter-{os.getpid()}-simulated-engine"
    return EngineAccess(Address(path), partial(StandInEngine(access.live).run, path))


def client(flags: ServeFlags, address: Address) -> Engine:
    limits = flags.collect_interval, flags.read_timeout, flags.init_timeout
    switches = DeviceSelection.parse(flags.switch_devices or "f", "-s")
    return Engine(EngineSettings(address, *limits), switches)
