"""Build and steer the C library of libnvidia-ml.c."""

import importlib.metadata
import subprocess
from pathlib import Path

from tests.harness import replace_file

SOURCE = Path(__file__).with_name("libnvidia-ml.c")


class CLibrary:
    def __init__(self, directory):
        self.directory = directory
        self.path = directory / "libnvidia-ml.so.1"
        self.sysfs = directory / "sys"
        directory.mkdir()

    def build(self, *defines):
        files = importlib.metadata.files("nvidia-nvml-dev")
        header = next(file for file in files if file.name == "nvml.h").locate()
        draft = self.directory / "draft.so"
        flags = ["-shared", "-fPIC", "-pthread", "-Wall", "-Werror", "-isystem", header.parent]
        subprocess.run(["gcc", *flags, *defines, "-o", draft, SOURCE], check=True)
        draft.replace(self.path)
        return self

    def env(self, gpus=2):
        """For an exporter that is to load it, and to see our PCI bus rather than the host's."""
        return {
            "FAKE_NVML_DIR": self.directory,
            "FAKE_NVML_GPUS": gpus,
            "NVML_EXPORTER_LIBRARY": self.path,
            "NVML_EXPORTER_SYSFS": self.sysfs,
        }

    def add_pci_device(self, address, vendor="0x10de", kind="0x030200", driver="nvidia"):
        device = self.sysfs / "bus/pci/devices" / address
        device.mkdir(parents=True)
        (device / "vendor").write_text(f"{vendor}\n")
        (device / "class").write_text(f"{kind}\n")
        if driver:
            (device / "driver").symlink_to(f"../../../bus/pci/drivers/{driver}")
        return device

    def set(self, name, content=""):
        replace_file(self.directory / name, str(content))

    def clear(self, name):
        (self.directory / name).unlink()

    def calls(self):
        """Each as (pid, who, function), since `set("calls")`."""
        lines = (self.directory / "calls").read_text().splitlines(keepends=True)
        return [tuple(line.split()) for line in lines if line.endswith("\n")]
