"""Standing in for dcgm-exporter 4.8, for 4.9, and for both at once."""

import pytest

from exporter.config import files
from exporter.fields.compat import Compat
from exporter.fields.names import proper_spelling, why_unserved
from exporter.fields.plan import load_plan, shipped
from exporter.simulator.mig import made_up_mig_uuid
from tests.api_server import NAME, NAMESPACE
from tests.harness import Node
from tests.kubelet import pod

MIB = 2**20
# The rows of dcgm-exporter 4.9.0's default file: the row of 4.8.2 that each succeeds, and the
# factor between their units.
SUCCESSORS = {
    "DEV_SM_CLOCK_HERTZ": ("DEV_SM_CLOCK", 1e6),
    "DEV_MEMORY_CLOCK_HERTZ": ("DEV_MEM_CLOCK", 1e6),
    "DEV_MEMORY_TEMP_CELSIUS": ("DEV_MEMORY_TEMP", 1),
    "DEV_GPU_TEMP_CELSIUS": ("DEV_GPU_TEMP", 1),
    "DEV_BOARD_POWER_WATTS": ("DEV_POWER_USAGE", 1),
    "DEV_GPU_ENERGY_JOULES_TOTAL": ("DEV_TOTAL_ENERGY_CONSUMPTION", 1e-3),
    "DEV_PCIE_REPLAY_TOTAL": ("DEV_PCIE_REPLAY_COUNTER", 1),
    "DEV_GPU_UTIL_RATIO": ("DEV_GPU_UTIL", 0.01),
    "DEV_MEMORY_UTIL_RATIO": ("DEV_MEM_COPY_UTIL", 0.01),
    "DEV_ENC_UTIL_RATIO": ("DEV_ENC_UTIL", 0.01),
    "DEV_DEC_UTIL_RATIO": ("DEV_DEC_UTIL", 0.01),
    "DEV_XID_ERROR": ("DEV_XID_ERRORS", 1),
    "DEV_FB_FREE_BYTES": ("DEV_FB_FREE", MIB),
    "DEV_FB_USED_BYTES": ("DEV_FB_USED", MIB),
    "DEV_FB_RESERVED_BYTES": ("DEV_FB_RESERVED", MIB),
    "DEV_NVLINK_THROUGHPUT_BYTES_PER_SECOND": ("DEV_NVLINK_BANDWIDTH_TOTAL", 1_024_000),
    "DEV_VGPU_LICENSE_STATUS": ("DEV_VGPU_LICENSE_STATUS", 1),
    "DEV_ROW_REMAP_UNCORRECTABLE_TOTAL": ("DEV_UNCORRECTABLE_REMAPPED_ROWS", 1),
    "DEV_ROW_REMAP_CORRECTABLE_TOTAL": ("DEV_CORRECTABLE_REMAPPED_ROWS", 1),
    "DEV_ROW_REMAP_FAILED": ("DEV_ROW_REMAP_FAILURE", 1),
    "PROF_GR_ENGINE_UTIL_RATIO": ("PROF_GR_ENGINE_ACTIVE", 1),
    "PROF_TENSOR_UTIL_RATIO": ("PROF_PIPE_TENSOR_ACTIVE", 1),
    "PROF_DRAM_UTIL_RATIO": ("PROF_DRAM_ACTIVE", 1),
    "PROF_PCIE_TX_BYTES": ("PROF_PCIE_TX_BYTES", 1),
    "PROF_PCIE_RX_BYTES": ("PROF_PCIE_RX_BYTES", 1),
}
NEW = {f"DCGM_FI_{name}" for name in (*SUCCESSORS, "DEV_FB_CAPACITY_BYTES")}
OLD = {f"DCGM_FI_{name}" for name, _ in SUCCESSORS.values()}
OLD_LABEL, NEW_LABEL = "DCGM_FI_DRIVER_VERSION", "DCGM_FI_SYSTEM_DRIVER_VERSION"
USED, POWER = "DCGM_FI_DEV_FB_USED_BYTES", "DCGM_FI_DEV_BOARD_POWER_WATTS"

