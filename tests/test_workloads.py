"""Who holds each GPU, what they use, and how its time and energy are split."""

import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exporter.model.workloads import MAX_WORKLOADS, Allocation, Holding, Slot, Workload
from exporter.workloads.holdings import Activity, combine
from exporter.workloads.ledger import LINGER_SECONDS, Ledger, Period
from exporter.workloads.progress import Work
from tests.harness import Node
from tests.test_counters_file import SEEDED

INFO, MEMORY = "nvml_workload_info", "nvml_workload_memory_used_bytes"
SM, ENERGY = "nvml_workload_sm_utilization_ratio", "nvml_workload_energy_joules_total"
HELD, IDLE = "nvml_workload_gpu_seconds_total", "nvml_workload_idle_seconds_total"
MIB = 2**20


def job(name):
    return {"scheduler": "slurm", "workload": name}


def on_the_status_page(exporter):
    gpus = json.loads(exporter.get("/api/v1/gpus").body)["gpus"]
    return [(gpu["state"], owner["workload"]) for gpu in gpus for owner in gpu["owners"]]


def process(pid, name, memory_mib=100, **more):
    return {"pid": pid, "memory_mib": memory_mib, "owner": job(name), **more}


def by_name(page, metric, **want):
    return {labels["workload"]: value for labels, value in page.select(metric, **want)}


def test_each_workload_has_its_own_usage_and_its_share_of_the_device(start, node):
    running = [process(1, "a", 300, sm=45), process(2, "a", 200, sm=15), process(3, "b", sm=20)]
    node.change_gpu(0, processes=running, held_by=[job("a"), job("a"), job("c")])
    node.change_gpu(1, load=0.0, held_by=[job("notebook")])
    exporter = start("--simulate", node, "--workloads")
    page = exporter.until(lambda page: by_name(page, IDLE).get("notebook", 0) > 1)

    assert by_name(page, INFO) == dict.fromkeys(("a", "b", "c", "notebook"), 1)
    assert by_name(page, MEMORY) == {"a": 500 * MIB, "b": 100 * MIB, "c": 0, "notebook": 0}
    assert by_name(page, SM) == {"a": 0.6, "b": 0.2, "c": 0, "notebook": 0}
    assert by_name(page, IDLE, gpu=0) == {"a": 0, "b": 0, "c": 0}
    held, joules = by_name(page, HELD, gpu=0), by_name(page, ENERGY, gpu=0)
    assert held["a"] == held["c"] > held["b"] == 0  # b was not given the GPU
    assert (joules["a"], joules["c"]) == (pytest.approx(3 * joules["b"], abs=0.01), 0)
    used_since_start = (
        page.value("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", gpu=0) - 123456789012
    ) / 1000
    assert 0 < sum(joules.values()) <= used_since_start
    assert not any("pid" in labels for labels, _ in page.select(INFO))

    node.change_gpu(0, processes=running[:2])
    page = exporter.until(lambda page: "b" not in by_name(page, INFO))
    assert "b" not in by_name(page, MEMORY)
    assert by_name(page, ENERGY)["b"] >= joules["b"] > 0  # its counters stay a while

    node.change_gpu(0, held_by=[])
    node.suffer({"kind": "lost", "gpu": 0})
    page = exporter.until(lambda page: page.states[0] == "lost" and "c" not in by_name(page, INFO))
    assert (by_name(page, INFO, gpu=0), by_name(page, MEMORY, gpu=0)) == ({"a": 1}, {})


def test_without_gpm_idle_takes_every_buffered_sample_and_unknown_is_never_idle(start, tmp_path):
    node = Node(tmp_path / "node.toml", gpus=3, card="t4", load=0.0, driver="470.57.02")
    refused = {"UtilizationRates": {"error": "NO_PERMISSION"}}
    for gpu, answers in enumerate(({"Samples": [0, 0, 0]}, {"Samples": [0, 3, 0]}, refused)):
        node.change_gpu(gpu, answers=answers, processes=[process(gpu + 1, f"job{gpu}")])
    exporter = start("--simulate", node, "--workloads")
    page = exporter.until(
        lambda page: len([v for v in by_name(page, HELD).values() if v > 0.5]) == 3
    )
    assert {name: value > 0 for name, value in by_name(page, IDLE).items()} == {
        "job0": True,
        "job1": False,
        "job2": False,
    }
    assert by_name(page, MEMORY) == dict.fromkeys(("job0", "job1", "job2"), 100 * MIB)
    assert by_name(page, SM) == {"job0": 0, "job1": 0}


