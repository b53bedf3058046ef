"""`make hardware`, over the simulator, with stand-ins for nvidia-smi and PyTorch."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from exporter.util.errors import ConfigError
from tests.harness import ROOT, Node, assert_one_line_error, environment
from tools.hardware import calls

STAND_INS = Path(__file__).with_name("stand_ins")
BUS_ID = "00000000:1A:00.0"  # of the first GPU
QUICKLY = ("--interval", 200, "--readings", 2, "--pairs", 2, "--period", 0.2)

H100 = {
    "UUID": "GPU-aaaaaaaa-1111-2222-3333-444444444444",
    "Serial": "1650000000123",
    "ComputeMode": 3,
    "PcieReplayCounter": 9,
    "FI_DEV_PERF_POLICY_POWER": 6_718_968_320,
    "FI_DEV_ECC_SBE_VOL_TOTAL": 3,
    "FI_DEV_ECC_SBE_AGG_TOTAL": 17,
    "FI_DEV_NVLINK_LINK_COUNT": 3,
    "NvLinkErrorCounter(2, NVLINK_ERROR_DL_REPLAY)": 5,
}
GEFORCE = {"UUID": "GPU-bbbbbbbb-1111-2222-3333-444444444444", "FanSpeed": 38}
SPLIT = {
    "UUID": "GPU-cccccccc-1111-2222-3333-444444444444",
    "Name": "NVIDIA H100 80GB HBM3",
    "CudaComputeCapability": [9, 0],
    "PerformanceState": 0,
}
INSTANCES = [
    {"instance": 3, "slices": 2, "memory_mib": 20096},
    {"instance": 9, "slices": 1, "memory_mib": 9984},
]


class Bench:
    """An idle node, and a PATH that holds nothing but what a test puts there."""

    def __init__(self, directory):
        self._directory, self._report = directory, directory / "report.md"
        self.node = Node(directory / "node.toml", gpus=3, load=0.0)
        self.node.change(answers={"SystemGetCudaDriverVersion": 13010})
        self.node.change_gpu(0, card="rtx4080", answers=GEFORCE)
        self.node.change_gpu(1, answers=H100)
        self.node.change_gpu(2, card=None, answers=SPLIT, mig=INSTANCES)

    def install(self, name, script):
        (self._directory / name).write_text(f"#!/bin/sh\n{script}\n")
        (self._directory / name).chmod(0o755)

    def with_nvidia_smi(self):
        self.install("nvidia-smi", f'exec "{sys.executable}" -IS "{STAND_INS}/nvidia_smi.py" "$@"')

    def with_python(self, *, torch):
        path = STAND_INS if torch else ""
        self.install("python3", f'PYTHONPATH="{path}" exec "{sys.executable}" -S "$@"')

    def check(self, *args):
        flags = ("--simulate", self.node, "--report", self._report, *QUICKLY, *args)
        # The last would stop the exporter from starting, were it passed on.
        env = {
            "PATH": self._directory,
            "STAND_IN_NODE": self.node,
            "DCGM_EXPORTER_CONFIG_FILE": "?",
        }
        return subprocess.run(
            [sys.executable, "-m", "tools.hardware", *map(str, flags)],
            env=environment(env),
            cwd=ROOT,
            capture_output=True,
            text=True,
        )

    @property
    def report(self):
        return self._report.read_text()

    def section(self, title):
        return self.report.partition(f"## {title}\n")[2].partition("\n## ")[0]


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def test_a_healthy_node_passes_every_part(bench):
    bench.with_nvidia_smi()
    bench.with_python(torch=True)
    bench.node.change_gpu(1, held_by=[{"scheduler": "slurm", "workload": "1"}])
    result = bench.check()
    assert result.returncode == 0, result.stderr + bench.section("Findings")
    assert result.stdout.startswith("SIMULATED. Every field that was compared agrees")
    assert bench.report.startswith("**SIMULATED.")
    assert not re.search("1111-2222|1650000000123|cannot read|Not run", bench.report)

    values = bench.section("Every field")
    for row in (
        "DCGM_FI_DEV_POWER_USAGE | 69.85 | 69.85 | 631.95 | 631.95",
        "DCGM_FI_DEV_POWER_USAGE | 26.2 | 26.2 | 84.24 | 84.24",
        "DCGM_FI_DEV_SM_CLOCK_HERTZ | 345000000 | 345000000 | 1980000000 | 1980000000",
        "DCGM_FI_DEV_POWER_VIOLATION | 6718968320 | 6718968000",
        "DCGM_FI_PROF_PIPE_TENSOR_ACTIVE | 0 | 0 | 0.7125 | 0.71",
        "DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_L2 | 5 | 5",
        "DCGM_FI_DEV_SERIAL | (masked) | (masked)",
        "DCGM_FI_DEV_FB_TOTAL | 9984 | 9984",
    ):
        assert f"| {row} |" in values
    assert re.search(r"Not compared \(no counterpart\):.* DEV_TOTAL_ENERGY_CONSUMPTION,", values)
    assert bench.section("Against nvidia-smi").count("with --trim-memory") == 2

    memory = bench.section("Memory")
    assert re.search(r"\| `--trim-memory` \| \d", memory)
    assert "does nothing: the library is simulated" in memory
    assert "the values agree. Nothing was trimmed" in memory
    # Two readings of three GPUs, idle and again under load.
    timings = bench.section("Time of each NVML call")
    assert re.search(r"\| nvmlDeviceGetPerformanceState( \| 6 \| [\d.]+ \| [\d.]+){2} \|", timings)
    assert "95% confidence interval" in bench.section("Slowdown of a GPU job")
    work = bench.section("What counts as stalled")
    assert "| tensor work | 1 | 1 | 0.11 | 0.965 | 0.7125 | 0.105 | 631.95 | 0% |" in work
    assert re.search(r"\| a spinning kernel \| 1 \| 1 \| 0 \|.*\| 100% \|", work)


def test_a_wrong_unit_and_an_absent_field_are_found_even_without_pytorch(bench):
    bench.with_nvidia_smi()
    bench.with_python(torch=False)
    in_watts = {"PowerUsage": 26, "FanSpeed": {"error": "NOT_SUPPORTED"}}
    bench.node.change(gpus=[{"card": "rtx4080", "bus_id": BUS_ID, "answers": GEFORCE | in_watts}])
    result = bench.check()
    assert result.returncode == 1
    assert "Findings against nvidia-smi: 3." in result.stdout, result.stderr
    findings = bench.section("Findings")
    assert "| 0 | DCGM_FI_DEV_POWER_USAGE | idle | 0.026 | 26.2 |" in findings
    assert "| 0 | DCGM_FI_DEV_FAN_SPEED | idle | absent | 38 | not_supported |" in findings
    assert re.search("Not run: .*slowdown.*No module named 'torch'", bench.report)
    assert not bench.section("Slowdown of a GPU job")


def test_it_does_not_start_without_a_free_gpu(bench):
    assert_one_line_error(bench.check(), "nvidia-smi is not on PATH")
    bench.install("nvidia-smi", "echo 'No devices were found'; exit 6")
    assert_one_line_error(bench.check(), "No devices were found")

    bench.with_nvidia_smi()
    bench.with_python(torch=True)
    bench.node.change(load=1.0)
    assert_one_line_error(bench.check(), "19800 MiB of GPU 1", "--even-if-busy")


def test_timing_gives_up_on_a_stuck_call_and_names_it(bench, monkeypatch):
    monkeypatch.chdir(ROOT)
    bench.node.suffer({"kind": "block", "gpu": 0})
    with pytest.raises(ConfigError, match=r"ran out of time in nvmlDevice\w+"):
        calls.measure([BUS_ID], 1, 0, str(bench.node), limit=1)
