"""A machine of its own for servers that expect one: namespaces and cgroups, and no way out.

    with Namespaces("node1") as machine:
        server = machine.start("server", "--flag", log=tmp_path / "server.log")
        machine.run("client", "submit")
        with machine.network():
            exporter = start("--simulate", command=machine.command(*COMMAND))
            exporter.scrape()

Inside, /run, /var/lib and /var/log are empty, the machine-wide sysctls are read-only, the only
link is the loopback, and the cgroup tree begins below the caller's. Other files are the host's.
Needs root.
"""

import contextlib
import ctypes
import fcntl
import os
import shlex
import socket
import struct
import subprocess
import sys
from pathlib import Path

import psutil

from tests.harness import PATIENCE, ROOT, wait_for

_KINDS = ["--net", "--mount", "--pid", "--uts", "--ipc", "--cgroup"]
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_LIBC = ctypes.CDLL(None, use_errno=True)

# It stays as PID 1 until its input closes, and the kernel then ends everything else inside.
_INIT = """
hostname {hostname}
for d in /run /var/lib /var/log /sys/fs/cgroup; do mount -t tmpfs -o mode=755 tmpfs $d; done
{mount_cgroups}
for d in /proc/sys/{{vm,kernel,fs}}; do mount --bind -o ro $d $d; done
mount --make-rshared /
echo ready
read -r || true
"""


class Namespaces:
    def __init__(self, hostname="node1", env=None):
        """`env` is added to the environment of what `run` and `start` start."""
        self.hostname = hostname
        self.env = os.environ | {name: str(value) for name, value in (env or {}).items()}
        self._name = f"nvml-e2e-{os.urandom(4).hex()}"
        self.cgroups = [own / self._name for *_, own in _hierarchies()]
        self._started = []

    def __enter__(self):
        self._keeper = subprocess.Popen(
            [sys.executable, "-m", __name__, self._name, self.hostname],
            cwd=ROOT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # so that Ctrl-C does not interrupt its cleaning up
        )
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            ready = self._keeper.stdout.readline()
            assert ready == b"ready\n", "could not make namespaces and cgroups, which needs root"
            [unshare] = psutil.Process(self._keeper.pid).children()
            [self.pid] = [init.pid for init in unshare.children()]
            with self.network(), socket.socket() as any_socket:
                fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
            on_failure.pop_all()
        return self

    def __exit__(self, *_):
        self._keeper.communicate(timeout=2 * PATIENCE)
        for process in self._started:
            process.wait(PATIENCE)
        assert not [cgroup for cgroup in self.cgroups if cgroup.exists()]

    def command(self, *argv):
        """A command line that runs `argv` inside. Killing its process kills `argv` too."""
        enter = ["nsenter", f"--target={self.pid}", *_KINDS, "--wd"]
        return _in_cgroups(self.cgroups, *enter, "setpriv", "--pdeathsig=KILL", *argv)

    def run(self, *argv, stdin="", check=True):
        """The output of a command that ends by itself."""
        result = subprocess.run(
            self.command(*argv),
            env=self.env,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=2 * PATIENCE,
        )
        assert not (check and result.returncode), f"{argv}\n{result.stdout}{result.stderr}"
        return result.stdout

    def start(self, *argv, log):
        """A server, which runs until it is killed or the namespaces end."""
        with log.open("a") as output:
            process = subprocess.Popen(
                self.command(*argv),
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self._started.append(process)
        return process

    def path(self, inside):
        """How to reach a file from outside, even one under /run or /var/lib."""
        return Path(f"/proc/{self.pid}/root{inside}")

    @contextlib.contextmanager
    def network(self):
        """Meanwhile, the sockets that this thread opens are inside."""
        with open("/proc/thread-self/ns/net") as home, open(f"/proc/{self.pid}/ns/net") as inside:
            _join(inside)
            try:
                yield
            finally:
                _join(home)


def _join(namespace):
    if _LIBC.setns(namespace.fileno(), 0):
        raise OSError(ctypes.get_errno(), f"cannot join {namespace.name}")


def _hierarchies():
    """Each cgroup hierarchy's mount point, type and options, and this process's place in it."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    places = dict(line.split(":", 2)[1:] for line in lines)
    for line in Path("/proc/self/mountinfo").read_text().splitlines():
        _, _, _, root, point, *_, kind, _, options = line.split()
        for controllers, place in places.items():
            version_1 = kind == "cgroup" and set(controllers.split(",")) <= set(options.split(","))
            if version_1 or (kind == "cgroup2" and not controllers):
                yield point, kind, options, Path(point, os.path.relpath(place, root))


def _in_cgroups(cgroups, *argv):
    joins = [f"echo $$ >{shlex.quote(str(cgroup / 'cgroup.procs'))}" for cgroup in cgroups]
    return ["sh", "-ec", "; ".join([*joins, 'exec "$@"']), "sh", *map(str, argv)]


def _removed(cgroup):
    with contextlib.suppress(OSError):  # busy until its last process has gone
        for directory, _, _ in os.walk(cgroup, topdown=False):
            os.rmdir(directory)
    return not cgroup.exists()


def _keep(name, hostname):
    """A process apart from the tests, so that it cleans up even after they are killed."""
    cgroups, mounts = [], []
    with contextlib.ExitStack() as cleanup:
        for point, kind, options, own in _hierarchies():
            cgroups.append(cgroup := own / name)
            cgroup.mkdir()
            cleanup.callback(wait_for, lambda cgroup=cgroup: _removed(cgroup))
            if "cpuset" in options.split(","):  # a new one has no CPU to run on
                for setting in ("cpuset.cpus", "cpuset.mems"):
                    (cgroup / setting).write_text((own / setting).read_text())
            mounts.append(f"mkdir -p {point}; mount -t {kind} -o {options} {kind} {point}")
        init = _INIT.format(hostname=shlex.quote(hostname), mount_cgroups="\n".join(mounts))
        unshare = ["unshare", *_KINDS, "--kill-child", "--mount-proc", "--propagation=private"]
        subprocess.run(_in_cgroups(cgroups, *unshare, "bash", "-ec", init), check=True)


if __name__ == "__main__":
    _keep(*sys.argv[1:])
