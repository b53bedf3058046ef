"""Every way that Kubernetes hands out a GPU, and what the API server adds."""

import pytest

from exporter.metrics.exposition import encode, gauge
from exporter.metrics.owner_labels import OwnerLabeller, pod_labels
from exporter.model.workloads import Allocation, Holding, Workload
from exporter.simulator.mig import made_up_mig_uuid
from exporter.simulator.node import made_up_uuid
from exporter.workloads import pods, slices
from tests.api_server import NAME, NAMESPACE, Collection
from tests.harness import wait_for
from tests.kubelet import claiming_pod, pod
from tests.scrape import Scrape
from tools.harness.nodes import NodeFile, bus_id

TEMP, USED, UTIL = (f"DCGM_FI_DEV_{name}" for name in ("GPU_TEMP", "FB_USED", "GPU_UTIL"))
BUS0, BUS1 = "00000000:1A:00.0", "00000000:1B:00.0"
GPU0, GPU1 = made_up_uuid(BUS0), made_up_uuid(BUS1)
MIG2, MIG9 = made_up_mig_uuid(BUS1, 0), made_up_mig_uuid(BUS1, 1)
FIXED = {"gpu", "UUID", "uuid", "pci_bus_id", "device", "modelName", "Hostname", "hostname"}
FIXED |= {"DCGM_FI_DRIVER_VERSION"}


@pytest.fixture
def run(start, node, kubelet, api):
    """GPU 0 is whole, and GPU 1 has the instances 2 and 9. Their minor numbers are 3 and 0."""
    mig = [{"instance": n, "slices": 1, "memory_mib": 9984, "used_mib": 9} for n in (2, 9)]
    node.change_gpu(0, answers={"MinorNumber": 3})
    node.change_gpu(1, answers={"MinorNumber": 0}, mig=mig)
    kubelet.start()
    flags = ("--simulate", node, "-k", "--pod-resources-kubelet-socket", kubelet.path)
    return lambda *more: start(*flags, *more, env=api.environment)


def places(page, *labels, name=TEMP):
    """For each series that has the first label: where it is, and those labels."""
    return {
        (".".join(filter(None, (s["gpu"], s.get("GPU_I_ID")))), *map(s.get, labels))
        for s, _ in page.select(name)
        if labels[0] in s
    }


def added(page, **want):
    found = page.select(TEMP, **want)
    return found and {name: value for name, value in found[0][0].items() if name not in FIXED}


def api_up(page):
    return page.value("nvml_exporter_source_up", source="kubernetes_api")


def test_every_form_of_device_id_finds_its_gpu_and_replica(run, node, kubelet):
    forms = {
        GPU0: ("0", None),
        f"{GPU0}::12": ("0", "12"),
        f"{GPU0}-3": ("0", "3"),
        "nvidia3": ("0", None),
        "nvidia3/vgpu1": ("0", "1"),
        "0000:1a:00.0": ("0", None),
        MIG2: ("1.2", None),
        f"{MIG9}::0": ("1.9", "0"),
        f"MIG-{GPU1}/9/0": ("1.9", None),
        f"MIG-{GPU1}/2/0::4": ("1.2", "4"),
        "nvidia0/gi9": ("1.9", None),
        "nvidia0/gi2/vgpu5": ("1.2", "5"),
    }
    strangers = ["", "::", "nvidia1", "nvidiaNone", "nvidia0/gi7", f"nvidia0/gi{'9' * 5000}"]
    owner = Workload.of_pod("ml", "named", "main")._asdict()
    node.change_gpu(0, processes=[{"pid": 7, "memory_mib": 300, "sm": 29, "owner": owner}])
    kubelet.pods = [pod(f"p-{id_[:60]}", id_) for id_ in (*forms, *strangers)]
    kubelet.pods += [
        pod("shared", f"{GPU0}::1", f"{GPU0}::2", resource="nvidia.com/gpu.shared"),
        pod("named", GPU0, resource="example.com/gpu"),
        pod("nic", GPU0, resource="example.com/nic"),
    ]
    exporter = run("--kubernetes-virtual-gpus", "--nvidia-resource-names=example.com/gpu", "-o")
    page = exporter.until(lambda page: page.settled and page.select(UTIL, pod_name="named"))
    expected = {(place, f"p-{id_}", replica) for id_, (place, replica) in forms.items()}
    expected |= {("0", "shared", "1"), ("0", "shared", "2"), ("0", "named", None)}
    assert places(page, "pod_name", "vgpu") == expected
    assert [value for _, value in page.select(TEMP)] == [59] * len(expected)
    assert added(page, pod_name="named") == {
        "pod_name": "named",
        "pod_namespace": "ml",
        "container_name": "main",
    }
    [device] = (value for labels, value in page.select(USED, gpu=0) if "pod_name" not in labels)
    assert device == 19818
    assert [page.value(name, pod_name="named") for name in (USED, UTIL)] == [300, 29]
    assert [page.value(name, pod_name="shared", vgpu=1) for name in (USED, UTIL)] == [0, 0]
    assert api_up(page) is None


