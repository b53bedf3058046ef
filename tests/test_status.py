"""/api/v1/gpus, and how the status page is served. tests/e2e shows it in a browser."""

import gzip
import json
import re
import time
from datetime import datetime

import pytest

from exporter.collect.event_log import EventLog
from exporter.model.snapshot import EventCounts, Xid, XidCount
from exporter.simulator.mig import made_up_mig_uuid
from exporter.simulator.node import made_up_uuid
from tests.harness import wait_for
from tests.kubelet import pod
from tests.test_blame import recovering_within
from tests.test_condition_rules import WELL
from tests.test_xids import append, line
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


def slurm(job):
    return {"scheduler": "slurm", "workload": job}


def test_the_report_says_who_holds_what_and_what_to_do_first(start, node, kubelet):
    node.change_gpu(1, mig=[{"instance": 2, "slices": 3, "memory_mib": 40448, "used_mib": 1024}])
    kubelet.pods = [pod("train", made_up_uuid(BUS0)), pod("serve", made_up_mig_uuid(BUS1, 0))]
    kubelet.start()
    exporter = start("--simulate", node, "-k", "--pod-resources-kubelet-socket", kubelet.path)
    metrics = exporter.settled()
    well = report(exporter, lambda n: states(n) == ["ok", "ok"] and all(map(measured, n["gpus"])))
    assert (well["host"], well["simulated"], well["findings"]) == ("node-a", True, [])
    assert well["driver"] == {"up": True, "error": None} | dict.fromkeys(
        ("version", "last_version"), "590.48.01"
    )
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


def test_a_stalled_and_an_idle_job_have_their_lengths_and_a_busy_one_has_none(start, node):
    node.change(gpus=[{"card": "h100", "bus_id": f"0000:1{x}:00.0"} for x in "abc"])
    for gpu in (0, 1):
        process = {"pid": 10 + gpu, "memory_mib": 9000, "owner": slurm(str(gpu))}
        node.change_gpu(gpu, processes=[process])
    node.change_gpu(2, load=0.0, held_by=[slurm("2")])
    exporter = start("--simulate", node, "--workloads")

    def spells(known):
        owners = (owner for gpu in known["gpus"] for owner in gpu["owners"])
        kinds = ("idle_seconds", "stalled_seconds")
        return [(o["workload"], kind) for o in owners for kind in kinds if o.get(kind, 0) >= 1]

    report(exporter, lambda n: spells(n) == [("2", "idle_seconds")])
    node.suffer({"kind": "stall", "gpu": 1})
    known = report(
        exporter, lambda n: spells(n) == [("1", "stalled_seconds"), ("2", "idle_seconds")]
    )
    assert known["gpus"][0]["owners"][0].keys().isdisjoint({"idle_seconds", "stalled_seconds"})
    assert (known["finds_owners"], known["findings"]) == (True, [])


def test_an_xid_on_a_mig_instance_names_its_job_and_spares_the_neighbour(start, node):
    loads = {2: 1.0, 3: 0.3, 9: 0.0}
    mig = [{"instance": n, "slices": 2, "memory_mib": 20096, "load": loads[n]} for n in loads]
    jobs = [
        {"pid": 10 + n, "memory_mib": 900, "mig": place, "owner": slurm(f"on-{n}")}
        for place, n in enumerate(loads)
    ]
    node.change_gpu(0, mig=mig, processes=jobs)
    exporter = start("--simulate", node, "--workloads")
    split = report(exporter, lambda n: n["gpus"] and measured(n["gpus"][0]))["gpus"][0]
    use = {part["id"]: part["utilization_ratio"] for part in split["instances"]}
    assert use == pytest.approx(loads, abs=0.01)

    def advised(*instances):
        node.suffer(*({"kind": "xid", "gpu": 0, "xid": 94, "instance": n} for n in instances))
        where = " and ".join(f"MIG instance {n}" for n in instances)
        known = report(exporter, lambda n: where in str(n["findings"]))
        return [(finding["action"], finding["jobs"]) for finding in known["findings"]]

    assert advised(2) == [("restart_app", ["Slurm job on-2"])]
    assert advised(2, 9) == [("restart_app", ["Slurm job on-2", "Slurm job on-9"])]
    node.suffer()
    node.change_gpu(0, processes=[jobs[0] | {"pid": 20, "owner": slurm("next")}, *jobs[1:]])
    report(exporter, lambda n: "next" in str(n["gpus"][0]["owners"]))
    node.suffer({"kind": "xid", "gpu": 0, "xid": 94, "instance": 2, "times": 2})
    [finding] = report(exporter, lambda n: "next" in str(n["findings"]))["findings"]
    assert finding["jobs"] == ["Slurm job on-2", "Slurm job on-9", "Slurm job next"]
    node.suffer({"kind": "xid", "gpu": 0, "xid": 95, "instance": 2})  # This one is not contained.
    [finding] = report(exporter, lambda n: n["findings"][0]["reason"] == "xid_95")["findings"]
    assert finding["jobs"] == ["Slurm job next", "Slurm job on-3", "Slurm job on-9"]


