"""Beside a real kubelet and API server, with real pods. Only the GPUs are simulated."""

import pytest

from exporter.simulator.mig import made_up_mig_uuid
from exporter.simulator.node import made_up_uuid
from tests.e2e.cluster.lab import manifest, pod, running_cluster
from tests.e2e.cluster.settings import NODE
from tests.harness import COMMAND, Node

TEMP, MEMORY = "DCGM_FI_DEV_GPU_TEMP", "DCGM_FI_DEV_FB_USED"
RBAC = "rbac.authorization.k8s.io/v1"

# GPU 0 is given out whole, 1 as replicas, 2 as MIG instances, and 3 not at all.
WHOLE, SHARED = "nvidia.com/gpu", "nvidia.com/gpu.shared"
LARGE, SMALL = "nvidia.com/mig-3g.40gb", "nvidia.com/mig-1g.10gb"
INSTANCES = [
    {"instance": 2, "slices": 3, "memory_mib": 40448},
    {"instance": 9, "slices": 1, "memory_mib": 9984},
]
DEVICES = {
    WHOLE: [made_up_uuid("00000000:1A:00.0")],
    SHARED: [f"{made_up_uuid('00000000:1B:00.0')}::{replica}" for replica in range(3)],
    LARGE: [made_up_mig_uuid("00000000:1C:00.0", 0)],
    SMALL: [made_up_mig_uuid("00000000:1C:00.0", 1)],
}
OWNERS = {"0": "train", "1": "chat", "2/2": "tune", "2/9": None, "3": None}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster"), DEVICES) as cluster:
        cluster.add_namespace("ml")
        cluster.add_namespace("monitoring")
        yield cluster


@pytest.fixture(scope="module")
def pods(cluster):
    return cluster.run_pods(
        pod("train", "ml", {WHOLE: 1}, {"app.kubernetes.io/name": "llm", "team": "speech"}),
        pod("chat", "ml", {SHARED: 1}, {"team": "support"}),
        pod("embed", "ml", {SHARED: 2}, {"team": "search"}),
        pod("tune", "ml", {LARGE: 1}),
    )


@pytest.fixture
def visitor(cluster):
    """A pod on the free MIG instance."""
    cluster.run_pods(pod("visitor", "ml", {SMALL: 1}))
    yield
    cluster.kubectl("delete", "pod", "visitor", "--namespace=ml", "--ignore-not-found")


@pytest.fixture
def pod_reader(cluster):
    grant(cluster, "pod-reader", "ClusterRole", resources=["pods"], verbs=["list", "watch"])
    return cluster.sign_in("pod-reader", "monitoring")


@pytest.fixture
def node(tmp_path):
    node = Node(tmp_path / "node.toml", gpus=4)
    node.change_gpu(2, mig=INSTANCES)
    return node


@pytest.fixture
def start_on_node(start, node, cluster, pods):
    def start_it(*args, env=None):
        env = {"NODE_NAME": NODE, "KUBECONFIG": "", "no_proxy": "*"} | (env or {})
        return start("--simulate", node, *args, env=env, command=cluster.machine.command(*COMMAND))

    with cluster.machine.network():
        yield start_it


def grant(cluster, account, kind, **rule):
    """The service account may do this, and nothing else."""
    namespace = "monitoring" if kind == "Role" else None
    cluster.apply(
        manifest("ServiceAccount", account, "monitoring"),
        manifest(kind, account, namespace, api=RBAC, rules=[{"apiGroups": [""], **rule}]),
        manifest(
            f"{kind}Binding",
            account,
            namespace,
            api=RBAC,
            roleRef={"kind": kind, "name": account},
            subjects=[{"kind": "ServiceAccount", "name": account, "namespace": "monitoring"}],
        ),
    )


def place(labels):
    return "/".join(labels[name] for name in ("gpu", "GPU_I_ID") if labels.get(name))


def owners(page):
    found = [(place(labels), labels.get("pod")) for labels, _ in page.select(MEMORY)]
    assert len(found) == len(dict(found)), "one series for each GPU or instance"
    return dict(found)


def labelled(page):
    return owners(page) == OWNERS


def source_up(page, source):
    return page.value("nvml_exporter_source_up", source=source)


def test_plain_k_names_the_pods_on_whole_shared_and_mig_gpus(start_on_node):
    exporter = start_on_node("-k")  # with no credentials at all
    page = exporter.until(labelled)
    for name in ("train", "chat", "tune"):
        labels = page.labels(MEMORY, pod=name)
        assert (labels["namespace"], labels["container"]) == ("ml", "main")
        assert "vgpu" not in labels
    assert page.labels(MEMORY, pod="tune")["GPU_I_PROFILE"] == "3g.40gb"
    assert source_up(page, "kubelet") == 1

    page = exporter.until(lambda page: page.select("nvml_gpus", source="kubelet"))
    assert page.value("nvml_gpus", source="kubelet") == 3
    assert page.value("nvml_gpus", source="nvml") == 4


def test_virtual_gpus_give_each_replica_a_series(start_on_node):
    exporter = start_on_node("-k", "--kubernetes-virtual-gpus")
    page = exporter.until(lambda page: len(page.select(TEMP, gpu=1)) == 3)
    replicas = [labels for labels, _ in page.select(TEMP, gpu=1)]
    assert sorted(labels["pod"] for labels in replicas) == ["chat", "embed", "embed"]
    assert sorted(labels["vgpu"] for labels in replicas) == ["0", "1", "2"]
    page = exporter.until(lambda page: page.select(TEMP, gpu=0))
    assert page.labels(TEMP, gpu=0)["pod"] == "train"


