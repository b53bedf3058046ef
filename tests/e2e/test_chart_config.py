"""The chart with the values of dcgm-exporter 4.8.4 and 4.9, which bring a YAML file."""

from pathlib import Path

import pytest
import yaml

from tests.api_server import Collection
from tests.e2e.chart import CHART, THEIR_4_9_FILE, Release, helm, notes
from tests.harness import COMMAND
from tests.kubelet import pod

ON = {"enabled": True}
V2 = {"version": 2}
EXISTING = {"existingName": "mine"}
FILE = "DCGM_EXPORTER_CONFIG_FILE"
COUNTERS = Path("/etc/dcgm-exporter/chart/metrics/default-counters.csv")
KUBELET = "/var/lib/kubelet/pod-resources"
STATELESS = {"state": {"enabled": False}}
PEER = {"podSelector": {"matchLabels": {"app": "prometheus"}}}
NAMESPACE = {"podSelector": {}}


@pytest.fixture(scope="module")
def migrated():
    return Release(f"--values={THEIR_4_9_FILE}")


def settings(release):
    return yaml.safe_load(release.mounted_files()[Path(release.env[FILE])])


def enriched(sources=None, **enrichment):
    metrics = [{"name": "all", "file": str(COUNTERS), "enrichment": enrichment}]
    return {"metrics": metrics, "sources": sources or {}}


def api_resources(release):
    return {r for role in release.all("ClusterRole") for u in role["rules"] for r in u["resources"]}


def test_a_4_9_values_file_keeps_its_meaning(migrated):
    theirs = yaml.safe_load(THEIR_4_9_FILE.read_text())
    output = {"type": "prometheus", "schema": "dcgm/v1", "listen": ":9500"}
    assert settings(migrated) == theirs["config"] | V2 | {"outputs": {"prometheus": output}}
    assert "268435456" in migrated.mounted_files()[Path(migrated.env[FILE])]
    assert [name for name in migrated.env if "DCGM" in name] == [FILE], "or they would beat it"
    assert migrated.container["ports"] == [{"name": "metrics", "containerPort": 9500}]
    assert api_resources(migrated) == {"pods", "resourceslices", "resourceclaims"}
    assert migrated.pod["automountServiceAccountToken"] is True
    assert migrated.one("NetworkPolicy")["spec"]["ingress"] == [
        {
            "ports": [{"port": 9500, "protocol": "TCP"}],
            "from": theirs["networkPolicy"]["allowedPeers"],
        }
    ]
    assert migrated.one("DaemonSet")["metadata"]["annotations"] == {"owner": "platform"}
    assert migrated.container["startupProbe"] == {
        "httpGet": {"path": "/health", "port": "metrics"},
        "periodSeconds": 5,
        "failureThreshold": 24,
    }
    assert "debugDump has no effect" in notes(f"--values={THEIR_4_9_FILE}")


def test_the_exporter_serves_what_the_4_9_values_ask_for(
    migrated, start, node, kubelet, api, tmp_path
):
    kubelet.pods = [pod("train", "nvidia0")]
    kubelet.start()
    _, env = migrated.unpack(tmp_path)
    env |= api.environment | {"DCGM_POD_RESOURCES_KUBELET_SOCKET": kubelet.path}
    slices = Collection("spec.nodeName=node-a,spec.driver=gpu.nvidia.com")
    api.collections["/apis/resource.k8s.io/v1/resourceslices"] = slices
    # The chart's counters have 4.8's names, and stand for the default only under the real /etc.
    mount = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc && exec "$@"']
    command = [*mount, str(tmp_path / "etc"), *COMMAND]
    exporter = start("-a", "127.0.0.1:0", "--simulate", node, env=env, command=command)
    page = exporter.until(lambda page: page.select("DCGM_FI_DEV_GPU_TEMP_CELSIUS", pod="train"))
    assert "DCGM_FI_DEV_GPU_TEMP" not in page


def test_one_setting_is_enough_and_a_change_replaces_the_pods():
    before, after = (Release(config={"server": {"read_timeout": f"{n}s"}}) for n in (5, 6))
    assert before.template != after.template
    assert Path(settings(after)["metrics"][0]["file"]) in after.mounted_files()
    assert KUBELET in after.host_paths()
    assert not api_resources(after)
    custom = Release(config=V2, customMetrics="DCGM_FI_DEV_GPU_TEMP, gauge, Heat.")
    assert custom.mounted_files()[COUNTERS] == "DCGM_FI_DEV_GPU_TEMP, gauge, Heat."


