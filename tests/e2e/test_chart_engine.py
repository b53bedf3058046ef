"""The chart with a DCGM host engine: at an address, or in a sidecar."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.e2e.chart import CHART, Release, helm, notes
from tests.harness import PATIENCE, wait_for

ON = {"enabled": True}
SIDECAR = {"sidecar": ON}
ADDRESS = "DCGM_REMOTE_HOSTENGINE_INFO"
DIRECTORY = "/run/nvml-exporter-engine"
IN_FILE = {"sources": {"dcgm": {"hostengine": "engine"}}}


def example(name, **values):
    return Release(f"--values={CHART}/examples/{name}.yaml", **values)


def test_an_address_reaches_the_exporter():
    assert {ADDRESS, "NVML_EXPORTER_ESTIMATE_PROFILING"}.isdisjoint(Release().env)
    assert Release(hostEngine=None).objects == Release().objects
    assert Release(estimateProfiling=True).env["NVML_EXPORTER_ESTIMATE_PROFILING"] == "true"
    assert example("engine-operator").env[ADDRESS] == "nvidia-dcgm.gpu-operator.svc:5555"
    assert Release(hostEngine={"address": "[::1]:5"}, hostNetwork=True).env[ADDRESS] == "[::1]:5"
    assert example("engine-on-node").container["env"][-2:] == [
        {"name": "NODE_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP"}}},
        {"name": ADDRESS, "value": "$(NODE_IP)"},
    ]
    socket = Release(hostEngine={"address": "unix:///run/dcgm/mine.sock"})
    assert socket.env[ADDRESS] == f"unix://{DIRECTORY}/mine.sock"
    assert socket.volume_at(DIRECTORY)[0]["hostPath"]["path"] == "/run/dcgm"


@pytest.mark.parametrize(
    ("values", "closed"),
    [
        ({"hostEngine": SIDECAR}, True),
        ({"hostEngine": {"address": "engine"}}, False),
        ({"arguments": ["-r", "engine"]}, False),
        ({"config": IN_FILE}, False),
    ],
)
def test_the_network_policy_lets_the_exporter_reach_its_engine(values, closed):
    policy = Release(networkPolicy=ON, **values).one("NetworkPolicy")
    assert ("Egress" in policy["spec"]["policyTypes"]) is closed


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"hostEngine": SIDECAR | {"address": "engine"}}, "hostEngine.address and by"),
        ({"arguments": ["-c", 5, "-r", "engine"]}, "-r in arguments"),
        ({"arguments": ["--remote-hostengine-info=engine"]}, "-r in arguments"),
        ({"extraEnv": [{"name": ADDRESS, "value": "engine"}]}, "in extraEnv"),
        ({"arguments": ["--release-file", "/elsewhere/release"]}, "could not see the release file"),
        ({"config": IN_FILE}, "sources.dcgm.hostengine"),
        ({"hostEngine": {"address": "localhost:5555"}}, "hostNetwork"),
        *(({"hostEngine": {"address": bad}}, "address") for bad in ("http://a", "a:b", ":5", "55")),
        ({"hostEngine": {"address": "unix:///run/dcgm.sock"}}, "every socket in the node's /run"),
    ],
)
def test_a_mistake_is_named(values, named):
    result = helm("template", CHART, **{"hostEngine": SIDECAR} | values)
    assert result.returncode == 1
    assert named in result.stderr


def test_the_sidecar_has_the_privilege_and_the_exporter_only_a_socket():
    plain, release = Release(arguments=["-rbmn"]), example("engine-sidecar", arguments=["-rbmn"])
    assert release.env == plain.env | {ADDRESS: f"unix://{DIRECTORY}/engine.sock"}
    changed = {key for key, value in release.container.items() if value != plain.container[key]}
    assert changed == {"env", "volumeMounts"}
    volume, mount = release.volume_at(DIRECTORY)
    assert (volume["emptyDir"], mount["readOnly"]) == ({}, True)
    [engine] = release.sidecars
    assert engine["volumeMounts"] == [{"name": volume["name"], "mountPath": DIRECTORY}]
    assert engine["securityContext"] == {
        "runAsUser": 0,
        "runAsNonRoot": False,
        "capabilities": {"add": ["SYS_ADMIN"], "drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    assert not [key for key in engine if key.endswith("Probe") or key == "ports"]
    assert "limits" not in engine["resources"]
    assert release.one("Service")["spec"]["publishNotReadyAddresses"] is True
    said = notes(hostEngine=SIDECAR, configMap={"existingName": "mine"})
    for words in ("SYS_ADMIN", "500 MiB", "Nsight", "hostEngine beats"):
        assert words in said


def test_the_sidecar_gets_the_gpus_as_the_exporter_does():
    names = ("gke", "mig", "gpu-operator-dra")
    [gke], [mig], [dra] = (example(name, hostEngine=SIDECAR).sidecars for name in names)
    assert gke["securityContext"]["privileged"] is True
    assert "/usr/local/nvidia" in [mount["mountPath"] for mount in gke["volumeMounts"]]
    assert mig["env"] == [{"name": "NVIDIA_MIG_MONITOR_DEVICES", "value": "all"}]
    assert "/run/nvml-exporter" in [mount["mountPath"] for mount in mig["volumeMounts"]]
    own = {"NVML_EXPORTER_RELEASE_FILE": "/run/nvml-exporter/x", "NVIDIA_DRIVER_CAPABILITIES": "a"}
    [moved] = Release(
        hostEngine=SIDECAR, extraEnv=[{"name": name, "value": own[name]} for name in own]
    ).sidecars
    assert (moved["command"][-1], moved.get("env")) == ("/run/nvml-exporter/x", None)
    assert dra["resources"]["claims"] == [{"name": "gpus"}]
    annotations = example("gpu-operator-nri", hostEngine=SIDECAR).template["metadata"][
        "annotations"
    ]
    assert (
        annotations[f"nvidia.cdi.k8s.io/container.{dra['name']}"] == "management.nvidia.com/gpu=all"
    )


def test_the_sidecar_outlives_its_engine_and_stops_it_when_asked(tmp_path):
    [engine] = example("engine-sidecar").sidecars
    command = [word.replace("/run/", f"{tmp_path}/") for word in engine["command"]]
    (directory := tmp_path / "nvml-exporter-engine").mkdir()
    (starts := tmp_path / "starts").touch()
    stand_in = tmp_path / "nv-hostengine"
    stand_in.write_text(f'#!/bin/sh\necho $$ "$@" >> {starts}\nexec sleep 60\n')
    stand_in.chmod(0o755)

    def started(count):
        wait_for(lambda: starts.read_text().count("\n") == count)
        pid, *words = starts.read_text().splitlines()[-1].split()
        assert words[:3] == ["-n", "-d", f"{directory}/engine.sock"]
        return int(pid)

    with subprocess.Popen(command, env={"PATH": f"{tmp_path}:/usr/bin:/bin"}) as sidecar:
        try:
            os.kill(started(1), signal.SIGKILL)
            second = started(2)
            os.kill(second, signal.SIGSTOP)  # It hangs.
            (directory / "stop").touch()
            wait_for(lambda: not Path(f"/proc/{second}").exists())
            (directory / "stop").unlink()
            third = started(3)
        finally:
            sidecar.terminate()
        assert sidecar.wait(PATIENCE) == 0
    assert not Path(f"/proc/{third}").exists()
