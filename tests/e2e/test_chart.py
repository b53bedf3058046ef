"""The Helm chart: what it renders, and what the exporter and an API server make of that."""

import base64
import http.client
import json
import ssl
from pathlib import Path

import bcrypt
import pytest
import trustme
import yaml

from exporter import __version__
from tests.e2e.chart import CHART, MONITORING, THEIR_4_9_FILE, Release, helm, notes
from tests.e2e.cluster.lab import manifest, running_cluster
from tests.harness import ROOT, wait_for
from tests.kubelet import pod
from tests.scrape import Scrape

THEIR_FILE = Path(__file__).with_name("dcgm-exporter-values.yaml")
THEIRS = yaml.safe_load(THEIR_FILE.read_text())
EXAMPLES = sorted(CHART.glob("examples/*.yaml"))
RUNTIMES = [CHART / f"examples/{name}.yaml" for name in ("gke", "gpu-operator-dra", "mig")]
ON = {"enabled": True}
POLICY = "ValidatingAdmissionPolicy"
STATE_DIR = "NVML_EXPORTER_STATE_DIR"
STATE_ON_NODE = "/var/lib/kubelet/nvml-exporter/default_gpus-nvml-exporter/state"
NO_KUBELET = {"kubernetes": {"enabled": False}}


@pytest.fixture(scope="module")
def migrated():
    return Release(**THEIRS)


def example(name):
    return Release(f"--values={CHART}/examples/{name}.yaml")


def test_it_lints_and_matches_the_exporter():
    result = helm("lint", "--strict", CHART)
    assert result.returncode == 0, result.stdout
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == __version__
    name = "default-counters.csv"
    assert (CHART / name).read_text() == (ROOT / "counters" / name).read_text()


def test_the_default_asks_for_little():
    release = Release(crds=())
    assert release.kinds == {"DaemonSet", "Service", "ServiceAccount", "ConfigMap"}
    assert release.pod["automountServiceAccountToken"] is False
    assert release.pod["tolerations"] == [{"key": "nvidia.com/gpu", "operator": "Exists"}]
    assert release.host_paths() == {"/var/lib/kubelet/pod-resources", STATE_ON_NODE}
    assert "initContainers" not in release.pod
    assert not release.sidecars
    assert release.env["NVML_EXPORTER_EXPECT_GPUS"] == "all"
    container = release.container
    assert container["resources"]["limits"] == {"memory": "768Mi"}
    assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
    assert container["securityContext"]["runAsUser"] == 0
    for probe in ("livenessProbe", "readinessProbe"):
        assert container[probe]["httpGet"] == {"path": "/health", "port": "metrics"}


@pytest.mark.parametrize(
    "values",
    [
        {"nodeConditions": ON},
        {"arguments": ["--node-conditions", "on"]},
        {"extraEnv": [{"name": "NVML_EXPORTER_NODE_CONDITIONS", "value": "on"}]},
    ],
)
def test_node_conditions_bring_a_small_role_and_its_policies(values):
    release = Release(networkPolicy=ON, **values)
    rules = {rule["resources"][0]: rule["verbs"] for rule in release.one("ClusterRole")["rules"]}
    assert rules == {"nodes/status": ["get", "patch"], "events": ["create"], "pods": ["get"]}
    assert release.pod["automountServiceAccountToken"] is True
    assert release.one("NetworkPolicy")["spec"]["policyTypes"] == ["Ingress"]
    bound = [each["spec"]["policyName"] for each in release.all(f"{POLICY}Binding")]
    assert [each["metadata"]["name"] for each in release.all(POLICY)] == bound
    assert len(bound) == 2
    assert "AcceleratedHardwareReady" not in json.dumps(release.all(POLICY))


@pytest.mark.parametrize(
    ("values", "mode"),
    [
        ({"nodeConditions": None}, None),
        ({"nodeConditions": {"eks": True}}, None),
        ({"nodeConditions": ON | {"dryRun": True}}, "dry-run"),
        ({"nodeConditions": ON, "arguments": ["--node-conditions=off"]}, "on"),
    ],
)
def test_node_conditions_that_are_not_written_need_nothing(values, mode):
    release = Release(crds=(), **values)
    assert release.kinds == {"DaemonSet", "Service", "ServiceAccount", "ConfigMap"}
    assert release.pod["automountServiceAccountToken"] is False
    assert release.env.get("NVML_EXPORTER_NODE_CONDITIONS") == mode


