"""`doctor`: say what is wrong with this node's GPUs, and what to do."""

import json
import os
import sys
from typing import Any

import click

from exporter.cli import asking, logs
from exporter.cli.flags import JudgeFlags, ServeFlags, options
from exporter.cli.types import SWITCH
from exporter.doctor import outcome, remote, report
from exporter.doctor.report import Finding
from exporter.health.node import Unknown, why_unknown
from exporter.model.snapshot import Snapshot
from exporter.util.errors import ConfigError

_NPD_LINE = 80  # node-problem-detector cuts a message there
_SOCKET = "pod_resources_kubelet_socket"
_NAMES = "nvidia_resource_names"
_ENGINE = "remote_hostengine_info"
_OPTIONS = [
    click.Option(
        ["--json", "as_json"], is_flag=True, help="Print JSON, with an inventory of the GPUs."
    ),
    click.Option(
        ["--exit-codes"],
        type=click.Choice(["nagios", "npd"]),
        default="nagios",
        show_default=True,
        help="With npd: 0 if well, 1 on a failure and 2 if unknown, and one short line.",
    ),
    *asking.OPTIONS,
    click.Option(
        ["-k", "--kubernetes"],
        envvar="DCGM_EXPORTER_KUBERNETES",
        show_envvar=True,
        help="Require the kubelet, which is otherwise asked only if its socket exists.",
        **SWITCH,
    ),
    *(option for option in options(ServeFlags) if option.name in (_SOCKET, _NAMES, _ENGINE)),
    *options(JudgeFlags),
]


@click.command("doctor", params=_OPTIONS, short_help="Check this node, and say what to fix.")
@click.pass_context
def command(
    context: click.Context, /, as_json: bool, exit_codes: str, where: str | None, **values: Any
) -> None:
    """Check the driver, every GPU and the kubelet, and say how to fix what is wrong.

    Needs no running exporter; with --from, it asks one and loads nothing. Exits with 0 if all is
    healthy, 1 on warnings and 2 on failures.
    """
    access = asking.take_flags(values)
    if where:
        _refuse_local_flags(context, values)
        snapshot, findings, simulated, unknown = _ask(asking.remote(where, access))
    else:
        snapshot, findings, simulated = _look(context, values)
        unknown = why_unknown(snapshot)

    status, line = outcome.conclude(findings, unknown)
    if as_json:
        _print(json.dumps(report.document(findings, snapshot, simulated=simulated), indent=2))
    elif exit_codes == "npd":
        _print(logs.one_line(line)[:_NPD_LINE])
    else:
        lines = report.table(findings, snapshot.every_gpu, simulated=simulated)
        _print("\n".join(map(logs.one_line, lines)))
    context.exit(int(status if exit_codes == "npd" else report.worst(findings)))


def _refuse_local_flags(context: click.Context, values: dict[str, Any]) -> None:
    for name in values:
        if context.get_parameter_source(name) is click.ParameterSource.COMMANDLINE:
            flag = f"--{name.replace('_', '-')}"
            raise ConfigError(f"{flag} has no effect with --from; give it to the exporter")


def _ask(exporter: remote.Remote) -> tuple[Snapshot, list[Finding], bool, Unknown | None]:
    try:
        answered = remote.ask(exporter)
    except remote.NoAnswerError as error:
        return Snapshot(None), [remote.no_answer(error)], False, None
    return answered.snapshot, answered.findings, answered.simulated, answered.unknown


def _look(context: click.Context, values: dict[str, Any]) -> tuple[Snapshot, list[Finding], bool]:
    from exporter.cli.examine import examine  # --from would wait for these imports in vain

    own = (_SOCKET, _NAMES, _ENGINE, "kubernetes")
    socket_path, names, engine, kubernetes = map(values.pop, own)
    flags = JudgeFlags(**values)
    simulated = flags.simulate is not None
    # This machine's kubelet is no business of a simulated node, unless it is asked for.
    named = context.get_parameter_source(_SOCKET) is not click.ParameterSource.DEFAULT
    asked = kubernetes or ((named or not simulated) and os.path.lexists(socket_path))
    seen = examine(flags, socket_path if asked else None, names, engine, kubernetes=kubernetes)
    return *seen, simulated


def _print(text: str) -> None:
    try:
        with sys.stdout or open(os.devnull, "w") as output:
            print(text, file=output)
    except OSError as error:  # click would take a broken pipe for status 1
        raise ConfigError(f"cannot write the report: {error.strerror}") from error
