"""The value of each flag that is in effect, and where it comes from.

A flag beats its variable, which beats the YAML file, which beats the default of `--compat`.
"""

import contextlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from exporter.cli.flags import FlagOption, ServeFlags
from exporter.cli.types import ignored_config_files, remarks
from exporter.fields.compat import Compat
from exporter.util.errors import ConfigError

if TYPE_CHECKING:
    from exporter.config.yaml_keys import YamlConfig

# The flag that each source of labels in the file's `enrichment` stands for.
ENRICHMENT_FLAGS = {
    "kubernetes": "kubernetes",
    "container": "container_labels",
    "dra": "kubernetes_enable_dra",
    "hpc_jobs": "hpc_job_mapping_dir",
}
_DEFAULTS_OF_4_9 = {"hostname_label": "hostname", "max_concurrent_scrapes": 16}
_DOCKER_SOCKET = "/var/run/docker.sock"
_JOB_DIRECTORY = Path("/var/lib/dcgm-exporter/job-mapping")


@dataclass
class Layers:
    """Owns the values in effect, and the source of each that is not the plain default."""

    flags: ServeFlags
    given: dict[str, str]  # from a flag's attribute to the flag or the variable that set it
    warnings: list[str]
    config: "YamlConfig | None" = None
    from_file: dict[str, str] = field(default_factory=dict)  # to the key that set it
    implied: dict[str, str] = field(default_factory=dict)  # to the reason for it
    enrichment: dict[str, str] = field(default_factory=dict)  # the modes that no flag overrules

    def source(self, name: str) -> str:
        key = f"file {self.from_file[name]}" if name in self.from_file else None
        return self.given.get(name) or self.implied.get(name) or key or "default"

    def supply(self, name: str, value: Any, key: str) -> None:
        if name not in self.given:
            self.flags, self.from_file[name] = replace(self.flags, **{name: value}), key

    def imply(self, name: str, value: Any, reason: str) -> None:
        self.flags, self.implied[name] = replace(self.flags, **{name: value}), reason


def merge(context: click.Context) -> Layers:
    """`context` is that of a command which has the exporter's own flags."""
    options = [option for option in context.command.params if isinstance(option, FlagOption)]
    flags = ServeFlags(**{option.name: context.params[option.name] for option in options})
    given = {option.name: source for option in options if (source := option.set_by(context))}
    layers = Layers(flags, given, list(dict.fromkeys(remarks(context))))
    for path in ignored_config_files(context):
        _refuse_to_ignore_security(path)
    if flags.config_file:
        _add_file(layers, _load(flags.config_file))
    if layers.flags.compat == Compat.V4_9:
        for name in _DEFAULTS_OF_4_9.keys() - given.keys() - layers.from_file.keys():
            layers.imply(name, _DEFAULTS_OF_4_9[name], "default of --compat 4.9")
    if layers.flags.container_labels and not layers.flags.container_runtime_socket:
        layers.imply("container_runtime_socket", _DOCKER_SOCKET, "default of --container-labels")
    return layers


def _load(path: Path) -> "YamlConfig":
    from exporter.config import yaml_file  # yaml costs memory that others need not pay

    return yaml_file.load(path)


def _refuse_to_ignore_security(path: Path) -> None:
    if _names_web_config(path):
        raise ConfigError(
            f"the web_config_file of {str(path)!r} would be ignored, because --config-file "
            "follows a word that is not a flag (a switch takes a value only after '=')"
        )


def _names_web_config(path: Path) -> bool:
    """A file with a mistake is judged by its text. dcgm-exporter starts without looking at it."""
    from exporter.util import strict_yaml

    with contextlib.suppress(ConfigError):
        return "web_config_file" in _load(path).flags
    with contextlib.suppress(ConfigError):
        return strict_yaml.load(path, "", lambda data: b"web_config_file" in data)
    return False


def _add_file(layers: Layers, config: "YamlConfig") -> None:
    layers.config = config
    layers.warnings += config.warnings
    for name, (value, key) in config.flags.items():
        layers.supply(name, value, key)
        if name == "web_config_file" and value != layers.flags.web_config_file:
            winner = layers.given[name]
            layers.warnings.append(f"The TLS and passwords of {key} are not used: {winner} wins")
    if config.version == 2 and "compat" not in layers.given:
        layers.imply("compat", Compat.V4_9.value, "file version")
    for source, mode in config.enrichment.items():
        if (name := ENRICHMENT_FLAGS[source]) not in layers.given:
            layers.enrichment[source], value = mode, mode != "false"
            key = f"metrics[0].enrichment.{source}: {mode}"
            if source != "hpc_jobs":
                layers.supply(name, value, key)
            elif not (value and layers.flags.hpc_job_mapping_dir):
                layers.supply(name, _JOB_DIRECTORY if value else None, key)
    _choose_pods_or_containers(layers)


def _choose_pods_or_containers(layers: Layers) -> None:
    """Both name a `container`, so only one can be on. A source that is `auto` gives way."""
    modes, kubelet = layers.enrichment, layers.flags.pod_resources_kubelet_socket
    if modes.get("kubernetes") == "auto" and layers.flags.container_labels:
        if modes.get("container") == "true":
            layers.imply("kubernetes", False, "auto, and container is true")
        elif modes.get("dra") != "true" and _has_no_kubelet(Path(kubelet)):
            layers.imply("kubernetes", False, "auto, and there is no kubelet")
            layers.warnings.append(
                f"There is no kubelet at {kubelet}, so containers are named and pods are not"
            )
    if layers.flags.kubernetes:
        if modes.get("container") == "auto":
            layers.imply("container_labels", False, "auto, and Kubernetes is on")
        elif modes.get("container") == "true":
            layers.warnings.append("'container: true' has no effect with --kubernetes")
    elif modes.get("dra") == "auto":
        layers.imply("kubernetes_enable_dra", False, "auto, and Kubernetes is off")
    elif modes.get("dra") == "true":
        raise ConfigError("'dra: true' in the config file needs Kubernetes, which is off")


def _has_no_kubelet(socket: Path) -> bool:
    """Its directory outlasts a restart. One that we may not look at may well be there."""
    try:
        socket.parent.stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False
