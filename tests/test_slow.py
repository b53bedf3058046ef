"""Slow GPUs: nodes that are read over a made-up clock, and what a real exporter serves."""

import math

import pytest

from exporter.collect.gpu import Gpu
from exporter.collect.peers import usual_paces
from exporter.collect.settings import Timing
from exporter.doctor import remote
from exporter.doctor.draining import health_of
from exporter.health.readings import SOURCES
from exporter.model.gpus import Identity
from exporter.model.readings import Reading
from exporter.model.sources import UNSUPPORTED, Call, FieldValue
from exporter.nvml import abi
from exporter.simulator.answers import Load, look_up, parse_table
from exporter.simulator.faults import halts
from exporter.simulator.node import load_node, locate, shipped_names
from exporter.workers.protocol import Query, Started
from tests.harness import Node, run, wait_for

THROTTLED = "nvml_gpu_throttled_seconds_total"
CLOCK, LIMIT, REASONS = "ClockInfo(CLOCK_SM)", "EnforcedPowerLimit", "CurrentClocksEventReasons"
CAP, HEAT = "FI_DEV_PERF_POLICY_POWER", "FI_DEV_PERF_POLICY_THERMAL"
SOFTWARE, HARDWARE, BRAKE = (
    f"FI_DEV_CLOCKS_EVENT_REASON_{name}_SLOWDOWN"
    for name in ("SW_THERM", "HW_THERM", "HW_POWER_BRAKE")
)
# The calls that bear on pace. Some of the others have answers that only a worker can unpack.
CALLS = {"Name", "ClockInfo", "UtilizationRates", "PowerUsage", "MigMode", LIMIT, REASONS}
QUERY = Query(SOURCES, (), None)
ONSET, END = 150, 330


def ask(tables, source, load):
    match source:
        case Call(function, args) if function in CALLS:
            return look_up(tables, function, tuple(map(abi.constant, args)), load)
        case FieldValue(name, scope):
            return look_up(tables, ("FI", abi.constant(name)), (scope,), load)
    return UNSUPPORTED


def watch(path, interval, seconds, changes=lambda gpu, t: {}):
    """Read a simulated node. Yield each time with the GPUs' snapshots, after they are judged."""
    node, timing = load_node(path), Timing(interval, 5, 60, 180)
    models = (ask(each.tables, Call("Name"), Load(0, 0, 0)) for each in node.gpus)
    gpus = [Gpu(Identity(n, model=model), n, timing) for n, model in enumerate(models)]
    for gpu in gpus:
        gpu.start()
        gpu.handle(Started(), 0)
    for t in range(0, seconds, interval):
        for n, (gpu, card) in enumerate(zip(gpus, node.gpus, strict=True)):
            tables = [parse_table(changes(n, t)), *card.tables]
            load = Load.at(t, card.load, n, halts(node.faults, n))
            gpu.request(QUERY, t, t + interval, math.inf)
            gpu.handle(Reading({s: ask(tables, s, load) for s in SOURCES}, t, 0.01), t)
        paces = usual_paces(gpus)
        for gpu in gpus:
            gpu.judge(None, kernel_log=False, usual=paces[gpu.identity.model])
        yield t, [gpu.snapshot() for gpu in gpus]


def warned(gpus, check="slow"):
    return {n: gpu.health[check].reason for n, gpu in enumerate(gpus) if gpu.health[check].level}


def ns(seconds):
    return round(seconds * 1e9)


