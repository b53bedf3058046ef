"""A mistake of ours, or a gap in the bindings, costs as little as it can and is never silent."""

import json
import sys

import pynvml
import pytest

from tests.harness import Exporter, run

TEMP, HEALTH = "DCGM_FI_DEV_GPU_TEMP", "nvml_gpu_health"
ERRORS, CAUGHT = "nvml_exporter_check_errors_total", "nvml_exporter_errors_total"

BROKEN_CHECK = """
from exporter.health.checks import CHECKS
ecc = CHECKS["ecc"]
CHECKS["ecc"] = lambda evidence: 1 / 0 if evidence.vitals.temperature == 77 else ecc(evidence)
"""
BROKEN_STEP = """
import os
from exporter.collect.collector import Collector
step = Collector.step
Collector.step = lambda *a, **k: 1 / 0 if os.path.exists("broken") else step(*a, **k)
"""
BROKEN_TREND = """
from exporter.health.trend import Trend
after = Trend.after
Trend.after = lambda self, v, now: 1 / 0 if v.temperature == 77 else after(self, v, now)
"""
BROKEN_OWNERS = """
import os
from exporter.workloads import tracker
combine = tracker.combine
tracker.combine = lambda *args: 1 / 0 if os.path.exists("broken") else combine(*args)
"""
BROKEN_OUTPUT = """
from exporter.app import Exporter
async def output(snapshots):
    async for snapshot in snapshots.follow():
        assert not snapshot.gpus
run = Exporter.run
Exporter.run = lambda self, outputs: run(self, [output, *outputs])
"""


def command_with(mistake):
    return [sys.executable, "-c", f"{mistake}\nfrom exporter.cli.main import main; main()"]


@pytest.fixture
def start_with(tmp_path, node):
    """Like `start`, which allows no traceback in the log."""
    started = []

    def start_with(mistake, *args):
        args = ("--simulate", node, "-a", "127.0.0.1:0", "-c", 200, *args)
        log = tmp_path / "exporter.log"
        started.append(exporter := Exporter(log, args, command=command_with(mistake), cwd=tmp_path))
        exporter.await_port()
        return exporter

    yield start_with
    for exporter in started:
        exporter.stop()


def checks(page, gpu):
    return {labels["check"] for labels, _ in page.select(HEALTH, gpu=gpu)}


def test_a_check_that_raises_costs_that_check_on_that_gpu(start_with, node):
    exporter = start_with(BROKEN_CHECK, "--exit-on-driver-error", "50ms")
    assert ERRORS not in exporter.settled()
    node.change_gpu(0, answers={"Temperature": 77})
    node.suffer({"kind": "xid", "gpu": 0, "xid": 119})

    exporter.until(lambda page: page.value(HEALTH, gpu=0, check="xid") == 2)
    page = exporter.until(lambda page: (page.value(ERRORS, gpu=0, check="ecc") or 0) >= 3)
    assert page.by_gpu(TEMP) == {0: 77, 1: 59}
    assert checks(page, 1) - checks(page, 0) == {"ecc"}
    assert len(page.select(ERRORS)) == 1
    [line] = exporter.lines("The check ecc failed")
    assert "GPU 0" in line
    assert "ZeroDivisionError" in line

    node.change_gpu(0, answers=None)
    exporter.until(lambda page: page.value(HEALTH, gpu=0, check="ecc") == 0)


def test_doctor_does_not_call_a_gpu_healthy_while_a_check_raises(node):
    node.change_gpu(0, answers={"Temperature": 77})
    result = run("doctor", "--json", "--simulate", node, command=command_with(BROKEN_CHECK))
    found = [f for f in json.loads(result.stdout)["findings"] if f["level"] != "pass"]
    assert [(f["index"], f["check"], f["reason"]) for f in found] == [(0, "ecc", "check_error")]
    assert result.returncode == 1


