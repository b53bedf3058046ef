"""`report`: the evidence that a vendor asks for."""

import asyncio
import json
import time
from typing import Any

import click

from exporter.cli import asking, logs, node
from exporter.cli.flags import JudgeFlags, options
from exporter.cli.observe import be_quiet, remember
from exporter.doctor import vendor_report
from exporter.state.memory import NodeMemory
from exporter.util.errors import ConfigError

_JSON = click.Option(["--json", "as_json"], is_flag=True, help="Print JSON.")


@click.command(
    "report", params=[_JSON, *options(JudgeFlags)], short_help="Write up a GPU for its vendor."
)
@click.argument("gpu", required=False)
def command(gpu: str | None, as_json: bool, **values: Any) -> None:
    """Print the serial, versions, memory errors, Xids, repairs and jobs hit of GPU, or of all.

    GPU is a number, a UUID or a PCI address. It all comes from the state directory, so a dead GPU
    or a hung driver is no obstacle. Where nothing has been saved, it takes one look at the GPUs.
    """
    flags = JudgeFlags(**values)
    be_quiet(flags)
    access, saved = node.choose(flags), _saved(flags)
    memory = saved or asyncio.run(remember(access))
    if not memory.cards:
        raise ConfigError("no GPU is known; `nvml-exporter doctor` says why")
    report = vendor_report.document(
        memory,
        asking.find(memory, gpu) if gpu else None,
        access.policy,
        host=node.host_name(),
        time=time.time(),
        source="memory" if saved else "one look",
        simulated=flags.simulate is not None or (None if saved else False),  # Memory does not say.
    )
    lines = map(logs.one_line, vendor_report.text(report))
    click.echo(json.dumps(report, indent=2) if as_json else "\n".join(lines))


def _saved(flags: JudgeFlags) -> NodeMemory | None:
    if not (path := node.state_dir(flags)):
        return None
    with asking.state_directory(path) as directory:
        return directory.read()
