"""A container image of busybox alone, so that no registry or builder is needed."""

import hashlib
import io
import json
import platform
import tarfile

BUSYBOX = "localhost/busybox:1"


def _tar(files):
    with io.BytesIO() as buffer:
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            for name, content in files.items():
                entry = tarfile.TarInfo(name)
                entry.size, entry.mode = len(content), 0o755
                archive.addfile(entry, io.BytesIO(content))
        return buffer.getvalue()


def busybox_archive(program):
    """As `docker save` would write it. It sleeps, so it also serves as the pause image."""
    layer = _tar({"busybox": program.read_bytes()})
    config = {
        "os": "linux",
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "config": {"Cmd": ["/busybox", "sleep", "2147483647"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [BUSYBOX], "Layers": ["layer.tar"]}]
    documents = {"manifest.json": manifest, "config.json": config}
    return _tar({"layer.tar": layer} | {k: json.dumps(v).encode() for k, v in documents.items()})
