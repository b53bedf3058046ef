"""The image on a real cluster: by the chart, as a sidecar, and as the GPU Operator runs it.

Only the GPUs and their device plugin are simulated.
"""

import json
import re
from datetime import UTC, datetime

import pytest
import yaml

from exporter.simulator.node import made_up_uuid
from tests.e2e.builder import IMAGE, REPOSITORY, TAG, Contained
from tests.e2e.cluster.image import BUSYBOX
from tests.e2e.cluster.lab import manifest, pod, running_cluster
from tests.e2e.cluster.settings import NODE
from tests.harness import ROOT, Node, wait_for

pytestmark = pytest.mark.timeout(600)  # the first test may have to build the image

CHART = ROOT / "helm/nvml-exporter"
RULES = CHART / "files/rules.yml"
TEMP, POWER = "DCGM_FI_DEV_GPU_TEMP", "DCGM_FI_DEV_POWER_USAGE"
POD_RESOURCES = "/var/lib/kubelet/pod-resources"
GPU, HELD = "nvidia.com/gpu", made_up_uuid("00000000:1A:00.0")
CONDITIONS = ("GpuResetRequired", "GpuRebootRequired", "GpuRepairRequired")
CONDITIONS_PAGE = ROOT / "docs/draining.md"
OWNER = {"namespace": "ml", "pod": "train", "container": "main"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, image):
    with running_cluster(tmp_path_factory.mktemp("cluster"), {GPU: [HELD]}) as cluster:
        cluster.import_image(image)
        cluster.add_namespace("ml")
        yield cluster


@pytest.fixture
def namespace(cluster):
    """For the test's own objects, while a pod in another holds GPU 0."""
    cluster.run_pods(pod("train", "ml", {GPU: 1}))
    with cluster.machine.network():
        yield "default"
    cluster.kubectl("delete", "daemonsets,pods", "--all", "--cascade=foreground", "--wait=false")


@pytest.fixture
def node(tmp_path):
    """In a directory that any user's container can mount."""
    (directory := tmp_path / "simulated").mkdir(mode=0o755)
    return Node(directory / "node.toml", gpus=2)


def helm(cluster, command, release, values):
    values = {"image": {"repository": REPOSITORY, "tag": TAG, "pullPolicy": "Never"}} | values
    cluster.machine.run("helm", command, release, CHART, "--values=-", stdin=json.dumps(values))


def simulating(node, *arguments):
    return {
        "arguments": ["-c", "500", *arguments],
        "simulate": "/simulated/node.toml",
        "extraHostVolumes": [{"name": "simulated", "hostPath": str(node.path.parent)}],
        "extraVolumeMounts": [{"name": "simulated", "mountPath": "/simulated", "readOnly": True}],
    }


def await_pod(cluster, selector, but_not=None):
    """The ready pod with this label."""

    def ready():
        listed = json.loads(cluster.kubectl("get", "pods", "-ojson", f"--selector={selector}"))
        for found in listed["items"]:
            conditions = {c["type"]: c["status"] for c in found["status"].get("conditions", ())}
            if conditions.get("Ready") == "True" and found["metadata"]["name"] != but_not:
                return found
        return None

    return wait_for(ready, lambda: cluster.kubectl("describe", "pods", f"--selector={selector}"))


def exporter_in(cluster, running, container="exporter"):
    logs = ["logs", running["metadata"]["name"], f"--container={container}"]
    return Contained(running["status"]["podIP"], lambda: cluster.kubectl(*logs))


def uid_of(cluster, running):
    return cluster.machine.path(f"/proc/{cluster.pid(running)}").stat().st_uid


def source_up(page, source):
    return page.value("nvml_exporter_source_up", source=source)


def xid_check(page):
    return page.value("nvml_gpu_health", gpu=1, check="xid")


