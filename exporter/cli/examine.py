"""Doctor's own look at this node, its kubelet and its host engine."""

import asyncio

from exporter.cli import node
from exporter.cli.flags import JudgeFlags
from exporter.cli.observe import be_quiet, observe
from exporter.doctor import engine, gpus, kubelet
from exporter.doctor import node as layers
from exporter.doctor.node import Observation
from exporter.doctor.report import Finding
from exporter.model.snapshot import Snapshot
from exporter.model.sources import ENGINE_ACTIVE


def examine(
    flags: JudgeFlags,
    socket_path: str | None,
    names: tuple[str, ...],
    host_engine: str | None,
    *,
    kubernetes: bool,
) -> tuple[Snapshot, list[Finding]]:
    async def look(access: node.NodeAccess) -> tuple[Snapshot, list[Finding]]:
        reply = asyncio.create_task(kubelet.ask(socket_path, names)) if socket_path else None
        snapshot = await observe(access, [ENGINE_ACTIVE] if host_engine else ())
        # Only now, since starting NVML is what makes the device files on many hosts.
        machine, private = access.machine, access.is_barred_from_default_state
        seen = Observation(snapshot, machine.in_container(), machine.device_files(), private)
        findings = [*layers.findings(seen), *gpus.findings(snapshot)]
        if host_engine and (found := await engine.ask(host_engine, snapshot, flags.read_timeout)):
            findings.append(found)
        if reply:
            findings += kubelet.findings(await reply, snapshot, required=kubernetes)
        return snapshot, findings

    be_quiet(flags)
    return asyncio.run(look(node.choose(flags)))
