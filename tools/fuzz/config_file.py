"""The YAML file of `--config-file`."""

import math
import os
from pathlib import Path

from exporter.config import yaml_file, yaml_v2, yaml_writer
from exporter.config.yaml_keys import YamlConfig
from exporter.fields.devices import DeviceSelection
from tools.fuzz.counters import assert_served
from tools.fuzz.targets import FuzzTarget, assert_stays_text, file_with, may_be_refused


def check(data: bytes) -> None:
    config = None
    with file_with(data) as path, may_be_refused():
        config = yaml_file.load(path)
    if config is None:
        return
    assert_stays_text(names=",".join([config.own_intervals, *config.warnings]))
    for name, (value, _) in config.flags.items():
        if isinstance(value, int | float):
            assert 0 <= value < math.inf, name
        elif isinstance(value, str | Path):
            assert b"\0" not in os.fsencode(value), name
        if name.endswith("devices"):
            DeviceSelection.parse(value)
    if config.fields:
        assert config.fields.counters
        assert_served(config.fields)
    if config.enrichment:
        _assert_written_back(config)


def _assert_written_back(config: YamlConfig) -> None:
    """What `config show` prints can be read again, and selects the same things."""
    values = dict.fromkeys(yaml_v2.WINDOWS.values(), 300.0)
    values |= {name: value for name, (value, _) in config.flags.items()}
    text, held = yaml_writer.write(values, config.fields, config.enrichment)
    with file_with(text.encode()) as path:
        again = yaml_file.load(path)
    assert again.enrichment == config.enrichment
    for name in held:
        if not isinstance(values[name], Path | float):
            assert again.flags[name].value == values[name], name


_OUTPUTS = "outputs: {web: {type: prometheus, schema: dcgm/v1, listen: ':9500'}}\n"
TARGET = FuzzTarget(
    check,
    seeds=[
        "version: 1\nmetrics:\n  file: a.csv\ncollection: {interval: 1m30s}\n",
        "version: 1\nmetrics:\n  fields:\n  - name: DCGM_FI_DEV_GPU_TEMP\n"
        '    prometheusType: gauge\n    help: "a\\n\\"b\\" \\U0001F525"\n  - {name: x}\n',
        "%YAML 1.1\n---\nversion: !!str 1\ncollection:\n  watchGroups:\n"
        "  - &a {name: slow, interval: 10m, fields: [x]}\n  - *a\n",
        "version: 1\nmetrics: {file: a.csv, fields: [{name: x}]}\n",
        "version: |-\n  2\nmetrics: ~\n",
        "version: 1\nserver: {maxConcurrentScrapes: 4}\ncollection: {retention: {maxAge: 1m}}\n",
        f"version: 2\n{_OUTPUTS}metrics:\n- name: a\n  file: a.csv\n  every: 1.5s\n  overrides:\n"
        "  - {match: ['/.*XID.*/', 'DCGM_[^F]*'], window: 2m}\n"
        "  - {name: b, match: [x], every: 1s, sources: {dcgm: {watch: {max_keep_age: 0}}}}\n"
        "  entities:\n    gpu: {policy: explicit, gpus: [0, 2], instances: all}\n"
        "    switch: {links: none}\n    cpu: {}\n  enrichment: {dra: true, container: false}\n"
        "sources:\n  dra: {mode: kubernetes}\n  dcgm: {embedded_log: {level: warning}}\n",
        f"version: 2\n{_OUTPUTS}metrics:\n- name: a\n  fields:\n"
        "  - {name: DCGM_FI_DEV_GPU_TEMP, prometheus_type: gauge, help: hot}\n"
        "sources: {kubernetes: {pod_labels: {enabled: true, allow: ['^a{1,2}$']}}}\n"
        "server: {read_timeout: 5s, web_config_file: web.yaml}\ndebug_dump: {retention: 90m}\n"
        "observability: {logs: {format: json, level: debug}}\n",
    ],
    words=[
        *sorted({f"{key}: " for path in yaml_v2.KEYS for key in path.split(".")[1:]}),
        *("version: ", "metrics: ", "file: ", "fields: ", "name: ", "help: ", "interval: "),
        *("\n  ", "\n  - ", "&a ", "*a", "!!null ", "!<", "%TAG ", "? ", "<<: ", "|\n ", ">2\n"),
        *("\\0", "\\n", "\\r", "\\x", "\\ud800", "\\U", "ffffffff", "%ff", ".inf", ".nan"),
    ],
)
