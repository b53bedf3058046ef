"""Over a real shared library: NVIDIA's structs, real signals, and a record of every call."""

import ctypes
import os
import struct
import subprocess
import sys
import sysconfig
from collections import Counter

import pytest

from exporter.health.checks import CHECKS
from exporter.host.machine import PciBus
from exporter.model.gpus import PciGpu
from tests.harness import ROOT, alive, run, wait_for

TEMP = "DCGM_FI_DEV_GPU_TEMP"
RESTARTS = "nvml_exporter_worker_restarts_total"

ON_ANY_DRIVER = {
    "DCGM_FI_DEV_SM_CLOCK": 1410,
    "DCGM_FI_DEV_MEM_CLOCK": 1593,
    "DCGM_FI_DEV_GPU_TEMP": 50,
    "DCGM_FI_DEV_MEMORY_TEMP": 61,
    "DCGM_FI_DEV_POWER_USAGE": 71.234,
    "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION": 9007199254740993,
    "DCGM_FI_DEV_PCIE_REPLAY_COUNTER": 9,
    "DCGM_FI_DEV_GPU_UTIL": 85,
    "DCGM_FI_DEV_MEM_COPY_UTIL": 40,
    "DCGM_FI_DEV_ENC_UTIL": 3,
    "DCGM_FI_DEV_DEC_UTIL": 4,
    "DCGM_FI_DEV_XID_ERRORS": 0,
    "DCGM_FI_DEV_FB_FREE": 71420,
    "DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL": 2500,
    "DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS": 2,
    "DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS": 1,
    "DCGM_FI_DEV_ROW_REMAP_FAILURE": 0,
}
ON_A_NEW_DRIVER = {
    "DCGM_FI_DEV_FB_RESERVED": 500,
    "DCGM_FI_DEV_VGPU_LICENSE_STATUS": 1,
    # The library answers each GPM metric with its id plus a half.
    "DCGM_FI_PROF_GR_ENGINE_ACTIVE": 0.015,
    "DCGM_FI_PROF_PIPE_TENSOR_ACTIVE": 0.055,
    "DCGM_FI_PROF_DRAM_ACTIVE": 0.105,
    "DCGM_FI_PROF_PCIE_TX_BYTES": 20.5 * 2**20,
    "DCGM_FI_PROF_PCIE_RX_BYTES": 21.5 * 2**20,
}


def dcgm_values(page, gpu=0):
    values = {name: page.value(name, gpu=gpu) for name in page.types if name.startswith("DCGM_")}
    return {name: value for name, value in values.items() if value is not None}


@pytest.fixture
def installed(tmp_path):
    """The command from a built wheel, in an environment that cannot see the checkout."""
    python, home = sys.executable, tmp_path / "venv"
    for command in (
        [python, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT],
        [python, "-m", "venv", "--without-pip", home],
    ):
        subprocess.run(command, check=True, capture_output=True)
    pip = [python, "-m", "pip", "--python", home / "bin/python", "install", "--no-index"]
    subprocess.run([*pip, "--no-deps", *tmp_path.glob("*.whl")], check=True, capture_output=True)
    [site] = home.glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return [str(home / "bin/nvml-exporter")]


def test_the_installed_command_serves_the_default_fields(start, c_library, installed, tmp_path):
    stubs = tmp_path / "cuda/stubs"
    stubs.mkdir(parents=True)
    c_library.build("-DDRIVER_470").path.rename(stubs / c_library.path.name)  # never to be loaded
    env = c_library.build().env() | {
        "NVML_EXPORTER_LIBRARY": "",
        "LD_LIBRARY_PATH": f"{stubs}:{c_library.directory}",
    }
    exporter = start(env=env, command=installed, cwd=tmp_path)

    page = exporter.settled()
    assert str(ROOT) not in exporter.log
    assert dcgm_values(page) == ON_ANY_DRIVER | ON_A_NEW_DRIVER | {"DCGM_FI_DEV_FB_USED": 10000}
    assert page.labels(TEMP, gpu=1) == {
        "gpu": "1",
        "UUID": "GPU-c0ffee00-0000-4000-8000-000000000001",
        "pci_bus_id": "00000000:1B:00.0",
        "device": "nvidia1",
        "modelName": 'Odd "GPU"\\\n\ufffd',
        "Hostname": "node-a",
        "hostname": "node-a",
        "DCGM_FI_DRIVER_VERSION": "580.82.07",
    }
    assert page.labels("nvml_exporter_build_info")["simulated"] == "false"

    c_library.set("1.xid", 48)
    exporter.until(lambda page: page.by_gpu("DCGM_FI_DEV_XID_ERRORS") == {0: 0, 1: 48})
    c_library.set("0.segv")
    exporter.in_states("crashed", "ok")
    exporter.process.terminate()
    assert exporter.process.wait(5) == 0
    assert start("--simulate", "t4", command=installed, cwd=tmp_path).settled().states == ["ok"] * 2


