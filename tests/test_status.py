"""/api/v1/gpus, and how the status page is served. tests/e2e shows it in a browser."""

import gzip
import json

from exporter.simulator.mig import made_up_mig_uuid
from exporter.simulator.node import made_up_uuid
from tests.harness import wait_for
from tests.kubelet import pod
from tests.web import write_config

BUS0, BUS1 = "00000000:1A:00.0", "00000000:1B:00.0"


def report(exporter, condition):
    def met():
        node = json.loads(exporter.get("/api/v1/gpus").body)
        return condition(node) and node

    return wait_for(met, lambda: exporter.get("/api/v1/gpus").body.decode())


def states(node):
    return [gpu["state"] for gpu in node["gpus"]]


def measured(gpu):
    return any("idle" in owner for owner in gpu["owners"])


def test_the_report_says_who_holds_what_and_what_to_do_first(start, node, kubelet):
    node.change_gpu(1, mig=[{"instance": 2, "slices": 3, "memory_mib": 40448, "used_mib": 1024}])
    kubelet.pods = [pod("train", made_up_uuid(BUS0)), pod("serve", made_up_mig_uuid(BUS1, 0))]
    kubelet.start()
    exporter = start("--simulate", node, "-k", "--pod-resources-kubelet-socket", kubelet.path)
    metrics = exporter.settled()
    well = report(exporter, lambda n: states(n) == ["ok", "ok"] and all(map(measured, n["gpus"])))
    assert (well["host"], well["simulated"], well["findings"]) == ("node-a", True, [])
    assert well["driver"] == {"up": True, "version": "590.48.01", "error": None}
    assert well["sources"]["kubelet"] is True

    whole, split = well["gpus"]
    assert (whole["gpu"], whole["pci_bus_id"], whole["verdict"]["level"]) == (0, BUS0, "pass")
    for key, (name, unit) in {
        "utilization_ratio": ("GPU_UTIL", 100),
        "memory_used_bytes": ("FB_USED", 2**-20),
        "power_watts": ("POWER_USAGE", 1),
        "temperature_celsius": ("GPU_TEMP", 1),
    }.items():
        assert whole["readings"][key] == metrics.value(f"DCGM_FI_DEV_{name}", gpu=0) / unit
        assert whole["chart"][key][-1] == whole["readings"][key]
    known = {"scheduler": "kubernetes", "namespace": "ml", "container": "main"}
    usage = {"memory_used_bytes": 0, "sm_utilization_ratio": 0, "idle": False}
    job = {"job_name": "train", "job_kind": "Pod"}
    assert whole["owners"] == [known | {"workload": "train", "pod": "train"} | job | usage]
    [owner] = split["owners"]
    assert owner.items() >= (known | {"workload": "serve", "pod": "serve", "instance": 2}).items()
    assert "sm_utilization_ratio" not in owner  # NVML does not tell it on MIG
    assert [(part["id"], part["memory_used_bytes"]) for part in split["instances"]] == [(2, 2**30)]
    assert split["readings"]["utilization_ratio"] is None

    node.suffer({"kind": "xid", "gpu": 0, "xid": 62}, {"kind": "lost", "gpu": 1})
    sick = report(exporter, lambda n: len(n["findings"]) == 2 and states(n) == ["ok", "lost"])
    first, second = sick["findings"]
    assert (first["gpu"], first["level"], first["action"]) == (1, "fail", "reboot_node")
    assert (second["gpu"], second["reason"], second["action"]) == (0, "xid_62", "reset_gpu")
    assert f"nvidia-smi -r -i {BUS0}" in second["advice"]
    whole, lost = sick["gpus"]
    assert [(xid["code"], xid["count"]) for xid in whole["xids"]] == [(62, 1)]
    assert set(lost["readings"].values()) == {None}
    assert [owner["workload"] for owner in lost["owners"]] == ["serve"]
    events = report(exporter, lambda n: "is lost" in str(n["events"]))["events"]
    assert [(e["gpu"], e["level"]) for e in events if "is lost" in e["text"]] == [(1, "fail")]
    assert events[-1]["text"].startswith("The driver is up")

    zipped = exporter.get("/api/v1/gpus", {"Accept-Encoding": "gzip"})
    assert zipped.headers["Content-Type"] == "application/json"
    assert json.loads(gzip.decompress(zipped.body))["host"] == "node-a"
    for headers in (exporter.get(path).headers for path in ("/", "/health")):
        assert "default-src 'none'" in headers["Content-Security-Policy"]
        assert headers["X-Frame-Options"] == "DENY"
    assert exporter.get("/static/main.js").status == 200
    for path in ("/static/report.py", "/static/../routes.py", "/static/"):
        assert exporter.get(path).status == 404


def test_a_node_without_a_driver_and_with_a_policy_of_its_own(start, node, tmp_path):
    node.suffer({"kind": "driver_not_loaded"})
    headers = {"Content-Security-Policy": "default-src 'self'"}
    config = write_config(tmp_path, http_server_config={"headers": headers})
    exporter = start("--simulate", node, "--no-hostname", "--web-config-file", config)
    down = report(exporter, lambda n: n["driver"]["error"]["reason"] == "driver_not_loaded")
    assert (down["host"], down["driver"]["up"]) == (None, False)
    assert "modprobe nvidia" in down["driver"]["error"]["advice"]
    assert exporter.get("/").headers.get_all("Content-Security-Policy") == ["default-src 'self'"]
