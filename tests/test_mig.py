"""MIG instances, and choosing devices with -d."""

import pytest

from exporter.fields.devices import DeviceSelection
from exporter.simulator.mig import made_up_mig_uuid
from exporter.util.errors import ConfigError
from tests.harness import Node, assert_one_line_error, run
from tests.kubelet import pod

TEMP, USED, UTIL = "DCGM_FI_DEV_GPU_TEMP", "DCGM_FI_DEV_FB_USED", "DCGM_FI_DEV_GPU_UTIL"
ENGINE, XID = "DCGM_FI_PROF_GR_ENGINE_ACTIVE", "DCGM_FI_DEV_XID_ERRORS"
BIG = {"instance": 2, "slices": 3, "memory_mib": 71424, "used_mib": 5000, "load": 1.0}
SMALL = {"instance": 9, "slices": 1, "memory_mib": 16384, "used_mib": 9}


def by_entity(page, name):
    """`0` for a whole GPU, `0.2` for its instance 2."""
    return {
        ".".join(filter(None, (labels["gpu"], labels.get("GPU_I_ID")))): value
        for labels, value in page.select(name)
    }


def test_each_gpu_instance_is_one_series_and_a_new_layout_is_followed(start, node, kubelet):
    node.change_gpu(0, mig=[BIG, BIG, SMALL])  # two compute instances share the first
    kubelet.pods = [pod("infer", made_up_mig_uuid("00000000:1A:00.0", 1))]
    kubelet.start()
    exporter = start("--simulate", node, "-k", "--pod-resources-kubelet-socket", kubelet.path)
    page = exporter.until(lambda page: page.settled and page.select(USED, pod="infer"))

    assert by_entity(page, USED) == {"0.2": 5000, "0.9": 9, "1": 19818}
    assert by_entity(page, ENGINE) == {"0.2": 0.995, "0.9": 0, "1": 0.995}
    assert by_entity(page, TEMP) == {"0.2": 59, "0.9": 59, "1": 59}
    assert by_entity(page, UTIL).keys() == {"1"}
    assert by_entity(page, "DCGM_FI_PROF_PCIE_TX_BYTES").keys() == {"1"}
    assert page.unavailable(0, GPU_I_ID=9)[UTIL] == "not_supported"
    big = page.labels(USED, pod="infer")
    assert (big["GPU_I_ID"], big["GPU_I_PROFILE"]) == ("2", "3g.70gb")
    assert big["UUID"] == page.labels("nvml_gpu_up", gpu=0)["UUID"]

    node.suffer({"kind": "xid", "gpu": 0, "xid": 31, "instance": 9})
    exporter.until(lambda page: by_entity(page, XID) == {"0.2": 0, "0.9": 31, "1": 0})
    node.suffer({"kind": "xid", "gpu": 0, "xid": 62})
    exporter.until(lambda page: by_entity(page, XID) == {"0.2": 62, "0.9": 62, "1": 0})

    def undisturbed(page):
        restarts = page.by_gpu("nvml_exporter_worker_restarts_total")
        return page.states == ["ok", "ok"] and restarts == {0: 0, 1: 0}

    node.change_gpu(0, mig=None)
    node.change_gpu(1, mig=[SMALL | {"instance": 13}])
    exporter.until(lambda page: by_entity(page, ENGINE) == {"0": 0.995, "1.13": 0}, undisturbed)
    exporter.until(lambda page: by_entity(page, UTIL) == {"0": 100}, undisturbed)


def test_without_root_the_instances_are_served_and_what_is_refused_is_named(start, node):
    refused = {"error": "NO_PERMISSION"}
    answers = {"MemoryInfo_v2": refused, "MigDeviceHandleByIndex(1)": refused}
    node.change_gpu(0, mig=[BIG, SMALL], answers=answers)
    page = start("--simulate", node, "-d", "g+i").settled()
    assert page.states == ["ok", "ok"]
    assert by_entity(page, USED) == {"0.2": 5000, "1": 19818}
    for field in (USED, "GPU_I_ID"):
        assert page.labels("nvml_gpu_field_unavailable", field=field)["reason"] == "no_permission"


