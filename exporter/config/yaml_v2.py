"""Version 2 of the YAML file: its keys, and the rules between them."""

import fnmatch
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import yaml

from exporter.config import yaml_entities, yaml_keys
from exporter.config.yaml_keys import (
    COUNT_TEXT,
    DURATION_TEXT,
    LIMIT,
    SWITCH,
    Kind,
    Supplied,
    YamlConfig,
    lookup,
)
from exporter.fields.plan import Plan
from exporter.util import durations, patterns, strict_yaml
from exporter.util.strict_yaml import ANY_KEY, Section, YamlError, one_of

# The file has at most one entry of metrics and one output, so a path can go through them.
ENTRY, OUTPUT = "metrics[0]", "outputs.*"
COLUMNS = ("name", "prometheus_type", "help")
OUTPUT_KIND = {"type": "prometheus", "schema": "dcgm/v1"}
LABEL_SOURCES = ("kubernetes", "container", "dra", "hpc_jobs")
WINDOWS = {
    "DCGM_EXP_XID_ERRORS_COUNT": "xid_count_window_size",
    "DCGM_EXP_CLOCK_EVENTS_COUNT": "clock_events_count_window_size",
}


def _text(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return yaml_keys.text(text.strip())


def _duration(text: str) -> float:
    if not (seconds := durations.seconds(text.strip())):
        raise ValueError("must be above 0")
    return seconds


def _whole_milliseconds(text: str) -> float:
    nanoseconds = round(_duration(text) * 1e9)
    milliseconds = round(nanoseconds / 10**6)
    if abs(nanoseconds - milliseconds * 10**6) > nanoseconds / 10**12 or not milliseconds:
        raise ValueError("must be a whole number of milliseconds")
    return milliseconds / 1000


def _pattern(text: str) -> str:
    if not text:
        raise ValueError("must not be empty; '.*' matches everything")
    try:
        return patterns.compiled(yaml_keys.text(text)).pattern
    except ValueError as error:
        raise ValueError(f"must be a regular expression: {error}") from error


def _matcher(text: str) -> Callable[[str], object]:
    """Read a field's name, a wildcard, or a /regular expression/ for the whole name."""
    item = _text(text)
    if item.startswith("@"):
        raise ValueError("must not start with @")
    if len(item) > 2 and item[0] == item[-1] == "/":
        return patterns.compiled(_pattern(item[1:-1])).fullmatch
    return lambda name: fnmatch.fnmatchcase(name, item.replace("[^", "[!"))


def _override_name(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+", name := text.strip(), re.ASCII):
        raise ValueError("may have only letters, digits, '_', '-' and '.'")
    return name


def _words(meanings: dict[str, Any]) -> Kind:
    words = {meaning: word for word, meaning in meanings.items()}
    return Kind(one_of(*meanings), meanings.__getitem__, words.get)


_TEXT = Kind(_text)
_PATH = Kind(_text, Path, lambda path: str(path.absolute()))
_DURATION = Kind(_duration, to_yaml=durations.text)
_HOURS = Kind(durations.seconds, lambda seconds: f"{seconds / 3600:g}", "{}h".format)
_DCGM_LEVELS = {level: level.upper() for level in ("none", "fatal", "error", "info", "debug")}
_DCGM_LEVELS |= {"warning": "WARN", "verbose": "VERB"}

# fmt: off
KEYS = {
    f"{ENTRY}.file": ("collectors", _PATH),
    f"{ENTRY}.every": ("collect_interval", Kind(_whole_milliseconds, to_yaml=durations.text)),
    f"{ENTRY}.entities.gpu": ("devices", yaml_entities.GPUS),
    f"{ENTRY}.entities.switch": ("switch_devices", yaml_entities.SWITCHES),
    f"{ENTRY}.entities.cpu": ("cpu_devices", yaml_entities.CPUS),
    f"{OUTPUT}.listen": ("address", _TEXT),
    "sources.dcgm.hostengine": ("remote_hostengine_info", _TEXT),
    "sources.dcgm.watch.max_keep_age": ("watch_max_keep_age", DURATION_TEXT),
    "sources.dcgm.watch.max_keep_samples": ("watch_max_keep_samples", COUNT_TEXT),
    "sources.dcgm.detect_bind_unbind.enabled": ("enable_gpu_bind_unbind_watch", SWITCH),
    "sources.dcgm.detect_bind_unbind.every": ("gpu_bind_unbind_poll_interval", DURATION_TEXT),
    "sources.dcgm.cleanup_timeout": ("dcgm_cleanup_timeout", DURATION_TEXT),
    "sources.dcgm.embedded_log.level": ("dcgm_log_level", _words(_DCGM_LEVELS)),
    "sources.kubernetes.pod_resources_socket": ("pod_resources_kubelet_socket", _TEXT),
    "sources.kubernetes.gpu_id_type":
        ("kubernetes_gpu_id_type", Kind(one_of("uid", "device-name"))),
    "sources.kubernetes.additional_resource_names":
        ("nvidia_resource_names", Kind([_text], tuple, list)),
    "sources.kubernetes.virtual_gpus": ("kubernetes_virtual_gpus", SWITCH),
    "sources.kubernetes.pod_uid": ("kubernetes_enable_pod_uid", SWITCH),
    "sources.kubernetes.pod_labels.enabled": ("kubernetes_enable_pod_labels", SWITCH),
    "sources.kubernetes.pod_labels.allow":
        ("kubernetes_pod_label_allowlist_regex", Kind([_pattern], tuple, list)),
    "sources.container.runtime_socket": ("container_runtime_socket", _TEXT),
    "sources.hpc_jobs.mapping_dir": ("hpc_job_mapping_dir", _PATH),
    "sources.hpc_jobs.max_file_bytes": ("hpc_job_mapping_max_file_bytes", LIMIT),
    "sources.hpc_jobs.max_job_id_bytes": ("hpc_job_mapping_max_job_id_bytes", LIMIT),
    "sources.hpc_jobs.max_jobs_per_file": ("hpc_job_mapping_max_jobs_per_file", LIMIT),
    "server.max_concurrent_scrapes": ("max_concurrent_scrapes", LIMIT),
    "server.read_timeout": ("web_read_timeout", _DURATION),
    "server.write_timeout": ("web_write_timeout", _DURATION),
    "server.systemd_socket": ("web_systemd_socket", SWITCH),
    "server.web_config_file": ("web_config_file", _PATH),
    "server.profiling": ("enable_pprof", SWITCH),
    "observability.metrics.enabled": ("enable_exporter_metrics", SWITCH),
    "observability.logs.format": ("log_format", Kind(one_of("text", "json"))),
    "observability.logs.level": ("debug", _words({"info": False, "debug": True})),
    "debug_dump.enabled": ("dump_enabled", SWITCH),
    "debug_dump.directory": ("dump_directory", _TEXT),
    "debug_dump.retention": ("dump_retention", _HOURS),
    "debug_dump.compression": ("dump_compression", SWITCH),
    "debug_dump.min_interval": ("dump_min_interval", DURATION_TEXT),
    "debug_dump.max_file_bytes": ("dump_max_file_bytes", COUNT_TEXT),
    "debug_dump.max_total_bytes": ("dump_max_total_bytes", COUNT_TEXT),
    "debug_dump.max_files": ("dump_max_files", COUNT_TEXT),
}
# fmt: on
_BESIDE_THE_FILE = ("collectors", "web_config_file")  # other paths start at the working directory
_EMBEDDED_LOG = "sources.dcgm.embedded_log"
_WATCH = {"max_keep_age": durations.seconds, "max_keep_samples": strict_yaml.count}
_OVERRIDE = {
    "name": _override_name,
    "match": [_matcher],
    "every": _whole_milliseconds,
    "window": _whole_milliseconds,
    "sources": {"dcgm": {"watch": _WATCH}},
}


def _shape() -> dict[Any, Any]:
    shape = yaml_keys.shape_of(
        KEYS,
        {
            "version": str,
            f"{ENTRY}.name": _text,
            f"{ENTRY}.fields": [dict.fromkeys(COLUMNS, _text)],
            f"{ENTRY}.overrides": [_OVERRIDE],
            f"{ENTRY}.enrichment": dict.fromkeys(LABEL_SOURCES, one_of("false", "auto", "true")),
            **{f"{OUTPUT}.{key}": one_of(only) for key, only in OUTPUT_KIND.items()},
            f"{_EMBEDDED_LOG}.file": one_of("stdout"),
            "sources.dra.mode": one_of("kubernetes"),
        },
    )
    shape["metrics"], shape["outputs"] = [shape.pop(ENTRY)], {ANY_KEY: lookup(shape, OUTPUT)}
    return shape


_SHAPE = _shape()


def read(root: yaml.Node, directory: Path) -> YamlConfig:
    """`directory` is the file's own."""
    settings = strict_yaml.read(root, _SHAPE, empty_too=True)
    entry = _only_entry(settings)
    by_path = settings | {ENTRY: entry, "outputs": {"*": _only_output(settings)}}
    flags = dict(yaml_keys.supplied(by_path, KEYS))
    for flag in flags.keys() & _BESIDE_THE_FILE:
        flags[flag] = flags[flag]._replace(value=directory / flags[flag].value)
    if lookup(settings, _EMBEDDED_LOG) is not None:
        flags["enable_dcgm_log"] = Supplied(True, _EMBEDDED_LOG)
    overrides = _overrides(entry)
    groups = ", ".join(name for name, override in overrides.items() if "every" in override)
    return YamlConfig(
        version=2,
        flags=flags | _windows(overrides),
        fields=_fields(entry),
        enrichment=_enrichment(entry, settings) if entry else {},
        warnings=tuple(_idle_windows(overrides)),
        own_intervals=f"overrides ({groups})" if groups else "",
    )


def _require(section: Section, what: str, *keys: str) -> None:
    for key in keys:
        if not section.get(key):
            raise YamlError(section.line, f"{what} needs {key!r}")


def _only_entry(settings: Section) -> Section:
    entries: list[Section] = settings.get("metrics") or []
    if not entries:
        return Section()
    entry, *more = entries
    if more:
        raise YamlError(more[0].line, "metrics may have only one entry")
    _require(entry, "the entry of metrics", "name")
    if not (entry.get("file") or entry.get("fields")):
        raise YamlError(entry.line, "the entry of metrics needs 'file' or 'fields'")
    if "outputs" not in settings:
        raise YamlError(entry.line, "a file with metrics needs 'outputs'")
    return entry


def _only_output(settings: Section) -> Section:
    if (outputs := settings.get("outputs")) is None:
        return Section()
    if len(outputs) != 1:
        raise YamlError(outputs.line, "outputs must have exactly one output")
    output: Section = next(iter(outputs.values()))
    _require(output, "the output", *OUTPUT_KIND)
    return output


def _fields(entry: Section) -> Plan | None:
    names = set()
    for field in entry.get("fields", ()):
        _require(field, "a field", *COLUMNS)
        if field["name"] in names:
            raise YamlError(field.line, f"the field {field['name'][:100]!r} is listed twice")
        names.add(field["name"])
    return yaml_keys.listed_fields(entry, COLUMNS)


def _overrides(entry: Section) -> dict[str, Section]:
    """Return them by name. One that has no name is called by its place."""
    named: dict[str, Section] = {}
    for number, override in enumerate(entry.get("overrides", ())):
        _require(override, "an override", "match")
        if ("every" in override) == ("window" in override):
            raise YamlError(override.line, "an override needs either 'every' or 'window'")
        if "window" in override and "sources" in override:
            raise YamlError(override.line, "'window' and 'sources' exclude each other")
        if (name := override.get("name", f"overrides[{number}]")) in named:
            raise YamlError(override.line, f"two overrides have the name {name[:100]!r}")
        named[name] = override
    return named


def _counts_of(override: Section) -> list[str]:
    return [name for name in WINDOWS if any(matches(name) for matches in override["match"])]


def _windows(overrides: dict[str, Section]) -> dict[str, Supplied]:
    windows: dict[str, Supplied] = {}
    for number, override in enumerate(overrides.values()):
        for name in _counts_of(override) if "window" in override else ():
            if WINDOWS[name] in windows:
                raise YamlError(override.line, f"{name} already has a window")
            key = f"{ENTRY}.overrides[{number}].window"
            windows[WINDOWS[name]] = Supplied(override["window"], key)
    return windows


def _idle_windows(overrides: dict[str, Section]) -> Iterator[str]:
    idle = [name for name, each in overrides.items() if "window" in each and not _counts_of(each)]
    if idle:
        counts = " and ".join(WINDOWS)
        yield f"The window of {', '.join(idle)} has no effect: only {counts} have one"


def _enrichment(entry: Section, settings: Section) -> dict[str, str]:
    written = entry.get("enrichment", Section())
    modes: dict[str, str] = dict.fromkeys(LABEL_SOURCES, "auto") | written
    if modes["kubernetes"] == modes["container"] == "true":
        raise YamlError(written.line, "kubernetes and container cannot both be true")
    if lookup(settings, "sources.dra") is None:
        if modes["dra"] == "true":
            raise YamlError(written.line, "'dra: true' needs sources.dra")
        modes["dra"] = "false"
    return modes
