"""`config`: show, check or explain the exporter's settings, without starting it."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import click

from exporter.cli import layers, owners
from exporter.cli.flags import ServeFlags, is_idle_default, long_name, options, typed
from exporter.cli.layers import ENRICHMENT_FLAGS, Layers
from exporter.config import files
from exporter.fields.compat import Compat
from exporter.util.escapes import printable


def _show(merged: Layers) -> None:
    from exporter.config import yaml_writer

    flags = merged.flags
    values = {row.name: getattr(flags, row.name) for row in fields(flags)}
    said = {name: value for name, value in values.items() if not is_idle_default(name, value)}
    listed = None if flags.collectors or not merged.config else merged.config.fields
    if not listed:
        said["collectors"] = flags.collectors or files.DEFAULT
    if flags.kubernetes_enable_pod_labels and not flags.kubernetes_pod_label_allowlist_regex:
        said["kubernetes_pod_label_allowlist_regex"] = (".*",)
    modes = {
        source: "auto" if values[name] else "false" for source, name in ENRICHMENT_FLAGS.items()
    }
    text, held = yaml_writer.write(said, listed, modes | merged.enrichment)

    held |= {"config_file", "compat", *ENRICHMENT_FLAGS.values()}
    others = [name for name in merged.given | merged.from_file if name in said.keys() - held]
    if flags.compat != Compat.V4_9:
        others.insert(0, "compat")
    if others:
        click.echo("# The file cannot say these, so give them as well:")
    for name in others:
        click.echo(f"#   {long_name(name)}={printable(typed(name, values[name]))}")
    click.echo(text, nl=False)


def _explain(merged: Layers) -> None:
    rows = [("FLAG", "VALUE", "FROM"), *_explanations(merged)]
    width = max(len(flag) for flag, _, _ in rows)
    for flag, value, source in rows:
        click.echo(f"{flag:{width}}  {value:24}  {source}")


def _explanations(merged: Layers) -> Iterator[tuple[str, str, str]]:
    for row in sorted(fields(merged.flags), key=lambda row: row.name):
        value, source = getattr(merged.flags, row.name), merged.source(row.name)
        text = typed(row.name, value)
        if row.name == "collectors" and not value and merged.config and merged.config.fields:
            text, source = f"{len(merged.config.fields.counters)} fields", "file fields"
        if not row.metadata.get("hidden"):
            yield long_name(row.name), printable(text) or "-", source
        elif source != "default":
            yield long_name(row.name), printable(text), f"{source}; no effect"


def _validate(merged: Layers) -> None:
    from exporter.cli import serve, settings

    serve.rehearse(settings.resolve(merged))
    click.echo("The configuration is valid.")


_ACTIONS = {"show": _show, "validate": _validate, "explain": _explain}


@click.command("config", params=options(ServeFlags))
@click.argument("action", type=click.Choice(list(_ACTIONS)))
@click.pass_context
def command(context: click.Context, /, action: str, **_: Any) -> None:
    """Show, validate or explain the settings, without starting.

    It takes the exporter's flags and variables. `show` prints the settings as a version 2 YAML
    file, and `explain` says where each comes from. `validate` checks them as a start would, and
    exits with 1 if that would fail. None opens a GPU or a port.
    """
    merged = layers.merge(context)
    if merged.flags.nomad_address:
        owners.nomad_origin(merged.flags.nomad_address)  # refuses one with a password in it
    _ACTIONS[action](merged)
