"""The `nvml-exporter` command. Each subcommand imports what it needs, and no more."""

import importlib
import pkgutil
import signal
import sys
from typing import Any, NoReturn

import click

from exporter import __version__
from exporter.cli import commands, logs
from exporter.cli.flags import ServeFlags, options
from exporter.errors import ConfigError


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        return command


@click.group(
    cls=_Commands,
    params=options(ServeFlags),
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, "-v", "--version", message="nvml-exporter version %(version)s")
@click.pass_context
def cli(context: click.Context, /, **values: Any) -> None:
    """Serve NVIDIA GPU metrics to Prometheus, straight from NVML."""
    if command := context.invoked_subcommand:
        # Or `--simulate x record` would record the real GPUs without a word.
        if any(map(_was_typed, values)):
            raise click.UsageError(f"Put flags after the command: nvml-exporter {command} FLAGS")
        return
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # until the event loop takes over
    from exporter.cli.serve import serve

    flags = ServeFlags(**values)
    logs.configure(flags.log_format, debug=flags.debug)
    context.exit(serve(flags))


def _was_typed(name: str) -> bool:
    return (
        click.get_current_context().get_parameter_source(name) is click.ParameterSource.COMMANDLINE
    )


def main() -> NoReturn:
    try:
        sys.exit(cli.main(prog_name="nvml-exporter", standalone_mode=False))
    except click.ClickException as error:
        _fail(error.format_message())
    except ConfigError as error:
        _fail(str(error))
    except click.Abort:
        sys.exit(128 + signal.SIGINT)


def _fail(message: str) -> NoReturn:
    sys.exit(f"nvml-exporter: {logs.one_line(message)}")
