"""The cluster's files and command lines. Its state is under its own /var/lib and ends with it."""

import json
import secrets

import tomli_w
import trustme

from tests.e2e.cluster.image import BUSYBOX
from tests.harness import ROOT

INSTALLED = ROOT / "build/cluster"
PROGRAMS = [INSTALLED / "conda/bin", INSTALLED / "debian/usr/bin", INSTALLED / "debian/bin"]
NODE, NODE_IP = "node1", "10.99.0.1"
API_IP = "10.96.0.1"  # what pods are told; with no kube-proxy, the API server really listens there

# The kubelet writes these for the whole machine, and exits if it cannot. It gets files instead.
KUBELET_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}

_CNI = {
    "cniVersion": "1.0.0",
    "name": "lab",
    "plugins": [
        {
            "type": "bridge",
            "bridge": "lab0",
            "ipam": {
                "type": "host-local",
                "subnet": "10.99.0.0/24",
                "routes": [{"dst": f"{API_IP}/32", "gw": NODE_IP}],
            },
        }
    ],
}

_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupDriver": "cgroupfs",
    "evictionHard": {"memory.available": "100Mi"},
    "failCgroupV1": False,
    "failSwapOn": False,
    "imageGCHighThresholdPercent": 100,
    "makeIPTablesUtilChains": False,
    "nodeStatusUpdateFrequency": "1s",  # or new devices wait 10 s to be announced
    "oomScoreAdj": 0,
    "resolvConf": "",
    "volumePluginDir": "/var/lib/flex",
}


def _containerd(directory):
    cri = {
        "cni": {"bin_dir": str(INSTALLED / "debian/usr/lib/cni"), "conf_dir": f"{directory}/cni"},
        "disable_apparmor": True,  # a profile would be loaded for the whole machine
        "restrict_oom_score_adj": True,
        "sandbox_image": BUSYBOX,
    }
    opt = {"path": "/var/lib/containerd-opt"}
    plugins = {"io.containerd.grpc.v1.cri": cri, "io.containerd.internal.v1.opt": opt}
    return {"version": 2, "plugins": plugins}


def _kubeconfig(directory, token):
    server = {"server": f"https://{API_IP}", "certificate-authority": f"{directory}/ca.crt"}
    return {
        "clusters": [{"name": "lab", "cluster": server}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "admin"}}],
        "current-context": "lab",
    }


def files(directory):
    authority, token = trustme.CA(), secrets.token_hex()
    certificate = authority.issue_cert(API_IP, NODE_IP)
    return {
        "ca.crt": authority.cert_pem.bytes().decode(),
        "tls.pem": certificate.private_key_and_cert_chain_pem.bytes().decode(),
        "accounts.key": trustme.CA().private_key_pem.bytes().decode(),
        "tokens.csv": f"{token},admin,1,system:masters\n",
        "kubeconfig": json.dumps(_kubeconfig(directory, token)),
        "kubelet.json": json.dumps(_KUBELET),
        "containerd.toml": tomli_w.dumps(_containerd(directory)),
        "cni/lab.conflist": json.dumps(_CNI),
    }


def servers(directory):
    """Each program's arguments."""
    client = f"--kubeconfig={directory}/kubeconfig"
    controller = [client, "--leader-elect=false", "--secure-port=0"]
    return {
        "containerd": [f"--config={directory}/containerd.toml"],
        "etcd": ["--data-dir=/var/lib/etcd"],
        "kube-apiserver": [
            "--etcd-servers=http://127.0.0.1:2379",
            f"--advertise-address={NODE_IP}",
            "--secure-port=443",
            f"--tls-cert-file={directory}/tls.pem",
            f"--tls-private-key-file={directory}/tls.pem",
            f"--token-auth-file={directory}/tokens.csv",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            f"--service-account-key-file={directory}/accounts.key",
            f"--service-account-signing-key-file={directory}/accounts.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--kubelet-preferred-address-types=InternalIP",
        ],
        "kube-controller-manager": [
            *controller,
            f"--root-ca-file={directory}/ca.crt",
            f"--service-account-private-key-file={directory}/accounts.key",
            "--flex-volume-plugin-dir=/var/lib/flex",
        ],
        "kube-scheduler": controller,
        "kubelet": [client, f"--config={directory}/kubelet.json", f"--node-ip={NODE_IP}"],
    }
