"""The `job` command on a real Prometheus with a written history, so each figure is exact."""

import json
import re
import subprocess
from collections import defaultdict

import pytest

from tests.e2e.conftest import SERVERS, Prometheus
from tests.e2e.test_rules import selector
from tests.harness import assert_one_line_error, run
from tools.harness.processes import stopping

START, UNTIL = 1_767_225_600, "2026-01-01T02:00Z"  # two hours apart
SCRAPE, HOUR, WATTS, GIB = 15, 3600, 600, 2**30
ODD_NAME = 'a"} or {b=~".*\\ é\n\x1b[31m'


class History:
    """Samples by series. Times are minutes since START."""

    def __init__(self):
        self.samples = defaultdict(dict)

    def add(self, metric, labels, minutes, value):
        self.samples[metric + selector(labels)][START + round(60 * minutes)] = value

    def during(self, metric, labels, first, last, value):
        for n in range(round(4 * first), round(4 * last) + 1):
            self.add(metric, labels, n / 4, value(n / 4) if callable(value) else value)

    def run(self, job, node, first, *parts, share=1.0, linger=5, unscraped=(), **labels):
        """An account opens, and each part is what it does for some minutes."""
        of_job = {"job_name": job, "job_kind": labels.pop("kind", "Job")}
        of_job["team"] = labels.pop("team", "")
        who = gpu(node) | {"scheduler": "kubernetes", "workload": f"{job}-0", "namespace": "ml"}
        who |= labels
        states = [state for state, minutes in parts for _ in range(round(4 * minutes))]
        counts = defaultdict(float)
        for n, state in enumerate([*states, *["ended"] * 4 * linger], 1):
            now = first + n / 4
            if state != "ended":
                counts[state] += SCRAPE * share
            if unscraped and unscraped[0] < now < unscraped[1]:
                continue
            held, unknown = sum(counts.values()), counts["unknown"]
            values = {"gpu": held, "idle": counts["idle"], "stalled": counts["stalled"]}
            if held > unknown:
                values |= {
                    "sm_active": 0.8 * counts["working"],
                    "tensor_active": counts["working"] / 2,
                }
                self.add("nvml_workload_energy_joules_total", who, now, WATTS * (held - unknown))
            for name, value in values.items():
                self.add(f"nvml_workload_{name}_seconds_total", who, now, value)
            for of in ("activity", "profiling", "energy") if unknown else ():
                self.add("nvml_workload_unknown_seconds_total", who | {"of": of}, now, unknown)
            self.add("nvml_workload_job_info", who | of_job, now, 1)
            if state != "ended":
                self.add("nvml_workload_info", who, now, 1)

    def openmetrics(self):
        lines = (
            f"{series} {value} {time}\n"
            for series, samples in self.samples.items()
            for time, value in sorted(samples.items())
        )
        # OpenMetrics escapes less than JSON does.
        return "".join(lines).replace("\\u00e9", "é").replace("\\u001b", "\x1b") + "# EOF\n"


def gpu(node, **more):
    return {"instance": f"{node}:9400", "Hostname": node, "gpu": "0"} | more