def test_the_parts_of_node_conditions_can_be_chosen():
    release = Release(nodeConditions=ON | {"eks": True, "readPods": False})
    assert release.env["NVML_EXPORTER_NODE_CONDITIONS_EKS"] == "true"
    assert "AcceleratedHardwareReady" in json.dumps(release.all(POLICY))
    assert "pods" not in json.dumps(release.one("ClusterRole")["rules"])
    unconfined = ON | {"admissionPolicy": False}
    assert POLICY not in Release(nodeConditions=unconfined).kinds
    assert "every Node" in notes(nodeConditions=unconfined)


def test_rules_and_dashboards_arrive_whole():
    base = "https://git.example/nvml-exporter/"
    release = Release(prometheusRule={"runbookBaseUrl": base, "disabled": ["NvmlGpuHeldIdle"]})
    text = (CHART / "files/rules.yml").read_text()
    rules = yaml.safe_load(text.replace("runbook_url: ", f"runbook_url: {base}"))
    for group in rules["groups"]:
        group["rules"] = [r for r in group["rules"] if r.get("alert") != "NvmlGpuHeldIdle"]
    assert release.one("PrometheusRule")["spec"] == rules

    maps = release.all("ConfigMap")
    assert {each["metadata"]["labels"]["grafana_dashboard"] for each in maps} == {"1"}
    shipped = {path.read_text() for path in CHART.glob("files/dashboards/*.json")}
    assert {text for each in maps for text in each["data"].values()} == shipped


@pytest.mark.parametrize(
    ("crds", "values", "kinds"),
    [
        (MONITORING, {}, {"ServiceMonitor"}),
        ((), {"serviceMonitor": ON}, set()),
        (MONITORING, {"serviceMonitor": {"enabled": False}}, set()),
        (MONITORING, {"podMonitor": ON}, {"PodMonitor"}),
        (MONITORING, {"service": {"enable": False}}, {"PodMonitor"}),
    ],
)
def test_there_is_one_monitor_where_its_crd_exists(crds, values, kinds):
    assert Release(crds=crds, **values).kinds & {"ServiceMonitor", "PodMonitor"} == kinds


@pytest.mark.parametrize(
    ("values", "resources"),
    [
        ({"kubernetes": {"enablePodUID": True}}, ["pods"]),
        ({"arguments": ["--kubernetes-enable-pod-labels"]}, ["pods"]),
        ({"kubernetes": {"jobs": True}}, ["pods"]),
        ({"kubernetes": {"teamLabel": "example.com/team"}}, ["pods"]),
        ({"arguments": ["--team-label", "team"]}, ["pods"]),
        (
            {"extraEnv": [{"name": "KUBERNETES_ENABLE_DRA", "value": "1"}]},
            ["resourceslices", "resourceclaims"],
        ),
        ({"arguments": ["-m", "gpu:counters"]}, ["configmaps"]),
        ({"kubernetesDRA": ON, "arguments": ["-kubernetes-enable-dra=false", "-m=none"]}, []),
    ],
)
def test_the_api_is_open_only_to_features_that_need_it(values, resources):
    release = Release(networkPolicy=ON, **values)
    roles = release.all("ClusterRole") + release.all("Role")
    assert [r for role in roles for rule in role["rules"] for r in rule["resources"]] == resources
    assert release.pod["automountServiceAccountToken"] is bool(resources)
    assert ("Egress" in release.one("NetworkPolicy")["spec"]["policyTypes"]) is not bool(resources)


