"""A GPU gets an action only on its own evidence. Our trouble is ours, and the driver's is its."""

import json
import os
import resource
import signal
import sys

import psutil
import pytest

from tests.harness import COMMAND, PATIENCE, Node, alive, run, wait_for

TEMP, ACTION = "DCGM_FI_DEV_GPU_TEMP", "nvml_gpu_action"
RESTARTS, SLOW = "nvml_exporter_worker_restarts_total", "nvml_driver_slow"
ENERGY = "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION"
DURATION = "nvml_exporter_read_duration_seconds"
QUICK = ("--read-timeout", 1500)


def actions(page):
    return {(s.get("gpu"), s["action"], s["reason"]) for s, _ in page.select(ACTION)}


def nothing_is_blamed(page):
    down = 0 in page.by_gpu("nvml_gpu_up").values()
    return page.driver == "up" and not down and ACTION not in page


def settled(exporter):
    exporter.settled()
    wait_for(lambda: not exporter.children("nvml-discovery"))
    return exporter


@pytest.mark.parametrize(
    ("number", "cause"),
    [
        (signal.SIGKILL, "SIGKILL, which the OOM killer sends"),
        (signal.SIGTERM, "SIGTERM; find what ends"),
        (signal.SIGXCPU, "ulimit -t"),
    ],
)
def test_workers_that_are_killed_leave_their_gpus_unwatched(start, node, number, cause):
    exporter = settled(start("--simulate", node))
    for worker in exporter.children("nvml-gpu"):
        worker.rlimit(resource.RLIMIT_CORE, (0, 0))
        worker.send_signal(number)
    page = exporter.in_states("unwatched", "unwatched", always=nothing_is_blamed)
    assert ("nvml_gpu_up" in page, TEMP in page) == (False, False)
    assert "leave the jobs running" in exporter.await_line("WARNING GPU 0", "unwatched", cause)
    exporter.in_states("ok", "ok", always=nothing_is_blamed)
    assert not exporter.lines("ERROR")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"kind": "crash", "signal": "SIGKILL"}, "SIGKILL"),  # in the middle of a call
        ({"kind": "answers", "answers": {"PowerUsage": "text"}}, "raised TypeError"),
        ({"kind": "answers", "answers": {"PowerUsage": {"error": "MEMORY"}}}, "memory limit"),
    ],
)
def test_trouble_of_ours_in_a_call_on_a_gpu_is_still_ours(start, node, fault, cause):
    exporter = settled(start("--simulate", node))
    node.suffer(fault | {"gpu": 0})
    exporter.in_states("unwatched", "ok", always=nothing_is_blamed)
    exporter.await_line("GPU 0", "is unwatched", cause)
    result = run("doctor", "--json", "--simulate", node)
    found = [f for f in json.loads(result.stdout)["findings"] if f["level"] != "pass"]
    assert [(f["index"], f["reason"], f["action"]) for f in found] == [(0, "unwatched", "none")]
    assert result.returncode == 1
    node.recover()
    exporter.in_states("ok", "ok", always=nothing_is_blamed)


def test_a_fault_that_was_shown_outlasts_our_own_trouble(start, node):
    node.suffer({"kind": "reset_required", "gpu": 0})
    exporter = start("--simulate", node)
    expected = actions(exporter.in_states("reset_required", "ok"))
    assert expected
    exporter.worker(0).kill()
    exporter.until(lambda page: page.value(RESTARTS, gpu=0), lambda p: actions(p) == expected)


def with_process_limit(limit):
    """The kernel does not hold root to this limit, so root becomes a user that has no process."""
    if os.geteuid():
        return COMMAND
    powers = "+dac_override"
    user = ["setpriv", f"--reuid={os.getpid() + 100_000}", f"--inh-caps={powers}"]
    return [*user, f"--ambient-caps={powers}", "prlimit", f"--nproc={limit}:1000", *COMMAND]


def test_a_refused_fork_names_the_limit_on_processes(start, node):
    exporter = settled(start("--simulate", node, command=with_process_limit(1000)))
    [template] = exporter.children("nvml-template")

    def limit(processes):
        as_its_user = ["setpriv", f"--reuid={template.uids().real}"] if not os.geteuid() else []
        words = ("--pid", template.pid, f"--nproc={processes}:")
        assert run(*words, command=[*as_its_user, "prlimit"]).returncode == 0

    limit(1)
    exporter.worker(0).kill()
    exporter.await_line("GPU 0", "is unwatched", "limit on processes", "TasksMax")
    assert nothing_is_blamed(exporter.in_states("unwatched", "ok"))
    limit(1000)
    exporter.in_states("ok", "ok", always=nothing_is_blamed)
    assert alive(template)


