"""Run the targets one after another, and say how each did."""

import os
import re
import subprocess
import sys
from pathlib import Path

import click

from tools.fuzz.targets import TARGETS, as_bytes, load

_WORK = Path("build/fuzz")
_LIMITS = ("-max_len=1024", "-timeout=120")  # The engine makes and times the long inputs.


def _prepare(name: str) -> Path:
    """Write the seeds and words. The corpus is kept, so each run goes on from the last."""
    target, directory = load(name), _WORK / name
    (directory / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.seeds):
        (directory / f"corpus/seed-{number}").write_bytes(as_bytes(seed))
    escaped = ("".join(f"\\x{byte:02x}" for byte in as_bytes(word)) for word in target.words)
    (directory / "words").write_text("".join(f'"{word}"\n' for word in escaped))
    return directory


def _fuzz(name: str, seconds: int) -> bool:
    directory, before = _prepare(name), os.times()
    engine = [sys.executable, "-m", "tools.fuzz.engine", name]
    files = [f"{directory}/corpus", f"-dict={directory}/words", f"-artifact_prefix={directory}/"]
    with (log := directory / "log").open("w") as output:
        status = subprocess.call(
            [*engine, *files, *_LIMITS, f"-max_total_time={seconds}"], stdout=output, stderr=output
        )
    text, after = log.read_text(errors="replace"), os.times()
    done = re.search(r"^#(\d+)\s+DONE\s+cov: (\d+)", text, re.MULTILINE)
    if status or not done:
        click.echo("\n".join(line[:300] for line in text.splitlines()[-40:]))
        saved = re.search(r"Test unit written to (\S+)", text)
        again = f"; to repeat it: {' '.join(engine)} {saved[1]}" if saved else ""
        click.echo(f"{name}: FAILED, see {log}{again}")
        return False
    cpu = sum(after[2:4]) - sum(before[2:4])
    click.echo(f"{name}: {int(done[1]):,} inputs, {done[2]} branches, {cpu:.0f} s of CPU")
    return True


@click.command()
@click.argument("targets", nargs=-1, type=click.Choice(list(TARGETS)))
@click.option("--seconds", type=click.IntRange(min=1), default=180, help="For each target.")
def main(targets: tuple[str, ...], seconds: int) -> None:
    """Fuzz these targets, or all of them. Exits with 1 if any finds a fault."""
    passed = [_fuzz(name, seconds) for name in targets or TARGETS]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
