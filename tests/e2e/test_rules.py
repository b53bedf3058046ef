import json
import re
import signal
import subprocess
from collections import Counter, defaultdict

import pytest
import yaml

from exporter.simulator.node import made_up_uuid
from tests.e2e.conftest import SERVERS
from tests.e2e.rule_cases import CASES as FAULT_CASES
from tests.e2e.rule_cases import TOTALS_OF_SHARED_NODE, shared_node
from tests.e2e.slow_cases import SLOW_CASES
from tests.harness import ROOT, Node, wait_for
from tests.kubelet import pod

CASES = [*FAULT_CASES, *SLOW_CASES]
RULES = ROOT / "helm/nvml-exporter/files/rules.yml"
EVERY_RULE = [
    rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]
]
ALERTS = {rule["alert"]: rule for rule in EVERY_RULE if "alert" in rule}
TARGET = {"job": "gpus", "instance": "node-a:9400", "namespace": "monitoring", "pod": "exporter"}
FIRING = 'ALERTS{alertstate="firing"}'
PAGES = f"sum by (alertname, gpu) (count_over_time(({FIRING} unless {FIRING} offset 30s)[4h:30s]))"


def promtool(*args):
    env = {"GOGC": "800"}  # or half of its time goes to collecting garbage
    result = subprocess.run([SERVERS / "promtool", *args], env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def selector(labels):
    return "{" + ",".join(f"{name}={json.dumps(value)}" for name, value in labels.items()) + "}"


def as_stored(labels, honor_labels):
    clashing = () if honor_labels else ("namespace", "pod")
    stored = {f"exported_{k}" if k in clashing else k: v for k, v in labels.items()}
    return TARGET | {k.removeprefix("target_"): v for k, v in stored.items()}


def promtool_case(name, serves, minutes, expected, honor_labels):
    """A scrape every 30 s, and then each expression's value for each of its label sets."""
    scrapes, history = range(2 * minutes + 1), defaultdict(dict)
    for scrape in scrapes:
        for metric, labels, value in serves(scrape / 2):
            history[metric + selector(as_stored(labels, honor_labels))][scrape] = str(value)

    def written(values):
        return " ".join(values.get(n, "stale" if n - 1 in values else "_") for n in scrapes)

    return {
        "name": name,
        "interval": "30s",
        "input_series": [{"series": s, "values": written(v)} for s, v in history.items()],
        "promql_expr_test": [
            {
                "expr": expression,
                "eval_time": f"{minutes}m",
                "exp_samples": [{"labels": k, "value": v} for k, v in samples.items()],
            }
            for expression, samples in expected.items()
        ],
    }


def page_labels(page):
    name, _, gpu = page.partition(" ")
    return selector({"alertname": f"Nvml{name}"} | ({"gpu": gpu} if gpu else {}))


def expectations(case):
    pages = Counter(map(page_labels, case.pages))
    expected = {PAGES: pages}
    if case.lasting or case.ended:
        expected[f"count by (alertname, gpu) ({FIRING})"] = pages if case.lasting else {}
    return expected


def run_cases(directory, cases, *annotations):
    """The rules keep only these annotations. promtool expands each at every evaluation."""
    document = yaml.safe_load(RULES.read_text())
    for rule in (rule for group in document["groups"] for rule in group["rules"]):
        if "alert" in rule:
            rule["annotations"] = {name: rule["annotations"][name] for name in annotations}
    (rules := directory / "rules.yml").write_text(json.dumps(document))
    path = directory / "cases.yml"
    path.write_text(
        json.dumps({"rule_files": [str(rules)], "evaluation_interval": "30s", "tests": cases})
    )
    promtool("test", "rules", path)


@pytest.mark.timeout(300)
def test_each_story_causes_exactly_its_alerts_and_totals_count_a_gpu_once(tmp_path):
    stories = [(case.name, case.serves, case.minutes, expectations(case)) for case in CASES]
    totals = {f"round({name}, 0.25)": value for name, value in TOTALS_OF_SHARED_NODE.items()}
    cases = []
    for story in (*stories, ("totals", shared_node, 10, totals)):
        honoured, renamed = (promtool_case(*story, honor_labels=flag) for flag in (True, False))
        cases += [honoured] if honoured == renamed else [honoured, renamed]
    run_cases(tmp_path, cases)


def test_descriptions_name_the_fault_after_a_restart(tmp_path):
    cases = []
    for case in (case for case in CASES if case.says):
        name, _, gpu = case.pages[0].partition(" ")
        [first] = [labels for metric, labels, _ in case.serves(0) if metric == "nvml_driver_up"]
        labels = as_stored(first, True) | ALERTS[f"Nvml{name}"]["labels"]
        alert = {
            "exp_labels": labels | ({"gpu": gpu} if gpu else {}),
            "exp_annotations": {"description": case.says},
        }
        check = {"eval_time": f"{case.minutes}m", "alertname": f"Nvml{name}", "exp_alerts": [alert]}
        story = promtool_case(case.name, case.serves, case.minutes, {}, honor_labels=True)
        cases.append(story | {"alert_rule_test": [check]})
    run_cases(tmp_path, cases, "description")


def test_every_alert_has_a_story_and_a_runbook_entry_and_every_rule_is_documented():
    promtool("check", "rules", "--lint-fatal", RULES)
    told = {f"Nvml{page.split()[0]}" for case in CASES for page in case.pages}
    assert told | {"NvmlJobStalled"} == ALERTS.keys()  # test_stall_rules.py has its stories.
    runbook = (ROOT / "docs/runbook.md").read_text()
    assert set(re.findall(r"^### (Nvml\w+)$", runbook, re.MULTILINE)) == ALERTS.keys()
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook_url"] == f"docs/runbook.md#{name.lower()}"
    manual = (ROOT / "docs/alerts.md").read_text()
    for rule in EVERY_RULE:
        assert f"`{rule.get('alert') or rule['record']}`" in manual


def impatient_rules():
    """The shipped rules, with 2 s for every wait and none for an alert to end."""
    text = re.sub(r"(?m)^ +keep_firing_for: .*\n", "", RULES.read_text())
    text = text.replace("seconds_total[15m]", "seconds_total[5s]")  # idleness, past the start
    return re.sub(r"(?m)^( +for:) .*", r"\1 2s", text)


def load_impatient_rules(server, directory):
    (directory / "rules.yml").write_text(impatient_rules())
    config = directory / "prometheus.yml"
    added = {"rule_files": ["rules.yml"], "global": {"evaluation_interval": "1s"}}
    config.write_text(json.dumps(json.loads(config.read_text()) | added))
    server.process.send_signal(signal.SIGHUP)


def test_a_real_prometheus_finds_each_fault_of_simulated_nodes(
    start, prometheus, kubelet, tmp_path
):
    def start_node(name, node, *args, compat="4.8"):
        return start("--simulate", node, "--compat", compat, *args, env={"NODE_NAME": name})

    sick = Node(tmp_path / "sick.toml", gpus=7)
    sick.change_gpu(6, answers={"FI_DEV_REMAPPED_FAILURE": 1})
    sick.change_gpu(2, answers={"FI_DEV_REMAPPED_PENDING": 1})
    sick.change_gpu(3, load=0.0)
    sick.change_gpu(4, answers={"EnforcedPowerLimit": 400_000})
    sick.suffer({"kind": "passthrough", "gpu": 5})
    idle = made_up_uuid("00000000:1D:00.0")
    kubelet.offered, kubelet.pods = {"nvidia.com/gpu": [idle]}, [pod("notebook", idle)]
    kubelet.pods += [pod("victim", made_up_uuid("00000000:1A:00.0"))]  # Its time becomes unknown.
    kubelet.start()
    flagged = Node(tmp_path / "flagged.toml")
    flagged.suffer({"kind": "answers", "answers": {"FI_DEV_GET_GPU_RECOVERY_ACTION": 2}})
    driverless = Node(tmp_path / "driverless.toml", faults=[{"kind": "version_mismatch"}])
    gpuless = Node(tmp_path / "gpuless.toml", gpus=0, faults=[{"kind": "library_absent"}])
    switches = Node(tmp_path / "switched.toml")
    (release := tmp_path / "release").touch()
    (kernel_log := tmp_path / "kernel.log").touch()
    rows = ("DCGM_FI_PROF_SM_ACTIVE", "DCGM_FI_DEV_NVSWITCH_TEMPERATURE_CURRENT")
    (counters := tmp_path / "engine.csv").write_text("".join(f"{r}, gauge, A.\n" for r in rows))
    no_engine = ("-r", f"unix://{tmp_path}/absent")
    socket = "--pod-resources-kubelet-socket"
    exporters = [
        start_node("sick", sick, "-k", socket, kubelet.path, compat="4.9"),
        start_node("flagged", flagged, "--expect-gpus", 3, "-k", socket, f"{kubelet.path}.none"),
        start_node("driverless", driverless, "--state-dir", release / "no-directory", compat="4.9"),
        start_node("gpuless", gpuless, "--expect-gpus", "all"),
        start_node("released", "t4", "--release-file", release),
        start_node("engineless", "t4", *no_engine, "-f", counters, compat="4.9"),
        start_node("hopper", Node(tmp_path / "hopper.toml"), *no_engine),
        switched := start_node("switched", switches, "--kmsg", kernel_log, compat="both"),
        stopped := start_node("stopped", "t4"),
    ]
    server = prometheus(*exporters)
    stopped.stop()
    load_impatient_rules(server, tmp_path)
    exporters[0].settled()
    switched.settled()
    kernel_log.write_text("nvidia-nvswitch1: SXid (PCI:0000:84:00.0): 20034, Fatal, Link 30\n")
    sick.suffer(
        {"kind": "passthrough", "gpu": 5},
        {"kind": "lost", "gpu": 0},
        {"kind": "xid", "gpu": 1, "xid": 48},
    )

    expected = {
        "NvmlDriverDown": "The reason is version_mismatch.",
        "NvmlExporterDown": stopped.url.removeprefix("http://"),
        "NvmlGpuCriticalXid": "00000000:1B:00.0: Xid 48: Uncorrectable ECC error.",
        "NvmlGpuDown": "GPU 0 on sick is down. 00000000:1A:00.0: it is lost",
        "NvmlGpuFailed": "00000000:20:00.0: a faulty part of its memory could not be replaced.",
        "NvmlGpuHeldIdle": "notebook has held",
        "NvmlGpuNeedsAction": "running work is safe. 1. Drain the node when that suits its jobs.",
        "NvmlHostEngineDown": "engine on engineless cannot be used",
        "NvmlGpuSlow": "GPU 4 on sick is slow (power_limit). Its power limit is lower",
        "NvmlKubeletOffersFewerGpus": "cannot have 1 healthy",
        "NvmlNodeNeedsReboot": "flagged needs a reboot",
        "NvmlOwnerMappingDown": "The source kubelet does not answer.",
        "NvmlReleaseLeftOn": "GPUs of released",
        "NvmlStateNotKept": "on driverless cannot keep its state",
    }

    sxid = "switched needs a reboot. The fault affects the whole node. GPU 0, 1: the NVSwitch at"
    wanted_alerts = sorted([*expected.items(), ("NvmlNodeNeedsReboot", sxid)])

    def firing():
        return sorted(
            (
                alert["labels"]["alertname"],
                "{summary}. {description}".format(**alert["annotations"]),
            )
            for alert in server.api("alerts")["alerts"]
            if alert["state"] == "firing"
        )

    def as_expected():
        found = firing()
        return len(found) == len(wanted_alerts) and all(
            name == wanted and words in text
            for (name, text), (wanted, words) in zip(found, wanted_alerts, strict=True)
        )

    wait_for(as_expected, lambda: "\n".join(map(str, firing())))
    expressions = " ".join(rule["expr"] for rule in EVERY_RULE)
    selectors = set(re.findall(r"(?<!:)\b(?:nvml|DCGM)_\w+(?:\{.*?\})?", expressions))
    # No node here is in these states, so only their metrics' names are checked.
    unseen = r'\{(\w+=~?"(unwatched|starting|node_conditions\|node_events)"|GPU_I_ID!="")\}'
    selectors = {re.sub(unseen, "", wanted) for wanted in selectors}
    for wanted in sorted(selectors | TOTALS_OF_SHARED_NODE.keys()):
        wait_for(lambda wanted=wanted: server.query(wanted), lambda wanted=wanted: wanted)
    rules = [rule for group in server.api("rules")["groups"] for rule in group["rules"]]
    assert [rule["health"] for rule in rules] == ["ok"] * len(EVERY_RULE)