@pytest.mark.parametrize(
    "values",
    [
        {"tlsServerConfig": ON | {"existingSecret": "mine"}},
        {"basicAuth": {"users": {"ann": "secret"}}},
        {"rateLimit": {"interval": "1s", "burst": 1}},
        {"arguments": ["--web-config-file", "/mine/web.yaml"]},
    ],
)
def test_probes_only_connect_where_a_request_could_be_refused(values):
    container = Release(**values).container
    for probe in (container["livenessProbe"], container["readinessProbe"]):
        assert probe["tcpSocket"] == {"port": "metrics"}
        assert "httpGet" not in probe


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"hostPid": True}, "hostPid"),
        ({"expectGpus": "most"}, "expectGpus"),
        ({"rateLimit": {"burst": 5}}, "interval"),
        ({"state": {"volume": "pvc"}}, "volume"),
        ({"kernelLog": ON, "securityContext": {"privileged": False}}, "kernelLog.path"),
        ({"image": {"repository": "mirror.example/nvidia/k8s/dcgm-exporter"}}, "image.repository"),
        ({"tlsServerConfig": ON | {"clientAuthType": "RequestClientCert"}}, "clientAuthType"),
        ({"tlsServerConfig": {"clientAuthType": "RequireAndVerifyClientCert"}}, "admit everyone"),
        ({"tlsServerConfig": ON | {"cert": "half"}}, "both cert and key"),
        ({"basicAuth": {"users": {"ann": "x" * 73}}}, "72 bytes"),
        ({"prometheusRule": {"disabled": ["NoSuchAlert"]}}, "NoSuchAlert"),
    ],
)
def test_a_mistake_is_named(values, named):
    crd = "--api-versions=monitoring.coreos.com/v1/PrometheusRule"
    result = helm("template", CHART, crd, **values)
    assert result.returncode == 1
    assert named in result.stderr


def test_given_certificates_and_hashes_are_used_as_they_are():
    ca = trustme.CA()
    issued = ca.issue_cert("gpus.example")
    pems = {"ca": ca.cert_pem, "cert": issued.cert_chain_pems[0], "key": issued.private_key_pem}
    tls = {name: pem.bytes().decode() for name, pem in pems.items()}
    users = {"ann": bcrypt.hashpw(b"secret", bcrypt.gensalt(4)).decode()}
    verify = {"clientAuthType": "RequireAndVerifyClientCert"}
    values = {"tlsServerConfig": ON | tls | verify, "basicAuth": {"users": users}}
    files = {path.name: text for path, text in Release(**values).mounted_files().items()}
    config = yaml.safe_load(files["web-config.yaml"])
    server = config["tls_server_config"]
    assert (files[server["cert_file"]], files[server["key_file"]]) == (tls["cert"], tls["key"])
    assert (server["client_ca"], config["basic_auth_users"]) == (tls["ca"], users)


def test_the_examples_do_what_they_say():
    operator = example("gpu-operator")
    assert operator.pod["nodeSelector"] == {"nvidia.com/gpu.deploy.dcgm-exporter": "true"}
    assert operator.template["metadata"]["labels"]["app"] == "nvidia-dcgm-exporter"
    assert "its own namespace" in notes(f"--values={CHART}/examples/gpu-operator.yaml")
    assert example("gpu-operator-client").pod["nodeSelector"] == {
        "nvidia.com/gpu.deploy.client": "true"
    }
    nri, dra = example("gpu-operator-nri"), example("gpu-operator-dra")
    assert "runtimeClassName" not in nri.pod | dra.pod
    assert nri.template["metadata"]["annotations"] == {
        f"nvidia.cdi.k8s.io/container.{nri.container['name']}": "management.nvidia.com/gpu=all"
    }
    assert dra.pod["nodeSelector"] == {"nvidia.com/gpu.deploy.dcgm-exporter-dra": "true"}
    [claim], template = dra.pod["resourceClaims"], dra.one("ResourceClaimTemplate")
    assert claim["resourceClaimTemplateName"] == template["metadata"]["name"]
    assert dra.container["resources"]["claims"] == [{"name": claim["name"]}]
    assert template["spec"]["spec"]["devices"]["requests"][0]["exactly"]["adminAccess"] is True
    capabilities = example("bottlerocket").container["securityContext"]["capabilities"]
    assert capabilities == {"add": ["SYS_ADMIN"], "drop": ["ALL"]}
    assert "priorityClassName" not in example("gke").pod
    assert example("k3s").pod["runtimeClassName"] == "nvidia"
    usage = example("per-pod-usage")
    assert usage.pod["hostPID"] is True
    names = {"name": "container-names", "mountPath": "/var/log/containers", "readOnly": True}
    assert names in usage.container["volumeMounts"], "or no process could be told to be a pod's"
    mig = example("mig")
    mounts = [mount["mountPath"] for mount in mig.container["volumeMounts"]]
    assert str(Path(mig.env["NVML_EXPORTER_RELEASE_FILE"]).parent) in mounts
    assert mig.container["securityContext"]["privileged"] is True
    assert Release(kubeletRoot="/var/lib/k0s/kubelet/").host_paths() == {
        "/var/lib/k0s/kubelet/pod-resources",
        STATE_ON_NODE.replace("/kubelet/", "/k0s/kubelet/"),
    }