def test_an_allowlist_that_cannot_be_used_allows_no_label(run, kubelet, api):
    api.collections["/api/v1/pods"] = listed = Collection("spec.nodeName=node-a")
    listed.put("train", {"namespace": "ml", "uid": "u-1", "labels": {"secret": "no"}})
    kubelet.pods = [pod("train", GPU0)]
    allowed = "--kubernetes-pod-label-allowlist-regex=^team[[:alpha:]]*$"
    exporter = run("--kubernetes-enable-pod-labels", "--kubernetes-enable-pod-uid", allowed)
    assert "secret" not in added(exporter.until(lambda page: page.select(TEMP, pod_uid="u-1")))


def test_pod_labels_outlast_an_expired_watch_and_for_a_while_an_outage(run, kubelet, api):
    def put(**labels):
        listed.put("train", {"namespace": "ml", "uid": "u-1", "labels": labels})

    def team(value):
        return lambda page: page.select(TEMP, pod="train") and added(page).get("team") == value

    api.collections["/api/v1/pods"] = listed = Collection("spec.nodeName=node-a")
    api.verbs = set()
    odd = {"app.kubernetes.io/name": 'a"\n', "gpu": "x", "DCGM_FI_DRIVER_VERSION": "y"}
    put(team="red", secret="no", **odd)
    kubelet.pods = [pod("train", GPU0)]
    allowed = "--kubernetes-pod-label-allowlist-regex=eam,^app,^gpu$,DCGM,(,[[:alpha:]]"
    exporter = run(
        "--kubernetes-enable-pod-labels", "--kubernetes-enable-pod-uid", allowed, "--owner-hold=2s"
    )
    exporter.await_line("kubernetes_api is down", "403 cannot list pods")
    assert api_up(exporter.until(team(None))) == 0
    assert len(exporter.lines("Skipping", "allowlist")) == 2

    api.verbs = {"list", "watch"}
    page = exporter.until(team("red"))
    assert api_up(page) == 1
    assert added(page) == {
        "pod": "train",
        "namespace": "ml",
        "container": "main",
        "pod_uid": "u-1",
        "team": "red",
        "app_kubernetes_io_name": 'a"\n',
        "pod_label_gpu": "x",
        "pod_label_DCGM_FI_DRIVER_VERSION": "y",
    }
    put(team="green")
    exporter.until(team("green"))
    assert listed.lists == 1

    api.expire_watches()
    put(team="blue")
    exporter.until(team("blue"), always=lambda page: api_up(page) and "team" in added(page))

    wait_for(lambda: listed.watches)
    api.down = True
    api.drop_watches()
    assert team("blue")(exporter.until(lambda page: api_up(page) == 0))
    exporter.until(team(None))
    api.down = False
    exporter.until(team("blue"))
    listed.delete("train")
    assert "pod_uid" not in added(exporter.until(team(None)))


