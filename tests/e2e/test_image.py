"""The image on a real cluster: by the chart, as a sidecar, and as the GPU Operator runs it.

Only the GPUs and their device plugin are simulated.
"""

import json
import re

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
TEMP, POWER = "DCGM_FI_DEV_GPU_TEMP", "DCGM_FI_DEV_POWER_USAGE"
POD_RESOURCES = "/var/lib/kubelet/pod-resources"
GPU, HELD = "nvidia.com/gpu", made_up_uuid("00000000:1A:00.0")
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


def discovering(cluster, directory):
    """Prometheus's settings: the Service's endpoints, and the shipped rules with a short `for:`."""
    rules = re.sub(r"(?m)^( +for): \w+$", r"\1: 3s", (CHART / "files/rules.yml").read_text())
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
    server = prometheus(**discovering(cluster, tmp_path))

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
    exporter_in(cluster, running).until(lambda page: page.select(TEMP))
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
    exporter_in(cluster, running, "nvml-exporter").until(lambda page: page.select(TEMP, **OWNER))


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
    exporter.until(lambda page: page.select("DCGM_FI_PROF_GR_ENGINE_ACTIVE", **OWNER))
