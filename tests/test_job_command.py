"""How `job` gets in to a Prometheus, fails, and prints. tests/e2e checks its figures."""

import base64
import json
import re
import ssl
import threading

import pytest
import trustme

from exporter.job import text
from exporter.job.prometheus import one_of
from tests.harness import assert_one_line_error, run
from tests.json_server import JsonServer

EMPTY = {"status": "success", "data": {"result": []}}
SECRET = "s3cret"


class Always(dict):
    """The same reply to every query."""

    def __init__(self, reply):
        self.reply = reply

    def get(self, *_):
        return self.reply


def test_it_gets_in_with_a_ca_a_certificate_and_a_token_as_an_editor_saves_it(tmp_path):
    ca, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ca.issue_cert("prometheus.test").configure_cert(tls)
    ca.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    ca.cert_pem.write_to_path(tmp_path / "ca")
    ca.issue_cert("client.test").private_key_and_cert_chain_pem.write_to_path(tmp_path / "cert")
    (tmp_path / "token").write_bytes(f"\ufeff{SECRET} \r\n".encode())
    with JsonServer(Always(EMPTY | {"warnings": ["a store\nis down"]}), tls=tls) as server:
        flags = [f"--{name}-file={tmp_path / name}" for name in ("ca", "cert", "token")]
        flags += ["--prometheus", f"{server.url}/prefix/"]
        assert_one_line_error(run("job", *flags), "certificate")
        assert not server.requests
        result = run("job", *flags, "--tls-server-name", "prometheus.test", "--json")
    assert result.stderr == "nvml-exporter: Prometheus warns: a store\\nis down\n"
    assert json.loads(result.stdout).items() >= {"format": 1, "jobs": [], "teams": []}.items()
    assert {headers["Authorization"] for _, headers in server.requests} == {f"Bearer {SECRET}"}
    assert all(path.startswith("/prefix/api/v1/query") for path, _ in server.requests)


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (401, "status 401. It wants --token-file"),
        (302, "status 302"),
        (b"<html>", "not that of a Prometheus"),
        ({"data": {"result": [{"metric": {}, "value": [1, "NaN"]}]}}, "not that of a Prometheus"),
        (lambda h: h.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 99999999\r\n\r\n"), "64 MiB"),
        (lambda _: threading.Event().wait(5), "Raise --timeout"),
        (EMPTY, "need -k or --workloads"),
    ],
)
def test_a_failure_is_one_line_without_the_password(reply, words):
    with JsonServer(Always(reply)) as server:
        url = server.url.replace("//", f"//me:{SECRET}@")
        seconds = "1s" if "timeout" in words else "30s"
        result = run("job", "train", "--prometheus", url, "--timeout", seconds)
    assert_one_line_error(result, words)
    assert SECRET not in result.stderr
    basic = base64.b64encode(f"me:{SECRET}".encode()).decode()
    assert server.requests[0][1]["Authorization"] == f"Basic {basic}"


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--since", "week"], "not a duration"),
        (["--until", "noon"], "not a time"),
        ([""], "cannot be empty"),
        (["--token-file", "two-lines"], "one token"),
        (["--token-file", "absent"], "cannot read --token-file"),
        (["--prometheus", f"ftp://me:{SECRET}@127.0.0.1"], "--prometheus must be"),
    ],
)
def test_bad_input_is_refused_before_anything_is_asked(tmp_path, args, words):
    (tmp_path / "two-lines").write_text(f"{SECRET}\nmore")
    with JsonServer({}) as server:
        result = run("job", "--prometheus", server.url, *args, cwd=tmp_path)
    assert_one_line_error(result, words)
    assert SECRET not in result.stderr
    assert not server.requests


def test_the_selector_for_a_huge_job_fits_a_url_and_matches_each_of_its_pods():
    pods = [f"train.v2-worker-{n}" for n in range(2000)]
    pattern = json.loads(one_of("workload", pods).removeprefix("workload=~"))
    assert len(pattern) < 100
    assert all(re.fullmatch(pattern, pod) for pod in pods)
    assert not re.fullmatch(pattern, "train-v2-worker-1")


def test_the_selector_for_a_few_hundred_nodes_matches_no_other_node():
    nodes = [f"10.0.{n // 10}.{n}:9400" for n in range(250)]
    pattern = json.loads(one_of("instance", nodes[::2]).removeprefix("instance=~"))
    assert [node for node in nodes if re.fullmatch(pattern, node)] == nodes[::2]


def test_what_is_unknown_is_never_shown_as_zero_or_as_work():
    def hours(**states):
        every = dict.fromkeys(("working", "stalled", "idle", "unknown"), 0) | states
        return every | {"held": sum(states.values())}

    time = "2026-01-01T00:00:00Z"
    columns = [hours(working=1), hours(), hours(stalled=0.5, unknown=0.5), hours(unknown=2)]
    report = {
        "job": {"name": "7", "kind": "slurm", "namespace": "", "teams": []},
        "first_seen": time,
        "running": True,
        "began_earlier": True,
        "gpu_count": 1,
        "node_count": 1,
        "faults": [],
        "slowest": [],
        "suspects": [],
        "gpu_hours": hours(working=1, stalled=0.5, unknown=2.5),
        "sm_activity": {"ratio": 0.5, "known_gpu_hours": 1},
        "tensor_activity": {"ratio": None, "known_gpu_hours": 0},
        "peak_memory": None,
        "energy": {"kwh": None, "known_gpu_hours": 0},
        "timeline": {"start": time, "step_seconds": 3600, "gpu_hours": columns},
    }
    lines = list(text.of_job(report))
    assert lines[2].endswith("still running (it began earlier: raise --since for the rest)")
    assert lines[5:10] == [
        "Time             25.0% working, 12.5% stalled, 0.0% idle, 62.5% unknown",
        "SM activity      50.0%, in the 25.0% of the time in which it was known",
        "Tensor activity  unknown",
        "Peak memory      unknown",
        "Energy           unknown",
    ]
    assert lines[12:15] == ["  working  |█   |", "  stalled  |  ▄ |", "  unknown  |  ▄█|"]
