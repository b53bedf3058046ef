import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import psutil
import pytest

from exporter.simulator.node import made_up_uuid
from tests.harness import COMMAND, PATIENCE, Node, alive, environment, run, wait_for
from tests.kubelet import _field

SOCKET = "DCGM_POD_RESOURCES_KUBELET_SOCKET"


@pytest.fixture
def doctor(kubelet):
    """Its kubelet socket is the test's own, and absent unless the test serves it."""

    def doctor(*args, env=None, **options):
        result = run("doctor", *args, env={SOCKET: kubelet.path} | (env or {}), **options)
        assert result.stderr == ""
        if "--json" in args:
            result.report = json.loads(result.stdout)
            result.problems = [
                (found["level"], found["check"], found["index"], found["reason"])
                for found in result.report["findings"]
                if found["level"] != "pass" and found["fix"]
            ]
        result.words = " ".join(result.stdout.split())
        return result

    return doctor


@pytest.fixture
def variant(tmp_path):
    def write(name, *lines):
        path = tmp_path / "variant.toml"
        path.write_text("\n".join(["format = 1", f'extends = "{name}"', *lines]))
        return path

    return write


@pytest.fixture
def offer(kubelet):
    """Serves a kubelet that offers each list of device ids in turn, and then stays at the last."""
    server = grpc.server(ThreadPoolExecutor(2))

    def offer(*turns):
        turns = list(turns)

        def allocatable(*_):
            ids = turns.pop(0) if turns[1:] else turns[0]
            return b"".join(_field(1, _field(1, "nvidia.com/gpu") + _field(2, id_)) for id_ in ids)

        methods = {"List": lambda *_: b"", "GetAllocatableResources": allocatable}
        handlers = {name: grpc.unary_unary_rpc_method_handler(f) for name, f in methods.items()}
        service = grpc.method_handlers_generic_handler("v1.PodResourcesLister", handlers)
        server.add_generic_rpc_handlers([service])
        server.add_insecure_port(f"unix://{kubelet.path}")
        server.start()

    yield offer
    server.stop(0).wait()


def test_a10g_err_names_the_one_sick_gpu_and_keeps_it_in_the_inventory(doctor):
    result = doctor("--simulate", "a10g-err", "--json")
    assert (result.returncode, result.report["level"]) == (2, "fail")
    assert result.problems == [("fail", "reachable", 0, "gpu_degraded")]
    assert "nvidia-smi -r -i 00000000:00:16.0" in result.stdout
    assert "temperature, fan and P-state give NVML_ERROR_UNKNOWN" in result.stdout
    gpus = result.report["gpus"]
    assert [(g["state"], g["level"]) for g in gpus] == [("degraded", "fail")] + [("ok", "pass")] * 7
    assert {gpu["memory_total_bytes"] for gpu in gpus} == {23028 << 20}


def test_a10g_err_without_nvidias_runtime_says_exactly_that(doctor, variant):
    result = doctor("--simulate", variant("a10g-err", 'faults = [{kind = "no_container_runtime"}]'))
    assert result.returncode == 2
    assert result.words.startswith("FAIL container runtime this container was given no driver")
    assert "Fix: This container was not started with NVIDIA's runtime" in result.words
    assert "`docker run --gpus all`" in result.stdout
    assert "Bottlerocket's, the container also needs the capability SYS_ADMIN" in result.words
    assert result.stdout.endswith("\n1 failure(s), 0 warning(s) (simulated)\n")


def test_load_crash_names_the_signal(doctor):
    result = doctor("--simulate", "load-crash", "--json")
    assert (result.returncode, result.problems) == (2, [("fail", "driver", None, "crashed")])
    assert "died of SIGFPE in dlopen" in result.stdout


def test_a100_hang_is_healthy_while_it_only_starts_slowly(doctor, variant):
    node = variant("a100-hang", "boot_seconds = 1.5")
    result = doctor("--simulate", node, "--read-timeout", 1000)
    assert result.returncode == 0
    for row in ("container runtime", "library", "device files", "permissions", "driver", "GPU 1"):
        assert f"\nok    {row} " in "\n" + result.stdout
    assert "kubelet" not in result.stdout
    assert result.stdout.endswith("\nHealthy (simulated)\n")