def test_mig_instances_are_billed_by_their_slices(start, node):
    big = {"instance": 2, "slices": 3, "memory_mib": 40448, "load": 1.0}
    small = {"instance": 9, "slices": 1, "memory_mib": 9984}
    running = [process(1, "big", mig=0), process(2, "big", mig=1), process(3, "small", mig=2)]
    node.change_gpu(0, mig=[big, big, small], processes=running)
    exporter = start("--simulate", node, "--workloads")
    page = exporter.until(lambda page: by_name(page, IDLE).get("small", 0) > 0.2)
    assert page.labels(INFO, workload="big")["GPU_I_PROFILE"] == "3g.40gb"
    assert by_name(page, MEMORY) == {"big": 200 * MIB, "small": 100 * MIB}
    assert (SM in page, by_name(page, IDLE)["big"]) == (False, 0)
    for metric in (HELD, ENERGY):
        assert by_name(page, metric)["big"] == pytest.approx(
            3 * by_name(page, metric)["small"], abs=0.01
        )

    node.change_gpu(0, mig=[big | {"slices": 4}], processes=[])
    exporter.until(lambda page: page.select("DCGM_FI_DEV_FB_USED", GPU_I_PROFILE="4g.40gb"))
    node.change_gpu(0, processes=[process(4, "next", mig=0)])
    page = exporter.until(lambda page: by_name(page, INFO).keys() == {"next"})
    profiles = {labels["workload"]: labels["GPU_I_PROFILE"] for labels, _ in page.select(HELD)}
    assert profiles == {"big": "3g.40gb", "small": "1g.10gb", "next": "4g.40gb"}


def test_a_gpu_passed_to_a_virtual_machine_has_its_holder(start, node):
    node.change_gpu(0, held_by=[job("vm")])
    node.suffer({"kind": "passthrough", "gpu": 0})
    exporter = start("--simulate", node, "--workloads")
    page = exporter.until(lambda page: by_name(page, HELD).get("vm"))
    assert page.labels(INFO)["pci_bus_id"] == "00000000:1A:00.0"
    assert by_name(page, IDLE) == {"vm": 0}
    assert on_the_status_page(exporter) == [("passthrough", "vm")]


def test_a_nomad_task_stays_one_holder_when_its_gpu_is_lost(start, node):
    task = {"scheduler": "nomad", "workload": "train", "task": "main"}
    container = {"scheduler": "container", "workload": "main-0a1b2c3d-0000-4000-8000-000000000000"}
    node.change_gpu(0, held_by=[task, container])
    exporter = start("--simulate", node, "--workloads")
    exporter.settled()
    node.suffer({"kind": "lost", "gpu": 0})
    assert by_name(exporter.in_states("lost", "ok"), INFO) == {"train": 1}
    assert on_the_status_page(exporter) == [("lost", "train")]


def test_one_wedged_process_costs_no_other_its_owner(start, node, tmp_path):
    for pid in (1, 2):
        (home := tmp_path / f"proc/{pid}").mkdir(parents=True)
        (home / "stat").write_text(f"{pid} (x) S" + " 1" * 30)
        (home / "cgroup").write_text(f"0::/system.slice/slurmstepd.scope/job_{pid}/step_0/user\n")
    os.mkfifo(tmp_path / "proc/1/environ")  # reading it never ends
    node.change_gpu(0, processes=[{"pid": 1}, {"pid": 2}])
    exporter = start("--simulate", node, "--workloads", "--procfs", tmp_path / "proc")
    exporter.until(lambda page: by_name(page, INFO) == {"1": 1, "2": 1})


def test_beyond_the_cap_the_rest_are_one_series(start, node):
    node.change_gpu(0, processes=[process(n + 1, f"j{n:04}", 1) for n in range(MAX_WORKLOADS + 5)])
    exporter = start("--simulate", node, "--workloads", "-c", 3_600_000)
    page = exporter.until(lambda page: page.value("nvml_exporter_workloads_folded") == 5)
    assert len(page.select(INFO)) == len(page.select(HELD)) == MAX_WORKLOADS + 1
    assert by_name(page, MEMORY)["(others)"] == 5 * MIB


A, B = Workload("slurm", "a"), Workload("slurm", "b")
TASK = Workload("nomad", "train", task="main")
POD, UNNAMED = Workload.of_pod("ml", "train", "main"), Workload("kubernetes", "a-uid")