def written():
    history = History()
    # Its exporter restarts three times, twice within a minute, and counters pass their old values.
    history.run("restarts", "a", 0, ("idle", 0.25), ("working", 0.25), linger=0, team="x")
    history.run(
        "restarts", "a", 0.5, ("idle", 1), ("working", 40), ("unknown", 1), linger=0, team="x"
    )
    history.run("restarts", "a", 43, ("stalled", 0.5), linger=0, team="x")
    history.run("restarts", "a", 43.5, ("working", 30), ("unknown", 2), ("stalled", 20), team="x")
    history.run("brief", "b", 50, ("working", 0.25))
    history.run("unseen", "b", 60, ("working", 1), unscraped=(0, 62))
    history.run("twice", "c", 5, ("idle", 0.5))
    history.run("twice", "c", 90, ("working", 20))
    for instance in "12":
        history.run("mig", "d", 10, ("working", 70), share=1 / 7, GPU_I_ID=instance, team="x")
    history.run("replicas", "e", 10, ("idle", 30), replica="0", unscraped=(30, 120), team="y")
    history.run("replicas", "e", 10, ("idle", 30), replica="1", team="y")
    history.run("blind", "f", 10, ("unknown", 30))
    history.run(ODD_NAME, "g", 10, ("working", 6))
    history.run("same", "h", 10, ("working", 6))
    history.run("same", "i", 10, ("idle", 12), namespace="monitoring", exported_namespace="search")
    history.run(
        "same", "j", 10, ("working", 3), scheduler="slurm", kind="slurm", namespace="monitoring"
    )
    # A target gains a label and then another address, and at last a new pod takes over.
    history.run("relabelled", "p", 10, ("working", 50), linger=0, unscraped=(20, 120))
    history.run("relabelled", "p", 10, ("working", 30), linger=0, unscraped=(0, 20.25), rack="1")
    history.run(
        "relabelled", "p", 10, ("working", 50), linger=0, unscraped=(0, 40.25), instance="p"
    )
    history.run("relabelled", "p", 60, ("working", 55), linger=0, instance="new")
    history.run("running", "k", 100, ("working", 19.75), linger=0)

    # The dead rank's node has no sample in the last column in which the other is stalled.
    history.run("hung", "n", 10, ("working", 1), ("stalled", 1), namespace="hangs")
    history.run("hung", "o", 10, ("working", 1), ("idle", 0.75), namespace="hangs")
    history.add("nvml_workload_job_info", gpu("m", job_name="dropped", workload="w"), 10, 1)

    # What the GPU went through before and after the job is not the job's.
    history.run("victim", "l", 30, ("working", 30))
    for xid, minute in ((13, 20), (79, 59.9), (31, 63)):
        name = "nvml_gpu_xid_last_timestamp_seconds"
        history.during(name, gpu("l", xid=str(xid)), minute + 0.25, 119, START + 60 * minute)
    history.during("nvml_gpu_action", gpu("l", action="reset_gpu", reason="xid_79"), 60, 119, 1)
    history.during("nvml_gpu_state", gpu("l", state="lost"), 60.25, 119, 1)
    history.during(
        "DCGM_FI_DEV_FB_USED", gpu("l"), 0, 119, lambda t: 2048 if 30 < t <= 60 else 70000
    )
    throttled = "nvml_gpu_throttled_seconds_total"
    history.during(
        throttled, gpu("l", cause="thermal"), 0, 119, lambda t: 900 + 60 * min(max(t - 40, 0), 5)
    )
    history.during(throttled, gpu("l", cause="power_brake"), 0, 119, lambda t: 60 * min(t, 25))
    history.during(throttled, gpu("l", cause="power_cap"), 0, 119, lambda t: 60 * t)
    history.during("job_gpu:nvml_slow", gpu("l", cause="low_clock"), 50, 55, 1)
    history.during("nvml_gpu_slow", gpu("l", cause="pcie_width"), 62, 119, 1)
    return history


def written_for_a_day():
    """A column of these jobs is 24 minutes long."""
    history, day = History(), 24 * 60
    for node, state in {"a": "stalled", "b": "stalled", "c": "idle", "d": "unknown"}.items():
        history.run("long", node, 120 - day, ("working", day - 20), (state, 20), linger=0)
    history.run("long", "e", 120 - day, ("working", day - 20))
    history.run("long", "f", 120 - day, ("working", 50))
    for minute, xid in ((45, 13), (50.5, 43), (53, 31)):
        name, at = "nvml_gpu_xid_last_timestamp_seconds", 120 - day + minute
        history.during(name, gpu("f", xid=str(xid)), at + 0.25, at + 60, START + 60 * at)
    history.during("nvml_gpu_slow", gpu("f", cause="thermal"), 173 - day, 200 - day, 1)
    history.during("nvml_gpu_slow", gpu("f", cause="power_brake"), 169 - day, 200 - day, 1)
    for node, state in {"g": "stalled", "h": "idle"}.items():
        history.run("saves", node, 120 - day, *[("working", 58), (state, 2)] * 24, linger=0)
        history.run("waits", node, -600, *[("working", 1.25), (state, 1)] * 320, linger=0)
    history.run("ends", "i", 0, ("working", 30), ("stalled", 0.5))
    history.run("ends", "j", 0, ("working", 30))
    for node, share in {"k": 1, "l": 1, "m": 0.4}.items():
        history.run("shares", node, 0, ("working", 30), ("stalled", 10), share=share)
    return history


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    yield from asking(tmp_path_factory.mktemp("history"), written())


@pytest.fixture(scope="module")
def long_job(tmp_path_factory):
    yield from asking(tmp_path_factory.mktemp("day"), written_for_a_day())


def asking(directory, history):
    (text := directory / "history.txt").write_text(history.openmetrics())
    create = [SERVERS / "promtool", "tsdb", "create-blocks-from", "openmetrics"]
    subprocess.run([*create, text, directory / "tsdb"], check=True, capture_output=True)
    server = Prometheus(directory, [])

    def ask(*args):
        return run("job", "--prometheus", server.url, "--until", UNTIL, *args, env={"TZ": "UTC"})

    with stopping(server.process):
        server.await_ready()
        yield ask


def parsed(result):
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


def minutes(row):
    states = ("working", "stalled", "idle", "unknown")
    return tuple(round(60 * row["gpu_hours"][state], 3) for state in states)


MINUTES = {  # working, stalled, idle, unknown
    "restarts": (70.25, 20.5, 1.25, 3),
    "brief": (0.25, 0, 0, 0),
    "unseen": (1, 0, 0, 0),
    "twice": (20, 0, 0.5, 0),
    "mig": (20, 0, 0, 0),
    "replicas": (0, 0, 30, 0),
    "blind": (0, 0, 0, 30),
    ODD_NAME: (6, 0, 0, 0),
    "relabelled": (105, 0, 0, 0),
    "running": (19.75, 0, 0, 0),
}