def test_while_the_collector_cannot_step_scrapes_work_and_stale_values_go(start_with, tmp_path):
    exporter = start_with(BROKEN_STEP, "--read-timeout", 1500)
    exporter.settled()
    (tmp_path / "broken").touch()
    page = exporter.until(lambda page: TEMP not in page)
    assert HEALTH not in page
    assert page.unavailable(0)[TEMP] == "stale"
    exporter.until(lambda page: page.value(CAUGHT, part="collecting"))
    assert json.loads(exporter.get("/api/v1/gpus").body)["gpus"][0]["checks"] == {}
    assert len(exporter.lines("Collecting failed")) == 1

    (tmp_path / "broken").unlink()
    exporter.until(lambda page: page.by_gpu(TEMP) == {0: 59, 1: 59})


def test_a_mistake_about_one_gpus_history_leaves_the_others_judged(start_with, node):
    exporter = start_with(BROKEN_TREND)
    exporter.settled()
    node.change_gpu(0, answers={"Temperature": 77})
    exporter.until(lambda page: (page.value(CAUGHT, part="taking_in_a_reading") or 0) >= 3)
    node.suffer({"kind": "lost", "gpu": 1})
    exporter.in_states("ok", "lost")
    assert len(exporter.lines("Traceback")) == 1


def test_a_mistake_about_workloads_withdraws_them_and_leaves_the_gpus(start_with, node, tmp_path):
    job = {"scheduler": "slurm", "workload": "7"}
    node.change_gpu(0, processes=[{"pid": 7, "memory_mib": 300, "owner": job}])
    exporter = start_with(BROKEN_OWNERS, "--workloads")
    used = "nvml_workload_memory_used_bytes"
    exporter.until(lambda page: used in page)
    (tmp_path / "broken").touch()
    exporter.until(lambda page: used not in page)
    exporter.readings(5, always=lambda page: used not in page and len(page.by_gpu(TEMP)) == 2)
    assert len(exporter.lines("Matching workloads to GPUs failed")) == 1


def test_an_output_that_raises_is_started_again_and_ends_nothing(start_with):
    exporter = start_with(BROKEN_OUTPUT)
    page = exporter.until(lambda page: (page.value(CAUGHT, part="an_output") or 0) >= 2)
    assert page.by_gpu(TEMP) == {0: 59, 1: 59}


def bindings_without(directory, names):
    """Return the variables that make the exporter's workers import such bindings."""
    with open(pynvml.__file__, encoding="utf-8") as original:
        (directory / "pynvml.py").write_text(f"{original.read()}\ndel {', '.join(names)}\n")
    return {"PYTHONPATH": directory}


def test_functions_that_nvidia_has_marked_for_removal_are_not_needed(start, node, tmp_path):
    marked = (
        "nvmlDeviceGetTemperature",
        "nvmlDeviceGetCurrentClocksThrottleReasons",
        "nvmlDeviceGetGpuFabricInfo",
        "c_nvmlGpuFabricInfo_t",
    )
    node.change_gpu(0, answers={"TemperatureV": {"temperature": 61}})
    page = start("--simulate", node, env=bindings_without(tmp_path, marked)).settled()
    assert page.states == ["ok", "ok"]
    assert page.value(TEMP, gpu=0) == 61
    assert page.value(HEALTH, gpu=0, check="slowdown") == 0


def test_any_other_name_that_the_bindings_lack_costs_only_its_fields(start, c_library, tmp_path):
    lost = {
        "nvmlDeviceGetPowerUsage": "DCGM_FI_DEV_POWER_USAGE",
        "nvmlEventSetWait_v2": "DCGM_FI_DEV_XID_ERRORS",
        "NVML_CLOCK_MEM": "DCGM_FI_DEV_MEM_CLOCK",
        "NVML_FI_DEV_MEMORY_TEMP": "DCGM_FI_DEV_MEMORY_TEMP",
        "NVML_GPM_METRIC_DRAM_BW_UTIL": "DCGM_FI_PROF_DRAM_ACTIVE",
    }
    lost["nvmlMemory_v2"] = "DCGM_FI_DEV_FB_RESERVED"
    env = c_library.build().env() | bindings_without(tmp_path, lost)
    page = start("--kmsg", tmp_path / "none", env=env).settled()
    assert page.states == ["ok", "ok"]
    assert page.unavailable(0) == dict.fromkeys(lost.values(), "not_supported")