def resource_slice(devices, *, generation=1, count=1, version="v1"):
    def entry(name, texts):
        content = {"attributes": {key: {"string": text} for key, text in texts.items()}}
        return {"name": name, **({"basic": content} if version == "v1beta1" else content)}

    pool = {"name": "node-a", "generation": generation, "resourceSliceCount": count}
    return {"pool": pool, "devices": [entry(*device) for device in devices.items()]}


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
def test_dra_claims_find_their_gpus_and_mig_instances(run, kubelet, api, version):
    listed = Collection("spec.nodeName=node-a,spec.driver=gpu.nvidia.com")
    api.collections[f"/apis/resource.k8s.io/{version}/resourceslices"] = listed
    mig = {"type": "mig", "uuid": MIG9, "parentUUID": GPU1, "profile": "1g.10gb"}
    devices = {"gpu-0": {"type": "gpu", "uuid": GPU0}, "mig-0": mig, "channel": {}}
    listed.put("s", spec=resource_slice(devices, version=version))
    kubelet.pods = [claiming_pod(name, "gpu-0") for name in "ab"] + [claiming_pod("c", "mig-0")]
    kubelet.pods += [claiming_pod("nic", "gpu-0", driver="example.com"), pod("plugin", MIG2)]
    exporter = run("--kubernetes-enable-dra")
    page = exporter.until(lambda page: places(page, "dra_claim_name"))
    assert places(page, "pod") == {("0", "a"), ("0", "b"), ("1.9", "c"), ("1.2", "plugin")}
    assert "dra_mig_profile" not in added(page, pod="a")
    assert added(page, pod="c") == {
        "GPU_I_ID": "9",
        "GPU_I_PROFILE": "1g.10gb",
        "pod": "c",
        "namespace": "ml",
        "container": "main",
        "dra_claim_name": "c-claim",
        "dra_claim_namespace": "ml",
        "dra_pool_name": "node-a",
        "dra_driver_name": "gpu.nvidia.com",
        "dra_device_name": "mig-0",
        "dra_mig_profile": "1g.10gb",
        "dra_mig_device_uuid": MIG9,
    }
    listed.delete("s")
    exporter.until(lambda page: places(page, "pod") == {("1.2", "plugin")})


def test_a_pools_newest_complete_generation_is_used():
    listing = slices.listing("node-a")

    def uuids(*generations):
        specs = (
            resource_slice(
                {f"gpu-{n}": {"uuid": f"{generation}.{n}"}}, generation=generation, count=2
            )
            for n, generation in enumerate(generations)
        )
        devices = listing.summarise([listing.keep({"spec": spec}) for spec in specs])
        return sorted(device.uuid for device in devices.values())

    assert uuids(1) == []
    assert uuids(1, 1) == uuids(1, 1, 2) == uuids(2, 1) == ["1.0", "1.1"]
    assert uuids(2, 2, 1, 1) == ["2.0", "2.1"]
    assert uuids() == []


def test_a_process_is_named_only_when_its_container_is_certain():
    listing = pods.listing("node-a", pods.PodDetails(lambda _: True))

    def named(container_id, *statuses):
        metadata = {"namespace": "ml", "name": "p", "uid": "mirror"}
        metadata["annotations"] = {"kubernetes.io/config.mirror": "static"}
        kept = listing.keep({"metadata": metadata, "status": {"containerStatuses": statuses}})
        return listing.summarise([kept]).by_cgroup_uid["static"].workload(container_id)

    started, waiting = {"name": "a", "containerID": "containerd://c1"}, {"name": "b"}
    assert named("c1", started, waiting) == Workload.of_pod("ml", "p", "a")
    assert named("c2", waiting) == Workload.of_pod("ml", "p", "b")
    assert named("c2", started, waiting) is named("", started, waiting) is named("c1") is None


def test_label_names_are_made_valid_and_never_collide():
    names = {
        "a_b": "a_b",
        "a-b": "pod_label_a_b",
        "a.b": "pod_label_a_b_conflict1",
        "pod_label_gpu": "pod_label_gpu",
        "gpu": "pod_label_gpu_conflict1",
        "9lives": "pod_label_9lives",
        "__name__": "pod_label___name__",
        "pod.name": "pod_label_pod_name",
        "é": "_",
        **{name: f"pod_label_{name}" for name in ("Hostname", "hostname", "UUID", "uuid", "ROW")},
    }
    labels = tuple((key, key) for key in names)
    for order in (labels, labels[::-1]):
        assert {key: name for name, key in pod_labels(order, frozenset({"ROW"}))} == names