def test_without_privilege_no_xid_is_ruled_out_unless_the_kernels_log_is_read(
    start, node, counters, tmp_path
):
    node.change_gpu(0, mig=[BIG, SMALL], answers={"MemoryInfo_v2": {"error": "NO_PERMISSION"}})
    node.change_gpu(1, mig=[SMALL])
    fields = (XID, "DCGM_EXP_XID_ERRORS_COUNT", "DCGM_EXP_XID_ERRORS_TOTAL")
    by_severity, flags = (
        "nvml_gpu_xids_by_severity_total",
        ("--simulate", node, "-f", counters(*fields)),
    )
    (log := tmp_path / "kernel.log").touch()
    blind, logged = start(*flags), start(*flags, "--kmsg", log)

    page = blind.settled()
    assert page.unavailable(0, GPU_I_ID=9) == dict.fromkeys(fields, "no_permission")
    assert by_entity(page, XID) == {"1.9": 0}
    assert page.by_gpu("nvml_gpu_health", check="xid") == page.by_gpu(by_severity) == {1: 0}
    page = logged.until(lambda page: by_entity(page, XID) == {"0.2": 0, "0.9": 0, "1.9": 0})
    assert page.by_gpu("nvml_gpu_health", check="xid") == page.by_gpu(by_severity) == {0: 0, 1: 0}

    node.suffer({"kind": "xid", "gpu": 0, "xid": 119})
    page = blind.until(lambda page: by_entity(page, XID) == {"0.2": 119, "0.9": 119, "1.9": 0})
    assert page.value("nvml_gpu_health", gpu=0, check="xid") == 2
    assert page.value(by_severity, gpu=0) == 1

    node.change_gpu(0, mig=None, answers=None)
    blind.until(lambda page: page.value(by_severity, gpu=0, severity="warning") == 0)


@pytest.mark.parametrize(
    ("devices", "served", "unmatched"),
    [
        ("g", {"0", "1"}, set()),
        ("i", {"0.2", "0.3", "0.9", "0.10"}, set()),
        ("g:1,4-5+i:0,2-3,9", {"1", "0.9", "0.3", "0.2"}, {"g:4-5", "i:9"}),
    ],
)
def test_d_chooses_what_is_served(start, devices, served, unmatched):
    page = start("--simulate", "h100-mig", "-d", devices).settled()
    assert by_entity(page, TEMP).keys() == served
    named = page.select("nvml_exporter_devices_unmatched")
    assert {labels["devices"] for labels, _ in named} == unmatched


def test_a_gpu_that_d_leaves_out_is_not_opened_and_raises_no_alarm(start, tmp_path):
    node = Node(tmp_path / "node.toml", gpus=3, faults=[{"kind": "crash", "gpu": 1}])
    exporter = start("--simulate", node, "-d", "g:0,2")
    assert exporter.settled().by_gpu("nvml_gpu_up") == {0: 1, 2: 1}
    assert not exporter.children("nvml-gpu1")
    assert not exporter.lines("ERROR")


@pytest.mark.parametrize(
    "text", ["", "x", "f:1", "f+g", "g+g", "g:", "g:3-1", "g:1,", "i:-1", "g:a"]
)
def test_a_mistaken_d_is_refused(text):
    with pytest.raises(ConfigError, match=r"^-d "):
        DeviceSelection.parse(text)


def test_a_mistaken_d_is_a_one_line_error():
    assert_one_line_error(run("-d", "g:3-1", "-a", "127.0.0.1:0"), "runs backwards")


def test_a_mig_node_is_recorded_with_its_instances(start, tmp_path):
    recording = tmp_path / "recording.toml"
    assert run("record", "--simulate", "h100-mig", recording).returncode == 0
    page = start("--simulate", recording).settled()
    assert by_entity(page, USED) == {"0.2": 11091, "0.3": 17, "0.9": 9, "0.10": 9, "1": 0}
    assert by_entity(page, ENGINE) == {"0.2": 0.995, "0.3": 0, "0.9": 0, "0.10": 0, "1": 0}


def test_a_profile_has_the_drivers_name(start, node):
    names = {
        7: "NVIDIA H100 NVL MIG 1g.12gb",
        8: "NVIDIA H100 NVL MIG 1g.12gb+me",
        9: "NVIDIA H100 NVL MIG 1c.3g.47gb",
        10: {"error": "NOT_SUPPORTED"},
    }
    small = {"slices": 1, "memory_mib": 11008}
    mig = [small | {"instance": n, "answers": {"Name": name}} for n, name in names.items()]
    node.change_gpu(0, mig=mig)
    page = start("--simulate", node).settled()
    profiles = [page.labels(USED, GPU_I_ID=n)["GPU_I_PROFILE"] for n in names]
    assert profiles == ["1g.12gb", "1g.12gb+me", "3g.47gb", "1g.11gb"]
