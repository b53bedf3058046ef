"""A real Slurm: its jobs, with no prolog script, and its health check."""

import contextlib
import fcntl
import re
import socket
import struct
from pathlib import Path

import pytest

from tests.e2e.namespaces import Namespaces
from tests.e2e.schedulers import INSTALLED, pid_of, start_on
from tests.harness import COMMAND, ROOT, replace_file, wait_for

INFO, MEMORY = "nvml_workload_info", "nvml_workload_memory_used_bytes"
JOB = "nvml_workload_job_info"
_SIOCSIFADDR = 0x8916

CONFIG = """
ClusterName=lab
SlurmctldHost=node1(127.0.0.1)
AuthType=auth/none
CredType=cred/none
SlurmUser=root
MpiDefault=none
StateSaveLocation=/var/lib
SlurmdSpoolDir=/var/lib/slurmd
SlurmdParameters=config_overrides
ProctrackType=proctrack/{tracking}
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
GresTypes=gpu
NodeName=node1 NodeAddr=127.0.0.1 CPUs=2 Gres=gpu:2
PartitionName=gpu Nodes=node1 Default=YES
"""
# Slurm's plugin for version 2 of cgroups needs a systemd to talk to.
TRACKING = ["linuxproc", *(["cgroup"] if Path("/sys/fs/cgroup/freezer").is_dir() else [])]


@pytest.fixture(params=TRACKING)
def tracking(request):
    return request.param


@pytest.fixture
def slurm(tmp_path, tracking):
    with slurm_machine(tmp_path, CONFIG.format(tracking=tracking)) as machine:
        yield machine


@pytest.fixture
def checked_slurm(tmp_path):
    """It has the manual's script and settings, with this machine's paths and a short interval."""
    [manual] = re.findall(r"(?s)\n## Slurm\n.*?\n## ", (ROOT / "docs/draining.md").read_text())
    script, settings = re.findall(r"(?s)```(?:sh|ini)\n(.*?)```", manual)
    script = script.replace("/etc/slurm/slurm.conf", f"/run/slurm.conf PYTHONPATH={ROOT}")
    program = tmp_path / "gpu-health"
    program.write_text(script.replace("/opt/nvml-exporter/bin/nvml-exporter", *COMMAND))
    program.chmod(0o755)
    settings = settings.replace("/usr/local/sbin/gpu-health", str(program)).replace("=60", "=2")
    with slurm_machine(tmp_path, CONFIG.format(tracking="linuxproc") + settings) as machine:
        yield machine


@contextlib.contextmanager
def slurm_machine(tmp_path, config):
    """A machine that runs a controller and one node."""
    files = {
        "slurm.conf": config,
        "gres.conf": "Name=gpu File=/run/gpu[0-1]\n",
        "cgroup.conf": "CgroupPlugin=cgroup/v1\n",
    }
    with Namespaces(env={"SLURM_CONF": "/run/slurm.conf"}) as machine, machine.network():
        for name, content in files.items():
            machine.path(f"/run/{name}").write_text(content)
        _add_address()
        # Slurm's programs have their places under /usr compiled in.
        layers = f"lowerdir={INSTALLED}/slurm/usr:/usr"
        machine.run("mount", "-t", "overlay", "-o", layers, "overlay", "/usr")
        for gpu in range(2):
            machine.run("mknod", f"/run/gpu{gpu}", "c", 1, 3)
        machine.log = tmp_path / "slurm.log"
        for daemon in ("slurmctld", "slurmd"):
            machine.start(f"/usr/sbin/{daemon}", "-D", log=machine.log)
        state = ["sinfo", "--noheader", "--format=%T"]
        wait_for(lambda: machine.run(*state, check=False) == "idle\n", machine.log.read_text)
        yield machine


def _add_address():
    """With 127.0.0.1 alone, getaddrinfo tells Slurm that there is no IPv4."""
    request = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton("127.0.0.2"))
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFADDR, request)