@pytest.mark.parametrize(
    ("values", "port"),
    [
        ({"config": V2, "service": {"port": 9500}}, 9500),
        ({"configMap": EXISTING, "service": {"port": 9500}}, 9500),
        ({"config": {"outputs": {"prometheus": None, "web": {"listen": "[::]:9600"}}}}, 9600),
        ({"config": V2, "service": {"address": ":9700"}}, 9700),
        ({"config": V2, "arguments": ["-a", ":9800"]}, 9800),
        ({"service": {"port": 80}}, 9400),
    ],
)
def test_the_container_has_the_port_that_the_exporter_will_use(values, port):
    assert Release(**values).container["ports"][0]["containerPort"] == port


def test_under_4_9_the_services_port_is_the_containers_too():
    assert Release(compat="4.9", service={"port": 9500}).env["DCGM_EXPORTER_LISTEN"] == ":9500"


def test_the_probes_follow_the_file():
    private = Release(config={"outputs": {"prometheus": {"listen": "127.0.0.1:9400"}}})
    assert "DCGM_EXPORTER_LISTEN" not in private.env
    assert "livenessProbe" not in private.container
    guarded = Release(config={"server": {"web_config_file": "/mine/web.yaml"}}, startupProbe=ON)
    assert "tcpSocket" in guarded.container["startupProbe"]
    assert "startupProbe" not in Release(startupProbe={"enabled": False}).container


def test_the_charts_web_config_takes_the_place_of_dcgm_exporters():
    server = {"web_config_file": "/etc/dcgm-exporter/chart/web-config/web-config.yaml"}
    release = Release(config={"server": server}, tlsServerConfig=ON)
    named = settings(release)["server"]["web_config_file"]
    assert named == release.env["DCGM_EXPORTER_WEB_CONFIG_FILE"]
    assert "tls_server_config" in release.mounted_files()[Path(named)]


@pytest.mark.parametrize(
    ("config", "paths"),
    [
        (enriched(), {KUBELET}),
        (enriched(kubernetes=False), set()),
        (enriched({"kubernetes": {"pod_resources_socket": "/k0s/kubelet.sock"}}), {"/k0s"}),
        (enriched({"container": {"runtime_socket": "/run/podman.sock"}}), {KUBELET}),
        (enriched(kubernetes=False, container=True), {"/var/run/docker.sock"}),
        (enriched({"container": {"runtime_socket": "unix:///p"}}, container=True), {KUBELET, "/p"}),
        (enriched({"hpc_jobs": {"mapping_dir": "/jobs"}}), {KUBELET, "/jobs"}),
        (enriched({"hpc_jobs": {"mapping_dir": "/jobs"}}, hpc_jobs=False), {KUBELET}),
        (enriched(kubernetes=False, hpc_jobs=True), {"/var/lib/dcgm-exporter/job-mapping"}),
    ],
)
def test_the_node_lends_only_the_paths_that_the_file_needs(config, paths):
    release = Release(config=config, **STATELESS)
    assert release.host_paths() == paths
    for path in paths:
        assert release.volume_at(path)[0]["hostPath"]["path"] == path


def test_a_mount_of_the_values_above_such_a_path_is_not_hidden():
    release = Release(
        config=enriched({"hpc_jobs": {"mapping_dir": "/slurm/jobs"}}, kubernetes=False),
        extraHostVolumes=[{"name": "slurm", "hostPath": "/var/spool/slurm"}],
        extraVolumeMounts=[{"name": "slurm", "mountPath": "/slurm"}],
        **STATELESS,
    )
    assert release.host_paths() == {"/var/spool/slurm"}


@pytest.mark.parametrize(
    ("values", "needed"),
    [
        ({"config": enriched({"dra": {"mode": "kubernetes"}})}, True),
        ({"config": enriched({"dra": {"mode": "kubernetes"}}, dra=False)}, False),
        ({"config": enriched({"kubernetes": {"pod_uid": True}}, kubernetes=False)}, False),
        ({"config": enriched({"dra": {}})}, True),
        ({"config": V2, "kubernetes": {"enablePodUID": True}}, True),
    ],
)
def test_the_role_and_the_token_follow_the_file(values, needed):
    release = Release(**values)
    assert bool(api_resources(release)) is release.pod["automountServiceAccountToken"] is needed


def test_pods_are_mapped_under_a_file_that_says_nothing_of_them():
    text = "version: 2\noutputs: {web: {type: prometheus, schema: dcgm/v1, listen: ':9400'}}"
    assert Release(config=ON | {"data": text}).env["DCGM_EXPORTER_KUBERNETES"] == "true"
    assert "only with -k" in notes(configMap=EXISTING)


def test_the_token_can_be_withheld():
    values = {"kubernetes": {"enablePodUID": True}}
    values["serviceAccount"] = {"automountServiceAccountToken": False}
    assert Release(**values).pod["automountServiceAccountToken"] is False
    assert "needs the API server" in notes(**values)


