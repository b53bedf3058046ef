"""A real one-node Kubernetes in namespaces of its own. Only its devices are made up."""

import contextlib
import json
import os
import sys

from tests.e2e.cluster import device_plugin, settings
from tests.e2e.cluster.image import BUSYBOX, busybox_archive
from tests.e2e.cluster.settings import API_IP, INSTALLED, NODE, NODE_IP
from tests.e2e.namespaces import Namespaces
from tests.harness import wait_for


@contextlib.contextmanager
def running_cluster(directory, devices):
    """`devices` has the ids that the node offers, by resource. The logs go to `directory`."""
    assert (INSTALLED / "installed").exists(), "run tests/e2e/install-cluster build/cluster"
    env = {
        "PATH": os.pathsep.join([*map(str, settings.PROGRAMS), os.environ["PATH"]]),
        "HOME": directory,
        "KUBECONFIG": directory / "kubeconfig",
        "NO_PROXY": "*",
        "no_proxy": "*",
    }
    with Namespaces(NODE, env) as machine:
        cluster = Cluster(machine, directory)
        cluster.boot(devices)
        yield cluster


def manifest(kind, name, namespace=None, *, api="v1", labels=None, **content):
    metadata = {"name": name, "namespace": namespace, "labels": labels}
    return {"apiVersion": api, "kind": kind, "metadata": metadata, **content}


def pod(name, namespace, resources, labels=None):
    """One container, `main`, which sleeps."""
    container = {"name": "main", "image": BUSYBOX, "resources": {"limits": resources}}
    spec = {
        "automountServiceAccountToken": False,
        "containers": [container | {"imagePullPolicy": "Never"}],
        "terminationGracePeriodSeconds": 1,
    }
    return manifest("Pod", name, namespace, labels=labels, spec=spec)


class Cluster:
    """`machine.run` finds kubectl, helm and ctr, and they act as the cluster's administrator."""

    def __init__(self, machine, directory):
        self.machine = machine
        self._directory = directory
        self._servers = {}

    def boot(self, devices):
        self._prepare_machine()
        self.start("etcd", "kube-apiserver", "containerd")
        for n, (resource, ids) in enumerate(devices.items()):
            plugin = [sys.executable, "-m", device_plugin.__name__, resource, *ids]
            self.machine.start(*plugin, log=self._directory / f"device-plugin-{n}.log")
        self.until(lambda: self.machine.run("ctr", "plugins", "list", check=False))
        self.import_image(self._directory / "busybox.tar")
        self.until(lambda: self.kubectl("get", "--raw=/readyz", check=False) == "ok")
        self.start("kube-controller-manager", "kube-scheduler", "kubelet")
        self.until(lambda: self._schedulable(devices))
        self.until(lambda: self.get("serviceaccount", "default"))

    def start(self, *names):
        for name in names:
            arguments = settings.servers(self._directory)[name]
            log = self._directory / f"{name}.log"
            self._servers[name] = self.machine.start(name, *arguments, log=log)

    def kill(self, name):
        server = self._servers.pop(name)
        server.kill()
        server.wait()

    def until(self, condition):
        def met():
            for name, server in self._servers.items():
                assert server.poll() is None, f"{name} has ended\n{self._last_words()}"
            return condition()

        return wait_for(met, self._last_words)

    def import_image(self, archive):
        self.machine.run("ctr", "--namespace=k8s.io", "images", "import", archive)

    def kubectl(self, *arguments, **options):
        return self.machine.run("kubectl", *arguments, **options)

    def apply(self, *manifests):
        items = {"apiVersion": "v1", "kind": "List", "items": manifests}
        self.kubectl("apply", "--validate=false", "--filename=-", stdin=json.dumps(items))

    def get(self, kind, name, namespace="default"):
        """None if there is none."""
        found = self.kubectl("get", kind, name, "-n", namespace, "-ojson", "--ignore-not-found")
        return json.loads(found or "null")

    def add_namespace(self, name):
        self.apply(manifest("Namespace", name))
        self.until(lambda: self.get("serviceaccount", "default", name))

    def run_pods(self, *pods):
        """Returns once they run, with each as the API server has it, by name."""

        def running(name, namespace, **_):
            found = self.get("pod", name, namespace)
            return found["status"]["phase"] == "Running" and found

        self.apply(*pods)
        places = [each["metadata"] for each in pods]
        return {at["name"]: self.until(lambda at=at: running(**at)) for at in places}

    def pid(self, running_pod):
        """Of its first container, as the node sees it."""
        container = running_pod["status"]["containerStatuses"][0]["containerID"]
        tasks = self.machine.run("ctr", "--namespace=k8s.io", "tasks", "list").splitlines()
        pids = {task: pid for task, pid, _ in map(str.split, tasks)}
        return int(pids[container.removeprefix("containerd://")])

    def sign_in(self, account, namespace):
        """Put its credentials where a pod has them. Returns the variables that a pod has."""
        secrets = self.machine.path("/run/secrets/kubernetes.io/serviceaccount")
        secrets.mkdir(parents=True, exist_ok=True)
        (secrets / "token").write_text(self.kubectl("create", "token", account, "-n", namespace))
        (secrets / "ca.crt").write_text((self._directory / "ca.crt").read_text())
        (secrets / "namespace").write_text(namespace)
        return {"KUBERNETES_SERVICE_HOST": API_IP, "KUBERNETES_SERVICE_PORT": 443}

    def _prepare_machine(self):
        directory, run = self._directory, self.machine.run
        (directory / "cni").mkdir()
        for name, content in settings.files(directory).items():
            (directory / name).write_text(content)
        (directory / "busybox.tar").write_bytes(busybox_archive(INSTALLED / "debian/bin/busybox"))
        for name, value in settings.KUBELET_SYSCTLS.items():
            stand_in = directory / name.replace("/", ".")
            stand_in.write_text(f"{value}\n")
            run("mount", "--bind", stand_in, f"/proc/sys/{name}")
        run("busybox", "ip", "link", "add", "lab0", "type", "bridge")
        run("busybox", "ip", "address", "add", f"{NODE_IP}/24", "dev", "lab0")
        run("busybox", "ip", "address", "add", f"{API_IP}/32", "dev", "lo")
        run("busybox", "ip", "link", "set", "lab0", "up")

    def _schedulable(self, devices):
        node = self.get("node", NODE)
        counts = {resource: str(len(ids)) for resource, ids in devices.items()}
        offers = node and counts.items() <= node["status"]["allocatable"].items()
        return offers and not node["spec"].get("taints")

    def _last_words(self):
        logs = sorted(self._directory.glob("*.log"))
        return "\n".join(f"{log}: ...{log.read_text(errors='replace')[-1500:]}" for log in logs)
