"""Who is billed where the kubelet and the processes disagree."""

import time

import pytest

from exporter.model.workloads import Allocation, Slot, Workload
from exporter.workloads.evidence import Corrections, sightings
from exporter.workloads.holdings import Activity
from tests.api_server import Collection
from tests.harness import Node
from tests.kubelet import pod
from tests.test_kubernetes import GPU0, GPU1, made_up_uuid, places
from tests.test_workloads import ENERGY, HELD, IDLE, INFO, by_name
from tools.harness.nodes import bus_id

KAI = "kai-resource-reservation"


def process(pid, name, sm=40):
    return {"pid": pid, "sm": sm, "owner": Workload.of_pod("ml", name, "main")._asdict()}


def test_the_bill_follows_the_processes_and_honest_holders_keep_theirs(
    start, kubelet, api, tmp_path
):
    node = Node(tmp_path / "node.toml", gpus=7)
    ids = [made_up_uuid(bus_id(gpu)) for gpu in range(7)]
    node.change_gpu(1, processes=[process(1, "hami")])
    node.change_gpu(2, processes=[process(2, "half-a"), process(3, "half-b", sm=0)])
    node.change_gpu(3, processes=[process(4, "four")])
    for gpu in (4, 5, 6):
        node.change_gpu(gpu, load=0.0)
    kubelet.pods = [pod("hami", f"{ids[0]}-3"), pod("four", *ids[3:])]
    kubelet.pods += [pod("reservation", ids[2], namespace=KAI), pod("half-a"), pod("half-b")]
    kubelet.start()
    api.collections["/api/v1/pods"] = listed = Collection("spec.nodeName=node-a")
    listed.put("half-a", {"namespace": "ml", "uid": "u-a"})
    began = time.monotonic()
    flags = ("-k", "--pod-resources-kubelet-socket", kubelet.path, "--kubernetes-enable-pod-uid")
    exporter = start("--simulate", node, *flags, env=api.environment)
    expected = {("1", "hami"), ("2", "half-a"), ("2", "half-b"), *((n, "four") for n in "3456")}

    def as_expected(page):
        return places(page, "pod", name=INFO) == expected

    def grown(name, gpu):
        return (last.value(HELD, workload=name, gpu=gpu) or 0) - (
            first.value(HELD, workload=name, gpu=gpu) or 0
        )

    first = exporter.until(lambda page: as_expected(page) and places(page, "pod_uid"))
    last = exporter.readings(5, always=as_expected)
    assert places(last, "pod") == expected - {("2", "half-b")}
    assert places(last, "pod_uid") == {("2", "u-a")}
    assert grown("hami", 0) == grown("reservation", 2) == 0
    assert grown("hami", 1) > 0
    assert grown("half-a", 2) == pytest.approx(grown("half-b", 2), abs=0.01)
    assert by_name(last, ENERGY)["half-a"] > 0 < grown("half-a", 2)
    assert all(grown("four", gpu) > 0 for gpu in (3, 4, 5, 6))
    idle = last.by_gpu(IDLE, workload="four")
    assert [gpu for gpu in sorted(idle) if idle[gpu]] == [4, 5, 6]

    for gpu in (1, 2):
        node.change_gpu(gpu, processes=[])
    exporter.readings(4, always=as_expected)
    kubelet.pods = kubelet.pods[:3]
    page = exporter.until(lambda page: by_name(page, INFO, gpu=2) == {"reservation": 1})
    for gpu in range(7):
        assert sum(by_name(page, HELD, gpu=gpu).values()) <= time.monotonic() - began
    for labels, seconds in last.select(HELD):
        assert page.value(HELD, **labels) >= seconds


HOLD = 60
OWNERS = {
    "host": (Workload("systemd", "stray.service"),),
    "unnamed": (Workload("kubernetes", "a-uid"),),
    "nobody": (),
}
WHOLE = {"a": [(0, GPU0)]}
HAMI = {"a": [(0, f"{GPU0}-3")]}
TWO_IDS = {"a": [(0, f"{GPU0}-1"), (0, f"{GPU0}-2")]}
RESERVED = {"kai": [(0, GPU0)]}
SHARED = {"a": [(0, f"{GPU0}::0")], "b": [(0, f"{GPU0}::1")]}


def container(name):
    return Workload.of_pod(KAI if name == "kai" else "ml", name, "main")


class Cluster:
    """Three GPUs, with the pods that are given them. The pod `admin` has an admin claim."""

    def __init__(self, given):
        self.given, self.now, self.claim = given, 0, ()
        self._corrections = Corrections(self, HOLD)

    def has_gpus(self, workload):
        return workload.pod in (*self.given, "admin")

    def described(self, allocation):
        return allocation

    def holders(self, running, after=1, age=0):
        """`running` has each GPU's processes by owner, with `!` if busy, or None if unseen."""
        self.now += after
        seen = {}
        for gpu in range(3):
            if (names := running.get(gpu, "")) is not None:
                seen |= self._seen({Slot(gpu): names}, self.now - age)
        return self._corrected(seen)

    def on_mig(self, running):
        slots = {Slot(0): None} | {Slot(0, n): names for n, names in running.items()}
        return self._corrected(self._seen(slots, self.now))

    def _seen(self, slots, at):
        activities, owners = {}, {}
        for slot, names in slots.items():
            here = dict(enumerate((names or "").split(), start=len(owners)))
            for pid, name in here.items():
                owners[pid] = OWNERS.get(name := name.rstrip("!"), (container(name),))
            busy = {pid: 50 for pid, name in here.items() if name.endswith("!")}
            activities[slot] = Activity(None if names is None else dict.fromkeys(here, 1), busy)
        return sightings(activities, owners, at)

    def _corrected(self, seen):
        placed = [
            (Slot(gpu), Allocation(container(name), id_, self.claim))
            for name, ids in self.given.items()
            for gpu, id_ in ids
        ]
        corrected = self._corrections.apply(placed, seen, lambda _: True, self.now)
        names = (
            a.workload.pod + ".".join(str(n) for n in slot if n is not None)
            for slot, a in corrected
        )
        return " ".join(sorted(names))