def test_no_pod_label_can_take_the_name_of_a_label_that_we_serve(run, kubelet, counters):
    derived = ("XID_ERRORS_COUNT", "CLOCK_EVENTS_COUNT", "P2P_STATUS", "GPU_HEALTH_STATUS")
    csv = counters(TEMP, "DCGM_FI_DEV_XID_ERRORS", *(f"DCGM_EXP_{name}" for name in derived))
    page = run("-f", csv).settled()
    ours = [found for name, found in page.samples.items() if name.startswith("DCGM_")]
    served = {name for found in ours for labels, _ in found for name in labels}
    renamed = pod_labels(tuple((name, "x") for name in served), frozenset())
    assert "health_watch" in served
    assert served.isdisjoint(dict(renamed))


def holding(workload, *device_ids, **usage):
    allocations = tuple(Allocation(workload, id_, pod_uid="u") for id_ in device_ids)
    return Holding(workload, allocations, **usage)


def series(labeller, holdings, name, *labels):
    labeller.copies((), holdings, (), frozenset()).add_to(family := gauge(name, "help"), 77)
    copies = Scrape(encode([family]).decode()).select(name)
    return [(*map(found.get, labels), value) for found, value in copies]


def test_sharers_get_their_own_memory_and_utilisation_where_those_are_known():
    a, b, c = (Workload.of_pod("ml", name, "main") for name in "abc")
    holdings = [
        holding(a, f"{GPU0}::0", memory_bytes=(5 << 20) + 1000, sm_ratio=0.29),
        holding(b, f"{GPU0}::1"),
        holding(c, memory_bytes=1 << 30),  # it uses the GPU, but was never given it
    ]
    virtual = OwnerLabeller(kubernetes=True, virtual_gpus=True)
    assert series(virtual, holdings, USED, "pod", "pod_uid") == [(None, None, 77), ("a", "u", 5)]
    assert series(virtual, holdings, UTIL, "pod") == [(None, 77), ("a", 29)]
    assert series(virtual, holdings, f"{UTIL}_RATIO", "pod") == [(None, 77), ("a", 0.29)]
    assert series(virtual, holdings, f"{USED}_BYTES", "pod") == [(None, 77), ("a", 5_243_880)]
    assert series(virtual, holdings, TEMP, "pod", "pod_uid") == [("a", None, 77), ("b", None, 77)]
    assert series(OwnerLabeller(kubernetes=True), holdings, USED, "pod") == [("a", 77)]


def test_containers_label_the_series_only_outside_kubernetes():
    holdings = [holding(Workload("container", name, container=name), GPU0) for name in "ab"]
    holdings.append(holding(Workload("nomad", "job", namespace="default"), GPU0))
    assert series(OwnerLabeller(), holdings, TEMP, "container") == [("a", 77), ("b", 77)]
    assert series(OwnerLabeller(kubernetes=True), holdings, TEMP, "container") == [(None, 77)]


def test_the_api_is_up_only_while_all_that_is_asked_of_it_is_answered(run, api):
    api.collections["/api/v1/pods"] = listed = Collection("spec.nodeName=node-a")
    api.verbs = {"list", "watch"}
    exporter = run("--kubernetes-enable-pod-uid", "-m", f"{NAMESPACE}:{NAME}")
    exporter.await_line("403 cannot get configmaps")
    wait_for(lambda: listed.watches)
    assert api_up(exporter.scrape()) == 0
    api.verbs.add("get")
    exporter.until(api_up)


def test_a_pod_on_each_of_eight_gpus_makes_at_most_68_series_a_gpu(start, tmp_path, kubelet):
    uuids = [made_up_uuid(bus_id(gpu)) for gpu in range(8)]
    kubelet.offered = {"nvidia.com/gpu": uuids}
    kubelet.pods = [pod(f"job-{uuid}", uuid) for uuid in uuids]
    kubelet.start()
    node = NodeFile(tmp_path / "eight.toml", gpus=8)
    exporter = start("--simulate", node, "-k", "--pod-resources-kubelet-socket", kubelet.path)
    page = exporter.until(
        lambda page: page.settled and len(page.select("nvml_workload_sm_active_seconds_total")) == 8
    )
    # These appear only after a reading has been late, as on a busy test machine.
    page.samples.pop("nvml_workload_unknown_seconds_total", None)
    assert sum(map(len, page.samples.values())) <= 68 * 8