def test_pod_labels_and_uids_follow_the_api_server(start_on_node, cluster, pods, pod_reader):
    flags = ("--kubernetes-enable-pod-labels", "--kubernetes-enable-pod-uid")
    exporter = start_on_node("-k", *flags, env=pod_reader)
    page = exporter.until(lambda page: labelled(page) and page.select(MEMORY, team="speech"))
    assert page.labels(MEMORY, gpu=0)["app_kubernetes_io_name"] == "llm"
    assert page.labels(MEMORY, gpu=1)["team"] == "support"
    for name in ("train", "chat", "tune"):
        assert page.labels(MEMORY, pod=name)["pod_uid"] == pods[name]["metadata"]["uid"]

    cluster.kubectl("label", "pod", "tune", "--namespace=ml", "stage=two")
    page = exporter.until(lambda page: page.select(MEMORY, pod="tune", stage="two"))
    assert source_up(page, "kubernetes_api") == 1
    assert not exporter.lines("Not allowed")


def test_a_refused_permission_costs_only_what_needs_it(start_on_node, cluster):
    nobody = cluster.sign_in("default", "monitoring")
    exporter = start_on_node("-k", "--kubernetes-enable-pod-labels", env=nobody)
    exporter.await_line("kubernetes_api is down", "403", 'cannot list resource "pods"')
    page = exporter.until(lambda page: labelled(page) and source_up(page, "kubernetes_api") == 0)
    assert "team" not in page.labels(MEMORY, pod="train")


def test_each_pod_is_billed_for_its_own_processes(start_on_node, node, cluster, pods):
    def running(name, **use):
        return {"pid": cluster.pid(pods[name]), **use}

    def own(page, name):
        return {labels["workload"]: value for labels, value in page.select(name, gpu=1)}

    processes = [running("chat", memory_mib=500, sm=40), running("embed", memory_mib=300, sm=10)]
    node.change_gpu(1, processes=processes)
    exporter = start_on_node("-k", "--procfs", "/proc")  # named with no help from the API server
    memory = {"chat": 500 << 20, "embed": 300 << 20}
    exporter.until(lambda page: own(page, "nvml_workload_memory_used_bytes") == memory)
    sm = {"chat": 0.4, "embed": 0.1}
    exporter.until(lambda page: own(page, "nvml_workload_sm_utilization_ratio") == sm)


def test_a_deleted_pod_is_no_longer_a_workload(start_on_node, cluster, visitor):
    def workloads(page):
        found = page.select("nvml_workload_info", scheduler="kubernetes", namespace="ml")
        return sorted((place(labels), labels["workload"]) for labels, _ in found)

    staying = [("0", "train"), ("1", "chat"), ("1", "embed"), ("2/2", "tune")]
    exporter = start_on_node("-k")
    exporter.until(lambda page: workloads(page) == [*staying, ("2/9", "visitor")])
    exporter.until(lambda page: page.value("nvml_workload_gpu_seconds_total", pod="visitor"))

    cluster.kubectl("delete", "pod", "visitor", "--namespace=ml")
    page = exporter.until(lambda page: workloads(page) == staying)
    assert page.value("nvml_workload_gpu_seconds_total", pod="visitor") > 0


def test_a_changed_configmap_changes_the_counters(start_on_node, cluster):
    def publish(field):
        data = {"metrics": f"{field}, gauge, From the ConfigMap.\n"}
        cluster.apply(manifest("ConfigMap", "counters", "monitoring", data=data))

    def serves_only(field):
        return lambda page: {name for name in page.samples if name.startswith("DCGM_")} == {field}

    publish(TEMP)
    rule = {"resources": ["configmaps"], "resourceNames": ["counters"], "verbs": ["get", "watch"]}
    grant(cluster, "counters", "Role", **rule)
    credentials = cluster.sign_in("counters", "monitoring")
    exporter = start_on_node("-k", "-m", "monitoring:counters", env=credentials)
    exporter.until(serves_only(TEMP))

    publish(MEMORY)
    page = exporter.until(lambda page: serves_only(MEMORY)(page) and labelled(page))
    assert source_up(page, "kubernetes_api") == 1
    assert not exporter.lines("Not allowed")


def test_labels_outlast_a_kubelet_restart(start_on_node, cluster, visitor):
    def all_labelled(page):
        return owners(page) == OWNERS | {"2/9": "visitor"}

    def none_lost(page):
        """Though a kubelet takes its pods back one by one, and answers meanwhile."""
        return labelled(page) or all_labelled(page)

    exporter = start_on_node("-k")
    exporter.until(all_labelled)
    cluster.kill("kubelet")
    try:
        exporter.until(lambda page: source_up(page, "kubelet") == 0, always=all_labelled)
    finally:
        cluster.start("kubelet")

    # Its going shows that the answers are fresh again, and not merely held.
    cluster.kubectl("delete", "pod", "visitor", "--namespace=ml", "--wait=false")
    page = exporter.until(labelled, always=none_lost)
    assert source_up(page, "kubelet") == 1
