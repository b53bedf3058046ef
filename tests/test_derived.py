"""Series that are more than one reading: DCGM_EXP_ metrics, links, and the one estimate."""

from tests.harness import Node
from tests.kubelet import pod

XID_COUNT, XID_TOTAL = "DCGM_EXP_XID_ERRORS_COUNT", "DCGM_EXP_XID_ERRORS_TOTAL"
CLOCK_COUNT, CLOCK_TOTAL = "DCGM_EXP_CLOCK_EVENTS_COUNT", "DCGM_EXP_CLOCK_EVENTS_TOTAL"
P2P, ENGINE = "DCGM_EXP_P2P_STATUS", "DCGM_FI_PROF_GR_ENGINE_ACTIVE"


def by_label(page, name, label, **want):
    return {labels.get(label): value for labels, value in page.select(name, **want)}


def test_xids_are_counted_in_their_window_and_in_total(start, node, counters):
    exporter = start("--simulate", node, "-f", counters(XID_COUNT, XID_TOTAL), "-x", 2500)
    page = exporter.settled()
    assert by_label(page, XID_COUNT, "xid", gpu=0, window_size_in_ms=2500) == {None: 0}
    assert XID_TOTAL not in page

    node.suffer(*({"kind": "xid", "gpu": 0, "xid": code} for code in (13, 13, 31)))
    exporter.until(lambda page: by_label(page, XID_COUNT, "xid", gpu=0) == {"13": 2, "31": 1})
    page = exporter.until(lambda page: by_label(page, XID_COUNT, "xid", gpu=0) == {None: 0})
    assert by_label(page, XID_TOTAL, "xid") == {"13": 2, "31": 1}


def test_clock_events_are_counted_by_reading_and_by_onset(start, node, counters):
    node.change_gpu(0, answers={"CurrentClocksEventReasons": 0x4})
    node.change_gpu(1, answers={"CurrentClocksEventReasons": 0})
    exporter = start("--simulate", node, "-f", counters(CLOCK_COUNT, CLOCK_TOTAL))
    page = exporter.until(lambda page: (page.value(CLOCK_COUNT, clock_event="power_cap") or 0) > 2)
    assert page.labels(CLOCK_COUNT)["window_size_in_ms"] == "300000"
    assert CLOCK_TOTAL not in page  # it was on from the start

    node.change_gpu(0, answers={"CurrentClocksEventReasons": 0x4C})
    page = exporter.until(lambda p: (p.value(CLOCK_COUNT, clock_event="hw_thermal") or 0) > 1)
    assert by_label(page, CLOCK_TOTAL, "clock_event") == {"hw_slowdown": 1, "hw_thermal": 1}


def test_p2p_status_leaves_a_sick_peer_alone(start, tmp_path, counters):
    node = Node(tmp_path / "node.toml", gpus=3, faults=[{"kind": "block", "gpu": 2}])
    for gpu, status in enumerate((0, 3, 0)):
        node.change_gpu(gpu, answers={"P2PStatus": status})
    exporter = start("--simulate", node, "-f", counters(P2P), "--read-timeout", 1500)

    def pairs(page):
        found = page.select(P2P)
        return {(s["gpu"], s["peer_gpu"], s["link_status"], value) for s, value in found}

    expected = {("0", "1", "OK", 0), ("1", "0", "TopologyNotSupported", 3)}
    page = exporter.until(lambda page: pairs(page) == expected)
    assert page.states == ["ok", "ok", "hung"]
    node.recover()
    exporter.until(lambda page: len(pairs(page)) == 6)


def test_engine_activity_is_estimated_only_on_request_and_only_without_gpm(start, node):
    node.change_gpu(0, card="t4")
    assert start("--simulate", node).settled().by_gpu(ENGINE) == {1: 0.995}
    page = start("--simulate", node, "--estimate-engine-active").settled()
    assert page.by_gpu(ENGINE) == {0: 0.98, 1: 0.995}
    assert by_label(page, "nvml_gpu_field_estimated", "gpu", field=ENGINE) == {"0": 1}
    assert len(page.select("nvml_gpu_field_estimated")) == 1
    assert ENGINE not in page.unavailable(0)
    assert page.unavailable(0)["DCGM_FI_PROF_DRAM_ACTIVE"] == "not_supported"


def test_the_old_label_names_and_a_dashed_model(start, node, kubelet):
    node.change_gpu(0, answers={"Name": " NVIDIA  H100\t80GB ", "UUID": "GPU-0"})
    kubelet.pods = [pod("train", "GPU-0")]
    kubelet.start()
    socket = ("--pod-resources-kubelet-socket", kubelet.path)
    exporter = start("--simulate", node, "-o", "-rbmn", "-n", "-k", *socket)
    page = exporter.until(lambda page: page.select("DCGM_FI_DEV_GPU_TEMP", pod_name="train"))
    assert page.labels("DCGM_FI_DEV_GPU_TEMP", gpu=0) == {
        "gpu": "0",
        "uuid": "GPU-0",
        "pci_bus_id": "00000000:1A:00.0",
        "device": "nvidia0",
        "modelName": "NVIDIA-H100-80GB",
        "DCGM_FI_DRIVER_VERSION": "590.48.01",
        "container_name": "main",
        "pod_name": "train",
        "pod_namespace": "ml",
    }
