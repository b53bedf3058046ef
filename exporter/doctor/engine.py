"""Whether the DCGM host engine answers, and can profile the GPUs that NVML cannot."""

from exporter.dcgm import client
from exporter.dcgm.address import Address
from exporter.dcgm.engine import SOURCE, profiling_wants
from exporter.dcgm.wire import EngineError
from exporter.doctor.node import ENGINE_FIX
from exporter.doctor.report import Finding
from exporter.model.snapshot import Snapshot
from exporter.model.verdicts import Level


async def ask(address: Address, snapshot: Snapshot, seconds: float) -> Finding:
    """Nothing is watched, since that would take the GPUs' counters from a profiler."""
    try:
        async with client.connect(address, seconds) as engine:
            layouts = [await want.find(engine) for want in profiling_wants(snapshot).values()]
    except EngineError as error:
        return _trouble(f"the host engine at {address} cannot be used: {error}")
    if unknown := [device for layout in layouts for device in layout.unknown]:
        return _trouble(f"the host engine at {address} does not know {unknown[0]}")
    served = sum(len(group.subjects) for each in layouts for group in each.groups if group.fields)
    use = f"offers to profile {served} GPU(s) and MIG instance(s)" if layouts else "answers"
    return Finding(SOURCE, Level.PASS, f"host engine {engine.version_text} {use}")


def _trouble(message: str) -> Finding:
    return Finding(SOURCE, Level.WARN, message, "unusable", ENGINE_FIX)