BIG = {"instance": 2, "slices": 3, "memory_mib": 71424, "used_mib": 5000, "load": 1.0}
SMALL = {"instance": 9, "slices": 1, "memory_mib": 16384, "used_mib": 9}


def fields_of(page):
    return {name for name in page.types if name.startswith("DCGM_")}


def places(page, name, **want):
    """`0` for a whole GPU, `0.2` for its instance 2, and `0.2.1` for a compute instance."""
    keys = ("gpu", "GPU_I_ID", "GPU_CI_ID")
    found = page.select(name, **want)
    return sorted(".".join(filter(None, map(labels.get, keys))) for labels, _ in found)


@pytest.mark.parametrize(
    ("compat", "names", "labels"),
    [("", OLD, {OLD_LABEL}), ("4.9", NEW, {NEW_LABEL})],
)
def test_the_default_is_that_of_the_chosen_release(start, node, compat, names, labels):
    """An image that was built without the argument has the variable, but empty."""
    page = start("--simulate", node, env={"NVML_EXPORTER_COMPAT": compat}).settled()
    assert fields_of(page) == names
    assert (
        page.labels("DCGM_FI_PROF_PCIE_TX_BYTES", gpu=0).keys() & {OLD_LABEL, NEW_LABEL} == labels
    )
    assert "nvml_exporter_counter_skipped" not in page


def test_both_sets_of_names_come_from_one_reading(start, tmp_path):
    node = Node(tmp_path / "node.toml", gpus=1, load="wave")
    operators = "/etc/dcgm-exporter/dcp-metrics-included.csv"
    page = start("--simulate", node, "--compat", "both", "-f", operators).settled()
    assert fields_of(page) == OLD | NEW
    assert "nvml_exporter_counter_skipped" not in page
    for new, (old, factor) in SUCCESSORS.items():
        rounding = factor if factor in (MIB, 1_024_000) else 1 if "JOULES" in new else 1e-6
        expected = page.value(f"DCGM_FI_{old}") * factor
        assert page.value(f"DCGM_FI_{new}") == pytest.approx(expected, abs=rounding), new
    assert isinstance(page.value("DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL"), int)
    assert page.labels(POWER).keys() >= {OLD_LABEL, NEW_LABEL, "Hostname", "hostname"}


def test_only_the_shipped_default_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "SYSTEM_DIRECTORY", etc := tmp_path / "etc")
    etc.mkdir()
    default = shipped("default-counters.csv").read_bytes()

    def served(path, content):
        path.write_bytes(content)
        return {row.name for row in files.from_path(path, 1, Compat.V4_9).plan.counters}

    edited = default + b"DCGM_FI_DEV_PSTATE, gauge, Mine.\n"
    assert served(etc / "default-counters.csv", default) == NEW | {NEW_LABEL}
    assert served(etc / "default-counters.csv", edited) == OLD | {OLD_LABEL, "DCGM_FI_DEV_PSTATE"}
    assert served(tmp_path / "default-counters.csv", default) == OLD | {OLD_LABEL}


@pytest.mark.parametrize(("name", "warnings"), [("GPU_TEMP", 1), ("GPU_TEMP_CELSIUS", 0)])
def test_another_file_with_the_defaults_name_is_said_to_keep_its_old_names(
    start, node, tmp_path, name, warnings
):
    (theirs := tmp_path / "default-counters.csv").write_text(f"DCGM_FI_DEV_{name}, gauge\n")
    (exporter := start("--simulate", node, "--compat", "both", "-f", theirs)).settled()
    assert len(exporter.lines("served as written")) == warnings


