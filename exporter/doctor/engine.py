"""Whether the DCGM host engine answers, and can profile the GPUs that NVML cannot."""

from exporter.dcgm import client
from exporter.dcgm.address import Address
from exporter.dcgm.engine import SOURCE, profiling_wants
from exporter.dcgm.wants import Presence, uuids_of
from exporter.dcgm.wire import EngineError
from exporter.doctor.node import ENGINE_FIX
from exporter.doctor.report import Finding
from exporter.model.snapshot import Snapshot
from exporter.model.verdicts import Level
from exporter.util.errors import ConfigError


async def ask(named: str, snapshot: Snapshot, seconds: float) -> Finding | None:
    """Nothing is watched, since that would take the GPUs' counters from a profiler."""
    try:
        if not (address := Address.parse(named)) or not (uuids := uuids_of(snapshot)):
            return None
        async with client.connect(address, seconds) as engine:
            wants = profiling_wants(snapshot).values() or [Presence(uuids)]
            layouts = [await want.find(engine) for want in wants]
    except ConfigError as error:
        return _trouble(str(error))
    except EngineError as error:
        return _trouble(f"the host engine at {address} cannot be used: {error}")
    if unknown := [device for layout in layouts for device in layout.unknown]:
        return _trouble(f"the host engine at {address} does not know {unknown[0]}")
    use = "answers"
    if offered := sum(len(group.subjects) for layout in layouts for group in layout.groups):
        use = f"offers to profile {offered} GPU(s) and MIG instance(s), which was not tried"
    return Finding(SOURCE, Level.PASS, f"host engine {engine.version_text} {use}")


def _trouble(message: str) -> Finding:
    return Finding(SOURCE, Level.WARN, message, "unusable", ENGINE_FIX)