def raise_xid_once(exporter, node):
    """The fault is taken out of the node's file again, so no later exporter can meet it."""
    exporter.until(lambda page: xid_check(page) == 0 and source_up(page, "state") == 1)
    node.suffer({"kind": "xid", "gpu": 1, "xid": 119})
    exporter.until(lambda page: xid_check(page) == 2)
    node.recover()


class Installed:
    """A release of the chart, and the one pod that it has now."""

    def __init__(self, cluster, name, values):
        self._cluster, self._name, self._values, self.pod = cluster, name, values, None
        helm(cluster, "install", name, values)
        self._await_new_pod()

    def upgrade(self, **changes):
        self._values |= changes
        helm(self._cluster, "upgrade", self._name, self._values)
        self._await_new_pod()

    def delete_pod(self):
        self._cluster.kubectl("delete", "pod", self.pod["metadata"]["name"], "--wait=false")
        self._await_new_pod()

    def run(self, *command):
        name = self.pod["metadata"]["name"]
        return self._cluster.kubectl("exec", name, "--container=exporter", "--", *command)

    def _await_new_pod(self):
        old = self.pod and self.pod["metadata"]["name"]
        self.pod = await_pod(self._cluster, f"app.kubernetes.io/instance={self._name}", old)
        self.exporter = exporter_in(self._cluster, self.pod)


def discovering(cluster, directory, rules):
    """Prometheus's settings: the Service's endpoints, and these rules."""
    (directory / "rules.yml").write_text(rules)
    api = {"role": "endpointslice", "kubeconfig_file": cluster.machine.env["KUBECONFIG"]}
    port = "__meta_kubernetes_endpointslice_port_name"
    job = {
        "job_name": "gpu",
        "honor_labels": True,
        "kubernetes_sd_configs": [api],
        "relabel_configs": [{"action": "keep", "source_labels": [port], "regex": "metrics"}],
    }
    return {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [f"{directory}/rules.yml"],
        "scrape_configs": [job],
    }


def last_evaluation(server):
    groups = server.api("rules")["groups"]
    return min(datetime.fromisoformat(group["lastEvaluation"]) for group in groups)


def test_from_helm_install_to_an_alert_and_an_upgrade(
    cluster, namespace, node, prometheus, tmp_path
):
    def seen(expression):
        return [
            labels for labels, _ in wait_for(lambda: server.query(expression), lambda: exporter.log)
        ]

    values = simulating(node)
    helm(cluster, "install", "gpus", values)
    first = await_pod(cluster, "app.kubernetes.io/instance=gpus")
    name, exporter = first["metadata"]["name"], exporter_in(cluster, first)
    exporter.settled()  # the shortened `for:` does not outlast a start
    rules = re.sub(r"(?m)^( +for): \w+$", r"\1: 3s", RULES.read_text())
    server = prometheus(**discovering(cluster, tmp_path, rules))

    [labels] = seen(f'{TEMP}{{pod!=""}}')
    assert labels.items() >= (OWNER | {"UUID": HELD, "Hostname": NODE}).items()
    seen("sum(nvml_gpu_up) == 2")
    assert not server.query('ALERTS{alertname="NvmlGpuDown",alertstate="firing"}')

    node.suffer({"kind": "lost", "gpu": 1})
    [alert] = seen('ALERTS{alertname="NvmlGpuDown",alertstate="firing"}')
    assert alert["gpu"] == "1"
    assert not server.query('ALERTS{alertname="NvmlDriverDown"}')
    assert exporter.readings(2).by_gpu(TEMP).keys() == {0}
    [status] = cluster.get("pod", name)["status"]["containerStatuses"]
    assert (status["restartCount"], status["ready"]) == (0, True)
    assert "Traceback" not in exporter.log

    helm(cluster, "upgrade", "gpus", values | {"customMetrics": f"{POWER}, gauge, Watts.\n"})
    second = await_pod(cluster, "app.kubernetes.io/instance=gpus", but_not=name)
    exporter = exporter_in(cluster, second)
    target = f'instance="{second["status"]["podIP"]}:9400"'
    seen(f'{POWER}{{{target},pod="train"}}')
    assert {labels["__name__"] for labels in seen(f'{{__name__=~"DCGM_.*",{target}}}')} == {POWER}


