"""A real Nomad agent, with ACLs and preemption. Its device plugin offers the simulated GPUs."""

import json
import re
import subprocess
import sys

import pytest

from exporter.simulator.node import made_up_uuid
from tests.e2e.namespaces import Namespaces
from tests.e2e.schedulers import INSTALLED, pid_of, start_on
from tests.harness import ROOT, wait_for

NOMAD, ADDRESS = INSTALLED / "nomad/bin/nomad", "http://127.0.0.1:4646"
INFO, MEMORY = "nvml_workload_info", "nvml_workload_memory_used_bytes"
UUIDS = [made_up_uuid(f"00000000:{bus}:00.0") for bus in ("1A", "1B")]

AGENT = """
disable_update_check = true
acl { enabled = true }
plugin "gpus" {}
server {
  default_scheduler_config {
    preemption_config { service_scheduler_enabled = true }
  }
}
client {
  cpu_total_compute = 2000
  gc_disk_usage_threshold = 100
  options = {
    "driver.allowlist" = "exec,raw_exec"
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
  }
  chroot_env = { %s }
}
"""
# What docs/owners.md says that the exporter's token needs.
POLICY = """
agent { policy = "read" }
node { policy = "read" }
namespace "*" { capabilities = ["read-job"] }
"""
JOB = """
job "%(name)s" {
  namespace = "ml"
  priority = %(priority)d
  group "group" {
    task "worker.v2" {
      driver = "%(driver)s"
      env { SECRET = "hunter2" }
      config {
        command = "/bin/sleep"
        args = ["%(seconds)d"]
      }
      resources {
        cpu = 20
        memory = 64
        device "nvidia/gpu" {}
      }
    }
  }
}
"""


class Nomad:
    def __init__(self, machine, directory):
        self.machine, self._log = machine, directory / "nomad.log"
        (plugins := directory / "plugins").mkdir()
        serve = f"{sys.executable} {ROOT}/tests/e2e/nomad_plugin.py {' '.join(UUIDS)}"
        (plugins / "gpus").write_text(f"#!/bin/sh\nexec {serve}\n")
        (plugins / "gpus").chmod(0o755)
        libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", "/bin/sleep"], text=True))
        chroot = ", ".join(f'"{path}" = "{path}"' for path in ["/bin/sleep", *libraries])
        (config := directory / "agent.hcl").write_text(AGENT % chroot)
        places = [f"-config={config}", f"-plugin-dir={plugins}", "-data-dir=/var/lib/nomad"]
        self.agent = machine.start(NOMAD, "agent", "-dev", *places, log=self._log)

        self.wait_for(lambda: "node registration complete" in self._log.read_text())
        machine.env["NOMAD_TOKEN"] = self._secret("acl", "bootstrap")
        machine.run(NOMAD, "namespace", "apply", "ml")
        machine.run(NOMAD, "acl", "policy", "apply", "exporter", "-", stdin=POLICY)
        self.token = self._secret("acl", "token", "create", "-policy=exporter")

    def wait_for(self, condition):
        return wait_for(condition, self._log.read_text)

    def run(self, **job):
        """The PID of its one task."""
        self.machine.run(NOMAD, "job", "run", "-detach", "-", stdin=JOB % job)
        return self.wait_for(lambda: pid_of(self.machine, "/bin/sleep", str(job["seconds"])))

    def _secret(self, *command):
        return json.loads(self.machine.run(NOMAD, *command, "-json"))["SecretID"]


@pytest.fixture
def nomad(tmp_path):
    env = {"NOMAD_ADDR": ADDRESS, "CHECKPOINT_DISABLE": 1}
    with Namespaces(env=env) as machine, machine.network():
        yield Nomad(machine, tmp_path)


def holders(page):
    return sorted((labels["workload"], int(labels["gpu"])) for labels, _ in page.select(INFO))


def test_owners_follow_a_real_nomad_through_a_preemption_and_its_death(nomad, start, node):
    flags = ["--nomad-address", ADDRESS, "--owner-hold", "1s"]
    exporter = start_on(nomad.machine, start, node, *flags, env={"NOMAD_TOKEN": nomad.token})
    pids = {
        "train": nomad.run(name="train", driver="exec", priority=80, seconds=1001),
        "spare": nomad.run(name="spare", driver="raw_exec", priority=10, seconds=1002),
    }

    for pid in pids.values():  # so it is the cgroup that names them
        assert ".worker.v2" in nomad.machine.path(f"/proc/{pid}/cgroup").read_text()

    gpus = dict(holders(exporter.until(lambda page: len(holders(page)) == 2)))
    assert sorted(gpus.values()) == [0, 1]
    for job, gpu in gpus.items():
        node.change_gpu(gpu, processes=[{"pid": pids[job], "memory_mib": 500, "sm": 40}])
    in_use = {0: 500 << 20, 1: 500 << 20}
    task = {"scheduler": "nomad", "namespace": "ml", "task": "worker.v2"}
    page = exporter.until(lambda page: page.by_gpu(MEMORY, **task) == in_use)
    assert holders(page) == sorted(gpus.items())

    without_agent = start_on(nomad.machine, start, node, "--workloads")
    assert holders(without_agent.until(lambda page: len(holders(page)) == 2)) == holders(page)

    nomad.run(name="urgent", driver="raw_exec", priority=50, seconds=1003)
    after = [("train", gpus["train"]), ("urgent", gpus["spare"])]
    page = exporter.until(lambda page: holders(page) == after)
    assert page.value("nvml_exporter_source_up", source="nomad") == 1

    nomad.agent.kill()
    page = exporter.until(lambda page: holders(page) == after[:1])  # it still has a process
    assert page.value("nvml_exporter_source_up", source="nomad") == 0
    assert exporter.readings(2).states == ["ok", "ok"]
    for secret in (nomad.token, "hunter2"):
        assert secret not in exporter.log + page.text