def test_driver_470_gives_what_it_has(start, c_library):
    page = start(env=c_library.build("-DDRIVER_470").env()).settled()
    assert page.states == ["ok", "ok"]
    assert dcgm_values(page) == ON_ANY_DRIVER | {"DCGM_FI_DEV_FB_USED": 10500}
    assert page.unavailable(0) == dict.fromkeys(ON_A_NEW_DRIVER, "not_supported")


@pytest.mark.parametrize(
    ("threads", "outcome"),
    [
        (0, "handed back 12.0 MiB in each worker"),
        (1, "handed back 12.0 MiB in each worker"),
        (2, "does nothing: a thread of this driver's library does not stay asleep"),
    ],
)
def test_trimming_changes_no_value_and_keeps_off_a_worker_whose_thread_runs(
    start, c_library, threads, outcome
):
    env = c_library.build().env() | {"FAKE_NVML_THREAD": threads}
    exporter = start("--trim-memory", env=env)
    page = exporter.settled()
    assert dcgm_values(page) == ON_ANY_DRIVER | ON_A_NEW_DRIVER | {"DCGM_FI_DEV_FB_USED": 10000}
    [line] = exporter.lines("--trim-memory")
    assert outcome in line
    exporter.process.terminate()  # so the signals that were blocked meanwhile are not any more
    assert exporter.process.wait(5) == 0


def test_a_worker_whose_thread_ran_during_trimming_reads_nothing(start, c_library):
    env = c_library.build("-DWAKE_AT_MADVISE").env(gpus=1) | {"LD_PRELOAD": c_library.path}
    c_library.set("calls")
    exporter = start("--trim-memory", env=env)
    page = exporter.until(
        lambda page: page.settled,
        always=lambda page: page.value("DCGM_FI_DEV_GPU_TEMP") in (None, 50),
    )
    assert (page.states, page.value("nvml_exporter_worker_restarts_total")) == (["ok"], 1)
    [line] = exporter.lines("--trim-memory")
    assert "is given up" in line
    assert {pid for pid, who, _ in c_library.calls() if who == "0"} == {str(exporter.worker(0).pid)}


def test_trimming_that_crashes_a_worker_is_not_tried_again(start, c_library):
    env = c_library.build("-DWAKE_AT_MADVISE").env(gpus=1)
    env |= {"LD_PRELOAD": c_library.path, "FAKE_NVML_THREAD_CRASHES": 1}
    exporter = start("--trim-memory", env=env)
    page = exporter.until(lambda page: page.states == ["ok"])
    assert page.value("nvml_exporter_worker_restarts_total") == 1
    assert exporter.lines("--trim-memory is given up")


def test_mig_instances_are_read_through_nvidia_s_structs(start, c_library):
    env = c_library.build().env(gpus=1) | {"FAKE_NVML_MIG": 2}
    page = start("--release-file=", "--kmsg=", env=env).settled()  # empty, as templates leave them
    found = page.select("DCGM_FI_PROF_GR_ENGINE_ACTIVE")
    assert [(labels["GPU_I_ID"], labels["GPU_I_PROFILE"], value) for labels, value in found] == [
        ("7", "1g.10gb", 0.015),
        ("8", "1g.10gb", 0.015),
    ]


