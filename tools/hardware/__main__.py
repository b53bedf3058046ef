"""The command line. It decides which parts can run here, runs them, and writes the report."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from exporter.cli.logs import one_line
from exporter.simulator.node import locate
from exporter.util.errors import ConfigError
from tools.hardware import load, report, table
from tools.hardware.check import CheckResults, CheckSettings, HardwareCheck
from tools.hardware.smi import NvidiaSmi, signs_of_a_job

_NOT_RUN = "Not run: the comparison and the calls' times under load, the slowdown, and stalls."


@click.command(context_settings={"show_default": True, "help_option_names": ["-h", "--help"]})
@click.option(
    "--python",
    metavar="PATH",
    help="A Python with PyTorch and CUDA, for the load.  [default: python3, if it has]",
)
@click.option("--no-load", is_flag=True, help="Put no work on the GPUs.")
@click.option("--even-if-busy", is_flag=True, help="Add the load to a job that is already there.")
@click.option(
    "--report",
    "path",
    type=Path,
    default="build/hardware.md",
    metavar="FILE",
    help="Where the report goes.",
)
@click.option(
    "--pairs",
    type=click.IntRange(min=2),
    default=12,
    help="Pairs of periods for the slowdown, one without the exporter and one with it.",
)
@click.option("--period", type=click.FloatRange(0.1, 3600), default=5.0, help="Seconds in each.")
@click.option(
    "--interval",
    "interval_ms",
    type=click.IntRange(100, 30_000),
    default=1000,
    help="Milliseconds between readings.",
)
@click.option(
    "--readings",
    type=click.IntRange(min=1),
    default=10,
    help="Readings over which NVML's calls are timed.",
)
@click.option(
    "--simulate",
    metavar="NAME|FILE",
    help="Check a simulated node. For testing this tool, with a stand-in nvidia-smi.",
)
def command(
    *,
    python: str | None,
    no_load: bool,
    even_if_busy: bool,
    path: Path,
    simulate: str | None,
    **amounts: Any,
) -> int:
    """Check nvml-exporter against nvidia-smi on this machine's GPUs, and measure its cost."""
    node = str(locate(simulate)) if simulate else None
    smi = NvidiaSmi(table.PLACES)
    results = CheckResults(CheckSettings(None, node, **amounts), smi.gpus)
    if no_load:
        results.remarks.append(f"{_NOT_RUN} The reason: --no-load.")
    else:
        _choose_python(results, python)
    if signs := "; ".join(signs_of_a_job(smi.gpus, smi.compute_processes())):
        if results.settings.python and not even_if_busy:
            raise ConfigError(f"{signs}. Use --no-load, or --even-if-busy to slow that job down")
        results.remarks.append(f"Another job was there, so nothing was idle: {signs}.")
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    for remark in results.remarks:
        click.echo(one_line(remark), err=True)

    HardwareCheck(smi, results).run()
    with _writing(path):
        path.write_text(report.render(results), encoding="utf-8")
    for failure in results.failures:
        click.echo(one_line(failure), err=True)
    click.echo(f"{'SIMULATED. ' if node else ''}{report.headline(results)} The report is {path}")
    return int(bool(results.findings() or results.failures))


def _choose_python(results: CheckResults, named: str | None) -> None:
    python = named or "python3"
    try:
        results.torch = load.check(python)
    except ConfigError as error:
        if named:
            raise
        results.remarks.append(f"{_NOT_RUN} The reason: {error}. --python names another Python.")
    else:
        results.settings = results.settings._replace(python=python)


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConfigError(f"cannot write {str(path)!r}: {error.strerror}") from error


def main() -> int | str:
    try:
        status: int = command.main(prog_name="python -m tools.hardware", standalone_mode=False)
    except click.Abort:
        return 130
    except click.ClickException as error:
        return f"hardware: {one_line(error.format_message())}"
    except ConfigError as error:
        return f"hardware: {one_line(str(error))}"
    return status


if __name__ == "__main__":
    sys.exit(main())
