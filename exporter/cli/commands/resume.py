"""`resume`: have the running exporter read the GPUs again, and say whether they all pass."""

import time
from pathlib import Path

import click

from exporter.cli import asking, logs
from exporter.cli.types import Duration
from exporter.doctor import report
from exporter.doctor.report import Finding
from exporter.model.gpus import NOT_YET_KNOWN, DriverError, State
from exporter.model.snapshot import GpuSnapshot, Snapshot
from exporter.model.verdicts import Level

_WORD_SECONDS = 15.0


@click.command(
    "resume", params=[asking.STATE_DIR], short_help="End a release, and check every GPU."
)
@click.option(
    "--timeout", type=Duration(), default="7m", show_default=True, help="Fail after this."
)
@click.pass_context
def command(context: click.Context, state_dir: Path | None, timeout: float) -> None:
    """End a release, wait for fresh readings and for links that are training, and judge the GPUs.

    Exits with 0 only if every GPU passes, with 1 on warnings, and else with 2. It is the gate for a
    return to service, after a reboot too.
    """
    with asking.state_directory(state_dir, timeout) as directory:
        answers = asking.follow(directory, timeout)
        answered = next(answers)
        taken = {gpu.identity.key: gpu.readings for gpu in answered.snapshot.gpus}
        directory.release_file.unlink(missing_ok=True)
        awaited: str | None = "the exporter"
        next_word = time.monotonic() + _WORD_SECONDS
        for answered in answers:
            if not (awaited := _awaited(answered.snapshot, taken)):
                break
            if time.monotonic() >= next_word:
                next_word += _WORD_SECONDS
                click.echo(logs.one_line(f"Waiting for {awaited}"), err=True)

    # Lines that are not understood say nothing against a GPU, and never go away.
    findings = [each for each in answered.findings if each.reason != "unparsed"]
    if awaited:
        message = f"after {timeout:g} s it is still waiting for {awaited}"
        findings.append(Finding("resume", Level.FAIL, message, "timeout", "Run it again."))
    lines = report.table(findings, answered.snapshot.every_gpu, simulated=answered.simulated)
    click.echo("\n".join(map(logs.one_line, lines)))
    context.exit(int(report.worst(report.decisive(findings))))


def _awaited(snapshot: Snapshot, taken: dict[int | str, int]) -> str | None:
    """A driver that is down is waited for too, since it may be loading after a reboot."""
    if fault := snapshot.fault:
        if fault.reason is DriverError.RELEASED:
            return "the release to end, which the file named by --release-file also keeps up"
        return f"the driver ({fault.reason})"
    for gpu in snapshot.gpus:
        if not _is_fresh(gpu, taken.get(gpu.identity.key, 0)):
            return f"a reading of {gpu.identity}"
        if gpu.waiting:
            return f"the check {gpu.waiting[0]} on {gpu.identity}"
    return None if snapshot.ready else "the exporter to start"


def _is_fresh(gpu: GpuSnapshot, taken: int) -> bool:
    """A count that has fallen is that of a new exporter."""
    state = gpu.status.state
    return state not in NOT_YET_KNOWN and (state is not State.OK or gpu.readings not in (0, taken))
