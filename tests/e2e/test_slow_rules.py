"""The rules that name a slow GPU: stories for promtool, and five slow GPUs on a real Prometheus."""

import pytest

from tests.e2e.slow_cases import JOBS, job_of_two_nodes
from tests.e2e.test_rules import FIRING, load_impatient_rules, promtool_case, run_cases, selector
from tests.harness import Node, run, wait_for

NAMED = "sum by (instance, gpu, cause, namespace, job_name) (job_gpu:nvml_slow)"
EVER_NAMED = "group by (instance, gpu, cause) (last_over_time(job_gpu:nvml_slow[1h]))"
ALERTED = f"count by (instance, gpu, cause) ({FIRING})"


@pytest.mark.timeout(200)
def test_a_jobs_slow_gpus_are_named_with_their_cause_and_no_other_is(tmp_path):
    cases = []
    for n, (name, (changes, slow)) in enumerate(JOBS.items()):
        gpus = [{"instance": f"node-{g // 4}", "gpu": str(g % 4), "cause": slow[g]} for g in slow]
        job = {"namespace": "ml", "job_name": "llm"}
        expected = {
            NAMED: {selector(gpu | job): 1 for gpu in gpus},
            EVER_NAMED: {selector(gpu): 1 for gpu in gpus},
            ALERTED: {selector(gpu): 1 for gpu in gpus},
        }
        # Every story runs under both names, and they take turns at either honorLabels.
        for compat, honor_labels in (("4.8", n % 2), ("4.9", not n % 2)):
            serves = job_of_two_nodes(changes, compat)
            cases.append(promtool_case(f"{name}, {compat}", serves, 15, expected, honor_labels))
    run_cases(tmp_path, cases)


@pytest.mark.timeout(200)
def test_five_gpus_that_are_throttled_capped_or_badly_linked_each_raise_an_alert(
    start, prometheus, tmp_path
):
    def heat(share):
        counter = {"start": 0, "per_second": int(share * 1e9)}
        names = ("PERF_POLICY_THERMAL", "CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN")
        return {f"FI_DEV_{name}": counter for name in names}

    slow = {
        0: ("thermal", heat(1) | {"CurrentClocksEventReasons": 0x20, "ClockInfo(CLOCK_SM)": 1200}),
        1: ("thermal", heat(0.3)),  # No reading shows it.
        2: ("power_limit", {"EnforcedPowerLimit": 400_000, "PowerUsage": 399_000}),
        3: ("low_clock", {"ClockInfo(CLOCK_SM)": 1005, "PowerUsage": 300_000}),
        5: ("pcie_width", {"CurrPcieLinkWidth": 4}),
    }
    owner = {"scheduler": "slurm", "workload": "777"}
    node = Node(tmp_path / "node.toml", gpus=8)
    for gpu in range(8):
        card, answers = "h100" if gpu < 5 else "l4", slow.get(gpu, ("", {}))[1]
        node.change_gpu(gpu, card=card, answers=answers, held_by=[owner])
    exporter = start("--simulate", node, "--workloads", "-c", 1000, env={"NODE_NAME": "n1"})
    server = prometheus(exporter)
    load_impatient_rules(server, tmp_path)

    def firing():
        alerts = (each for each in server.api("alerts")["alerts"] if each["state"] == "firing")
        return sorted("{summary}. {description}".format(**each["annotations"]) for each in alerts)

    wait_for(lambda: len(firing()) >= len(slow), firing, seconds=120)
    for text, (gpu, (cause, _)) in zip(firing(), slow.items(), strict=True):
        assert text.startswith(f"GPU {gpu} on n1 is slow ({cause}). ")
        assert text.endswith(" It is running slurm 777.")

    doctor = run("doctor", "--from", exporter.url)
    for words in ("heat slows it for 100%", "Check the fans", "400 W", "1005 MHz", "-rgc"):
        assert words in " ".join(doctor.stdout.split())
    node.change_gpu(2, answers=None)
    node.change_gpu(3, answers=None)
    wait_for(lambda: exporter.scrape().by_gpu("nvml_gpu_slow").keys() == {0, 1, 5}, seconds=120)