def test_the_charts_default_configmap_follows_the_choice_too(start, node, api):
    api.put(metrics=shipped("default-counters.csv").read_text())
    flags = ("--compat", "both", "-m", f"{NAMESPACE}:{NAME}")
    exporter = start("--simulate", node, *flags, env=api.environment)
    exporter.await_line("Loaded 50 fields from ConfigMap")
    assert fields_of(exporter.until(lambda page: page.settled and USED in page)) == OLD | NEW


def test_the_file_named_after_4_9_has_its_whole_default():
    plan = load_plan(shipped("4.9-metrics.csv"))
    assert {row.name for row in plan.counters} >= NEW | {NEW_LABEL, "DCGM_FI_DEV_FB_USED"}
    assert not plan.skipped


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("DEV_VGPU_FB_USED_BYTES", "vGPU host"),
        ("DEV_DIAG_CPU_SDC_RESULT", "diagnostic"),
        ("DEV_CONNECTX_GUID", "ConnectX"),
        ("SYSTEM_NVSWITCH_FIRST_ID", "marks a range"),
        ("SYSTEM_FIELD_MAX_IDS", "marks a range"),
    ],
)
def test_a_new_field_that_nvml_lacks_has_its_reason(name, cause):
    assert not proper_spelling(f"DCGM_FI_{name}")
    assert cause in why_unserved(f"DCGM_FI_{name}")


def test_mig_has_each_field_at_its_own_level_under_the_new_names(start, node, kubelet):
    node.change_gpu(0, mig=[BIG, BIG, SMALL])  # two compute instances share the first
    kubelet.pods = [pod("infer", made_up_mig_uuid("00000000:1A:00.0", 1))]
    kubelet.start()
    flags = ("--compat", "both", "-k", "--pod-resources-kubelet-socket", kubelet.path)
    exporter = start("--simulate", node, *flags)
    page = exporter.until(lambda page: page.settled and page.select(USED, pod="infer"))

    cards, instances, computes = ["0", "1"], ["0.2", "0.9"], ["0.2.0", "0.2.1", "0.9.0"]
    assert places(page, POWER) == places(page, "DCGM_FI_PROF_PCIE_TX_BYTES") == cards
    assert places(page, "DCGM_FI_PROF_DRAM_UTIL_RATIO") == [*instances, "1"]
    assert places(page, USED) == [*computes, "1"]
    assert places(page, "DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO") == [*computes, "1"]
    assert places(page, "DCGM_FI_DEV_XID_ERROR") == sorted(cards + instances + computes)
    assert places(page, USED, pod="infer") == ["0.2.1"]
    assert page.labels(USED, pod="infer")[NEW_LABEL] == "590.48.01"
    for old in (
        "DCGM_FI_DEV_POWER_USAGE",
        "DCGM_FI_DEV_FB_USED",
        "DCGM_FI_DEV_VGPU_LICENSE_STATUS",
    ):
        assert places(page, old) == [*instances, "1"]

    node.suffer({"kind": "xid", "gpu": 0, "xid": 31, "instance": 9})
    hit = ["0.9", "0.9.0"]
    exporter.until(lambda page: places(page, "DCGM_FI_DEV_XID_ERROR", err_code=31) == hit)


@pytest.mark.parametrize(
    ("devices", "power", "memory"),
    [("g:0", ["0"], ["0"]), ("i", ["0"], ["0.2.0"]), ("g+i", ["0", "1"], ["0", "0.2.0", "1"])],
)
def test_4_9_follows_the_choice_of_devices(start, node, counters, devices, power, memory):
    node.change_gpu(0, mig=[BIG])
    own = counters("DCGM_FI_DEV_POWER_USAGE", "DCGM_FI_DEV_FB_USED")
    page = start("--simulate", node, "--compat", "4.9", "-d", devices, "-f", own).settled()
    assert fields_of(page) == {"DCGM_FI_DEV_POWER_USAGE", "DCGM_FI_DEV_FB_USED"}
    assert places(page, "DCGM_FI_DEV_POWER_USAGE") == power
    assert places(page, "DCGM_FI_DEV_FB_USED") == memory