@pytest.mark.parametrize("name", MINUTES, ids=ascii)
def test_each_figure_is_exact(job, name):
    report, (working, *_, unknown) = parsed(job(name, "--json")), MINUTES[name]
    known = sum(MINUTES[name]) - unknown
    assert minutes(report) == MINUTES[name]
    assert (report["gpu_count"], report["running"]) == (1, name == "running")
    assert report["energy"]["kwh"] == (pytest.approx(known * WATTS / 60_000) if known else None)
    assert report["sm_activity"] == {
        "ratio": round(0.8 * working / known, 4) if known else None,
        "known_gpu_hours": pytest.approx(known / 60, abs=1e-6),
    }
    assert (report["peak_memory"], report["faults"], report["slowest"]) == (None, [], [])


def test_only_what_falls_within_the_window_counts(job):
    report = parsed(job("restarts", "--since", "90m", "--json"))
    assert (minutes(report), report["began_earlier"]) == ((41.5, 20.5, 0, 3), True)


def test_the_suspect_is_the_gpu_that_idled_while_the_rest_stalled(job):
    assert "while the rest were stalled:\n  o GPU 0\n\n" in job("hung").stdout


def test_a_column_between_two_scrapes_has_its_share(job):
    lines = job("hung").stdout.splitlines()
    [stalled] = (line.split("|")[1].strip() for line in lines if line.startswith("  stalled"))
    assert re.fullmatch("▄+█+", stalled)


def test_the_ranking_agrees_with_the_reports(job):
    ranking = parsed(job("--json"))
    assert [row["name"] for row in ranking["jobs"][:4]] == ["replicas", "restarts", "same", "hung"]
    assert {row["name"]: minutes(row) for row in ranking["jobs"]}.items() >= MINUTES.items()
    wasted = [(row["team"], round(60 * row["gpu_hours"]["wasted"], 3)) for row in ranking["teams"]]
    assert wasted == [("y", 30), ("x", 21.75), (None, 14.25)]
    assert [row["name"] for row in parsed(job("--json", "--namespace", "search"))["jobs"]] == [
        "same"
    ]
    assert 'a"} or {b=~".*\\ é\\n\\x1b[31m\n' in job().stdout


def test_a_job_has_the_faults_and_the_slowness_of_its_own_time_alone(job):
    lines = job("victim").stdout.splitlines()
    assert lines[3:10] == [
        "GPUs             1 on 1 node(s)",
        "GPU-hours        0.50",
        "Time             100.0% working, 0.0% stalled, 0.0% idle",
        "SM activity      80.0%",
        "Tensor activity  50.0%",
        "Peak memory      2.0 GiB on one device, by all its users",
        "Energy           0.30 kWh",
    ]
    xid, lost, _, _, *slowest = lines[lines.index("Faults:") + 1 :]
    assert xid == "  2026-01-01 00:59:54 UTC  l GPU 0  xid_79    reset_gpu"
    assert re.fullmatch(r"  2026-01-01 01:00:.. UTC  l GPU 0  gpu_lost", lost)
    assert slowest == [
        "  l GPU 0  low_clock  found slow",
        "  l GPU 0  thermal    throttled for 300 s",
    ]


def test_a_name_that_is_ambiguous_or_unknown_gets_help(job):
    assert_one_line_error(
        job("same"), "Job same in ml; Job same in search; slurm same", "--namespace"
    )
    assert minutes(parsed(job("same", "--namespace", "search", "--json"))) == (0, 0, 12, 0)
    assert minutes(parsed(job("same", "--kind", "Slurm", "--json"))) == (3, 0, 0, 0)
    assert_one_line_error(job("mig", "--namespace", "monitoring"), "There is Job mig in ml")
    assert_one_line_error(job("dropped"), "has no nvml_workload_gpu_seconds_total")
    assert_one_line_error(job("restart"), "Did you mean 'restarts'")
    assert_one_line_error(job("mig-0"), "a part of Job mig in ml")
    assert_one_line_error(job(".*"), "no job is named '.*'", "--since")


def test_a_long_job_has_its_suspects_and_no_event_of_the_next_job(long_job):
    report = parsed(long_job("long", "--json"))
    assert [each["node"] for each in report["suspects"]] == ["c", "d", "e"]
    assert [each["reason"] for each in report["faults"]] == ["xid_13", "xid_43"]
    assert [each["cause"] for each in report["slowest"]] == ["power_brake"]


@pytest.mark.parametrize("name", ["saves", "waits", "ends", "shares"])
def test_short_waits_and_small_shares_make_no_suspect(long_job, name):
    assert parsed(long_job(name, "--json"))["suspects"] == []


def test_a_filter_that_fits_no_job_is_named(job):
    assert job("--kind", "none").stdout.startswith("No job that fits --namespace and --kind")