@pytest.mark.parametrize(
    ("values", "kind", "prepared"),
    [
        ({}, "hostPath", False),
        ({"state": None}, "hostPath", False),  # as with --reuse-values from an older chart
        ({"state": {"volume": "emptyDir"}}, "emptyDir", False),
        (NO_KUBELET, "emptyDir", False),
        (NO_KUBELET | {"state": {"volume": "hostPath"}}, "hostPath", True),
        (NO_KUBELET | {"releaseFile": ON}, "hostPath", True),
        (NO_KUBELET | {"kernelLog": ON}, "hostPath", False),
        ({"podSecurityContext": {"runAsUser": 1000}}, "hostPath", True),
        ({"podSecurityContext": {"runAsUser": 1000, "runAsNonRoot": True}}, "emptyDir", False),
        ({"securityContext": {"runAsUser": 1000, "runAsNonRoot": True}}, "emptyDir", False),
    ],
)
def test_the_state_is_on_the_node_only_where_the_pod_may_have_that(values, kind, prepared):
    release = Release(**values)
    volume, mount = release.volume_at(release.env[STATE_DIR])
    assert kind in volume
    assert not mount.get("readOnly")
    assert ("initContainers" in release.pod) is prepared
    assert ("state.volume=hostPath" in notes(**values)) is (kind == "emptyDir")


def test_releases_and_simulated_gpus_do_not_share_a_state():
    releases = [
        Release(),
        Release("--namespace=other"),
        Release(fullnameOverride="other"),
        Release(arguments=["--simulate"]),
        Release(state={"directory": "/data"}),
    ]
    volumes = [release.volume_at(release.env[STATE_DIR])[0] for release in releases]
    assert len({volume["hostPath"]["path"] for volume in volumes}) == len(releases)


@pytest.mark.parametrize(
    ("mount", "used"),
    [
        ({"mountPath": "/var/lib/nvml-exporter"}, True),
        ({"mountPath": "/var/lib/nvml-exporter/", "readOnly": True}, False),
        ({"mountPath": "/var/lib/nvml-exporter", "name": "settings"}, False),
        ({"mountPath": "/var/lib", "readOnly": True}, False),
    ],
)
def test_a_mount_at_the_states_path_is_used_or_left_alone(mount, used):
    release = Release(
        extraHostVolumes=[{"name": "state", "hostPath": "/mine"}],
        extraConfigMapVolumes=[{"name": "settings", "configMap": {"name": "mine"}}],
        extraVolumeMounts=[{"name": "state"} | mount],
    )
    volume, _ = release.volume_at(release.env[STATE_DIR])
    assert volume["hostPath"]["path"] == ("/mine" if used else STATE_ON_NODE)
    assert Path(release.env[STATE_DIR]).is_relative_to(mount["mountPath"]) is used


def test_the_state_can_be_turned_off():
    release = Release(state={"enabled": False}, **NO_KUBELET)
    assert release.env[STATE_DIR] == "off"
    assert "volumes" not in release.pod


