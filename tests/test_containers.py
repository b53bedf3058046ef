"""--container-labels, against a stand-in for Docker's API."""

import asyncio
import tempfile
import threading
from pathlib import Path

import pytest

from exporter.simulator.node import made_up_uuid
from exporter.workloads.containers import ContainerRuntime
from tests.harness import assert_one_line_error, run, wait_for
from tests.json_server import JsonServer
from tests.procfs import FakeProcfs

INFO, MEMORY = "nvml_workload_info", "nvml_workload_memory_used_bytes"
LIST = "/containers/json"


class Runtime(JsonServer):
    def __init__(self, path):
        super().__init__({LIST: []}, socket_path=path)
        self.path = path

    def add(self, name, *requests, visible=None):
        key = name.encode().hex().ljust(64, "0")
        env = [
            "SECRET=hunter2",
            *([] if visible is None else [f"NVIDIA_VISIBLE_DEVICES={visible}"]),
        ]
        self.replies[f"/containers/{key}/json"] = {
            "HostConfig": {"DeviceRequests": list(requests) or None},
            "Config": {"Env": env},
        }
        self.replies[LIST] = [*self.replies[LIST], {"Id": key, "Names": ["/a/link", f"/{name}"]}]
        return key


@pytest.fixture
def runtime():
    with tempfile.TemporaryDirectory() as short, Runtime(Path(short, "api.sock")) as runtime:
        yield runtime


def gpus(count=0, ids=None, driver=""):
    return {"Driver": driver, "Count": count, "DeviceIDs": ids, "Capabilities": [["gpu"]]}


@pytest.mark.parametrize(
    ("requests", "visible", "expected"),
    [
        ([gpus(count=-1)], None, ["all"]),
        ([gpus(ids=["1", "GPU-a"], driver="nvidia")], "all", ["GPU-a", "index:1"]),
        ([gpus(count=2)], "all", []),  # CUDA's images all set that variable
        ([gpus(ids=["nvidia.com/gpu=0", "amd.com/gpu=1"], driver="cdi")], "void", ["index:0"]),
        ([gpus(count=-1, driver="amd")], None, []),
        ([], "0, MIG-b", ["MIG-b", "index:0"]),
        ([], "all", ["all"]),
        ([], "none", []),
        ([], "", []),
        ([], None, []),
    ],
)
def test_a_containers_gpus_come_from_its_request_or_else_its_environment(
    runtime, requests, visible, expected
):
    runtime.add("train", *requests, visible=visible)
    listing = asyncio.run(ContainerRuntime(str(runtime.path)).fetch(None))
    assert [allocation.device_id for allocation in listing.allocations] == expected


def test_a_wedged_container_costs_only_its_own_label_until_it_recovers(runtime, caplog):
    paths = [f"/containers/{runtime.add(name, visible='0')}/json" for name in ("a", "b", "c")]
    healthy, released = dict(runtime.replies), threading.Event()
    runtime.replies |= {paths[0]: 500, paths[1]: lambda _: released.wait()}
    source = ContainerRuntime(str(runtime.path))
    source.timeout = 0.4

    def named():
        return [each.workload.workload for each in asyncio.run(source.fetch(None)).allocations]

    wait_for(lambda: named() == ["c"])
    assert named() == ["c"]
    assert [sum(f"'{name}'" in line for line in caplog.messages) for name in "ab"] == [1, 1]
    runtime.replies = healthy
    released.set()
    wait_for(lambda: named() == ["a", "b", "c"])


def test_containers_and_their_processes_have_the_same_names(start, node, runtime, tmp_path):
    train = runtime.add("train", gpus(ids=["0"]))
    runtime.add("idle", gpus(ids=[made_up_uuid("00000000:1B:00.0")]))
    runtime.add("everywhere", visible="all")
    runtime.replies[LIST].append({"Id": "ended-since", "Names": None})
    (procfs := FakeProcfs(tmp_path / "proc")).add(7, f"0::/system.slice/docker-{train}.scope")
    node.change_gpu(0, processes=[{"pid": 7, "memory_mib": 1, "sm": 40}])

    def holders(page):
        found = page.select(INFO, scheduler="container")
        return {
            (int(labels["gpu"]), labels["workload"], labels["container"]) for labels, _ in found
        }

    flags = ["--container-labels", "--container-runtime-socket", f"unix://{runtime.path}"]
    exporter = start("--simulate", node, "--workloads", "--procfs", procfs, *flags)
    page = exporter.until(lambda page: page.value(MEMORY, workload="train") and page.settled)
    names = [(0, "train"), (0, "everywhere"), (1, "idle"), (1, "everywhere")]
    assert holders(page) == {(gpu, name, name) for gpu, name in names}
    assert page.value("nvml_exporter_source_up", source="container_runtime") == 1
    labelled = page.select("DCGM_FI_DEV_GPU_TEMP")
    assert {(int(labels["gpu"]), labels["container"]) for labels, _ in labelled} == set(names)

    runtime.replies[LIST] = runtime.replies[LIST][:1]
    page = exporter.until(lambda page: holders(page) == {(0, "train", "train")})
    assert [path for path, _ in runtime.requests].count(f"/containers/{train}/json") == 1

    runtime.stop()
    exporter.await_line("container_runtime is down", "--container-runtime-socket")
    assert "hunter2" not in exporter.log + page.text


def test_kubernetes_turns_container_labels_off(start, node, runtime):
    flags = ["--container-labels", "--container-runtime-socket", runtime.path]
    socket = ["--pod-resources-kubelet-socket", runtime.path.with_name("absent.sock")]
    page = start("--simulate", node, "-k", *socket, *flags).settled()
    assert page.value("nvml_exporter_source_up", source="container_runtime") is None
    assert runtime.requests == []


def test_container_labels_fall_back_on_dockers_socket():
    assert (
        "runtime_socket: /var/run/docker.sock" in run("--container-labels", "config", "show").stdout
    )


def test_the_runtime_must_be_on_a_unix_socket():
    flags = ["--container-labels", "--container-runtime-socket", "tcp://127.0.0.1:1"]
    assert_one_line_error(run("config", "validate", *flags), "path of a Unix socket")