def test_too_few_descriptors_for_every_gpu_leave_the_rest_unwatched(start, tmp_path):
    node = Node(tmp_path / "node.toml", gpus=8)
    exporter = start("--simulate", node, command=["prlimit", "--nofile=22", *COMMAND])
    page = exporter.until(
        lambda page: set(page.states) == {"ok", "unwatched"}, lambda page: ACTION not in page
    )
    assert nothing_is_blamed(page)
    exporter.await_line("is unwatched", "limit on open files", "LimitNOFILE")
    wait_for(lambda: exporter.get("/ready").status == 200)


def test_trouble_before_any_gpu_is_known_is_not_the_drivers(start, node):
    node.suffer({"kind": "load_crash", "signal": "SIGKILL"})
    exporter = start("--simulate", node)
    exporter.until(lambda page: page.driver == "unwatched")
    exporter.await_line("WARNING", "(unwatched)", "OOM killer")
    assert run("doctor", "--simulate", node).returncode == 1
    node.recover()
    exporter.settled()
    assert not exporter.lines("ERROR")


@pytest.mark.parametrize("gpus", [1, 3])
def test_a_crash_in_every_worker_is_the_drivers(start, tmp_path, gpus):
    def no_action(page):
        return ACTION not in page

    node = Node(tmp_path / "node.toml", gpus=gpus)
    exporter = settled(start("--simulate", node))
    node.suffer(*({"kind": "crash", "gpu": gpu} for gpu in range(gpus)))
    exporter.until(lambda page: page.driver == "crashed", no_action)
    exporter.until(lambda page: page.value(RESTARTS, gpu=0), no_action)
    assert "SIGSEGV" in exporter.await_line("(crashed)")
    node.recover()
    exporter.in_states(*["ok"] * gpus, always=no_action)


def test_a_crash_on_one_gpu_is_its_own_even_between_rare_readings(start, node):
    node.suffer({"kind": "crash", "gpu": 0})
    exporter = start("--simulate", node, "-c", 3_600_000)
    page = exporter.until(lambda page: ACTION in page)
    assert actions(page) == {("0", "reset_gpu", "gpu_crashed")}


def test_the_death_of_a_hung_gpus_neighbour_blames_neither_it_nor_the_driver(start, node):
    exporter = settled(start("--simulate", node, *QUICK))
    node.suffer({"kind": "block", "gpu": 0})
    exporter.until(lambda page: ACTION in page)

    def as_before(page):
        return page.driver == "up" and actions(page) == {("0", "reset_gpu", "gpu_hung")}

    node.change(boot_seconds=7)  # its new worker is slow to start, as on a real node
    exporter.worker(1).kill()
    exporter.in_states("hung", "unwatched", always=as_before)
    exporter.in_states("hung", "ok", always=as_before)


def recovering_within(seconds):
    program = (
        "import functools; from exporter.cli import node, main;"
        f"node.Timing = functools.partial(node.Timing, recovery={seconds}); main.main()"
    )
    return [sys.executable, "-c", program]


def test_a_hung_driver_gets_its_reboot_only_once_it_has_had_time_to_recover(start, node):
    exporter = settled(start("--simulate", node, *QUICK, command=recovering_within(4)))
    node.suffer({"kind": "block"})
    assert ACTION not in exporter.until(lambda page: page.driver == "hung")
    page = exporter.until(lambda page: ACTION in page)
    assert actions(page) == {(gpu, "reboot_node", "driver_hung") for gpu in "01"}
    exporter.await_line("has not recovered", "Reboot it")
    node.recover()
    exporter.in_states("ok", "ok", always=lambda page: not page.select(ACTION, action="reset_gpu"))


def test_a_hung_driver_that_comes_back_slow_is_up_with_no_action(start, tmp_path):
    """The T4's reading is the shorter, so it ends while the H100's goes on."""
    node = Node(tmp_path / "node.toml", gpus=2)
    node.change_gpu(1, card="t4")
    flags = ("--simulate", node, *QUICK, "--kill-after", 6000)
    exporter = settled(start(*flags, command=recovering_within(6)))
    node.suffer({"kind": "block"})
    exporter.until(lambda page: page.driver == "hung")
    node.suffer({"kind": "slow", "seconds": 0.4})

    def is_left_alone(page):
        return ACTION not in page and page.by_gpu(RESTARTS) == {0: 0, 1: 0}

    page = exporter.until(lambda page: page.driver == "up", is_left_alone)
    assert page.value(TEMP, gpu=0) is None  # the driver is up before that reading has ended
    exporter.in_states("ok", "ok", always=is_left_alone)