def test_a_critical_alert_outlives_its_pod_and_an_upgrade_only_with_the_state(
    cluster, namespace, node, prometheus, tmp_path
):
    def critical_alerts():
        alerts = server.api("alerts")["alerts"]
        found = [a for a in alerts if a["labels"]["severity"] == "critical"]
        return [alert for alert in found if alert["state"] == "firing"]

    def alert_once_the_new_pod_is_judged():
        """By then the rules have run on its readings, and on nothing of the pods before it."""
        ours = f'instance="{release.pod["status"]["podIP"]}:9400"'
        others = ours.replace("=", "!=")
        wait_for(lambda: server.query(f"sum(nvml_gpu_up{{{ours}}}) == 2"))
        wait_for(lambda: not server.query(f"last_over_time(nvml_gpu_up{{{others}}}[4s])"))
        now = datetime.now(UTC)
        wait_for(lambda: last_evaluation(server) > now)
        [alert] = critical_alerts()
        assert (alert["labels"], alert["activeAt"]) == (first["labels"], first["activeAt"])
        return alert

    # One wait is cut, and so is the time for which the first pod's counter would hold the alert.
    rules = RULES.read_text().replace("for: 2m", "for: 1s").replace("[15m]", "[4s]")
    server = prometheus(**discovering(cluster, tmp_path, rules))
    release = Installed(cluster, "lasting", simulating(node))
    raise_xid_once(release.exporter, node)
    [first] = wait_for(critical_alerts, lambda: release.exporter.log)
    assert (first["labels"]["alertname"], first["labels"]["gpu"]) == ("NvmlGpuCriticalXid", "1")

    policy = "version: 1\nxids: {109: {severity: info, action: none}}\n"
    for replace_pod in (release.delete_pod, lambda: release.upgrade(policy=policy)):
        replace_pod()
        alert = alert_once_the_new_pod_is_judged()
        assert "keepFiringSince" not in alert, "it has lost its cause, and ends in 5 minutes"
        assert "Xid 119" in alert["annotations"]["description"]
        assert not release.exporter.scrape().select("nvml_gpu_xid_errors_total")

    release.upgrade(state={"enabled": False})
    assert "keepFiringSince" in alert_once_the_new_pod_is_judged()


def conditions_of(cluster):
    """Ours, without their heartbeats."""
    listed = cluster.get("node", NODE)["status"]["conditions"]
    return {c["type"]: c | {"lastHeartbeatTime": None} for c in listed if c["type"] in CONDITIONS}


def await_conditions(cluster, release, reset, others):
    def met():
        found = conditions_of(cluster)
        statuses = [found.get(kind, {}).get("status") for kind in CONDITIONS]
        return statuses == [reset, others, others] and found

    return wait_for(met, lambda: f"{conditions_of(cluster)}\n{release.exporter.log}")


def our_events(cluster):
    listed = cluster.kubectl(
        "get", "events", "-A", "-ojson", "--field-selector=source=nvml-exporter"
    )
    return sorted((e["reason"], e["involvedObject"]["name"]) for e in json.loads(listed)["items"])


