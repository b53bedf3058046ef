"""Claims that only watch GPUs, as under the GPU Operator's DRA mode, hold none."""

import socket

import pytest

from exporter.model.workloads import Workload
from exporter.workloads import claims
from exporter.workloads.own_container import OwnContainer
from tests.api_server import Collection
from tests.kubelet import claiming_pod
from tests.test_kubernetes import GPU0, GPU1, api_up, places, resource_slice
from tests.test_workloads import ENERGY, HELD, INFO, by_name, on_the_status_page

OPERATOR, US = "gpu-operator", "nvidia-dcgm-exporter"
_POD_DIRECTORY = "/var/lib/kubelet/pods/0a1b2c3d-0000-4000-8000-000000000000"
MOUNTS = f"""\
901 880 259:1 {_POD_DIRECTORY}/etc-hosts /etc/hosts rw - ext4 /dev/root rw
902 884 259:1 {_POD_DIRECTORY}/containers/{US}/5f3a9c01 /dev/termination-log rw - ext4 /dev/root rw
"""


def put_claim(api, namespace, pod, *results, version="v1"):
    """Each result is a device, and whether it is given with admin access."""
    common = {"request": "gpus", "driver": "gpu.nvidia.com", "pool": "node-a"}
    listed = [common | {"device": d} | ({"adminAccess": True} if a else {}) for d, a in results]
    path = f"/apis/resource.k8s.io/{version}/namespaces/{namespace}/resourceclaims/{pod}-claim"
    api.objects[path] = {"status": {"allocation": {"devices": {"results": listed}}}}


def asked_in(api, namespace):
    return sum(f"/{namespace}/resourceclaims/" in path for path in api.asked)


@pytest.fixture
def run(start, node, kubelet, api, tmp_path):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/mountinfo").write_text(MOUNTS)
    listed = Collection("spec.nodeName=node-a,spec.driver=gpu.nvidia.com")
    listed.put("s", spec=resource_slice({"gpu-0": {"uuid": GPU0}, "gpu-1": {"uuid": GPU1}}))
    api.collections["/apis/resource.k8s.io/v1/resourceslices"] = listed
    kubelet.start()
    flags = ("--simulate", node, "--procfs", tmp_path / "proc", "-k", "--kubernetes-enable-dra")
    socket_flag = ("--pod-resources-kubelet-socket", kubelet.path)
    return lambda: start(*flags, *socket_flag, env=api.environment)


def only(*pods):
    return lambda page: by_name(page, HELD).keys() <= set(pods)


def test_under_the_operator_a_job_alone_on_a_gpu_is_its_only_holder(run, node, kubelet, api):
    api.closed_namespaces = {"ml"}
    put_claim(api, OPERATOR, "dcgm", ("gpu-0", True), ("gpu-1", True))
    kubelet.pods = [
        claiming_pod("train", "gpu-0"),
        claiming_pod("dcgm", "gpu-0", "gpu-1", namespace=OPERATOR),
        claiming_pod(socket.gethostname(), "gpu-0", "gpu-1", namespace=OPERATOR, container=US),
    ]
    exporter = run()
    page = exporter.until(lambda page: by_name(page, HELD).get("train", 0) > 1, only("train"))
    assert by_name(page, INFO) == {"train": 1}
    assert by_name(page, ENERGY).keys() == {"train"}
    assert places(page, "pod") == {("0", "train")}
    assert on_the_status_page(exporter) == [("ok", "train")]

    kubelet.pods += [claiming_pod("next", "gpu-1")]
    page = exporter.until(lambda page: by_name(page, HELD).get("next"))
    assert api_up(page) == 1
    assert (asked_in(api, "ml"), asked_in(api, OPERATOR)) == (1, 1)
    assert len(exporter.lines("403")) == 1

    node.suffer({"kind": "lost", "gpu": 0})
    page = exporter.until(lambda page: page.select("nvml_gpu_advice", gpu=0))
    assert page.labels("nvml_gpu_advice", gpu=0)["jobs"] == "kubernetes ml/train"


def test_without_the_api_our_container_is_left_out_and_a_sidecars_job_is_not(run, kubelet, api):
    api.verbs = {"list", "watch"}
    kubelet.pods = [
        claiming_pod("train", "gpu-0"),
        claiming_pod("on-the-hosts-network", "gpu-0", "gpu-1", container=US),
    ]
    exporter = run()
    exporter.until(lambda page: by_name(page, HELD).get("train"), only("train"))
    kubelet.pods = [claiming_pod(job := socket.gethostname(), "gpu-1", sidecars=[US])]
    exporter.until(lambda page: by_name(page, HELD).get(job), only("train", job))


@pytest.mark.parametrize(
    ("own", "listed", "expected"),
    [
        (("a", "x"), ["a/x", "a/proxy", "b/x"], "a/x"),
        (("a", ""), ["a/x", "b/x"], "a/x"),
        (("a", ""), ["a/job", "a/x"], None),
        (("a", "x"), ["a/job", "b/x"], None),
        (("node", "x"), ["a/x", "b/job"], "a/x"),
        (("node", "x"), ["a/x", "b/x"], None),
        (("node", ""), ["a/job"], None),
    ],
)
def test_our_container_is_recognised_only_when_it_is_certain(own, listed, expected):
    containers = {name: Workload.of_pod("ml", *name.split("/")) for name in listed}
    assert OwnContainer(*own).among(containers.values()) == containers.get(expected)


def test_claims_are_asked_about_again_after_an_outage_or_a_refusal(api, monkeypatch, caplog):
    def watched_at(now):
        monkeypatch.setattr(claims.time, "monotonic", lambda: now)
        return reader.admin_devices({("ml", "a-claim")})["ml", "a-claim"]

    for name, value in api.environment.items():
        monkeypatch.setenv(name, str(value))
    results = ("gpu-0", True), ("gpu-1", False), ("gpu-2", True), ("gpu-2", False)
    put_claim(api, "ml", "a", *results, version="v1beta1")
    reader, api.down = claims.ClaimReader(), True
    assert not any(map(watched_at, range(60)))
    assert len(api.asked) < 10
    assert caplog.text.count("ResourceClaims cannot be read") == 1

    api.down, api.closed_namespaces = False, {"ml"}
    assert not watched_at(200)
    api.closed_namespaces = set()
    assert not watched_at(799)
    assert watched_at(800) == {("node-a", "gpu-0")}
    api.down = True
    assert watched_at(9000) == {("node-a", "gpu-0")}