def bursts(seconds, length, period):
    return ns(seconds // period * length + min(seconds % period, length))


# The answers while a fault lasts, its counters after so many seconds of it, and its cause.
FAULTS = {
    "software thermal slowdown": (
        {REASONS: 0x20, CLOCK: 900},
        lambda s: {HEAT: ns(s), SOFTWARE: ns(s)},
        "thermal",
    ),
    "heat between readings": ({}, lambda s: {HEAT: bursts(s, 3, 15)}, "thermal"),
    "hardware slowdown between readings": ({}, lambda s: {HARDWARE: ns(s / 5)}, "thermal"),
    "the brake between readings": ({}, lambda s: {BRAKE: ns(s / 5)}, "power_brake"),
    "a lower limit": (
        {LIMIT: 400_000, "PowerUsage": 398_000, REASONS: 0x4, CLOCK: 1100},
        lambda s: {CAP: ns(s)},
        "power_limit",
    ),
    "locked clocks": ({CLOCK: 1410, "PowerUsage": 380_000}, lambda s: {}, "low_clock"),
}


def suffering(answers, counters, gpus=(0,)):
    def changes(gpu, t):
        so_far = counters(min(max(t - ONSET, 0), END - ONSET))
        return so_far | (answers if ONSET <= t < END else {}) if gpu in gpus else {}

    return changes


@pytest.mark.parametrize(("interval", "within"), [(1, 60), (30, 150)])
@pytest.mark.parametrize("name", FAULTS)
def test_a_slowed_gpu_is_named_in_time_for_one_cause_until_that_ends(
    tmp_path, name, interval, within
):
    *fault, cause = FAULTS[name]
    node = Node(tmp_path / "node.toml", gpus=3)
    for t, gpus in watch(node.path, interval, END + within + 1, suffering(*fault)):
        if ONSET + within <= t < END:
            assert warned(gpus) == {0: cause}, t
        elif ONSET <= t < END + within:
            assert warned(gpus) in ({}, {0: cause}), t
        else:
            assert warned(gpus) == {}, t
        assert gpus[0].journal == ()


@pytest.mark.parametrize("count", [1, 4])
def test_heat_on_a_whole_node_or_a_lone_gpu_is_not_silent(tmp_path, count):
    node = Node(tmp_path / "node.toml", gpus=count)
    fault = suffering(*FAULTS["software thermal slowdown"][:2], gpus=range(count))
    *_, (_, gpus) = watch(node.path, 30, END, fault)
    assert warned(gpus) == dict.fromkeys(range(count), "thermal")
    assert ("other GPUs" in gpus[0].health["slow"].message) == (count > 1)


@pytest.mark.parametrize("interval", [1, 30])
def test_a_hardware_slowdown_warns_once_and_each_of_its_seconds_counts_once(tmp_path, interval):
    fault = suffering(
        {REASONS: 0x68, CLOCK: 500}, lambda s: dict.fromkeys((HEAT, SOFTWARE, HARDWARE), ns(s))
    )
    for t, gpus in watch(Node(tmp_path / "node.toml", gpus=3).path, interval, END + 90, fault):
        assert warned(gpus) == {}, t
        if ONSET + 30 <= t < END:
            assert warned(gpus, "slowdown") == {0: "hardware_slowdown"}
    assert gpus[0].throttled == {"power_cap": 0, "thermal": END - ONSET, "power_brake": 0}


def capped(t, clock, **more):
    return {REASONS: 0x4, CAP: ns(t), CLOCK: clock} | more


def first(changes):
    return lambda gpu, t: changes(t) if gpu == 0 else {}


IDLE = {CLOCK: 345, "UtilizationRates": {"gpu": 0, "memory": 0}}
MIG = {"MigMode": [1, 1], "UtilizationRates": {"error": "NOT_SUPPORTED"}}
# Each node's cards, and how their answers differ from those of busy ones.
THREE = ["h100"] * 3
HEALTHY = {
    "at the power cap": (THREE, lambda gpu, t: capped(t, 1700)),
    "capped alike": (THREE, lambda gpu, t: capped(t, 1100, **{LIMIT: 400_000})),
    "capped in turn": (THREE, lambda gpu, t: {LIMIT: 400_000} if t > 55 + 4 * gpu else {}),
    "a heavier job": (THREE, first(lambda t: capped(t, 1350))),
    "capped between readings": (THREE, first(lambda t: {CAP: ns(t / 2), CLOCK: 1350})),
    "a lighter job": (THREE, first(lambda t: {CLOCK: 900, "UtilizationRates": {"gpu": 40}})),
    "idle, and counting heat": (THREE, first(lambda t: IDLE | {HEAT: ns(t)})),
    "waking": (THREE, first(lambda t: IDLE if t < 60 else {CLOCK: 345} if t == 60 else {})),
    "the usual spread": (["h100"] * 4, lambda gpu, t: {CLOCK: 1980 - 53 * gpu}),
    "mixed models": ([*THREE, "t4", "a10g"], lambda gpu, t: {}),
    "a lone GPU": (["h100"], first(lambda t: {CLOCK: 1005, LIMIT: 300_000})),
    "two GPUs": (["h100"] * 2, first(lambda t: {CLOCK: 1005, LIMIT: 300_000})),
    "MIG": (["h100"] * 4, first(lambda t: MIG | {CLOCK: 345})),
    "one blip of heat": (THREE, first(lambda t: {HEAT: ns(min(max(t - 130, 0), 5))})),
}  # fmt: skip


@pytest.mark.parametrize("interval", [1, 30])
@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_node_is_quiet(tmp_path, name, interval):
    cards, changes = HEALTHY[name]
    node = Node(tmp_path / "node.toml", gpus=len(cards))
    for gpu, card in enumerate(cards):
        node.change_gpu(gpu, card=card)
    for t, gpus in watch(node.path, interval, 170 if interval == 1 else 400, changes):
        assert warned(gpus) == {}, t


@pytest.mark.parametrize("interval", [2, 30])
def test_every_shipped_node_and_the_wave_are_quiet(tmp_path, interval):
    wave = Node(tmp_path / "node.toml", gpus=8, load="wave")
    for path in (wave.path, *map(locate, shipped_names())):
        for t, gpus in watch(path, interval, 100 if interval == 2 else 400):
            assert warned(gpus) == {}, (path, t)


BROKEN_COUNTERS = {
    "old": lambda t: ns(10**6),
    "reset": lambda t: ns(10**6) if t < 60 else 0,
    "leaping": lambda t: ns(10**4) * (t // 60),
    "dropping out": lambda t: 0 if t % 60 == 0 else ns(10**4),
    "failing now and then": lambda t: {"error": "UNKNOWN"} if t % 60 == 0 else ns(10**4),
    "all ones now and then": lambda t: 2**64 - 1 if t % 60 == 0 else 0,
    "half as fast again as the clock": lambda t: ns(1.5 * t),
    "in another unit": lambda t: ns(1000 * t),
}


@pytest.mark.parametrize("interval", [1, 30])
@pytest.mark.parametrize("name", BROKEN_COUNTERS)
def test_a_counter_that_cannot_be_true_neither_warns_nor_makes_ours_leap(tmp_path, name, interval):
    changes = first(lambda t: dict.fromkeys((HEAT, BRAKE), BROKEN_COUNTERS[name](t)))
    for t, gpus in watch(Node(tmp_path / "node.toml", gpus=1).path, interval, 200, changes):
        assert warned(gpus) == {}, t
        assert 0 <= gpus[0].throttled["thermal"] <= 3


def test_a_slow_gpu_is_shown_and_changes_nothing_that_drains_a_node(start, tmp_path, counters):
    node = Node(tmp_path / "node.toml", gpus=3)
    node.change_gpu(1, answers={LIMIT: 400_000, CAP: {"start": ns(500), "per_second": ns(0.5)}})
    watches = counters("DCGM_EXP_GPU_HEALTH_STATUS")
    exporter = start("--simulate", node, "-f", watches, "--state-dir", tmp_path / "state")
    page = exporter.until(
        lambda page: page.settled and page.value(THROTTLED, gpu=1, cause="power_cap")
    )
    assert page.value(THROTTLED, gpu=1, cause="power_cap") < 500
    assert page.by_gpu("nvml_gpu_power_limit_watts") == {0: 700, 1: 400, 2: 700}
    assert page.by_gpu("nvml_gpu_health", check="slow") == {0: 0, 1: 1, 2: 0}
    assert page.by_gpu("nvml_gpu_slow", cause="power_limit") == {1: 1}
    assert "nvml_gpu_action" not in page
    assert {value for _, value in page.select("DCGM_EXP_GPU_HEALTH_STATUS")} == {0}

    for where in (("--from", exporter.url), ("--simulate", node)):
        said = " ".join(run("doctor", *where).stdout.split())
        assert "its power limit is 400 W, and that of the GPUs like it is 700 W" in said
        assert "nvidia-smi -i 00000000:1B:00.0 -pl WATTS" in said
    npd = run("doctor", "--from", exporter.url, "--exit-codes", "npd")
    assert (npd.returncode, npd.stdout) == (0, "No GPU has failed\n")
    resumed = run("resume", "--state-dir", tmp_path / "state")
    assert (resumed.returncode, "400 W" in resumed.stdout) == (0, True)
    assert health_of(remote.ask(remote.Remote(exporter.url, 20))) == (0, "No GPU has failed", "")

    node.change_gpu(1, answers=None)
    exporter.until(lambda page: "nvml_gpu_slow" not in page)
    exporter.stop()
    assert "slow" not in (tmp_path / "state/state.json").read_text()


def test_the_counters_of_a_real_library_are_read_in_the_one_batch(start, c_library):
    exporter = start(env=c_library.build().env(gpus=1))
    page = exporter.until(lambda page: page.value(THROTTLED, cause="power_cap"))
    assert page.value("nvml_gpu_power_limit_watts") == 400
    assert page.value(THROTTLED, cause="thermal") == page.value(THROTTLED, cause="power_brake") == 0

    c_library.set("calls")
    calls = wait_for(lambda: len(made := [call[2] for call in c_library.calls()]) > 200 and made)
    readings = calls.count("nvmlDeviceGetEnforcedPowerLimit") + 1
    assert calls.count("nvmlDeviceGetFieldValues") <= 4 * readings  # Three are for NVLink.