def test_from_a_fault_to_a_condition_and_through_a_repair(cluster, namespace, node):
    release = Installed(cluster, "repair", simulating(node) | {"nodeConditions": {"enabled": True}})
    await_conditions(cluster, release, "False", "False")
    release.exporter.until(lambda page: page.select(TEMP, **OWNER))

    node.suffer({"kind": "xid", "gpu": 0, "xid": 119})
    sick = await_conditions(cluster, release, "True", "False")
    node.recover()
    assert sick["GpuResetRequired"]["reason"] == "Xid119"
    for words in (HELD, "It was running kubernetes ml/train", "2. Run `nvml-exporter release`"):
        assert words in sick["GpuResetRequired"]["message"]
    failed = [("GpuFailed", NODE), ("GpuFailed", "train")]
    wait_for(lambda: our_events(cluster) == failed, lambda: release.exporter.log)
    assert "GpuFailed" in cluster.kubectl("describe", "node", NODE)
    assert "GpuFailed" in cluster.kubectl("describe", "pod", "train", "--namespace=ml")

    release.delete_pod()
    release.exporter.until(lambda page: page.settled and source_up(page, "node_conditions") == 1)
    assert (conditions_of(cluster), our_events(cluster)) == (sick, failed)

    release.run("nvml-exporter", "release")
    released = await_conditions(cluster, release, "True", "Unknown")
    assert released["GpuResetRequired"] == sick["GpuResetRequired"]
    node.change_gpu(0, answers={"FI_DEV_TOTAL_ENERGY_CONSUMPTION": 5})  # as after a reset
    release.run("nvml-exporter", "resume")
    await_conditions(cluster, release, "False", "False")
    recovered = [*failed, ("GpuRecovered", NODE), ("GpuRecovered", "train")]
    wait_for(lambda: our_events(cluster) == recovered, lambda: release.exporter.log)

    cluster.machine.run("helm", "uninstall", "repair", "--cascade=foreground", "--wait")
    [removal] = re.findall(r"(?s)```sh\n(for node in .*?)```", CONDITIONS_PAGE.read_text())
    cluster.machine.run("bash", "-ec", removal)
    listed = {each["type"] for each in cluster.get("node", NODE)["status"]["conditions"]}
    assert listed & {"Ready", *CONDITIONS} == {"Ready"}


def test_a_pods_token_writes_only_our_conditions_on_its_own_node(cluster, namespace, node):
    def attempt(*request, token):
        """Return the server's answer. Its dry run passes admission, and stores nothing."""
        argv = ["kubectl", f"--token={token}", *request, "--dry-run=server"]
        return cluster.machine.run("sh", "-c", '"$@" 2>&1', "sh", *argv, check=False)

    def patch(name, content, *how, token=None):
        request = ["patch", "node", name, "--subresource=status", "-p", json.dumps(content), *how]
        return attempt(*request, token=token or of_pod)

    def condition(kind):
        return {"status": {"conditions": [{"type": kind, "status": "True"}]}}

    def event(name, host):
        subject = {"kind": "Node", "name": name}
        source = {"component": "nvml-exporter", "host": host}
        content = manifest("Event", "test", "default", involvedObject=subject, source=source)
        (path := node.path.with_name("event.json")).write_text(json.dumps(content))
        return attempt("create", "--validate=false", f"--filename={path}", token=of_pod)

    release = Installed(
        cluster, "confined", simulating(node) | {"nodeConditions": {"enabled": True}}
    )
    account = "confined-nvml-exporter"
    bound = ["--bound-object-kind=Pod", f"--bound-object-name={release.pod['metadata']['name']}"]
    of_pod = cluster.kubectl("create", "token", account, *bound).strip()
    of_no_pod = cluster.kubectl("create", "token", account).strip()
    cluster.apply(manifest("Node", "node2", spec={"unschedulable": True}))
    try:
        ours = condition("GpuResetRequired")
        wait_for(
            lambda: "only to its own Node" in patch("node2", ours), lambda: patch("node2", ours)
        )
        assert "node/node1 patched" in patch(NODE, ours)
        assert "needs the token of a pod" in patch(NODE, ours, token=of_no_pod)
        for kind in ("MemoryPressure", "AcceleratedHardwareReady"):
            assert "only its own conditions" in patch(NODE, condition(kind))
        assert "only its own conditions" in patch(NODE, ours, "--type=merge")
        for part, change in [
            ("metadata", {"labels": {"team": "speech"}}),
            ("metadata", {"annotations": None}),
            ("metadata", {"finalizers": ["example.com/kept"]}),
            ("status", {"capacity": {GPU: "9"}}),
            ("status", {"addresses": None}),
        ]:
            assert f"nothing else in a Node's {part}" in patch(NODE, {part: change})
        assert "forbidden" in attempt("cordon", NODE, token=of_pod)
        assert "event/test created" in event(NODE, NODE)
        for name, host in (("node2", NODE), (NODE, "node2")):
            assert "only in its own name" in event(name, host)
        policies = json.loads(cluster.kubectl("get", "validatingadmissionpolicies", "-ojson"))
        assert [p["status"].get("typeChecking") or {} for p in policies["items"]] == [{}, {}]
    finally:
        cluster.kubectl("delete", "node", "node2")
        cluster.machine.run("helm", "uninstall", "confined")


