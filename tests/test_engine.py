"""Profiling and NVSwitch fields from a host engine, and all that can be wrong with one."""

import json
import tempfile
import time
from pathlib import Path

import pytest

from tests.harness import Node, run, wait_for
from tools.harness.engine import EngineThread

MIB = 2**20
TEMP, SM = "DCGM_FI_DEV_GPU_TEMP", "DCGM_FI_PROF_SM_ACTIVE"
ACTIVE, PCIE = "DCGM_FI_PROF_GR_ENGINE_ACTIVE", "DCGM_FI_PROF_PCIE_TX_BYTES"
NVLINK = "DCGM_FI_PROF_NVLINK_RX_BYTES"
HEAT, REPLAYS = "DCGM_FI_DEV_NVSWITCH_TEMP_CELSIUS", "DCGM_FI_DEV_NVSWITCH_LINK_REPLAY_ERRORS"
SWITCHES = [
    {"id": 8, "up": [0, 1], "down": [2], "values": {"858": 49, "784(1)": 3}},
    {"id": 9, "up": [5], "values": {"858": 51}},
]
BUSY = {"instance": 2, "slices": 3, "memory_mib": 40192, "load": 0.5}
IDLE = {"instance": 9, "slices": 1, "memory_mib": 9728}
QUICK, ROOMY = ("--read-timeout", 1000), ("--read-timeout", 4000)


def up(page):
    return page.value("nvml_exporter_source_up", source="dcgm")


def places(page, name, *labels):
    return {tuple(map(found.get, labels)): value for found, value in page.select(name)}


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path / "node.toml", card="a100-80gb", engine={"switches": SWITCHES})


@pytest.fixture
def engine(node):
    with EngineThread(node) as running:
        yield running
    assert not running.record.mistakes


@pytest.mark.parametrize("version", ["3.3.9", "4.2.3", "4.6.0"])
def test_a_mixed_node_gets_only_what_nvml_lacks(start, tmp_path, counters, version):
    node = Node(tmp_path / "mixed.toml", gpus=4, engine={"version": version, "switches": SWITCHES})
    for gpu, card in {1: "a100-80gb", 2: "t4", 3: "a100-80gb"}.items():
        node.change_gpu(gpu, card=card)
    node.change_gpu(3, mig=[BUSY, IDLE])
    newer = "DCGM_FI_DEV_NVSWITCH_VOLTAGE_VOLTS"
    rows = counters(TEMP, SM, PCIE, NVLINK, HEAT, f"{REPLAYS}, counter", newer)
    with tempfile.TemporaryDirectory() as short, EngineThread(node, Path(short, "s")) as engine:
        exporter = start("--simulate", node, "-r", engine.address, "-f", rows, "--compat", "4.9")
        page = exporter.until(lambda page: page.settled and up(page) and HEAT in page)
        watches = engine.record.watches

    assert places(page, SM, "gpu", "GPU_I_ID") == {
        ("0", None): 0.965,  # from NVML
        ("1", None): 0.92,
        ("2", None): 0.84,
        ("3", "2"): 0.46,
        ("3", "9"): 0,
    }
    assert page.by_gpu(PCIE) == {0: 120.5 * MIB, 1: 120.5 * MIB, 2: 32.5 * MIB, 3: 120.5 * MIB}
    assert page.unavailable(2) == {NVLINK: "not_supported"}
    profiled = [watch for watch in watches if 1002 in watch.fields]
    assert sorted(len(watch.entities) for watch in profiled) == [1, 1, 3]  # and not the H100
    assert len({watch.connection for watch in profiled}) == 3
    assert not any(field < 700 for watch in watches for field in watch.fields)

    assert places(page, HEAT, "nvswitch") == {("nvswitch8",): 49, ("nvswitch9",): 51}
    links = {k: v for k, v in places(page, REPLAYS, "nvswitch", "nvlink").items() if k[1]}
    named = {("nvswitch8", "0"): 0, ("nvswitch8", "1"): 3, ("nvswitch9", "5"): 0}
    assert links == ({} if version == "4.2.3" else named)
    lacks = page.select("nvml_node_field_unavailable", field=newer, reason="not_supported")
    assert len(lacks) == 2
    assert not engine.record.mistakes


def test_without_the_flag_no_engine_is_asked(start, tmp_path, counters):
    node = Node(tmp_path / "plain.toml", card="a100-80gb")
    page = (exporter := start("--simulate", node, "-f", counters(SM, HEAT))).settled()
    assert (up(page), page.unavailable(0)) == (None, {SM: "not_supported"})
    assert page.value("nvml_exporter_counter_skipped", field=HEAT, reason="not_in_nvml") == 1
    assert exporter.lines(HEAT, "need a host engine")


