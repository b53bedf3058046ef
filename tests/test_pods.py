"""Pod labels, over real gRPC."""

import grpc
import pytest

from exporter.simulator.node import made_up_uuid
from tests.harness import wait_for
from tests.kubelet import pod

TEMP = "DCGM_FI_DEV_GPU_TEMP"
GPU0, GPU1 = made_up_uuid("00000000:1A:00.0"), made_up_uuid("00000000:1B:00.0")


@pytest.fixture
def start_on_kubernetes(start, node, kubelet):
    kubelet.pods = [pod("train", GPU0), pod("web")]

    def start_it(*args):
        return start(
            "--simulate", node, "-k", "--pod-resources-kubelet-socket", kubelet.path, *args
        )

    return start_it


def pods(page):
    return {int(labels["gpu"]): labels.get("pod") for labels, _ in page.select(TEMP)}


def labelled(page):
    return pods(page) == {0: "train", 1: None}


def kubelet_up(page):
    return page.value("nvml_exporter_source_up", source="kubelet")


def test_the_csvs_series_follow_their_pods(start_on_kubernetes, kubelet):
    kubelet.start()
    exporter = start_on_kubernetes()
    page = exporter.until(lambda page: page.settled and labelled(page))
    assert kubelet_up(page) == 1
    for name, samples in page.samples.items():
        owned = [labels for labels, _ in samples if "pod" in labels]
        assert len(owned) == name.startswith(("DCGM_", "nvml_workload_")), name
        assert all((o["gpu"], o["namespace"], o["container"]) == ("0", "ml", "main") for o in owned)

    odd = 'a"b\\c\nd'
    kubelet.pods = [pod("nic", GPU0, resource="example.com/nic"), pod(odd, GPU1)]
    exporter.until(lambda page: pods(page) == {0: None, 1: odd})
    kubelet.pods = []
    exporter.until(lambda page: pods(page) == {0: None, 1: None})


def test_a_shared_gpu_keeps_one_series_whatever_the_kubelets_order(start_on_kubernetes, kubelet):
    kubelet.pods = [pod("train", f"{GPU0}::1"), pod("zoo", f"{GPU0}::0")]
    kubelet.start()
    exporter = start_on_kubernetes()
    exporter.until(labelled)
    kubelet.pods, seen = kubelet.pods[::-1], kubelet.lists
    exporter.until(lambda _: kubelet.lists > seen + 2, always=labelled)


def test_a_kubelet_that_is_missing_then_restarts_costs_no_label(start_on_kubernetes, kubelet):
    exporter = start_on_kubernetes()
    page = exporter.settled()
    assert (kubelet_up(page), pods(page)) == (0, {0: None, 1: None})
    assert str(kubelet.path) in exporter.await_line("kubelet is down")
    kubelet.start()
    exporter.until(labelled)

    kubelet.stop()
    exporter.until(lambda page: kubelet_up(page) == 0, always=labelled)
    running, kubelet.pods = kubelet.pods, []  # as the real one answers just after a restart
    kubelet.start()
    exporter.until(kubelet_up, always=labelled)
    for kubelet.pods in ([pod("static")], [pod("nic", "GPU-elsewhere")], running):
        enough = kubelet.lists + 3
        exporter.until(lambda _, enough=enough: kubelet.lists >= enough, always=labelled)
    assert len(exporter.lines("kubelet is down")) == 2


def test_labels_outlast_a_rate_limiting_kubelet_only_for_a_while(start_on_kubernetes, kubelet):
    kubelet.start()
    exporter = start_on_kubernetes("--owner-hold", "3s")
    exporter.until(labelled)
    kubelet.refusal = grpc.StatusCode.RESOURCE_EXHAUSTED
    assert labelled(exporter.until(lambda page: kubelet_up(page) == 0))
    exporter.until(lambda page: pods(page) == {0: None, 1: None})
    [line] = exporter.lines("kubelet is down")
    assert "RESOURCE_EXHAUSTED" in line
    running, kubelet.pods, kubelet.refusal = kubelet.pods, [], None
    assert pods(exporter.until(kubelet_up)) == {0: None, 1: None}  # what expired stays so
    kubelet.pods = running
    exporter.until(labelled)


def test_scrapes_and_readings_go_on_while_the_kubelet_does_not_answer(start_on_kubernetes, kubelet):
    kubelet.start()
    exporter = start_on_kubernetes()
    exporter.until(labelled)
    kubelet.answering.clear()
    exporter.readings(3, always=labelled)
    exporter.until(lambda page: kubelet_up(page) == 0, always=labelled)
    kubelet.answering.set()
    exporter.until(kubelet_up)


def test_replies_are_taken_up_to_16_mib(start_on_kubernetes, kubelet):
    filler = pod("x" * (2**20 - 100))
    kubelet.pods += [filler] * 16
    kubelet.start()
    exporter = start_on_kubernetes()
    exporter.until(labelled)
    kubelet.pods += [filler]
    exporter.await_line("larger than 16 MiB")
    kubelet.pods = [b"\xff\xff"]
    seen = kubelet.lists
    wait_for(lambda: kubelet.lists > seen + 1)
    page = exporter.scrape()
    assert (labelled(page), kubelet_up(page)) == (True, 0)