def test_a_pod_without_root_keeps_the_state_and_takes_the_operators_word(cluster, namespace, node):
    release = Installed(cluster, "user", simulating(node) | {"kubernetes": {"enabled": False}})
    assert uid_of(cluster, release.pod) == 65532
    raise_xid_once(release.exporter, node)
    on_node = cluster.machine.path("/var/lib/kubelet/nvml-exporter/default_user-nvml-exporter")
    assert on_node.stat().st_mode & 0o777 == 0o700, "or any user of the node could write the state"

    release.upgrade(kubernetes={"enabled": True})
    assert uid_of(cluster, release.pod) == 0
    page = release.exporter.settled()
    assert (xid_check(page), source_up(page, "state")) == (2, 1)
    release.run("nvml-exporter", "clear", "1")
    release.exporter.until(lambda page: xid_check(page) == 0)


def test_the_kernels_device_can_be_read_only_with_privilege(cluster, namespace):
    """This machine's own /dev/kmsg, which is only read."""
    release = Installed(cluster, "kmsg", {"simulate": "t4", "kernelLog": {"enabled": True}})
    assert source_up(release.exporter.settled(), "kernel_log") == 1
    assert "/dev/kmsg" in release.run("sh", "-c", "readlink /proc/1/fd/* || true")

    release.upgrade(
        kernelLog={"enabled": False},
        arguments=["--kmsg=/dev/kmsg"],
        extraHostVolumes=[{"name": "kmsg", "hostPath": "/dev/kmsg"}],
        extraVolumeMounts=[{"name": "kmsg", "mountPath": "/dev/kmsg", "readOnly": True}],
        securityContext={"capabilities": {"add": ["SYSLOG"]}},
    )
    release.exporter.await_line("kernel_log is down", "Operation not permitted")


def test_a_kernel_log_file_needs_no_privilege(cluster, namespace, node):
    (log := cluster.machine.path("/var/log/kern.log")).touch()
    values = simulating(node) | {"kernelLog": {"enabled": True, "path": "/var/log/kern.log"}}
    exporter = Installed(cluster, "file", values).exporter
    exporter.until(lambda page: page.settled and source_up(page, "kernel_log") == 1)
    log.rename(log.with_suffix(".log.1"))
    log.write_text("Jun 12 16:31:50 node1 kernel: NVRM: Xid (PCI:0000:1b:00): 119, Timeout\n")
    exporter.until(lambda page: xid_check(page) == 2)


def test_the_per_pod_example_knows_whose_a_process_is(cluster, namespace, node):
    """Without capabilities or the API server. --procfs vouches for this machine's PID namespace."""
    pid = cluster.pid(cluster.get("pod", "train", "ml"))
    node.change_gpu(0, processes=[{"pid": pid, "sm": 40}])
    example = yaml.safe_load((CHART / "examples/per-pod-usage.yaml").read_text())
    helm(cluster, "install", "usage", example | simulating(node, "--procfs", "/proc"))
    exporter = exporter_in(cluster, await_pod(cluster, "app.kubernetes.io/instance=usage"))
    exporter.until(lambda page: page.value("nvml_workload_sm_utilization_ratio", **OWNER) == 0.4)


