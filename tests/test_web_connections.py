"""Listening sockets, and clients that are slow, many or wrong."""

import contextlib
import os
import signal
import socket
import sys
from pathlib import Path

import psutil

from exporter.web.connections import MAX_CONNECTIONS, MAX_REQUEST_BYTES
from tests.harness import COMMAND, assert_one_line_error, fetch, run, wait_for
from tests.web import ask, client, connect, until_closed

SCRAPE = b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n"
# What systemd does between fork and exec.
ACTIVATE = """
import os, sys
passed = sys.argv[1].split(",")
for number, descriptor in enumerate([os.dup(int(each)) for each in passed], 3):
    os.set_inheritable(os.dup2(descriptor, number), True)
os.environ.update(LISTEN_PID=str(os.getpid()), LISTEN_FDS=str(len(passed)), LISTEN_FDNAMES="web")
os.closerange(3 + len(passed), 1024)
os.execv(sys.argv[2], sys.argv[2:])
"""


def activated(*sockets):
    descriptors = [each.fileno() for each in sockets]
    launcher = [sys.executable, "-S", "-c", ACTIVATE, ",".join(map(str, descriptors))]
    return {"command": [*launcher, *COMMAND], "pass_fds": descriptors}


def test_slow_clients_cannot_crowd_out_a_scrape_or_hold_up_the_exit(start):
    exporter = start("--simulate", "t4", "--web-read-timeout", "1h")
    prometheus = client(exporter, source_address=("127.0.0.2", 0))
    assert ask(prometheus, path="/health").headers["X-Registry-Available"] == "true"
    with contextlib.ExitStack() as stack:
        crowd = [
            stack.enter_context(connect(exporter, SCRAPE[: number % 20]))
            for number in range(2 * MAX_CONNECTIONS)
        ]
        assert exporter.get("/metrics").status == 200
        assert ask(prometheus).status == 200, "another address keeps its connection"
        assert all(until_closed(raw) == b"" for raw in crowd[:MAX_CONNECTIONS])

        maps = Path(f"/proc/{exporter.process.pid}/maps").read_text()
        assert "/_bcrypt" not in maps
        assert "/_yaml" not in maps
        exporter.process.send_signal(signal.SIGTERM)
        assert exporter.process.wait(5) == 0


def test_deadlines_limits_and_malformed_requests(start):
    limits = ("--web-read-timeout=1s", "--web-write-timeout=2s", "--max-concurrent-scrapes=1")
    exporter = start("--simulate", "h100", *limits)
    exporter.settled()
    lines = exporter.log.count("\n")
    kept, second_request = client(exporter), client(exporter)
    assert ask(kept).status == ask(second_request).status == 200
    second_request.sock.sendall(SCRAPE[:-2])
    stalled = [connect(exporter), connect(exporter, SCRAPE[:-2]), second_request.sock]

    for request in (
        b"\x16\x03\x01\x02\x00\x01\x00\r\n\r\n",
        b"GET /\xff\x00 HTTP/1.1\r\n\r\n",
        b"GET http://[bad/ HTTP/1.1\r\nHost: x\r\n\r\n",
        b"GET http://x:port/ HTTP/1.1\r\nHost: x\r\n\r\n",
        b"GET / HTTP/1.1\r\nHost: x\r\nContent-Length: -1\r\n\r\n",
        b"GET / HTTP/1.1\r\nHost: x\r\nLong: " + b"x" * 9000 + b"\r\n\r\n",
        SCRAPE[:-2] + (b"Many: " + b"x" * 1024 + b"\r\n") * (MAX_REQUEST_BYTES // 1024) + b"\r\n",
    ):
        assert until_closed(connect(exporter, request))[9:12] in (b"", b"400"), request[:60]

    with connect(exporter, SCRAPE * (MAX_REQUEST_BYTES // len(SCRAPE))):  # and reads nothing
        wait_for(lambda: exporter.get("/metrics").status == 503)
        assert exporter.get("/health").status == 200
        wait_for(lambda: exporter.get("/metrics").status == 200)
    assert [until_closed(raw) for raw in stalled] == [b""] * 3
    assert ask(kept).status == 200, "an idle connection outlasts both timeouts"
    assert exporter.log.count("\n") == lines, exporter.log


def test_ipv6(start):
    exporter = start("--simulate", "t4", "-a", "[::1]:0")
    assert exporter.url.startswith("http://[::1]:")
    assert exporter.get("/health").status == 200


def test_systemds_sockets_are_served_and_kept_from_the_workers(start, tmp_path):
    path = str(tmp_path / "s")
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.create_server(path, family=socket.AF_UNIX) as unix,
        socket.socket(socket.AF_UNIX) as local,
    ):
        exporter = start("--simulate", "t4", "--web-systemd-socket", **activated(tcp, unix))
        exporter.settled()
        assert fetch(f"http://127.0.0.1:{tcp.getsockname()[1]}/health").status == 200
        local.connect(path)
        local.sendall(b"GET /health HTTP/1.0\r\n\r\n")
        assert until_closed(local).endswith(b"\r\n\r\nOK")

        passed = {os.readlink(f"/proc/self/fd/{each.fileno()}") for each in (tcp, unix)}
        for child in (worker := exporter.worker(0), *exporter.children("nvml-template")):
            assert not passed & set(map(os.readlink, Path(f"/proc/{child.pid}/fd").iterdir()))
        assert not [name for name in psutil.Process(worker.pid).environ() if "LISTEN_" in name]


def test_socket_activation_without_a_listening_socket_is_a_one_line_error():
    args = ("--simulate", "t4", "--web-systemd-socket")
    assert_one_line_error(run(*args, env={"LISTEN_PID": 1, "LISTEN_FDS": 1}), "no socket")
    with socket.socket() as unbound:
        assert_one_line_error(run(*args, **activated(unbound)), "Accept=no")