def test_a_config_map_of_the_users_replaces_config():
    release = Release(
        config={"sources": {"kubernetes": {"pod_uid": True}}},
        configMap=EXISTING | {"key": "gpus.yaml"},
        serviceAccount={"automountServiceAccountToken": True},
        networkPolicy=ON,
    )
    assert release.env[FILE] == "/etc/dcgm-exporter/chart/config/gpus.yaml"
    assert release.volume_at("/etc/dcgm-exporter/chart/config")[0]["configMap"] == {"name": "mine"}
    assert release.volume_at(str(COUNTERS.parent))
    assert KUBELET in release.host_paths()
    assert not api_resources(release)
    assert release.pod["automountServiceAccountToken"] is True
    assert release.one("NetworkPolicy")["spec"]["policyTypes"] == ["Ingress"]


def test_4_8_4s_config_is_mounted_as_it_is():
    text = "version: 1\ncollection: {interval: 10s}\n"
    config = {"create": True, "name": "", "key": "k", "mountPath": "/etc/gpus.yaml", "data": text}
    assert Release(config=config | {"enabled": False}).objects == Release().objects
    release = Release(config=config | ON)
    assert release.mounted_files() == {Path("/etc/gpus.yaml"): text}
    assert release.env == Release().env | {FILE: "/etc/gpus.yaml"}
    own = Release(config=ON | {"create": False, "name": "mine"})
    volume, mount = own.volume_at(own.env[FILE])
    assert (volume["configMap"], mount["subPath"]) == ({"name": "mine"}, "config.yaml")
    assert "mine" not in {each["metadata"]["name"] for each in own.objects}


@pytest.mark.parametrize(
    ("policy", "more", "admitted"),
    [
        ({}, {}, [[NAMESPACE]]),
        ({"from": []}, {"config": V2}, [[NAMESPACE]]),
        ({"from": [PEER]}, {"config": V2}, [[PEER]]),
        ({"allowedPeers": []}, {}, []),
        ({}, {"compat": "4.9"}, []),
        ({"allowedPeers": [], "from": []}, {}, []),
        ({}, {"config": V2}, []),
        ({}, {"configMap": EXISTING}, []),
    ],
)
def test_each_kind_of_network_policy_keeps_its_meaning(policy, more, admitted):
    spec = Release(networkPolicy=ON | policy, **more).one("NetworkPolicy")["spec"]
    assert "Ingress" in spec["policyTypes"]
    assert [rule["from"] for rule in spec["ingress"]] == admitted


def test_the_notes_say_when_nobody_or_everybody_is_admitted():
    assert "Nobody can scrape" in notes(networkPolicy=ON | {"allowedPeers": []})
    assert "Anyone can scrape" in notes(networkPolicy=ON, hostNetwork=True)


@pytest.mark.parametrize(("compat", "variable"), [("", None), (4.9, "4.9"), ("both", "both")])
def test_compat_is_passed_only_when_it_is_chosen(compat, variable):
    assert Release(compat=compat).env.get("NVML_EXPORTER_COMPAT") == variable


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"compat": "4.7"}, "compat"),
        ({"compat": "4.9", "kubernetes": {"enablePodLabels": True}}, "podLabelAllowlistRegex"),
        ({"config": V2, "kubernetes": {"enablePodLabels": True}}, "podLabelAllowlistRegex"),
        ({"config": {"sources": {"kubernetes": {"pod_labels": ON}}}}, "pod_labels.allow"),
        (
            {
                "config": ON | {"data": "version: 2\nserver: {web_config_file: /tls/web.yaml}"},
                "rateLimit": {"burst": 5, "interval": "1s"},
            },
            "would be replaced",
        ),
        ({"config": {"version": 1}}, "version"),
        ({"config": V2 | ON}, "keep one kind"),
        ({"config": ON | {"create": False}}, "config.name"),
        ({"config": ON | {"data": "version: 2\ncollections: [{name: a}]"}}, "4.9 replaced"),
        ({"config": {"outputs": {"web": {"listen": "9400"}}}}, "listen"),
        ({"config": {"metrics": [{"file": "/mine.csv"}]}, "customMetrics": "x"}, "not be read"),
        ({"config": {"server": {"web_config_file": "/w"}}, "tlsServerConfig": ON}, "replaced"),
        ({"networkPolicy": {"allowedPeers": [{"podSelector": {"matchLabel": {}}}]}}, "matchLabel"),
        ({"networkPolicy": ON | {"allowedPeers": [PEER]}, "hostNetwork": True}, "hostNetwork"),
    ],
)
def test_a_mistake_is_named(values, named):
    result = helm("template", CHART, **values)
    assert result.returncode == 1
    assert named in result.stderr
