"""The `nvml-exporter` command. Each subcommand imports what it needs, and no more."""

import difflib
import importlib
import pkgutil
import re
import shlex
import signal
import sys
import traceback
from pathlib import Path
from typing import Any, NoReturn

import click

from exporter import __version__
from exporter.cli import commands, logs, spelling
from exporter.cli.flags import ServeFlags, options
from exporter.cli.types import ignored_config_files, remarks
from exporter.util import lean, signals
from exporter.util.errors import ConfigError

_ALIAS = "dcgm-exporter"
_ERROR_STATUS = {"doctor": 2, "resume": 2, "slurm-health": 2}  # where 1 means something milder
_CONFIG_ACTIONS = ("show", "validate", "explain")
_CONFIG_FILE = re.compile(r"\0--?config-file[=\0]([^\0]+)")  # in words that are joined by NUL


class _Commands(click.Group):
    """Loads a subcommand only when it is asked for, and reads flags as Go does."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = importlib.import_module(f"{commands.__name__}.{cmd_name.replace('-', '_')}")
        command: click.Command = module.command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        flags, rest = spelling.respell(args, self.get_params(ctx))
        typed = args[: len(args) - len(rest)]
        if rest[:1] == ["--"]:
            del rest[0]
        if rest[:1] == ["config"]:  # it takes the exporter's own flags, so they may come first
            flags, rest = [], ["config", *typed, *rest[1:]]
        if rest and not flags and (command := self.get_command(ctx, rest[0])):
            own = spelling.respell_mixed(rest[1:], command.get_params(click.Context(command, ctx)))
            return super().parse_args(ctx, [rest[0], *own])
        remaining = super().parse_args(ctx, flags.copy())  # click empties the list
        if rest:
            self._leave_over(ctx, rest, after_flags=bool(flags))
        return remaining

    def _leave_over(self, ctx: click.Context, words: list[str], *, after_flags: bool) -> None:
        """dcgm-exporter ignores them. So do we, unless that would be to do the wrong thing."""
        first, names = words[0], self.list_commands(ctx)
        if first in names:  # or `--simulate x record` would record the real GPUs without a word
            ctx.fail(f"Put flags after the command: nvml-exporter {first} FLAGS")
        if not after_flags or difflib.get_close_matches(first, names, cutoff=0.7):
            ctx.fail(f"No such command {first!r}. The commands are: {', '.join(names)}.")
        why = f"flags end at the word {first!r} (a switch takes a value only after '=')"
        if action := next((word for word in words if word in _CONFIG_ACTIONS), None):
            ctx.fail(f"Put the command first: nvml-exporter config {action} FLAGS")
        if any(word.lstrip("-").startswith("web-config-file") for word in words):
            ctx.fail(f"--web-config-file would be ignored, because {why}.")
        ignored_config_files(ctx).extend(map(Path, _CONFIG_FILE.findall("\0".join(words))))
        remarks(ctx).append(f"Ignoring {shlex.join(words)}: {why}")


def _print_version(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        ours = f"nvml-exporter version {__version__}"
        aliased = ctx.info_name == _ALIAS
        click.echo(f"DCGM Exporter version {__version__} (nvml-exporter)" if aliased else ours)
        ctx.exit()


@click.group(
    cls=_Commands,
    params=options(ServeFlags),
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="The other flags of dcgm-exporter are accepted, and log that they have no effect.",
)
@click.option(
    "-v",
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_version,
    help="Show the version and exit.",
)
@click.pass_context
def cli(context: click.Context, /, **_: Any) -> None:
    """Serve NVIDIA GPU metrics to Prometheus, straight from NVML."""
    if context.invoked_subcommand:
        signal.signal(signal.SIGHUP, context.obj or signal.SIG_DFL)  # only the server reloads
        return
    signals.exit_on_stop()
    with lean.without_root_certificates():
        import aiohttp  # noqa: F401
    from exporter.cli import layers, settings
    from exporter.cli.serve import serve

    context.exit(serve(settings.resolve(layers.merge(context))))


def run(on_hangup: object) -> NoReturn:
    """`on_hangup` is what SIGHUP did before `main` had it ignored."""
    name = _ALIAS if Path(sys.argv[0]).name == _ALIAS else "nvml-exporter"
    try:
        sys.exit(cli.main(prog_name=name, standalone_mode=False, obj=on_hangup))
    except click.ClickException as error:
        _fail(error.format_message())
    except ConfigError as error:
        _fail(str(error))
    except click.Abort:
        sys.exit(128 + signal.SIGINT)
    except Exception:
        traceback.print_exc()
        sys.exit(_error_status())


def _fail(message: str) -> NoReturn:
    click.echo(f"nvml-exporter: {logs.one_line(message)}", err=True)
    sys.exit(_error_status())


def _error_status() -> int:
    """From the raw words, since the error may be that they cannot be parsed."""
    names = cli.list_commands(click.Context(cli))
    return _ERROR_STATUS.get(next((word for word in sys.argv[1:] if word in names), ""), 1)
