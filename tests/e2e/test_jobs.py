"""Three jobs side by side on three simulated nodes: the alert, the command and the dashboard."""

import json
import re
import time
import tomllib

import pytest

from tests.e2e.grafana import queries
from tests.e2e.test_dashboards import OWN_POD, latest
from tests.e2e.test_rules import impatient_rules
from tests.harness import ROOT, Node, run, wait_for

CARD = tomllib.loads((ROOT / "exporter/simulator/cards/h100.toml").read_text())
IDLE_WATTS, BUSY_WATTS = (CARD["PowerUsage"][load] / 1000 for load in ("idle", "busy"))
SPIN_WATTS = IDLE_WATTS + (BUSY_WATTS - IDLE_WATTS) / 10  # docs/simulator.md
SM, TENSOR = (CARD[f"GPM_METRIC_{unit}_UTIL"]["busy"] / 100 for unit in ("SM", "ANY_TENSOR"))
HANGS_AT, MEMORY_MIB = 12, 19000
HEALTHY = 'fine "} or {a=~".*'
JOBS = {  # in the order of each node's GPUs
    HEALTHY: {"scheduler": "kubernetes", "namespace": "ml", "job_kind": "Job", "team": "speech"},
    "hung": {"scheduler": "kubernetes", "namespace": "ml", "job_kind": "JobSet", "team": "vision"},
    "48213": {"scheduler": "slurm", "user": "batch", "job_kind": "slurm", "team": "speech"},
}
# Half of the time, in nanoseconds.
HOT = {"FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN": {"start": 9e11, "per_second": 5e8}}


@pytest.fixture
def nodes(tmp_path):
    """The hung job's rank on c dies, after an Xid. The Slurm job's GPU on b is hot."""
    made = {name: Node(tmp_path / f"{name}.toml", gpus=3) for name in "abc"}
    for name, node in made.items():
        for gpu, (job, labels) in enumerate(JOBS.items()):
            workload = job if gpu == 2 else f"rank-{gpu}-{name}"
            owner = labels | {"job_name": job, "workload": workload}
            process = {"pid": 4100 + gpu, "memory_mib": MEMORY_MIB + gpu, "owner": owner}
            node.change_gpu(gpu, processes=[process])
        node.suffer({"kind": "stall", "gpu": 1, "after": HANGS_AT})
    made["b"].change_gpu(2, answers=HOT)
    made["c"].suffer(
        {"kind": "idle", "gpu": 1, "after": HANGS_AT},
        {"kind": "xid", "gpu": 1, "xid": 31, "after": HANGS_AT},
    )
    return made