def test_a100_hang_blames_the_driver_and_no_worker_holds_the_output_open(variant, kubelet):
    faults = 'faults = [{kind = "block", gpu = 0}, {kind = "block", gpu = 1}]'
    node = variant("a100-hang", "boot_seconds = 0", faults)
    argv = [*COMMAND, "doctor", "--json", "--simulate", node, "--read-timeout", "2000"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(argv, env=environment({SOCKET: kubelet.path}), **pipes) as process:
        ours = {
            os.readlink(f"/proc/self/fd/{p.fileno()}") for p in (process.stdout, process.stderr)
        }
        children = psutil.Process(process.pid).children
        [template] = wait_for(lambda: [c for c in children()[:1] if c.name() == "nvml-template"])
        theirs = {os.readlink(f"/proc/{template.pid}/fd/{number}") for number in (1, 2)}
        report = json.loads(process.communicate(timeout=PATIENCE)[0])
    assert not ours & theirs  # every worker is forked from it
    assert not alive(template)
    assert process.returncode == 2
    [found] = [found for found in report["findings"] if found["level"] != "pass"]
    assert (found["check"], found["reason"], found["action"]) == ("driver", "hung", "none")
    assert [gpu["state"] for gpu in report["gpus"]] == ["hung", "hung"]


def test_calls_that_are_only_slow_cannot_keep_it_waiting(doctor, node):
    node.suffer(
        {"kind": "slow", "gpu": 1, "seconds": 0.4}
    )  # no call times out; a reading is dozens
    result = doctor("--simulate", node, "--json", "--read-timeout", 1500, "--init-timeout", 3000)
    assert (result.returncode, result.problems) == (1, [("warn", "reachable", 1, "driver_slow")])
    assert "hung" not in [gpu["state"] for gpu in result.report["gpus"]]


def test_l4_dropped_shows_the_layer_that_lost_it_and_exact_bytes(doctor, offer):
    offer([], [made_up_uuid("another")])  # the first as just after a restart
    result = doctor("--simulate", "l4-dropped", "--json")
    assert (result.returncode, result.problems) == (1, [("warn", "kubelet", 0, "not_offered")])
    assert (result.report["format"], result.report["simulated"]) == (1, True)
    [gpu] = result.report["gpus"]
    assert (gpu["index"], gpu["model"], gpu["state"]) == (0, "NVIDIA L4", "ok")
    assert (gpu["pci_bus_id"], gpu["uuid"]) == ("00000000:00:03.0", made_up_uuid(gpu["pci_bus_id"]))
    assert gpu["memory_total_bytes"] == 23034 << 20


def test_a_required_kubelet_must_answer_and_offer_gpus(doctor, offer):
    def with_kubernetes():
        result = doctor("--simulate", "l4-dropped", "--json", "-k")
        return result.returncode, result.problems

    assert with_kubernetes() == (2, [("fail", "kubelet", None, "unreachable")])
    offer([f"{made_up_uuid('00000000:00:03.0')}::0"], [])
    assert with_kubernetes() == (0, [])
    assert with_kubernetes() == (1, [("warn", "kubelet", None, "nothing_offered")])


def test_each_sick_gpu_has_its_finding_and_null_for_what_is_unknown(doctor, tmp_path):
    node = Node(tmp_path / "node.toml", gpus=5)
    node.change_gpu(0, answers={"Temperature": 120})
    kinds = {1: "lost", 2: "denied", 3: "off_bus", 4: "passthrough"}
    node.suffer(*({"kind": kind, "gpu": gpu} for gpu, kind in kinds.items()))
    result = doctor("--simulate", node, "--json", "--kmsg", tmp_path / "absent")
    assert result.problems == [
        ("warn", "permissions", None, "no_permission"),
        ("warn", "kernel_log", None, "unreadable"),
        ("fail", "temperature", 0, "overheating"),
        ("fail", "reachable", 1, "gpu_lost"),
        ("warn", "reachable", 2, "gpu_no_permission"),
        ("fail", "reachable", None, "gpu_missing"),
    ]
    hot, *unread = result.report["gpus"]
    assert (hot["state"], hot["level"]) == ("ok", "fail")
    assert [gpu["state"] for gpu in unread] == ["lost", "no_permission", "missing", "passthrough"]
    assert {(gpu["uuid"], gpu["memory_total_bytes"]) for gpu in unread} == {(None, None)}


@pytest.mark.parametrize(
    ("fault", "problems"),
    [
        ("library_absent", [("library", "library_not_found")]),
        ("driver_not_loaded", [("device_files", "absent"), ("driver", "driver_not_loaded")]),
        ("denied", [("permissions", "no_permission")]),
        ("passthrough", [("gpu_count", "no_gpus")]),
    ],
)
def test_a_node_without_a_usable_gpu_fails_at_the_layer_at_fault(doctor, node, fault, problems):
    node.suffer({"kind": fault})
    result = doctor("--simulate", node, "--json")
    assert result.returncode == 2
    assert result.problems == [("fail", check, None, reason) for check, reason in problems]


def test_the_release_file_keeps_the_library_unloaded(doctor, c_library, tmp_path):
    c_library.build().set("calls")
    (release := tmp_path / "release").touch()
    result = doctor("--json", "--release-file", release, "--kmsg", release, env=c_library.env())
    assert (result.returncode, result.problems) == (1, [("warn", "driver", None, "released")])
    assert c_library.calls() == []


def test_the_drivers_text_stays_text(doctor, tmp_path):
    node = Node(tmp_path / "node.toml", gpus=1)
    node.change_gpu(0, answers={"Name": "é\x1b[2J\nok"})
    result = doctor("--simulate", node, env={"PYTHONIOENCODING": "ascii"})
    assert result.returncode == 0
    assert r"\xe9\x1b[2J\nok passes" in result.stdout


@pytest.mark.parametrize(
    "args", [("doctor", "--jsno"), ("doctor", "--simulate", "none"), ("--debug", "doctor")]
)
def test_a_bad_flag_never_looks_like_a_warning(args):
    result = run(*args)
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)


def test_an_error_of_its_own_ends_it_and_never_looks_like_a_warning():
    broken = (
        "from exporter.collect.collector import Collector; del Collector.step;"
        "from exporter.cli.main import main; main()"
    )
    result = run("doctor", "--simulate", "t4", command=[sys.executable, "-c", broken])
    assert (result.returncode, result.stdout) == (2, "")
    assert "AttributeError" in result.stderr