@pytest.mark.parametrize(
    ("holder", "memory", "owners", "expected"),
    [
        (A, {1: 5}, None, {A: None}),  # outside the host's PID namespace
        (A, None, {}, {A: None}),  # the driver will not list processes
        (A, {1: 5}, {}, {A: None}),  # whose is it?
        (A, {1: None}, {1: (A,)}, {A: None}),  # as under WSL
        (A, {1: 5}, {1: (B, A)}, {A: 5}),  # nested owners
        (POD, {1: 5}, {1: (UNNAMED,)}, {POD: None}),
        (TASK, {1: 5}, {1: (Workload("container", "780000000000"),)}, {TASK: None}),
        (A, {1: 5}, {1: (UNNAMED,)}, {A: 0, UNNAMED: 5}),
    ],
)
def test_usage_is_never_guessed(holder, memory, owners, expected):
    held = combine([Allocation(holder, "id")], Activity(memory), owners, {holder})
    assert {holding.workload: holding.memory_bytes for holding in held} == expected


def test_nothing_is_claimed_of_a_newcomer_or_of_a_sample_that_makes_no_sense():
    activity = Activity({1: 5}, {1: None})
    held = combine([Allocation(B, "id")], activity, {1: (A,)}, held_when_read=())
    assert [(h.memory_bytes, h.sm_ratio) for h in held] == [(5, None), (None, None)]


def billed(allocated, activity, owners):
    held = {Slot(0): combine([Allocation(w, "id") for w in allocated], activity, owners, allocated)}
    ledger = Ledger()
    ledger.update(held, {0}, 0)
    ledger.bill(held, held, Period(10.0, 100.0, {}, dict.fromkeys(held, Work())))
    return {workload: account[:3] for (_, workload), account in ledger.accounts.items()}


def test_a_nomad_tasks_container_is_not_a_second_holder():
    container = Workload("container", "main-0a1b2c3d-0000-4000-8000-000000000000")
    assert billed([TASK, container], Activity({}, {}, idle=True), {}) == {TASK: (10, 10, 100)}


def test_energy_that_a_process_of_no_owner_used_is_not_billed_to_its_neighbour():
    assert billed([], Activity({1: 5, 2: 5}, {1: 5, 2: 95}), {1: (A,)}) == {A: (10, 0, 5)}


WORKLOADS = st.sampled_from([Workload("slurm", name) for name in "abcd"])
PIDS = st.integers(1, 5)
HELD_ON_A_SLOT = st.builds(
    combine,
    st.lists(st.builds(Allocation, WORKLOADS, st.just("id")), max_size=3),
    st.builds(
        Activity,
        st.none() | st.dictionaries(PIDS, st.just(1)),
        st.none() | st.dictionaries(PIDS, st.none() | st.integers(0, 100)),
        st.none() | st.booleans(),
    ),
    st.none() | st.dictionaries(PIDS, st.tuples(WORKLOADS)),
    st.sets(WORKLOADS),
)
SLOTS = {Slot(0, 1): 4 / 7, Slot(0, 2): 2 / 7, Slot(0, 3): 1 / 7}
BUSY = Work(working=True, spinning=False, sm=0.8, tensor=0.5)
HOLDINGS = st.dictionaries(st.sampled_from([Slot(0), *SLOTS]), HELD_ON_A_SLOT)


@settings(SEEDED, max_examples=50)
@given(
    st.lists(HOLDINGS, min_size=1, max_size=2).map(
        lambda moments: [m for m in moments for _ in "12"]
    )
)
def test_the_parts_never_exceed_the_device_and_never_fall(moments):
    ledger, before = Ledger(), {}
    for step, holdings in enumerate(moments):
        earlier = dict(ledger.accounts)
        ledger.update(holdings, {0}, 10.0 * step)
        assert all(not any(ledger.accounts[key]) for key in ledger.accounts.keys() - earlier)
        ledger.bill(before, holdings, Period(10.0, 700.0, SLOTS, dict.fromkeys(holdings, BUSY)))
        before, accounts = holdings, ledger.accounts.values()
        assert sum(account.gpu_seconds for account in accounts) <= 10 * step + 1e-6
        assert sum(account.joules for account in accounts) <= 700 * step + 1e-6
        assert sum(account.sm_seconds or 0 for account in accounts) <= 0.8 * 10 * step + 1e-6
        assert all(account.idle_seconds <= account.gpu_seconds for account in accounts)
        for key, was in earlier.items():
            pairs = zip(ledger.accounts[key], was, strict=True)
            assert all(new >= old for new, old in pairs if old is not None)


def test_a_finished_workloads_counters_stay_for_five_minutes():
    ledger = Ledger()
    ledger.update({Slot(0): (Holding(A),)}, {0}, 0)
    for now, remain in ((1000, 1), (999 + LINGER_SECONDS, 1), (1000 + LINGER_SECONDS, 0)):
        ledger.update({}, {0}, now)
        assert len(ledger.accounts) == remain