STORIES = {
    "an id names the wrong GPU": (HAMI, [({}, "a0"), ({1: "a"}, "a1"), ({}, "a1")]),
    "any plugin's id can": (WHOLE, [({0: "host!", 1: "a!"}, "a1")]),
    "two pods have each other's ids": (
        HAMI | {"b": [(1, f"{GPU1}-0")]},
        [({0: "b!", 1: "a!"}, "a1 b0")],
    ),
    "two ids, used in turn": (
        TWO_IDS,
        [({1: "a"}, "a0 a1"), ({2: "a"}, "a1 a2"), ({1: "a"}, "a1 a2")],
    ),
    "one of two ids is right": (TWO_IDS, [({0: "a", 1: "a"}, "a0 a1")]),
    "it only passed by": (WHOLE, [({1: "a!"}, "a1"), ({2: "a!"}, "a2"), ({0: "a"}, "a0")]),
    "it opens a context elsewhere": (WHOLE, [({1: "a"}, "a0"), ({}, "a0")]),
    "a reservation has a context": (RESERVED, [({0: "kai"}, "kai0"), ({0: "kai x!"}, "x0")]),
    "it uses its own and another": (WHOLE, [({0: "a", 1: "a"}, "a0"), ({1: "a"}, "a0")]),
    "its own GPU cannot be seen": (HAMI, [({0: None, 1: "a"}, "a0")]),
    "it may be on its own GPU": (
        HAMI,
        [({0: "nobody", 1: "a"}, "a0"), ({0: "unnamed", 1: "a"}, "a0")],
    ),
    "what was seen stands when sight is lost": (
        HAMI,
        [({1: "a"}, "a1"), ({0: None, 1: None}, "a1")],
    ),
    "time-sliced sharers": (SHARED, [({0: "a!"}, "a0 b0"), ({0: "mps-server!"}, "a0 b0")]),
    "a stray host process": (WHOLE, [({0: "host!"}, "a0")]),
    "a stray host process on a reserved GPU": (RESERVED, [({0: "host!"}, "kai0")]),
    "an agent with a context open": (WHOLE, [({0: "agent"}, "a0")]),
    "a diagnostic through an admin claim": (WHOLE, [({0: "admin!"}, "a0")]),
    "a reservation": (RESERVED, [({}, "kai0"), ({0: "x y!"}, "x0 y0"), ({}, "x0 y0")]),
    "a placeholder of another name": (WHOLE, [({0: "x!"}, "x0"), ({0: "x"}, "x0"), ({}, "x0")]),
    "the holder turns up": (WHOLE, [({0: "x!"}, "x0"), ({0: "a x!"}, "a0"), ({0: "x!"}, "a0")]),
    "the holder may be at work": (WHOLE, [({0: "x! unnamed"}, "a0")]),
}


@pytest.mark.parametrize(("given", "steps"), STORIES.values(), ids=STORIES)
def test_holders_follow_the_evidence(given, steps):
    cluster = Cluster(given)
    assert [cluster.holders(running) for running, _ in steps] == [held for _, held in steps]


def test_a_placeholder_has_its_gpu_back_only_once_its_guests_have_stayed_away():
    cluster = Cluster(WHOLE)
    assert cluster.holders({0: "x!"}) == cluster.holders({0: "x"}, after=10 * HOLD) == "x0"
    assert cluster.holders({}, after=HOLD - 1) == "x0"
    assert cluster.holders({}) == "a0"


def test_a_whole_gpu_is_its_holders_again_once_that_has_stopped_working_elsewhere():
    cluster = Cluster(WHOLE)
    assert cluster.holders({1: "a!"}) == cluster.holders({1: "a!"}, after=10 * HOLD) == "a1"
    assert cluster.holders({}, after=HOLD - 1) == "a1"
    assert cluster.holders({}) == "a0"


def test_a_claim_is_not_lent_to_the_mps_server_that_works_for_it():
    cluster = Cluster(WHOLE)
    cluster.claim = (("dra_claim_name", "shared"),)
    assert cluster.holders({0: "mps-server!"}) == "a0"


def test_a_new_pod_does_not_inherit_the_processes_of_its_namesake():
    cluster = Cluster(WHOLE)
    assert cluster.holders({0: "a!"}) == "a0"
    cluster.given = {"a": [(1, GPU1)]}
    assert cluster.holders({0: "a!"}, age=1) == cluster.holders({}) == "a1"


def test_a_whole_gpu_includes_its_mig_instances_and_a_share_of_it_does_not():
    assert Cluster(WHOLE).on_mig({2: "a", 9: ""}) == "a0"
    assert Cluster(HAMI).on_mig({2: "a", 9: ""}) == "a0.2"


def test_without_the_hosts_pids_nothing_is_seen():
    assert sightings({Slot(0): Activity({1: 5}, {1: 50})}, None, 0) == {}