def test_a_reading_makes_each_call_once_and_unsupported_or_fixed_ones_rarely(start, c_library):
    c_library.build().set("calls")
    exporter = start("-c", 100, env=c_library.env(gpus=1))
    page = exporter.readings(5, always=lambda page: "error" not in page.unavailable(0).values())
    details = {"architecture": "Hopper", "serial": "1650000000000", "gsp_firmware": "580.82.07"}
    assert page.value("nvml_gpu_info", **details) == 1
    exporter.process.terminate()
    exporter.process.wait(5)

    calls = Counter(function for _, _, function in c_library.calls())
    readings = calls["nvmlDeviceGetTemperature"]
    assert readings > 5
    for function, each in {
        "nvmlDeviceGetMemoryInfo_v2": 1,  # for three fields
        "nvmlDeviceGetUtilizationRates": 1,  # for two
        "nvmlDeviceGetFieldValues": 4,  # NVLinks' count, states and counters; the rest
        "nvmlGpmSampleGet": 1,
    }.items():
        assert each * (readings - 1) <= calls[function] <= each * readings, function
    assert calls["nvmlDeviceGetFanSpeed"] == calls["nvmlDeviceGetSerial"] == 1
    assert calls["nvmlDeviceGetMaxPcieLinkWidth"] == 1
    assert calls["nvmlDeviceGetTemperatureThreshold"] == 3  # one for each limit that is judged by
    assert calls["nvmlInitWithFlags"] == calls["nvmlShutdown"] == 2  # discovery, and the worker
    assert (calls["nvmlGpmSampleFree"], calls["nvmlEventSetFree"]) == (2, 1)


def test_every_check_that_needs_only_nvml_has_its_answers_and_passes(start, c_library):
    exporter = start(env=c_library.build().env(gpus=1))
    expected = CHECKS.keys() - {"sensors", "nvswitch"}
    page = exporter.until(lambda page: len(page.select("nvml_gpu_health")) == len(expected))
    verdicts = {labels["check"]: value for labels, value in page.select("nvml_gpu_health")}
    assert verdicts == dict.fromkeys(expected, 0)


def test_a_scrape_calls_nothing_and_only_workers_load_the_library(start, c_library):
    exporter = start("-c", 3_600_000, env=c_library.build().env())
    exporter.settled()
    wait_for(lambda: not exporter.children("nvml-discovery"))
    c_library.set("calls")
    for _ in range(20):
        exporter.scrape()
    assert c_library.calls() == []

    def has_library(pid):
        with open(f"/proc/{pid}/maps") as maps:
            return "libnvidia-ml" in maps.read()

    assert not has_library(exporter.process.pid)
    loaded = {child.name(): has_library(child.pid) for child in exporter.children()}
    assert loaded == {"nvml-template": False, "nvml-gpu0": True, "nvml-gpu1": True}
    assert {worker.num_threads() for worker in exporter.children("nvml-gpu")} == {2}  # ours and its


@pytest.mark.parametrize(
    ("fault", "content", "state", "evidence"),
    [
        ("0.segv", "", "crashed", "SIGSEGV in nvml"),
        ("0.block", "", "hung", "has not returned"),
        ("0.spin", "", "hung", "has not returned"),
        ("0.code", 15, "lost", "GPU_IS_LOST"),
    ],
)
def test_a_real_fault_in_one_gpu(start, c_library, fault, content, state, evidence):
    exporter = start("--read-timeout", 1500, env=c_library.build().env())
    exporter.settled()
    c_library.set(fault, content)
    exporter.in_states(state, "ok", always=lambda page: page.value(TEMP, gpu=1) == 51)
    assert evidence in exporter.await_line("GPU 0", state)
    c_library.clear(fault)
    exporter.in_states("ok", "ok")

    c_library.set(fault, content)
    exporter.in_states(state, "ok")
    children = exporter.children()
    exporter.process.terminate()
    assert exporter.process.wait(5) == 0
    assert not any(map(alive, children))


def test_a_library_that_is_absent_then_crashes_then_mismatches_then_works(start, c_library):
    c_library.set("load.fpe")
    c_library.set("init.code", 18)
    exporter = start(env=c_library.env())
    page = exporter.until(lambda page: page.driver == "library_not_found")
    assert page.labels("nvml_exporter_build_info")["simulated"] == "false"
    assert str(c_library.path) in exporter.await_line("library_not_found")

    c_library.build()
    exporter.until(lambda page: page.driver == "crashed")
    exporter.await_line("SIGFPE")
    c_library.clear("load.fpe")
    exporter.until(lambda page: page.driver == "version_mismatch")
    c_library.clear("init.code")
    assert exporter.settled().states == ["ok", "ok"]