def test_a_healthy_a_hung_and_a_throttled_job(start, prometheus, nodes, tmp_path):
    rules = impatient_rules().replace("[3m]", "[4s]")
    (tmp_path / "rules.yml").write_text(rules)
    exporters, began, read = {}, {}, {}
    for (name, node), compat in zip(nodes.items(), ("4.8", "4.9", "both"), strict=True):
        began[name] = time.time()
        flags = ("--simulate", node, "--workloads", "--compat", compat, "-c", 500)
        exporters[name] = start(*flags, env={"NODE_NAME": name})
        exporters[name].until(lambda page: len(page.select("nvml_workload_info")) == 3)
        read[name] = time.time()
    targets = [exporter.url.removeprefix("http://") for exporter in exporters.values()]
    scrape = {"job_name": "gpu", "static_configs": [{"targets": targets, "labels": OWN_POD}]}
    server = prometheus(
        scrape_configs=[scrape],
        rule_files=["rules.yml"],
        **{"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}},
    )

    def ask(*args):
        result = run("job", *args, "--prometheus", server.url)
        assert (result.returncode, result.stderr) == (0, "")
        return json.loads(result.stdout) if "--json" in args else result.stdout

    def stalled():
        alerts = server.api("alerts")["alerts"]
        return [each for each in alerts if each["labels"]["alertname"] == "NvmlJobStalled"]

    [alert] = wait_for(lambda: [each for each in stalled() if each["state"] == "firing"], stalled)
    assert stalled() == [alert]
    assert alert["annotations"]["summary"] == "JobSet hung in ml seems to hang"
    assert alert["annotations"]["description"] == (
        "2 of its GPUs are busy without progress, and none is seen working. "
        "Suspect: GPU 1 on c is idle."
    )
    wait_for(lambda: server.query("nvml_gpu_slow and on (instance, gpu) job_gpu:nvml_slow"))
    check_dashboard(server)
    assert ", and still running" in ask("hung")

    # The jobs end. Their counters are then final, so the exporters' own values are known too.
    ending = time.time()
    for node in nodes.values():
        for gpu in range(3):
            node.change_gpu(gpu, processes=None)
    for exporter in exporters.values():
        exporter.until(lambda page: "nvml_workload_info" not in page)
    ended = time.time()
    wait_for(lambda: not server.query("nvml_workload_info"))
    reports = {job: ask(job, "--json") for job in JOBS}

    def between(seconds, least, most):
        """The test knows when things happened only to within a reading or two on each node."""
        return sum(least) - 3 * 1.5 <= seconds <= sum(most) + 3 * 1.5

    for gpu, (job, report) in enumerate(reports.items()):
        assert report["job"]["teams"] == [JOBS[job]["team"]]
        assert report["job"]["namespace"] == JOBS[job].get("namespace", "")
        assert (report["gpu_count"], report["node_count"], report["running"]) == (3, 3, False)
        assert report["peak_memory"] == {"bytes": (MEMORY_MIB + gpu) * 2**20, "of": "job"}
        took = {state: hours * 3600 for state, hours in report["gpu_hours"].items()}
        assert between(
            took["held"], (ending - read[n] for n in nodes), (ended - began[n] for n in nodes)
        )
        served = (
            e.scrape().value("nvml_workload_gpu_seconds_total", gpu=gpu) for e in exporters.values()
        )
        assert took["held"] == pytest.approx(sum(served), abs=0.01)

        # One reading of each GPU can be partly one thing and partly another.
        joules = BUSY_WATTS * (took["working"] + took["unknown"])
        joules += SPIN_WATTS * took["stalled"] + IDLE_WATTS * took["idle"]
        assert report["energy"]["kwh"] * 3.6e6 == pytest.approx(joules, abs=3 * BUSY_WATTS)
        if job == "hung":
            least = {n: ending - read[n] - HANGS_AT for n in nodes}
            most = {n: ended - began[n] - HANGS_AT for n in nodes}
            assert between(took["stalled"], (least["a"], least["b"]), (most["a"], most["b"]))
            assert between(took["idle"], [least["c"]], [most["c"]])
            assert took["stalled"] > took["idle"] > 0
            share = pytest.approx(TENSOR * took["working"] / took["held"], abs=0.05)
            assert report["tensor_activity"]["ratio"] == share
        else:
            assert (took["wasted"], report["faults"], report["suspects"]) == (0, [], [])
            assert report["sm_activity"]["ratio"] == pytest.approx(SM, abs=0.002)
            assert report["tensor_activity"]["ratio"] == pytest.approx(TENSOR, abs=0.002)

    assert reports["hung"]["suspects"] == [{"node": "c", "gpu": "1"}]
    [fault] = reports["hung"]["faults"]
    assert (fault["node"], fault["gpu"], fault["reason"]) == ("c", "1", "xid_31")
    assert reports["hung"]["slowest"] == reports[HEALTHY]["slowest"] == []
    [slow] = reports["48213"]["slowest"]
    assert (slow["node"], slow["gpu"], slow["cause"], slow["warned"]) == ("b", "2", "thermal", True)
    # What the driver had counted before the first scrape is not the job's.
    [(_, scrapes)] = server.query('count_over_time(nvml_workload_info{hostname="b",gpu="2"}[1h])')
    assert slow["throttled_seconds"] == pytest.approx(scrapes / 2, abs=2)
    assert re.search(r"Slowest GPUs:\n  b GPU 2  thermal  throttled for \d+ s", ask("48213"))

    ranking = ask("--json")
    assert [job["name"] for job in ranking["jobs"]] == ["hung", "48213", HEALTHY]
    assert ranking["jobs"][0]["gpu_hours"] == pytest.approx(reports["hung"]["gpu_hours"], abs=1e-5)
    assert [team["team"] for team in ranking["teams"]] == ["vision", "speech"]
    firing = 'ALERTS{alertname="NvmlJobStalled",alertstate="firing"}'
    assert len(server.query(f"count_over_time({firing}[1h])")) == 1
    assert server.query("changes(ALERTS_FOR_STATE{job_name='hung'}[1h])")[0][1] == 0


def check_dashboard(server):
    panels = [query for query in queries() if query.board == "job"]

    def found(query, job, **chosen):
        return query.ask(server, 120, 4, job_name=json.dumps(job)[1:-1], **chosen)

    def shown(title, job, *labels, **chosen):
        query = next(
            query
            for query in queries()
            if query.title == title and query.board in ("job", "workloads")
        )
        return latest(found(query, job, **chosen), *labels)

    def lacking():
        return [
            query.title
            for query in panels
            for series in [found(query, "48213" if query.title == "Slowest GPUs" else "hung")]
            if not series or set(query.labels).difference(*(each["metric"] for each in series))
        ]

    wait_for(lambda: not lacking(), lacking)
    assert shown("$job_name", "", "job_name").keys() == JOBS.keys()
    assert shown("$job_name", "", "job_name", namespace="ml").keys() == {HEALTHY, "hung"}
    assert shown("$workload", "hung", "workload").keys() == {f"rank-1-{node}" for node in "abc"}
    for job in JOBS:
        assert shown("GPUs", job) == shown("Nodes", job) == {"": 3}
        assert shown("Jobs of this name", job) == {"": 1}
        assert (shown("Stalled", job)[""] > 0) == (job == "hung")
        assert shown("Faults", job, "node", "reason").keys() == (
            {"c xid_31"} if job == "hung" else set()
        )
        assert shown("Slowest GPUs", job, "node", "cause").keys() == (
            {"b thermal"} if job == "48213" else set()
        )
    assert shown("Tensor activity", HEALTHY) == {"": pytest.approx(TENSOR, abs=0.02)}
    assert shown("Working", HEALTHY) == {"": pytest.approx(1, abs=0.05)}
    assert shown("Peak memory", HEALTHY) == {"": MEMORY_MIB * 2**20}
    wasted = shown("Wasted GPU-hours by job", "", "owner", "job_name")
    assert {job for job, hours in wasted.items() if hours} == {"ml hung"}
