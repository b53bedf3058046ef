"""Run the job in the user's Python, and measure its speed."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from exporter.util.errors import ConfigError
from tools.harness import processes

_JOB = str(Path(__file__).with_name("job.py"))
_TIMEOUT_SECONDS = 300.0  # A first import of PyTorch from a network file system is slow.
_STEP = re.compile(r"^step ([\d.]+)\n", re.MULTILINE)


def check(python: str) -> str:
    """Check that this Python can run the job, and return PyTorch's name and version."""
    try:
        result = processes.run([python, _JOB, "check"], _TIMEOUT_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ConfigError(f"cannot run {python}: {processes.explain(error)}") from error
    if result.returncode:
        raise ConfigError(f"{python} cannot run the load: {processes.last_line(result.stderr)}")
    return processes.last_line(result.stdout)


def now() -> float:
    return time.clock_gettime(time.CLOCK_MONOTONIC)


class GpuLoad:
    """The running job, and the file in which it notes the end of each step."""

    def __init__(self, process: "subprocess.Popen[str]", output: Path) -> None:
        self._process, self._output = process, output

    def steps(self) -> list[float]:
        """Return when each step ended. It is an error if the job has exited."""
        text = self._output.read_text(errors="replace")
        if self._process.poll() is not None:
            raise ConfigError(f"the load ended: {processes.last_line(_STEP.sub('', text))}")
        return list(map(float, _STEP.findall(text)))

    def move_on(self) -> None:
        """Return once it has finished a step of its next kind of work."""
        self._process.send_signal(signal.SIGUSR1)
        enough = len(self.steps()) + 2
        processes.wait_for(lambda: self.steps()[enough:], what="the load's next kind of work")

    def speed(self, began: float, ended: float) -> float:
        """Return the steps a second, counting whole steps only."""
        within = [moment for moment in self.steps() if began <= moment <= ended]
        if len(within) < 2:
            raise ConfigError("the load finished no step within a period; raise --period")
        return (len(within) - 1) / (within[-1] - within[0])


@contextlib.contextmanager
def running(python: str) -> Iterator[GpuLoad]:
    """Run the job during the block, which begins after its first step.

    The job writes to a file, because a full pipe would stop it.
    """
    env = {"SLURM_JOB_ID": "1", **os.environ}  # This gives it an owner on any machine.
    with (
        tempfile.NamedTemporaryFile() as output,
        processes.started(
            [python, _JOB], env=env, stdout=output, stderr=subprocess.STDOUT
        ) as process,
    ):
        load = GpuLoad(process, Path(output.name))
        processes.wait_for(load.steps, seconds=_TIMEOUT_SECONDS, what="the load's first step")
        yield load