def test_a_gpu_that_never_answers_gets_its_address_from_the_bus(start, c_library):
    for address in ("0000:1a:00.0", "0000:1b:00.0"):
        c_library.add_pci_device(address)
    c_library.add_pci_device("0000:1a:00.1", kind="0x040300", driver="snd_hda_intel")
    c_library.add_pci_device("0000:05:00.0", kind="0x068000", driver="nvidia-nvswitch")
    c_library.add_pci_device("0000:03:00.0", vendor="0x1a03", kind="0x030000", driver="ast")
    (c_library.add_pci_device("0000:1b:00.4") / "physfn").symlink_to("../0000:1b:00.0")
    c_library.build().set("0.code", 999)

    page = start(env=c_library.env()).until(
        lambda page: page.value("nvml_gpu_up", pci_bus_id="00000000:1A:00.0") == 0
    )
    assert page.states[0] == "lost"
    assert "UUID" not in page.labels("nvml_gpu_up", gpu=0)
    assert page.value("nvml_gpus", source="pci") == 2


def test_no_replacement_starts_while_a_killed_worker_lives(start, c_library):
    """A tracer that does not wait keeps a killed process from going, as a stuck driver does."""
    exporter = start("--read-timeout", 1500, "--kill-after", 1600, env=c_library.build().env())
    exporter.settled()
    stuck = exporter.worker(0)
    ptrace_seize = 0x4206
    assert ctypes.CDLL(None).ptrace(ptrace_seize, stuck.pid, None, None) == 0
    c_library.set("0.block")
    exporter.await_line("Ending process", str(stuck.pid))
    c_library.clear("0.block")

    page = exporter.readings(10, gpu=1, always=lambda page: page.states == ["hung", "ok"])
    assert page.by_gpu(RESTARTS) == {0: 0, 1: 0}
    assert len(exporter.lines("Ending process")) == 1
    os.waitpid(stuck.pid, 0)
    assert exporter.in_states("ok", "ok").by_gpu(RESTARTS) == {0: 1, 1: 0}


def test_a_recording_replays_what_the_library_said_without_its_uuids(start, c_library, tmp_path):
    recording = tmp_path / "node.toml"
    assert run("record", recording, env=c_library.build().env()).returncode == 0
    assert "c0ffee" not in recording.read_text()

    real, replayed = start(env=c_library.env()).settled(), start("--simulate", recording).settled()
    assert dcgm_values(replayed) == dcgm_values(real)
    assert replayed.labels(TEMP, gpu=1) | {"UUID": ""} == real.labels(TEMP, gpu=1) | {"UUID": ""}
    assert len({labels["UUID"] for labels, _ in replayed.select(TEMP)}) == 2


def test_trimming_leaves_a_library_alone_whose_segment_table_was_moved(c_library):
    elf = bytearray(c_library.build().path.read_bytes())
    table, stride, count = struct.unpack_from("=32xQ14xHH", elf)
    struct.pack_into("=Q", elf, 32, len(elf) + (1 << 16))
    c_library.path.write_bytes(elf + bytes(1 << 16) + elf[table : table + stride * count])
    script = (
        "import ctypes, sys, exporter.nvml.trim as t; print(t.trim(ctypes.CDLL(sys.argv[1]))[0])"
    )
    said = run(c_library.path, command=[sys.executable, "-c", script]).stdout
    assert said == "does nothing: the library's segments are not listed at its start\n"


def test_a_gpu_whose_kind_could_not_be_read_is_found_at_a_later_scan(c_library):
    vendor = c_library.add_pci_device("0000:1a:00.0") / "vendor"
    hidden, bus = vendor.rename(vendor.with_name("hidden")), PciBus(c_library.sysfs)
    assert [bus.scan() for _ in range(3)] == [()] * 3
    hidden.rename(vendor)
    assert bus.scan() == (PciGpu("00000000:1A:00.0", "nvidia"),)


def test_a_discovery_that_sticks_on_a_newly_sick_gpu_keeps_no_other_waiting(start, c_library):
    exporter = start("--read-timeout", 1500, env=c_library.build().env())
    exporter.settled()
    wait_for(lambda: not exporter.children("nvml-discovery"))
    c_library.set("init.block")
    c_library.add_pci_device("0000:1a:00.0")  # a change, while both GPUs are well
    wait_for(lambda: exporter.children("nvml-discovery"))
    for worker in exporter.children("nvml-gpu"):
        worker.kill()
    exporter.until(lambda page: page.states == ["unwatched", "unwatched"])
    c_library.set("0.block")
    c_library.clear("init.block")
    assert exporter.in_states("hung", "ok").driver == "up"
