"""Started by programs that believe it to be dcgm-exporter."""

import os
import socket

import pytest

from exporter import __version__
from exporter.simulator.node import made_up_uuid
from tests.harness import COMMAND, run
from tests.kubelet import pod
from tests.scrape import Scrape

TEMP = "DCGM_FI_DEV_GPU_TEMP"
GPU0, GPU1 = made_up_uuid("00000000:1A:00.0"), made_up_uuid("00000000:1B:00.0")


def _names(prefix, words, suffix=""):
    return [f"DCGM_FI_{prefix}{word}{suffix}" for word in words.split()]


DSTACK_GAUGES = [
    *_names("DEV_", "SM_CLOCK MEM_CLOCK MEMORY_TEMP GPU_TEMP POWER_USAGE XID_ERRORS"),
    *_names("DEV_", "GPU_UTIL MEM_COPY_UTIL ENC_UTIL DEC_UTIL FB_FREE FB_USED ROW_REMAP_FAILURE"),
    *_names("PROF_", "GR_ENGINE_ACTIVE SM_ACTIVE SM_OCCUPANCY DRAM_ACTIVE"),
    *_names("PROF_PIPE_", "TENSOR FP64 FP32 FP16 INT", "_ACTIVE"),
]
DSTACK_COUNTERS = [
    *_names("DEV_", "TOTAL_ENERGY_CONSUMPTION PCIE_REPLAY_COUNTER"),
    *_names("DEV_", "UNCORRECTABLE CORRECTABLE", "_REMAPPED_ROWS"),
    *_names("DEV_", "POWER THERMAL SYNC_BOOST BOARD_LIMIT LOW_UTIL RELIABILITY", "_VIOLATION"),
    *_names("DEV_ECC_", "SBE_VOL DBE_VOL SBE_AGG DBE_AGG", "_TOTAL"),
    *_names("DEV_RETIRED_", "SBE DBE PENDING"),
    *_names("DEV_NVLINK_", "CRC_FLIT CRC_DATA REPLAY RECOVERY", "_ERROR_COUNT_TOTAL"),
    *_names("DEV_NVLINK_BANDWIDTH_", "TOTAL L0"),
    *_names("PROF_", "PCIE_TX PCIE_RX NVLINK_TX NVLINK_RX", "_BYTES"),
]


@pytest.fixture
def alias(tmp_path):
    """The options that start it as `dcgm-exporter`, found on the PATH."""
    (tmp_path / "dcgm-exporter").symlink_to(*COMMAND)
    return {"command": ["dcgm-exporter"], "env": {"PATH": f"{tmp_path}:{os.environ['PATH']}"}}


def for_task(text, uuid):
    """dstack parses no labels: it keeps the lines with the UUID, under their latest comments."""
    kept, comments = [], {}
    for line in text.splitlines(keepends=True):
        if line.startswith("#"):
            comments[line.split()[1]] = line
        elif uuid in line:
            kept += [*comments.values(), line]
            comments = {}
    return Scrape("".join(kept))


def test_dstack(start, node, counters, alias):
    version = run("-v", **alias)
    assert version.returncode == 0
    assert version.stdout.startswith(f"DCGM Exporter version {__version__}")

    rows = dict.fromkeys(DSTACK_GAUGES, "gauge") | dict.fromkeys(DSTACK_COUNTERS, "counter")
    assert len(rows) == 49
    csv = counters(*(f"{name},{kind},Some help." for name, kind in rows.items()))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    alias["env"]["NVML_EXPORTER_SIMULATE"] = node
    exporter = start("-f", csv, "-a", f"localhost:{port}", "-c", 5000, **alias)
    page = exporter.settled()
    assert "nvml_exporter_counter_skipped" not in page

    task = for_task(page.text, GPU1)
    assert task.by_gpu(TEMP) == {1: 59}
    assert GPU0 not in task.text
    served = {name: kind for name, kind in task.types.items() if name in rows}
    assert served.items() <= rows.items()
    assert rows.keys() - served.keys() == page.unavailable(1).keys()
    assert set(page.unavailable(1).values()) <= {"not_supported"}

    exporter.process.terminate()
    assert exporter.process.wait() == 0


def test_the_gpu_operator(start, node, kubelet, alias, tmp_path):
    kubelet.pods = [pod("train", GPU0)]
    kubelet.start()
    alias["env"] |= {
        "NVML_EXPORTER_SIMULATE": node,
        "DCGM_POD_RESOURCES_KUBELET_SOCKET": kubelet.path,
        "DCGM_EXPORTER_KUBERNETES": "true",
        "DCGM_EXPORTER_COLLECTORS": "/etc/dcgm-exporter/dcp-metrics-included.csv",
        "DCGM_REMOTE_HOSTENGINE_INFO": f"unix://{tmp_path}/absent",
        "DCGM_EXPORTER_KUBERNETES_ENABLE_POD_LABELS": "true",
        "NODE_NAME": "worker-7",
    }
    exporter = start(**alias)
    page = exporter.until(lambda page: page.settled and page.select(TEMP, pod="train"))
    assert page.labels("DCGM_FI_PROF_GR_ENGINE_ACTIVE", pod="train")["Hostname"] == "worker-7"
    assert exporter.get("/health").status == 200
    exporter.await_line("WARNING", "host engine", "cannot be used")
    exporter.await_line("kubernetes_api is down", "may list and watch pods")
    if not os.path.exists(alias["env"]["DCGM_EXPORTER_COLLECTORS"]):
        assert exporter.lines("dcp-metrics-included.csv does not exist; using the built-in")


def test_gke_which_names_gpus_by_device(start, node, kubelet):
    kubelet.pods = [pod("whole", "nvidia0"), pod("b", "nvidia1/vgpu0"), pod("a", "nvidia1/vgpu1")]
    kubelet.start()
    flags = ["-k", "--kubernetes-gpu-id-type=device-name"]
    exporter = start("--simulate", node, *flags, "--pod-resources-kubelet-socket", kubelet.path)
    exporter.until(lambda page: [s.get("pod") for s, _ in page.select(TEMP)] == ["whole", "a"])
