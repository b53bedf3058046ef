"""The Dockerfile, built by buildah on a base made of Debian's packages."""

import os
import resource
import shlex
import subprocess

from tests.harness import ROOT, Exporter, fetch, wait_for

INSTALLED = ROOT / "build/builder"
REPOSITORY, TAG = "localhost/nvml-exporter", "test"
IMAGE = f"{REPOSITORY}:{TAG}"
_TRUSTED = "/etc/ssl/certs/ca-certificates.crt"

# Its store is in memory, in a mount namespace that ends with it.
_BUILD = """
for d in /run /var/lib /var/cache; do mount -t tmpfs tmpfs $d; done
base=$(buildah from {policy} scratch)
buildah add --quiet $base {base} /
buildah commit {policy} --quiet $base localhost/base
buildah build {policy} {options} --pull=never --build-arg BASE=localhost/base --tag {image} .
buildah push {policy} --quiet {image} docker-archive:{archive}:{image}
"""


def build_image(archive):
    assert (INSTALLED / "installed").exists(), "run tests/e2e/install-builder build/builder"
    # pip trusts what this machine trusts, and no limit is raised, which would need a capability.
    options = ["--build-arg=COMPAT=both", f"--volume={_TRUSTED}:{_TRUSTED}:ro"]
    for name, limit in {"nofile": resource.RLIMIT_NOFILE, "nproc": resource.RLIMIT_NPROC}.items():
        _, hard = resource.getrlimit(limit)
        options.append(f"--ulimit={name}={hard}:{hard}")
    script = _BUILD.format(
        archive=shlex.quote(str(archive)),
        base=shlex.quote(f"{INSTALLED}/base.tar"),
        image=IMAGE,
        options=shlex.join(options),
        policy=shlex.quote(f"--signature-policy={INSTALLED}/conda/etc/containers/policy.json"),
    )
    helpers = archive.with_name("containers.conf")
    helpers.write_text(f'[engine]\nhelper_binaries_dir = ["{INSTALLED}/debian/usr/lib/podman"]\n')
    env = os.environ | {
        "BUILDAH_ISOLATION": "chroot",
        "CONTAINERS_CONF": str(helpers),
        "PATH": f"{os.environ['PATH']}:{INSTALLED}/conda/bin",
        "STORAGE_DRIVER": "overlay",
    }
    subprocess.run(["unshare", "--mount", "bash", "-ec", script], cwd=ROOT, env=env, check=True)
    return archive


class Contained(Exporter):
    """An exporter that a container runtime started. `read_log` asks that runtime."""

    def __init__(self, host, read_log):
        self.url, self._read_log, self._last = f"http://{host}:9400", read_log, None
        wait_for(self._answers, read_log)

    @property
    def log(self):
        return self._read_log()

    def _answers(self):
        try:
            return fetch(f"{self.url}/health").status == 200
        except OSError:
            return False
