"""Look at a node once, through the exporter's own workers, so that no GPU can hang the command."""

import asyncio
import contextlib
from collections.abc import Iterable

from exporter.cli.node import Target
from exporter.collect.collector import Collector
from exporter.collect.snapshot import Snapshot
from exporter.fields.sources import Source

_INTERVAL = 1.0
_READINGS = 2  # rates need two samples, and `degraded` two failures


async def observe(target: Target, sources: Iterable[Source] = ()) -> Snapshot:
    collector = target.collector(_INTERVAL, sources)
    running = asyncio.create_task(collector.run())
    try:
        return await _settled(collector)
    finally:
        running.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await running


async def _settled(collector: Collector) -> Snapshot:
    """The first snapshot in which every GPU has been read often enough, or cannot be."""
    while True:
        snapshot = collector.snapshot()
        done = all(gpu.readings >= _READINGS or not gpu.answers for gpu in snapshot.gpus)
        if snapshot.ready and done:
            return snapshot
        await asyncio.sleep(0.05)
