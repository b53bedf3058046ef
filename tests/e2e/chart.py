"""What the real helm makes of the chart, without a cluster."""

import base64
import json
import os
import subprocess
from pathlib import Path

import yaml

from tests.e2e.cluster.settings import INSTALLED
from tests.harness import PATIENCE, ROOT

CHART = ROOT / "helm/nvml-exporter"
THEIR_4_9_FILE = Path(__file__).with_name("dcgm-exporter-4.9-values.yaml")
MONITORING = ("ServiceMonitor", "PodMonitor", "PrometheusRule")


def helm(*arguments, **values):
    argv = [INSTALLED / "conda/bin/helm", *arguments, "--values=-"]
    env = os.environ | {"KUBECONFIG": os.devnull}
    return subprocess.run(
        argv, input=json.dumps(values), env=env, capture_output=True, text=True, timeout=PATIENCE
    )


def notes(*arguments, **values):
    result = helm("install", "gpus", CHART, "--dry-run=client", *arguments, **values)
    assert result.returncode == 0, result.stderr
    return result.stdout.partition("\nNOTES:\n")[2]


class Release:
    def __init__(self, *arguments, crds=MONITORING, **values):
        apis = [f"--api-versions=monitoring.coreos.com/v1/{kind}" for kind in crds]
        result = helm("template", "gpus", CHART, *apis, *arguments, **values)
        assert (result.returncode, result.stderr) == (0, "")
        self.objects = [each for each in yaml.load_all(result.stdout, yaml.CSafeLoader) if each]
        self.kinds = {each["kind"] for each in self.objects}
        self.template = self.one("DaemonSet")["spec"]["template"]
        self.pod = self.template["spec"]
        self.container, *self.sidecars = self.pod["containers"]
        self.env = {each["name"]: each.get("value") for each in self.container["env"]}
        assert len(self.env) == len(self.container["env"])

    def all(self, kind):
        return [each for each in self.objects if each["kind"] == kind]

    def one(self, kind):
        [found] = self.all(kind)
        return found

    def data(self, kind, name):
        [data] = [each["data"] for each in self.all(kind) if each["metadata"]["name"] == name]
        if kind == "Secret":
            return {key: base64.b64decode(text).decode() for key, text in data.items()}
        return data

    def secret(self, reference):
        return self.data("Secret", reference["name"])[reference["key"]]

    def volume_at(self, path):
        """The volume that the container has at this path, and its mount."""
        [mount] = [each for each in self.container["volumeMounts"] if each["mountPath"] == path]
        [volume] = [each for each in self.pod["volumes"] if each["name"] == mount["name"]]
        return volume, mount

    def host_paths(self):
        return {v["hostPath"]["path"] for v in self.pod.get("volumes", ()) if "hostPath" in v}

    def mounted_files(self):
        """The text of each file that ConfigMaps and Secrets give the container, by path."""
        volumes = {volume["name"]: volume for volume in self.pod["volumes"]}
        files = {}
        for mount in self.container["volumeMounts"]:
            volume, inside = volumes[mount["name"]], {}
            if "configMap" in volume:
                inside = self.data("ConfigMap", volume["configMap"]["name"])
                if items := volume["configMap"].get("items"):
                    inside = {item["path"]: inside[item["key"]] for item in items}
            for source in volume.get("projected", {}).get("sources", ()):
                secret = source["secret"]
                inside |= {item["path"]: self.secret(secret | item) for item in secret["items"]}
            if "subPath" in mount:
                inside = {"": inside[mount["subPath"]]}
            files |= {Path(mount["mountPath"], name): text for name, text in inside.items()}
        return files

    def unpack(self, root):
        """Write the mounted files under `root`, and return the arguments and variables for it."""

        def moved(word):
            return f"{root}{word}" if word.startswith(("/etc/", "/var/lib/")) else word

        for path, text in self.mounted_files().items():
            file = root / path.relative_to("/")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        env = {name: moved(value) for name, value in self.env.items() if value}
        return [moved(word) for word in self.container.get("args", ())], env
