"""NvmlJobStalled under promtool, and its settings in the chart."""

import json

import yaml

from tests.e2e.chart import CHART, Release, helm
from tests.e2e.stall_cases import HANGS, MINUTES, SERVER, STORIES, Story, job, spinning
from tests.e2e.test_rules import FIRING, RULES, promtool, promtool_case, selector

STARTS = f"count_over_time(({FIRING} unless {FIRING} offset 30s)[4h:30s])"


def check(directory, rules, stories):
    [group] = (group for group in rules["groups"] if group["name"] == "nvml-exporter.stalls")
    alert = group["rules"][-1]
    alert["annotations"] = {"description": alert["annotations"]["description"]}
    cases = []
    for story in stories:
        pages = [labels | alert["labels"] for labels in story.pages]
        own = {"alertname": "NvmlJobStalled", "alertstate": "firing"}
        starts = {STARTS: {selector(labels | own): 1 for labels in pages}}
        firing = [
            {"exp_labels": each, "exp_annotations": {"description": story.says}} for each in pages
        ]
        at_end = {"eval_time": f"{MINUTES}m", "alertname": "NvmlJobStalled", "exp_alerts": firing}
        cases += [
            promtool_case(story.name, story.serves, MINUTES, starts, honor_labels)
            | {"alert_rule_test": [at_end]}
            for honor_labels in (True, False)
        ]
    (directory / "rules.yml").write_text(json.dumps({"groups": [group]}))
    tests = {"rule_files": ["rules.yml"], "evaluation_interval": "30s", "tests": cases}
    (directory / "cases.yml").write_text(json.dumps(tests))
    promtool("test", "rules", directory / "cases.yml")


def test_a_hung_job_pages_once_and_names_its_suspects_and_no_other_job_pages(tmp_path):
    check(tmp_path, yaml.safe_load(RULES.read_text()), STORIES)


def test_a_site_chooses_the_wait_and_which_kinds_are_servers(tmp_path):
    settings = {"for": "5m", "serverKinds": ["JobSet", "slurm"]}
    rules = Release(prometheusRule={"jobStalled": settings}).one("PrometheusRule")["spec"]
    late = Story("no longer a server", job({30: "stalled"}, job=SERVER), (SERVER,), spinning(3))
    check(tmp_path, rules, [late, Story("now a server", job(HANGS))])

    rules = Release(prometheusRule={"jobStalled": {"serverKinds": []}}).one("PrometheusRule")[
        "spec"
    ]
    check(tmp_path, rules, [Story("no servers", job(HANGS, job=SERVER), (SERVER,), spinning(3))])

    for key, wrong in (("for", "soon"), ("serverKinds", ['Job"}'])):
        result = helm("template", CHART, prometheusRule={"jobStalled": {key: wrong}})
        assert result.returncode == 1
        assert key in result.stderr
