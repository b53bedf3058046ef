"""The command line and the environment. They are parsed, and nothing that they name is opened."""

import contextlib
import io
import math
import os
import re
from fractions import Fraction
from pathlib import Path
from typing import Any
from unittest import mock

import click

from exporter.cli import owners, serve, spelling
from exporter.cli.flags import ServeFlags, options, without_effect
from exporter.cli.root import cli
from exporter.util import durations
from tools.fuzz.targets import FuzzTarget, may_be_refused

_OPTIONS = options(ServeFlags)
_FLAG_OF = {str(option.envvar): option.opts[-1] for option in _OPTIONS}
_ROOT = click.Context(cli)
_COMMANDS = {name: cli.get_command(_ROOT, name) for name in cli.list_commands(_ROOT)}
_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}


def _parse(args: list[str], environment: dict[str, str]) -> dict[str, Any] | None:
    """Return the flags' values, or None for a mistake and for --help and --version."""
    with (
        mock.patch.object(os, "environ", environment),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.suppress(click.UsageError, click.exceptions.Exit),
    ):
        values = cli.make_context("nvml-exporter", args.copy()).params
        if args and (command := _COMMANDS.get(args[0])):
            own = spelling.respell_mixed(
                args[1:], command.get_params(click.Context(command, _ROOT))
            )
            command.make_context(args[0], own, _ROOT)
        with may_be_refused():
            flags = ServeFlags(**values)
            assert all([*without_effect(flags), *owners.kubernetes_warnings(flags)])
            owners.check_pod_labels(flags)
            serve.series_options(flags)
            owners.polled_schedulers(flags)
        return values
    return None


def check(data: bytes) -> None:
    """Split the input at NUL, which no word can hold. `VARIABLE=value` is the environment."""
    words = [word.partition("=") for word in os.fsdecode(data).split("\0")]
    environment = {name: value for name, _, value in words if name in _FLAG_OF}
    args = ["".join(word) for word in words if word[0] not in _FLAG_OF]
    for name, value in (_parse(args, environment) or {}).items():
        if isinstance(value, int | float):
            assert 0 <= value < math.inf, name
        assert value != Path() or b"." in data, f"an empty {name} became the working directory"
    if environment and not environment.get("NVML_EXPORTER_SIMULATE", "").startswith("-"):
        as_flags = [f"{_FLAG_OF[name]}={value}" for name, value in environment.items() if value]
        assert _parse([], environment) == _parse(as_flags, {}), "a variable is not its flag"


def check_duration(data: bytes) -> None:
    text, seconds = os.fsdecode(data), None
    with may_be_refused(ValueError):
        seconds = durations.seconds(text)
    if seconds is None:
        return
    terms = re.findall(r"([0-9.]{1,40})[0-9]*([a-z]+)", re.sub("[\u00b5\u03bc]", "u", text))
    exact = sum(Fraction(number) * _NANOSECONDS[unit] for number, unit in terms)
    assert math.isclose(seconds * 1e9, exact, abs_tol=1e-6)
    assert math.isfinite(seconds)


_LINES = [
    "-k -c 1000 -d g:0+i -a :9400 --no-hostname=false -f=a.csv -m a:b --simulate -rbmn",
    "--web-read-timeout soon --owner-hold 1m30s --expect-gpus all --max-concurrent-scrapes 4",
    "-kubernetes-pod-label-allowlist-regex (?i)^app.{1,3},[[:alpha:]] --kmsg log -- left over",
    "--nomad-address http://[::1]:4646 --container-labels --container-runtime-socket unix://a",
    "DCGM_EXPORTER_INTERVAL=100 DCGM_EXPORTER_DEBUG=t NVIDIA_RESOURCE_NAMES=a,b -c 200",
    "doctor -k --json",
    "compare a:1 --wait 1s b:2 -- -c",
    "--release-file= --kmsg= --sysfs= --procfs= --hpc-job-mapping-dir=",
    "-k true --web-config-file=a",
    "--debug record",
    "--compat 4.9 --kubernetes-enable-pod-labels config validate -k",
    "-k true --config-file a config show",
    "--help=1",
    "--version",
    "recrod",
]
TARGET = FuzzTarget(
    check,
    seeds=[line.replace(" ", "\0") for line in _LINES],
    words=[
        *(f"\0{name}=" for pair in _FLAG_OF.items() for name in pair),
        *(f"{name}\0" for name in _COMMANDS),
        *("true", "nan", "inf", "1e999", "-1", "1_0", "\u0663", "\x1f", "(?a)", "(?u)", "\0--\0"),
    ],
)
DURATIONS = FuzzTarget(
    check_duration,
    seeds=["0", "+1h2m3.5s", ".5ms", "1.us", "7\u00b5s", "999999999999999999ns", "-1s", "30"],
    words=[*_NANOSECONDS, "\u00b5s", "\u03bcs", "nan", "inf", "e9", "999999999", "\u0663"],
)