def test_the_chart_needs_no_root_without_the_kubelets_socket(cluster, namespace):
    helm(cluster, "install", "plain", {"simulate": "t4", "kubernetes": {"enabled": False}})
    running = await_pod(cluster, "app.kubernetes.io/instance=plain")
    exporter = exporter_in(cluster, running)
    exporter.until(lambda page: page.select(TEMP) and source_up(page, "state") == 1)
    assert uid_of(cluster, running) == 65532


def test_the_sidecar_joins_a_daemonset(cluster, namespace, node):
    labels = {"app": "agent"}
    spec = {
        "containers": [{"name": "agent", "image": BUSYBOX}],
        "securityContext": {"runAsUser": 1000, "runAsNonRoot": True},
        "terminationGracePeriodSeconds": 1,
        "volumes": [{"name": "simulated", "hostPath": {"path": str(node.path.parent)}}],
    }
    template = {"metadata": {"labels": labels}, "spec": spec}
    daemonset = {"selector": {"matchLabels": labels}, "template": template}
    cluster.apply(manifest("DaemonSet", "agent", api="apps/v1", spec=daemonset))
    alone = await_pod(cluster, "app=agent")["metadata"]["name"]

    patch = yaml.safe_load((ROOT / "deploy/sidecar.yaml").read_text())
    [sidecar] = patch["spec"]["template"]["spec"]["containers"]
    sidecar["image"] = IMAGE
    sidecar["args"].append("--simulate=/simulated/node.toml")
    sidecar["volumeMounts"].append({"name": "simulated", "mountPath": "/simulated"})
    cluster.kubectl("patch", "daemonset", "agent", f"--patch={json.dumps(patch)}")
    running = await_pod(cluster, "app=agent", but_not=alone)
    assert {each["name"] for each in running["spec"]["containers"]} == {"agent", "nvml-exporter"}
    exporter = exporter_in(cluster, running, "nvml-exporter")
    exporter.until(lambda page: page.select(TEMP, **OWNER) and source_up(page, "state") == 1)
    assert cluster.machine.path("/var/lib/kubelet/nvml-exporter/sidecar").is_dir()


def test_the_gpu_operators_container_needs_no_command_and_no_user(cluster, namespace, node):
    variables = {
        "DCGM_EXPORTER_COLLECTORS": "/etc/dcgm-exporter/dcp-metrics-included.csv",
        "DCGM_EXPORTER_KUBERNETES": "true",
        "DCGM_EXPORTER_LISTEN": ":9400",
        "DCGM_REMOTE_HOSTENGINE_INFO": "localhost:5555",
        "NODE_NAME": NODE,
        "NVML_EXPORTER_SIMULATE": str(node),
    }
    paths = {"pod-gpu-resources": POD_RESOURCES, "simulated": str(node.path.parent)}
    container = {
        "name": "exporter",
        "image": IMAGE,
        "env": [{"name": name, "value": value} for name, value in variables.items()],
        "volumeMounts": [{"name": n, "mountPath": p, "readOnly": True} for n, p in paths.items()],
    }
    volumes = [{"name": name, "hostPath": {"path": path}} for name, path in paths.items()]
    spec = {"containers": [container], "volumes": volumes}
    [running] = cluster.run_pods(manifest("Pod", "operated", namespace, spec=spec)).values()
    exporter = exporter_in(cluster, running)
    page = exporter.until(lambda page: page.select("DCGM_FI_PROF_GR_ENGINE_ACTIVE", **OWNER))
    assert page.select("DCGM_FI_DEV_FB_USED_BYTES", **OWNER)  # It was built with COMPAT=both.