def test_only_the_kernels_device_costs_privilege():
    device = Release(kernelLog=ON, **NO_KUBELET)
    assert device.container["securityContext"].items() >= {("privileged", True), ("runAsUser", 0)}
    assert "privileged" in notes(kernelLog=ON)
    file = Release(kernelLog=ON | {"path": "/var/log/kern.log"})
    assert file.container["securityContext"] == Release().container["securityContext"]
    volume, mount = file.volume_at(file.env["NVML_EXPORTER_KMSG"].removesuffix("/kern.log"))
    assert (volume["hostPath"], mount["readOnly"]) == ({"path": "/var/log"}, True)


def test_a_new_policy_replaces_the_pods():
    texts = [f"version: 1\nwaits: {{fabric: {minutes}m}}\n" for minutes in (10, 20)]
    before, after = (Release(policy=text) for text in texts)
    assert before.template != after.template
    assert after.mounted_files() == {Path(after.env["NVML_EXPORTER_POLICY_FILE"]): texts[1]}


def test_the_demo_needs_nothing_of_the_node(start, tmp_path):
    demo = example("demo")
    assert not demo.host_paths()
    assert demo.container["securityContext"]["runAsNonRoot"] is True
    env = demo.env | {STATE_DIR: tmp_path / "state"}
    exporter = start(*demo.container["args"], "-a", "127.0.0.1:0", env=env)
    page = exporter.until(lambda page: "nvml_workload_info" in page and len(page.states) == 8)
    assert "missing" not in page.states


def test_a_dcgm_exporter_values_file_keeps_its_meaning(migrated):
    same = ["affinity", "hostNetwork", "hostPID", "imagePullSecrets", "initContainers"]
    same += ["nodeSelector", "priorityClassName", "runtimeClassName", "tolerations"]
    assert {key: migrated.pod[key] for key in same} == {key: THEIRS[key] for key in same}
    assert migrated.one("Service")["metadata"]["name"] == "dcgm-exporter"
    assert {each["metadata"].get("namespace", "gpu") for each in migrated.objects} == {"gpu"}
    assert migrated.one("Service")["spec"]["ports"][0]["port"] == 80
    assert migrated.container["ports"] == [{"name": "metrics", "containerPort": 9500}]
    assert migrated.container["livenessProbe"]["initialDelaySeconds"] == 45
    assert migrated.env["DCGM_EXPORTER_KUBERNETES_POD_LABEL_ALLOWLIST_REGEX"] == "^app,team$"
    state = "/var/lib/kubelet/nvml-exporter/gpu_dcgm-exporter/state"
    paths = {"/opt/bin", "/var/log/containers", THEIRS["kubeletPath"], state}
    assert migrated.host_paths() == paths

    [endpoint] = migrated.one("ServiceMonitor")["spec"]["endpoints"]
    for key in ("interval", "scrapeTimeout", "honorLabels", "relabelings", "metricRelabelings"):
        assert endpoint[key] == THEIRS["serviceMonitor"][key]
    for kind in ("ServiceMonitor", "PrometheusRule"):
        assert migrated.one(kind)["metadata"]["labels"]["release"] == "prometheus"

    said = notes(**THEIRS)
    for words in ("debugDump has no effect", "limits.cpu", "SYS_ADMIN", "no ServiceMonitor"):
        assert words in said


def test_half_of_dcgm_exporters_counters_volume_is_enough():
    name, path = "exporter-metrics-volume", Path("/etc/dcgm-exporter/default-counters.csv")
    mount = {"name": name, "mountPath": str(path), "subPath": path.name}
    source = {
        "name": "exporter-metrics-config-map",
        "items": [{"key": "metrics", "path": path.name}],
    }
    volume = {"name": name, "configMap": source}
    for half in ({"extraVolumeMounts": [mount]}, {"extraConfigMapVolumes": [volume]}):
        assert Release(**half).mounted_files() == {path: (CHART / path.name).read_text()}


def test_new_counters_replace_the_pods():
    before, after = (Release(customMetrics=f"DCGM_FI_DEV_{n}_CLOCK, gauge") for n in ("SM", "MEM"))
    assert before.template != after.template


