"""`record`: save what this node's GPUs answer, as a file for `--simulate`."""

import asyncio
import sys
from pathlib import Path
from typing import Any

import click

from exporter.cli import logs, node
from exporter.cli.flags import DriverFlags, options
from exporter.cli.observe import keep_output_from_workers, observe
from exporter.fields.catalog import OF_GPUS
from exporter.simulator.recording import node_file
from exporter.util.errors import ConfigError


@click.command("record", params=options(DriverFlags))
@click.argument("output", required=False, type=click.Path(path_type=Path, readable=False))
def command(output: Path | None, **values: Any) -> None:
    """Save this node's answers as a file for --simulate.

    Serials and UUIDs are masked. Without OUTPUT, the file goes to standard output.
    """
    flags = DriverFlags(**values)
    output = None if str(output) in ("-", "/dev/stdout") else output
    keep_output_from_workers(debug=flags.debug)
    logs.configure(flags.log_format, debug=flags.debug)
    access = node.choose(flags, transcribe=True)
    if output and output.is_file():
        raise ConfigError(f"{str(output)!r} already exists")
    text = node_file(
        asyncio.run(observe(access, (field.source for field in OF_GPUS))), access.machine
    )
    if output is None:
        sys.stdout.write(text)
        return
    try:
        output.write_text(text, encoding="utf-8")
    except OSError as error:
        raise ConfigError(f"cannot write {str(output)!r}: {error.strerror}") from error
