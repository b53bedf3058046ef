"""Routes, flags and logs."""

import gzip
import json
import socket
import sys

import pytest

from exporter import __version__
from tests.harness import assert_one_line_error, run
from tests.scrape import Scrape

TEMP = "DCGM_FI_DEV_GPU_TEMP"


def test_the_routes(start, node):
    exporter = start("--simulate", node)
    exporter.settled()
    for path in ("/metrics", "/health", "/ready", "/"):
        response = exporter.get(path)
        assert (response.status, response.headers["X-Content-Type-Options"]) == (200, "nosniff")
    assert exporter.get("/health").body == b"OK"
    assert b'href="metrics"' in exporter.get("/").body
    assert exporter.get("/other").status == 404
    kind = exporter.get("/metrics").headers["Content-Type"]
    assert kind == "text/plain; version=0.0.4; charset=utf-8"

    for accepted, zipped in {
        "gzip": True,
        "br, GZIP;q=0.5": True,
        "gzip;q=0": False,
        "gzip; q=0.0, br": False,
        "identity": False,
    }.items():
        response = exporter.get("/metrics", {"Accept-Encoding": accepted})
        assert (response.headers["Content-Encoding"] == "gzip") == zipped, accepted
        body = gzip.decompress(response.body) if zipped else response.body
        assert Scrape(body.decode()).by_gpu(TEMP) == {0: 59, 1: 59}


def test_it_accounts_for_its_whole_process_tree(start, node):
    page = start("--simulate", node).until(lambda page: page.value("nvml_exporter_processes") == 4)
    assert page.value("nvml_exporter_memory_bytes") > 0
    assert page.value("nvml_exporter_cpu_seconds_total") > 0


@pytest.mark.parametrize(
    ("args", "env", "expected"),
    [
        (["-n"], {}, {}),
        ([], {"DCGM_EXPORTER_NO_HOSTNAME": "true"}, {}),
        (["--hostname-label", "hostname"], {"NODE_NAME": ""}, {"hostname": socket.gethostname()}),
    ],
)
def test_the_host_labels(start, node, args, env, expected):
    page = start("--simulate", node, *args, env=env).settled()
    for samples in page.samples.values():
        for labels, _ in samples:
            assert {name: labels[name] for name in labels if name.lower() == "hostname"} == expected


def test_dcgm_exporters_variables_apply_unless_a_flag_does(start, node, counters):
    env = {
        "DCGM_EXPORTER_COLLECTORS": counters(TEMP),
        "DCGM_EXPORTER_INTERVAL": "nonsense",
        "DCGM_EXPORTER_LOG_FORMAT": "json",
        "DCGM_EXPORTER_DEBUG": "true",
        "DCGM_EXPORTER_KUBERNETES": "true",
        "DCGM_POD_RESOURCES_KUBELET_SOCKET": node.path.with_name("no\nsocket"),
    }
    exporter = start("--simulate", node, "-c", 5, env=env)
    page = exporter.settled()
    assert [name for name in page.types if name.startswith("DCGM")] == [TEMP]
    exporter.await_line("kubelet is down")
    log = [json.loads(line) for line in exporter.log.split("\n")[:-1]]
    assert any(line["level"] == "WARNING" and "using 100 ms" in line["msg"] for line in log)
    assert any(line["level"] == "DEBUG" for line in log)


def test_it_runs_on_a_python_without_memfd_create_as_condas_is(start, node):
    script = (
        "import os; vars(os).pop('memfd_create', 0); from exporter.cli.main import main; main()"
    )
    exporter = start("--simulate", node, command=[sys.executable, "-c", script])
    assert exporter.settled().by_gpu(TEMP) == {0: 59, 1: 59}


def test_a_taken_port_is_a_one_line_error():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert_one_line_error(run("-a", address), address, "already in use")


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--colour"], "--colour"),
        (["-c", "soon"], "'soon' is not a number of milliseconds"),
        (["--read-timeout", "0"], "--read-timeout"),
        (["-f"], "-f"),
        (["-a", "9400"], "write HOST:PORT"),
        (["-a", ":99999"], "write HOST:PORT"),
        (["--log-format", "xml"], "'xml'"),
        (["--exit-on-driver-error", "5"], "such as 30s"),
        (["--simulate", "h\n200"], "a10g-err"),
        (["--simulate", "t4", "--nvml-library", "x"], "exclude each other"),
        (["--simulate", "t4", "record"], "after the command"),
        (["recrod"], "No such command 'recrod'"),
        (["--config-file", "absent.yaml"], "cannot read config file 'absent.yaml'"),
    ],
)
def test_a_bad_flag_is_a_one_line_error(args, cause):
    assert_one_line_error(run(*args, env={"DCGM_EXPORTER_LISTEN": "127.0.0.1:0"}), cause)


def test_version_and_help():
    version, usage = run("-v"), run("--help")
    assert (version.returncode, version.stdout) == (0, f"nvml-exporter version {__version__}\n")
    words = " ".join(usage.stdout.split())
    assert "DCGM_EXPORTER_LISTEN; default: :9400" in words
    assert "DCGM_EXPORTER_INTERVAL; default: 30000" in words
    assert "--dump-enabled" not in words