def test_the_exporter_admits_the_monitor(migrated, start, node, kubelet, api, tmp_path):
    kubelet.pods = [pod("train", "nvidia0")]
    kubelet.start()
    arguments, env = migrated.unpack(tmp_path)
    arguments[arguments.index("-r") + 1] = f"unix://{tmp_path}/absent"  # The Service is not ours.
    env |= api.environment | {"DCGM_POD_RESOURCES_KUBELET_SOCKET": kubelet.path}
    exporter = start(*arguments, "-a", "127.0.0.1:0", "--simulate", node, env=env)

    [endpoint] = migrated.one("ServiceMonitor")["spec"]["endpoints"]
    tls = endpoint["tlsConfig"]
    trust = ssl.create_default_context(cadata=migrated.secret(tls["ca"]["secret"]))
    login = ":".join(migrated.secret(endpoint["basicAuth"][k]) for k in ("username", "password"))
    signed_in = {"Authorization": "Basic " + base64.b64encode(login.encode()).decode()}

    def get(headers):
        client = http.client.HTTPConnection(exporter.url.removeprefix(f"{endpoint['scheme']}://"))
        client.connect()
        client.sock = trust.wrap_socket(client.sock, server_hostname=tls["serverName"])
        with client.sock:
            client.request("GET", endpoint["path"], headers=headers)
            response = client.getresponse()
            return response.status, response.read().decode()

    with pytest.raises((ssl.SSLError, ConnectionError)):
        get(signed_in)
    identity = tmp_path / "client.pem"
    identity.write_text(migrated.secret(tls["cert"]["secret"]) + migrated.secret(tls["keySecret"]))
    trust.load_cert_chain(identity)
    assert get({})[0] == 401

    def labelled():
        page = Scrape(get(signed_in)[1])
        return page.select("DCGM_FI_DEV_GPU_TEMP", pod="train") and page

    page = wait_for(labelled, lambda: exporter.log)
    served = {name for name in page.types if name.startswith("DCGM_")}
    assert served == {"DCGM_FI_DEV_GPU_TEMP", "DCGM_FI_DEV_POWER_USAGE"}


def test_an_api_server_takes_it_and_upgrades_keep_the_secrets(tmp_path):
    with running_cluster(tmp_path, {}) as cluster:
        everything = {"networkPolicy": ON, "arguments": ["-m", "default:counters"]}
        everything |= {"kernelLog": ON, "policy": "version: 1"}
        releases = [Release(crds=(), **everything)]
        releases += [Release(f"--values={path}", crds=()) for path in (*EXAMPLES, THEIR_4_9_FILE)]
        sidecar = {"hostEngine": {"sidecar": ON}}
        releases += [Release(f"--values={path}", crds=(), **sidecar) for path in RUNTIMES]
        releases += [Release(crds=(), hostEngine={"address": "unix:///run/dcgm/engine.sock"})]
        releases += [Release(crds=(), networkPolicy=ON | {"allowedPeers": []})]
        cluster.kubectl("label", "namespace", "default", "resource.kubernetes.io/admin-access=true")
        objects = [each for release in releases for each in release.objects]
        strictly = ["create", "--dry-run=server", "--validate=strict", "--filename=-"]
        cluster.kubectl(*strictly, stdin="\n".join(map(json.dumps, objects)))

        def secrets_after_upgrade(*arguments):
            upgrade = ["helm", "upgrade", "--install", "gpus", CHART, f"--values={THEIR_FILE}"]
            cluster.machine.run(*upgrade, *arguments)
            names = ("dcgm-exporter-tls", "dcgm-exporter-web")
            return [cluster.get("secret", name, "gpu")["data"] for name in names]

        cluster.apply(manifest("Namespace", "gpu"))
        certificates, web = secrets_after_upgrade()
        assert secrets_after_upgrade("--set=hostPID=false") == [certificates, web]
        kept, changed = secrets_after_upgrade("--set=basicAuth.users.prometheus=another")
        assert kept == certificates
        users = yaml.safe_load(base64.b64decode(changed["web-config.yaml"]))["basic_auth_users"]
        assert bcrypt.checkpw(b"another", users["prometheus"].encode())
