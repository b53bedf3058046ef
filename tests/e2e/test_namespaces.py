"""The other tests' servers run as root, so what holds them in is tested too."""

import socket
import subprocess
import sys
from pathlib import Path

import psutil

from tests.e2e.namespaces import Namespaces
from tests.harness import COMMAND, ROOT, alive, wait_for


def test_what_runs_inside_has_a_machine_of_its_own(start):
    mounts = Path("/proc/self/mounts").read_text()
    with Namespaces("inside") as machine, machine.network():
        assert machine.run("hostname") == "inside\n" != socket.gethostname() + "\n"
        assert machine.run("ls", "-A", "/var/lib") == ""
        assert machine.run("find", "/proc/sys/vm", "/proc/sys/kernel", "-writable") == ""
        assert {line[-2:] for line in machine.run("cat", "/proc/self/cgroup").split()} == {":/"}
        assert socket.if_nameindex()[0] == (1, "lo")
        assert machine.run("tail", "-n+2", "/proc/net/route") == ""
        assert start("--simulate", command=machine.command(*COMMAND)).settled()
        assert Path("/proc/self/mounts").read_text() == mounts


def test_nothing_is_left_when_the_tests_are_killed():
    script = """if True:
        from tests.e2e.namespaces import Namespaces
        with Namespaces() as machine:
            machine.run("sh", "-c", "setsid sleep 600 >/dev/null 2>&1 &")
            print(*machine.cgroups, flush=True)
            input()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, **pipes) as tests:
        cgroups = [Path(word) for word in tests.stdout.readline().split()]
        inside = [psutil.Process(int(p)) for p in (cgroups[0] / "cgroup.procs").read_text().split()]
        wait_for(lambda: "sleep" in [process.name() for process in inside])
        tests.kill()
    wait_for(lambda: not any(map(alive, inside)) and not any(map(Path.exists, cgroups)))