@pytest.mark.parametrize(
    "faults",
    [
        {
            "down": ("error", "cannot be used"),
            "silent": ("error", "does not answer in time"),
            "paused": ("pending", "paused"),
            "frozen": ("stale", "stopped"),
            "gpu_lost": ("error", "has no values"),
        },
        {
            "wrong_magic": ("error", "answers no request"),
            "huge_length": ("error", "a body of"),
            "empty_record": ("error", "a record of 0 bytes"),
            "unknown_words": ("error", "cannot speak"),
            "other_node": ("error", "does not know GPU-"),
        },
    ],
)
def test_an_engine_in_trouble_costs_only_its_own_fields(start, node, engine, counters, faults):
    exporter = start("--simulate", node, "-r", engine.address, "-f", counters(TEMP, SM), *QUICK)
    first = exporter.until(lambda page: up(page) and page.by_gpu(SM) == {0: 0.92, 1: 0.92})

    def unharmed(page):
        assert set(page.by_gpu(SM).values()) <= {0.92}
        verdicts = {value for _, value in page.select("nvml_gpu_health")}
        return page.by_gpu(TEMP) == first.by_gpu(TEMP) and verdicts == {0}

    for kind, (reason, words) in faults.items():
        node.change(engine={"faults": [{"kind": kind}]})
        exporter.until(
            lambda page, lack={SM: reason}: up(page) == 0 and page.unavailable(0) == lack,
            unharmed,
            kind,
        )
        exporter.await_line("host engine", words)
        node.change(engine={"faults": [{"kind": "split"}]})
        exporter.until(lambda page: up(page) and len(page.by_gpu(SM)) == 2, unharmed, kind)


@pytest.mark.parametrize(
    ("kind", "reason", "words"),
    [
        ("no_module", "error", "module is not installed"),
        ("not_root", "no_permission", "CAP_SYS_ADMIN"),
        ("counters_taken", "error", "Nsight"),
    ],
)
def test_a_refused_watch_says_why_and_leaves_the_rest(
    start, node, engine, counters, kind, reason, words
):
    node.change(engine={"switches": SWITCHES, "faults": [{"kind": kind}]})
    node.change_gpu(1, load=0.0, held_by=[{"scheduler": "slurm", "workload": "7"}])
    flags = ("-r", engine.address, "-f", counters(SM, ACTIVE, HEAT), "--workloads")
    exporter = start("--simulate", node, *flags, "--estimate-engine-active")
    page = exporter.until(
        lambda page: (
            page.unavailable(0) == {SM: reason}
            and HEAT in page
            and page.value("nvml_workload_idle_seconds_total")
        )
    )
    assert (up(page), page.by_gpu("nvml_gpu_field_estimated")) == (0, {0: 1, 1: 1})
    assert len(exporter.lines("host engine", words)) == 1

    node.change(engine={"switches": SWITCHES})
    exporter.until(lambda page: up(page) and page.value(ACTIVE, gpu=0) == 0.985)
    assert "nvml_gpu_field_estimated" not in exporter.scrape()


def test_values_that_stopped_before_the_clock_was_set_back_are_not_served(start, node, counters):
    node.change(engine={"faults": [{"kind": "frozen"}]})
    with EngineThread(node, wall_clock=lambda: time.time() + 3600) as engine:
        exporter = start("--simulate", node, "-r", engine.address, "-f", counters(SM))
        exporter.until(lambda _: engine.record.accepted > 1, always=lambda page: SM not in page)
        node.change(engine={})
        exporter.until(lambda page: up(page) and page.by_gpu(SM) == {0: 0.92, 1: 0.92})


def test_changes_are_followed_and_a_release_closes_every_connection(
    start, node, engine, counters, tmp_path
):
    release = tmp_path / "release"
    flags = ("-r", engine.address, "--release-file", release, "-s", "g:9+i", *QUICK)
    exporter = start("--simulate", node, *flags, "-f", counters(SM, HEAT, REPLAYS))
    page = exporter.until(lambda page: up(page) and HEAT in page and len(page.by_gpu(SM)) == 2)
    assert {labels["nvswitch"] for labels, _ in page.select(REPLAYS)} == {"nvswitch9"}

    def neighbour_is_served(page):
        return page.value(SM, gpu=0) == 0.92

    node.change_gpu(1, mig=[BUSY])
    exporter.until(lambda page: page.value(SM, GPU_I_ID=2) == 0.46, neighbour_is_served)
    node.change(engine={"switches": [SWITCHES[1] | {"up": [6]}]})
    exporter.until(lambda page: page.select(REPLAYS, nvlink=6), neighbour_is_served)
    node.suffer({"kind": "lost", "gpu": 1})
    exporter.until(lambda page: page.states == ["ok", "lost"], neighbour_is_served)
    node.recover()

    exporter.until(lambda page: page.value(SM, GPU_I_ID=2) and len(engine.record.connections) == 3)
    accepted = engine.record.accepted
    release.touch()
    page = exporter.until(lambda page: page.driver == "released" and up(page) is None)
    wait_for(lambda: not engine.record.connections)
    assert engine.record.accepted == accepted
    assert HEAT not in page
    release.unlink()
    exporter.until(lambda page: up(page) and HEAT in page and neighbour_is_served(page))


def test_the_shipped_node_brings_its_engine_which_shows_an_idle_instance(start):
    exporter = start("--simulate", "a100-engine", "--workloads")
    idle = "nvml_workload_idle_seconds_total"
    page = exporter.until(lambda page: up(page) and page.value(idle, workload="notebook-1"))
    assert page.value(idle, workload="rerank-0") == 0
    assert not exporter.lines("cannot be used")
    assert "ok    dcgm" in run("doctor", "--from", exporter.url).stdout


