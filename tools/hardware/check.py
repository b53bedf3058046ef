"""Run each part of the check in turn. If one fails, that is noted and the others still run."""

import contextlib
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from exporter.fields.plan import shipped
from exporter.util.errors import ConfigError
from tools.hardware import agreement, calls, load, slowdown, stalls
from tools.hardware.agreement import Comparison
from tools.hardware.exporter import (
    EVERY_FIELD,
    MemoryUse,
    fields_of,
    memory_use,
    next_page,
    running,
)
from tools.hardware.smi import DeviceKey, NvidiaSmi, SmiSample
from tools.harness import HarnessError
from tools.harness.exporter import ExporterProcess

TRIES = 3
IDLE, LOADED = "idle", "under load"


class CheckSettings(NamedTuple):
    """The command line's choices."""

    python: str | None  # This runs the load. With None there is no load.
    node: str | None  # This is a simulated node's file, or None for the real GPUs.
    interval_ms: int
    readings: int
    pairs: int
    period: float


class Phase(NamedTuple):
    """One comparison's conditions: idle or under load, and with or without --trim-memory."""

    state: str
    trimmed: bool

    def __str__(self) -> str:
        return f"{self.state}, with --trim-memory" if self.trimmed else self.state


@dataclass
class CheckResults:
    """Everything that the report shows. Each part of the check adds to it."""

    settings: CheckSettings
    gpus: SmiSample
    torch: str = ""
    remarks: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    comparisons: dict[Phase, Comparison] = field(default_factory=dict)
    memory: dict[bool, MemoryUse] = field(default_factory=dict)  # The key is `trimmed`.
    trimming: list[str] = field(default_factory=list)  # These are the exporter's log lines.
    timings: dict[str, dict[str, calls.CallTiming]] = field(
        default_factory=dict
    )  # The key is the state.
    slowdown: "slowdown.Slowdown | None" = None
    work: list[stalls.WorkSeen] = field(default_factory=list)

    def findings(self, *, trimmed: bool | None = None) -> set[tuple[DeviceKey, str]]:
        """Return each wrong field of each device once, in however many phases it is wrong."""
        return {
            key
            for phase, comparison in self.comparisons.items()
            for key, outcome in comparison.items()
            if outcome.is_finding and trimmed in (None, phase.trimmed)
        }


class HardwareCheck:
    """One run of the check. It starts each part's processes, and fills in the results."""

    def __init__(self, smi: NvidiaSmi, results: CheckResults) -> None:
        self._smi, self._results, self._settings = smi, results, results.settings

    def run(self) -> None:
        self._check_in(IDLE)
        if python := self._settings.python:
            with self._part("Running the load"), load.running(python) as job:
                time.sleep(2 * self._settings.period)  # Clocks and temperature settle.
                self._check_in(LOADED)
                job.steps()  # This raises if the load has ended meanwhile.
                with self._part("Measuring the slowdown"):
                    self._results.slowdown = slowdown.measure(
                        job, self._serve_defaults, self._settings.pairs, self._settings.period
                    )
                with self._part("Telling a spinning kernel from work"):
                    self._tell_work_from_spinning(job)

    def _tell_work_from_spinning(self, job: load.GpuLoad) -> None:
        with running(stalls.COUNTERS, [*self._flags(), "--workloads"]) as exporter:
            self._results.work = stalls.measure(job, exporter)
        if wrong := [f"{w.kind} on GPU {w.gpu}" for w in self._results.work if w.is_finding]:
            raise ConfigError(f"judged wrongly: {', '.join(wrong)}")

    @contextlib.contextmanager
    def _part(self, title: str) -> Iterator[None]:
        print(title, file=sys.stderr)
        try:
            yield
        except (ConfigError, HarnessError) as error:
            self._results.failures.append(f"{title}: {error}")

    def _check_in(self, state: str) -> None:
        for phase in (Phase(state, trimmed=False), Phase(state, trimmed=True)):
            flags = [*self._flags(), "-d", "g+i", *(["--trim-memory"] if phase.trimmed else [])]
            with (
                self._part(f"Comparing with nvidia-smi, {phase}"),
                running(EVERY_FIELD, flags) as exporter,
            ):
                self._results.comparisons[phase] = self._compare(exporter)
                if state == IDLE:
                    self._measure_memory(exporter, trimmed=phase.trimmed)
        with self._part(f"Timing NVML's calls, {state}"):
            self._results.timings[state] = calls.measure(
                [said["pci.bus_id"] for said in self._smi.gpus.values()],
                self._settings.readings,
                self._settings.interval_ms / 1000,
                self._settings.node,
            )

    def _compare(self, exporter: ExporterProcess) -> Comparison:
        best: Comparison = {}
        after = self._smi.sample()
        for _ in range(TRIES):
            before, page, after = after, next_page(exporter), self._smi.sample()
            latest = agreement.compare(before, fields_of(page), after)
            best = agreement.best_of(best, latest) if best else latest
            if not any(outcome.is_finding for outcome in best.values()):
                break
        return best

    def _measure_memory(self, exporter: ExporterProcess, *, trimmed: bool) -> None:
        with self._part(f"Measuring memory, {'with' if trimmed else 'without'} --trim-memory"):
            self._results.trimming += exporter.logged(r"INFO (--trim-memory .*)")
            self._results.memory[trimmed] = memory_use(exporter)

    def _serve_defaults(self) -> contextlib.AbstractContextManager[ExporterProcess]:
        return running(shipped("default-counters.csv").read_text(), self._flags())

    def _flags(self) -> list[str]:
        node = [f"--simulate={self._settings.node}"] if self._settings.node else []
        return ["-c", str(self._settings.interval_ms), *node]