def test_a_hang_has_its_start_one_remedy_the_drivers_version_and_its_last_holder(start, node):
    node.change_gpu(0, processes=[{"pid": 10, "memory_mib": 9000, "owner": slurm("777")}])
    flags = "--workloads", "--read-timeout", 1000, "--owner-hold", "500ms"
    exporter = start("--simulate", node, *flags, command=recovering_within(3))
    well = report(exporter, lambda n: states(n) == ["ok", "ok"] and n["gpus"][0]["owners"])
    assert [gpu["last_owners"] for gpu in well["gpus"]] == [[], []]

    node.suffer({"kind": "block"})
    first = report(exporter, lambda n: not n["driver"]["up"])["driver"]["error"]
    hung = report(exporter, lambda n: n["driver"]["error"]["overdue"] and n["findings"])
    error, (held, free) = hung["driver"]["error"], hung["gpus"]
    assert (error["since"], error["detail"]) == (first["since"], first["detail"])
    began = re.fullmatch(r"nvml\w+ has not returned since (.*) UTC", error["detail"])[1]
    assert well["started"] - 1 < datetime.fromisoformat(f"{began}Z").timestamp() < error["since"]
    assert held["last_success"] < held["state_since"]
    assert error["action"] == "reboot_node"
    assert error["steps"][:2] == ["Drain the node.", "Reboot it."]
    assert {finding["advice"] for finding in hung["findings"]} == {error["advice"]}
    assert (hung["driver"]["version"], hung["driver"]["last_version"]) == (None, "590.48.01")
    assert (held["owners"], free["last_owners"]) == ([], [])
    assert [owner["workload"] for owner in held["last_owners"]] == ["777"]
    assert [finding["jobs"] for finding in hung["findings"]] == [["Slurm job 777"], []]


def test_xids_have_their_own_times_and_a_release_puts_the_reset_first(start, node, tmp_path):
    log, release, jobs = tmp_path / "kmsg", tmp_path / "release", tmp_path / "jobs"
    log.touch()
    jobs.mkdir()
    (jobs / "1").write_text("4711\n")
    flags = "--kmsg", log, "--release-file", release, "--hpc-job-mapping-dir", jobs
    exporter = start("--simulate", node, *flags, "--read-timeout", 1500)
    well = report(exporter, lambda n: states(n) == ["ok", "ok"] and n["gpus"][1]["hpc_jobs"])
    assert [gpu["hpc_jobs"] for gpu in well["gpus"]] == [[], [{"id": "4711", "instance": None}]]

    def xids(known):
        return [event for event in known["events"] if event["what"].startswith("reported Xid")]

    for count, (code, level, words) in enumerate(
        [(13, "info", "the job's own"), (13, "info", "the job's own"), (119, "fail", "critical")], 1
    ):
        append(log, line(code))
        known = report(exporter, lambda n, count=count: len(xids(n)) == count)
        event, counted = xids(known)[0], known["gpus"][0]["xids"][0]
        assert (event["level"], event["time"], counted["code"]) == (level, counted["time"], code)
        assert words in event["text"]

    release.touch()
    error = report(exporter, lambda n: not n["driver"]["up"])["driver"]["error"]
    assert (error["reason"], error["action"]) == ("released", "reset_gpu")
    commands = [step.split("`")[1] for step in error["steps"]]
    assert commands == [f"nvidia-smi -r -i {BUS0}", "nvml-exporter resume"]
    exporter.await_line("The GPUs are released", error["advice"])
    append(log, line(79))  # A reset does not mend this, so the reboot is the one instruction.
    report(exporter, lambda n: n["driver"]["error"]["action"] == "reboot_node")


def test_an_xid_storm_gets_a_few_lines_and_a_late_one_has_the_time_of_its_xid():
    log, began = EventLog(), time.time() - 100

    def lines(times, now):
        counts = {Xid(13, None, "warning"): XidCount(times, began + times)}
        gpu = WELL.gpus[0]._replace(past=EventCounts(counts, {}, {}, {}))
        events = log.note(WELL._replace(gpus=(gpu,), counts={"nvml": 1}), now)
        return [event for event in events if "Xid" in event.text]

    for second in range(1, 31):
        early = lines(second, second)
    assert [event.time for event in early] == [began + n for n in range(1, 6)]
    [late] = lines(30, 61)[5:]
    assert late.time == began + 30
    assert late.text.endswith(time.strftime("25 times, last at %F %T UTC", time.gmtime(late.time)))


def test_one_entry_stands_for_all_the_missing_gpus_that_have_no_address(start):
    exporter = start("--simulate", "t4", "--expect-gpus", 4)
    known = report(exporter, lambda n: states(n) == ["ok", "ok", "missing"] and n["events"][1:])
    assert [gpu["stands_for"] for gpu in known["gpus"]] == [1, 1, 2]
    assert known["events"][0]["what"].startswith("2 GPUs are missing")