def jobs(page):
    wanted = ("gpu", "scheduler", "workload", "user")
    return sorted(tuple(labels[name] for name in wanted) for labels, _ in page.select(INFO))


def test_real_slurm_jobs_are_named_with_their_users(slurm, tracking, start, node, tmp_path):
    (files := tmp_path / "jobs").mkdir()
    exporter = start_on(slurm, start, node, "--workloads", "--hpc-job-mapping-dir", files)
    # With cgroups, what a job says about itself does not count.
    forgery = "SLURM_JOB_ID=999" if tracking == "cgroup" else ""
    submit = ["sbatch", "--parsable", "--gres=gpu:1", "--chdir=/", "--output=/dev/null"]
    submit += ["--account=physics"]
    batch = slurm.run(*submit, "--uid=nobody", f"--wrap={forgery} SECRET=hunter2 exec sleep 1001")
    step = slurm.run(*submit, "--wrap=exec srun /bin/sleep 1002")
    batch, step = batch.strip(), step.strip()

    pids = [
        wait_for(lambda argv=argv: pid_of(slurm, *argv), slurm.log.read_text)
        for argv in [("sleep", "1001"), ("/bin/sleep", "1002")]
    ]
    expected = [("0", "slurm", batch, "nobody"), ("1", "slurm", step, "root")]
    if tracking == "cgroup":  # A listed job has its whole name before it touches its GPU.
        replace_file(files / "0", f"{batch}\n")
        exporter.until(lambda page: jobs(page) == expected[:1])

    for gpu, pid in enumerate(pids):
        node.change_gpu(gpu, processes=[{"pid": pid, "memory_mib": 500, "sm": 40}])
    page = exporter.until(lambda page: page.by_gpu(MEMORY) == {0: 500 << 20, 1: 500 << 20})
    assert jobs(page) == expected
    named = [(s["job_name"], s["job_kind"], s["team"]) for s, _ in page.select(JOB)]
    assert sorted(named) == [(batch, "slurm", "physics"), (step, "slurm", "physics")]
    assert "hunter2" not in exporter.log + page.text

    slurm.run("scancel", batch)
    (files / "0").unlink(missing_ok=True)
    exporter.until(lambda page: jobs(page) == expected[1:])


def test_a_fault_drains_the_node_and_holds_new_jobs_until_the_repair(checked_slurm, start, node):
    def check_says(words):
        log = slurm.path("/var/log/gpu-health.log")
        wait_for(lambda: words in log.read_text(), lambda: log.read_text() + slurm.log.read_text())

    def state():
        return slurm.run("sinfo", "--noheader", "--format=%T %E").strip().replace("*", "")

    def job_state():
        return slurm.run("squeue", "--noheader", "--format=%T").strip()

    def set_reason(reason):
        slurm.run("scontrol", "update", "NodeName=node1", "State=DRAIN", f"Reason={reason}")

    slurm = checked_slurm
    check_says("its health is unknown")
    start_on(slurm, start, node, "--state-dir", "/var/lib/nvml-exporter")
    check_says("it is in service")
    assert state() == "idle none"

    node.suffer({"kind": "xid", "gpu": 1, "xid": 119})
    check_says("it is drained already")
    drained = state()
    assert drained.startswith("drained nvml-exporter: GPU 1 xid_119 reset_gpu: Xid 119")
    slurm.run("sbatch", "--gres=gpu:1", "--chdir=/", "--output=/dev/null", "--wrap=exec sleep 1003")

    set_reason("new fans")
    check_says("someone else drained it: new fans")
    assert state() == "drained new fans"
    set_reason(drained.removeprefix("drained "))

    node.recover()
    slurm.run(*COMMAND, "release")
    check_says("it is drained already")
    assert (state(), job_state()) == (drained, "PENDING")

    node.change_gpu(1, answers={"FI_DEV_TOTAL_ENERGY_CONSUMPTION": 5})  # a reset
    slurm.run(*COMMAND, "resume")
    wait_for(lambda: job_state() == "RUNNING", lambda: state() + slurm.log.read_text())
    assert state() == "mixed none"