def test_a_gpu_whose_every_call_is_late_stays_hung(start, node):
    exporter = settled(start("--simulate", node, *QUICK, "--kill-after", 6000))
    node.suffer({"kind": "slow", "gpu": 0, "seconds": 1.7})
    expected = actions(exporter.until(lambda page: ACTION in page))
    assert expected == {("0", "reset_gpu", "gpu_hung")}
    exporter.until(lambda page: page.value(RESTARTS, gpu=0), lambda p: actions(p) == expected)


@pytest.mark.parametrize(("fault", "reason"), [("block", "hung"), ("crash", "crashed")])
def test_an_unwatched_gpu_does_not_hide_the_drivers_fault(start, tmp_path, fault, reason):
    node = Node(tmp_path / "node.toml", gpus=3)
    exporter = settled(start("--simulate", node, *QUICK))
    exporter.worker(2).suspend()
    exporter.in_states("ok", "ok", "unwatched")
    node.suffer(*({"kind": fault, "gpu": gpu} for gpu in (0, 1)))
    page = exporter.until(lambda page: page.driver == reason, lambda page: ACTION not in page)
    assert page.states == [reason, reason, "unwatched"]
    exporter.worker(2).resume()


CORE = ("Temperature", "PowerUsage", "MemoryInfo_v2", "UtilizationRates", "PerformanceState")
ONLY_ERRORS = {
    "lost": [{"kind": "lost"}],
    "degraded": [{"kind": "answers", "answers": {c: {"error": "UNKNOWN"} for c in CORE}}],
    "reset_required": [{"kind": "reset_required"}, {"kind": "slow", "seconds": 0.03}],
}


@pytest.mark.parametrize(
    ("sick", "fault", "state"),
    [
        ("lost", "block", "hung"),
        ("lost", "crash", "crashed"),
        ("degraded", "crash", "crashed"),
        ("reset_required", "block", "hung"),
    ],
)
def test_a_gpu_that_gives_only_errors_is_no_witness(start, tmp_path, sick, fault, state):
    node = Node(tmp_path / "node.toml", gpus=3)
    node.suffer(*(its_own := [each | {"gpu": 0} for each in ONLY_ERRORS[sick]]))
    exporter = start("--simulate", node, *QUICK, "--kill-after", 3000)
    expected = actions(exporter.in_states(sick, "ok", "ok"))
    node.suffer(*its_own, *({"kind": fault, "gpu": gpu} for gpu in (1, 2)))
    exporter.until(lambda page: page.driver == state, lambda page: actions(page) == expected)

    def stands(page):
        return (page.driver, page.states[0], actions(page)) == (state, sick, expected)

    exporter.until(lambda page: all(page.value(RESTARTS, gpu=gpu) for gpu in (1, 2)), stands)
    node.suffer(*its_own)
    assert exporter.in_states(sick, "ok", "ok").driver == "up"


def test_a_crash_that_spreads_to_every_gpu_takes_back_the_first_ones_action(start, node):
    node.suffer(first := {"kind": "crash", "gpu": 0})
    exporter = start("--simulate", node)
    exporter.until(lambda page: ACTION in page)
    node.suffer(first, {"kind": "crash", "gpu": 1})
    assert ACTION not in exporter.until(lambda page: page.driver == "crashed")


def test_a_driver_too_slow_to_keep_values_fresh_is_slow_and_not_hung(start, node):
    exporter = settled(start("--simulate", node, *QUICK))
    before = exporter.scrape()
    assert SLOW not in before
    node.suffer({"kind": "slow", "seconds": 0.25})

    def well(page):
        same_series = all(s in before.select(TEMP) for s in page.select(TEMP))
        return nothing_is_blamed(page) and page.states == ["ok", "ok"] and same_series

    exporter.until(lambda page: page.by_gpu(SLOW) == {0: 1, 1: 1}, well)
    page = exporter.until(
        lambda page: page.unavailable(0).get(TEMP) == "stale" and page.value(ENERGY, gpu=0), well
    )
    assert set(page.unavailable(0).values()) == {"stale"}
    exporter.until(lambda page: page.value(TEMP, gpu=0) == 59, well)
    exporter.await_line("WARNING GPU 0", "is slow to read")
    node.recover()
    exporter.until(lambda page: SLOW not in page and not page.unavailable(0), well)
    assert not exporter.lines("ERROR")


def test_a_fixed_value_outlasts_a_slow_reading_that_does_not_ask_for_it(start, node, counters):
    limit = "DCGM_FI_DEV_SLOWDOWN_TEMP"
    exporter = settled(start("--simulate", node, *QUICK, "-f", counters(TEMP, limit)))
    node.suffer({"kind": "slow", "seconds": 0.25})
    for is_stale in (True, False, True):
        exporter.until(
            lambda page, is_stale=is_stale: (TEMP in page.unavailable(0)) == is_stale,
            always=lambda page: page.value(limit, gpu=0),
        )