def test_nothing_is_watched_where_nothing_is_lacking(start, tmp_path):
    node = Node(tmp_path / "hoppers.toml", engine={})
    with EngineThread(node) as engine:
        exporter = start("--simulate", node, "-r", engine.address)
        exporter.until(lambda page: page.settled and up(page))
        assert not engine.record.watches
    assert exporter.until(lambda page: up(page) == 0).unavailable(0) == {}


def test_doctor_asks_the_engine_and_watches_nothing(node, engine):
    def finding():
        result = run("doctor", "--json", "--simulate", node, "-r", engine.address)
        [found] = (f for f in json.loads(result.stdout)["findings"] if f["check"] == "dcgm")
        return result.returncode, found["message"]

    status, message = finding()
    assert (status, message.partition(" and")[0]) == (
        0,
        "host engine 4.6.0 offers to profile 2 GPU(s)",
    )
    assert not any("watch" in command.lower() for command in engine.record.commands)
    engine.stop()
    status, message = finding()
    assert (status, message.rpartition(": ")[2]) == (1, "Connection refused")


def test_a_bad_flag_is_named_and_costs_no_start(start, node):
    exporter = start("--simulate", "t4", "-r", "127.0.0.1:port", "-s", "x", "-p", "c")
    assert up(exporter.settled()) is None
    assert [len(exporter.lines(f"Ignoring {flag} '")) for flag in ("-r", "-s", "-p")] == [1, 1, 1]


def test_a_gpu_that_the_engine_refuses_costs_its_like_nothing(start, tmp_path, counters):
    node = Node(tmp_path / "four.toml", gpus=4, card="a100-80gb", engine={})
    node.change_gpu(3, card="rtx4080")
    with EngineThread(node) as engine:
        exporter = start("--simulate", node, "-r", engine.address, "-f", counters(SM))
        page = exporter.until(lambda page: up(page) and len(page.by_gpu(SM)) == 3)
        assert page.unavailable(3) == {SM: "not_supported"}
        node.change(engine={"faults": [{"kind": "gpu_refused", "gpu": 1}]})
        page = exporter.until(
            lambda page: page.by_gpu(SM).keys() == {0, 2} and page.unavailable(1) == {SM: "error"},
            always=lambda page: page.by_gpu(SM).keys() >= {0, 2},
        )
        assert up(page) == 0
        exporter.await_line("needs a reset", page.labels("nvml_gpu_up", gpu=1)["UUID"])
        node.change(engine={})
        exporter.until(lambda page: up(page) and len(page.by_gpu(SM)) == 3)


def test_a_gpus_fault_and_recovery_leave_no_gap_in_its_like(start, node, engine, counters):
    """A new watch takes a dozen replies, which here outlast a value."""
    exporter = start("--simulate", node, "-r", engine.address, "-f", counters(SM), *ROOMY)
    exporter.until(lambda page: len(page.by_gpu(SM)) == 2)
    node.change(engine={"faults": [{"kind": "slow", "seconds": 0.4}]})

    def await_one_watch_of(gpus):
        def has_taken_over(_):
            watches = [len(watch.entities) for watch in engine.record.watches]
            return watches == [gpus] and len(engine.record.connections) == 1

        exporter.until(has_taken_over, always=lambda page: page.value(SM, gpu=0) == 0.92)

    node.suffer({"kind": "lost", "gpu": 1})
    await_one_watch_of(1)
    node.recover()
    await_one_watch_of(2)


def test_a_new_instance_never_has_the_value_of_the_one_whose_id_it_took(start, node, engine):
    node.change_gpu(0, mig=[BUSY])
    exporter = start("--simulate", node, "-r", engine.address)
    exporter.until(lambda page: page.value(ACTIVE, GPU_I_ID=2))
    node.change(engine={"faults": [{"kind": "slow", "seconds": 0.1}]})
    node.change_gpu(0, mig=[IDLE | {"instance": 2}])
    exporter.until(
        lambda page: page.value(ACTIVE, GPU_I_PROFILE="1g.10gb") == 0,
        always=lambda page: not page.value(ACTIVE, GPU_I_PROFILE="1g.10gb"),
    )


def test_an_instance_that_the_engine_renumbers_never_has_its_neighbours_value(start, node, engine):
    idle = IDLE | {"answers": {"UUID": "MIG-idle"}}  # which it keeps in another place
    node.change_gpu(0, mig=[idle])
    exporter = start("--simulate", node, "-r", engine.address)
    exporter.until(lambda page: page.value(ACTIVE, GPU_I_ID=9) == 0)
    node.change(engine={"faults": [{"kind": "slow", "seconds": 0.1}]})
    node.change_gpu(0, mig=[BUSY, idle])
    exporter.until(
        lambda page: page.value(ACTIVE, GPU_I_ID=2),
        always=lambda page: not page.value(ACTIVE, GPU_I_ID=9),
    )
