"""The file of --config-file, in either version of dcgm-exporter's format."""

from functools import partial
from pathlib import Path

from exporter.config import yaml_v1, yaml_v2
from exporter.config.yaml_keys import YamlConfig
from exporter.util import strict_yaml


def load(path: Path) -> YamlConfig:
    return strict_yaml.load(path, f"config file {str(path)!r}", partial(_parse, path.parent))


def _parse(directory: Path, data: bytes) -> YamlConfig:
    root, version = strict_yaml.parse_versioned(data, _version)
    return yaml_v1.read(root) if version == "1" else yaml_v2.read(root, directory)


def _version(text: str) -> str:
    if text not in ("1", "2"):
        raise ValueError(f"{text[:40]!r} is not supported; write version 1 or 2")
    return text