def test_a_jobs_own_use_is_withheld_too_while_it_is_stale(start, node):
    used, job = "nvml_workload_memory_used_bytes", {"scheduler": "slurm", "workload": "7"}
    node.change_gpu(0, processes=[{"pid": 7, "memory_mib": 300, "owner": job}])
    exporter = start("--simulate", node, "--workloads", *QUICK)
    exporter.until(lambda page: page.settled and used in page)
    node.suffer({"kind": "slow", "gpu": 0, "seconds": 0.2})

    def is_named(page):
        return page.value("nvml_workload_info", workload=7)

    assert exporter.until(lambda page: used not in page, is_named).states == ["ok", "ok"]
    node.recover()
    exporter.until(lambda page: used in page, is_named)


def test_a_reading_that_outlasts_the_interval_leaves_no_gap(start, node):
    """Each value lasts 5.5 s here, and a reading about 3.5 s, so two in a row would be too old."""
    exporter = settled(start("--simulate", node, "-c", 2000, *QUICK))
    node.suffer({"kind": "slow", "seconds": 0.15})
    exporter.until(lambda page: page.value(DURATION, gpu=0) > 3)
    page = exporter.readings(2, always=lambda page: not page.unavailable(0))
    assert page.value(DURATION, gpu=0) > 5.5 / 2


def test_a_gpu_is_up_before_its_slow_first_reading_has_ended(start, node):
    node.suffer({"kind": "slow", "seconds": 0.1})
    exporter = start("--simulate", node)
    page = exporter.in_states("ok", "ok", always=lambda page: ACTION not in page)
    assert (page.driver, page.unavailable(0)[TEMP]) == ("up", "pending")


@pytest.mark.parametrize("who", ["the tree", "the server", "the workers"])
def test_a_pause_in_the_middle_of_a_call_is_no_hang(start, c_library, who):
    flags = (*QUICK, "--kill-after", 60_000 if who == "the workers" else 1600)
    exporter = settled(start(*flags, env=c_library.build().env()))
    server, workers = psutil.Process(exporter.process.pid), exporter.children("nvml-gpu")
    paused = {"the tree": [server, *workers], "the server": [server], "the workers": workers}[who]

    c_library.set("calls")
    c_library.set("0.block")
    wait_for(lambda: c_library.calls())
    wait_for(lambda: len([call for call in c_library.calls()[-9:] if call[1] == "1"]) == 9)
    for process in paused:
        process.suspend()
    with pytest.raises(psutil.TimeoutExpired):
        workers[0].wait(3)  # twice the limit
    c_library.clear("0.block")
    for process in paused:
        process.resume()

    page = exporter.readings(3, always=nothing_is_blamed)
    assert page.by_gpu(RESTARTS) == {0: 0, 1: 0}
    assert not exporter.lines("ERROR") + exporter.lines("slow")


def test_a_gpu_that_falls_off_the_bus_is_one_gpu_short_and_never_two(start, tmp_path):
    node = Node(tmp_path / "node.toml", gpus=3)
    exporter = settled(start("--simulate", node, "--expect-gpus", "all"))
    node.suffer({"kind": "off_bus", "gpu": 1}, {"kind": "slow", "gpu": 1, "seconds": 0.2})

    def three(page):
        return len(page.states) == 3

    exporter.until(lambda page: page.value("nvml_gpus", source="nvml") == 2, three)
    exporter.in_states("ok", "lost", "ok", always=three)
    exporter.readings(3, always=three)


def test_access_lost_while_running_is_the_drivers_and_ends_the_container(start, node):
    exporter = settled(start("--simulate", node, "--exit-on-driver-error", "2s"))
    node.suffer({"kind": "denied", "gpu": 0})
    exporter.in_states("no_permission", "ok")
    exporter.readings(12, gpu=1, always=lambda page: page.driver == "up")
    node.suffer({"kind": "denied"})
    exporter.until(lambda page: page.driver == "no_permission", lambda page: ACTION not in page)
    assert exporter.process.wait(PATIENCE) == 1
    assert exporter.lines("Exiting", "no_permission")


def test_at_sigterm_a_worker_in_a_slow_call_still_shuts_nvml_down(start, c_library):
    exporter = settled(start(env=c_library.build().env()))
    worker = exporter.worker(0)
    c_library.set("calls")
    c_library.set("0.block")
    wait_for(lambda: [call[1] for call in c_library.calls()[-9:]] == ["1"] * 9)
    exporter.process.terminate()
    with pytest.raises(psutil.TimeoutExpired):
        worker.wait(3)
    c_library.clear("0.block")
    assert exporter.process.wait(PATIENCE) == 0
    assert (str(worker.pid), "exit", "nvmlShutdown") in c_library.calls()
