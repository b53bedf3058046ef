"""`record`: save what this node's GPUs answer, as a file for `--simulate`."""

import asyncio
import contextlib
import sys
from pathlib import Path
from typing import Any

import click

from exporter.cli import logs, node
from exporter.cli.flags import DriverFlags, options
from exporter.collect.collector import Collector
from exporter.collect.snapshot import Snapshot
from exporter.errors import ConfigError
from exporter.fields.catalog import FIELDS
from exporter.simulator.recording import node_file

_INTERVAL = 1.0
_READINGS = 2  # rates need two samples, and `degraded` two failures


@click.command("record", params=options(DriverFlags))
@click.argument("output", required=False, type=click.Path(path_type=Path, readable=False))
def command(output: Path | None, **values: Any) -> None:
    """Save this node's answers as a file for --simulate.

    Serials and UUIDs are masked. Without OUTPUT, the file goes to standard output.
    """
    flags = DriverFlags(**values)
    logs.configure(flags.log_format, debug=flags.debug)
    target = node.choose(flags, transcribe=True)
    if output and output.is_file():
        raise ConfigError(f"{str(output)!r} already exists")
    text = node_file(asyncio.run(_observe(target)), target.machine)
    if output is None:
        sys.stdout.write(text)
        return
    try:
        output.write_text(text, encoding="utf-8")
    except OSError as error:
        raise ConfigError(f"cannot write {str(output)!r}: {error.strerror}") from error


async def _observe(target: node.Target) -> Snapshot:
    """Through the exporter's own workers, so that a sick GPU is recorded rather than fatal."""
    collector = target.collector(_INTERVAL, (field.source for field in FIELDS))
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
