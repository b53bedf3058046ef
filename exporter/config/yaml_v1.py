"""Version 1 of the YAML file."""

from pathlib import Path

import yaml

from exporter.config import yaml_keys
from exporter.config.yaml_keys import (
    COUNT_TEXT,
    DURATION_TEXT,
    LIMIT,
    SWITCH,
    Kind,
    YamlConfig,
    text,
)
from exporter.util import durations, strict_yaml
from exporter.util.strict_yaml import Section

_KEYS = {
    "metrics.file": ("collectors", Kind(text, lambda file: Path(file) if file else None)),
    "metrics.enableExporterMetrics": ("enable_exporter_metrics", SWITCH),
    "collection.interval": ("collect_interval", Kind(durations.seconds)),
    "collection.retention.maxAge": ("watch_max_keep_age", DURATION_TEXT),
    "collection.retention.maxSamples": ("watch_max_keep_samples", COUNT_TEXT),
    "server.maxConcurrentScrapes": ("max_concurrent_scrapes", LIMIT),
}
_COLUMNS = ("name", "prometheusType", "help")
_GROUP = {
    "name": text,
    "interval": durations.seconds,
    "fields": [],
    "retention": {"maxAge": durations.seconds, "maxSamples": strict_yaml.count},
}
_SHAPE = yaml_keys.shape_of(
    _KEYS,
    {
        "version": str,
        "metrics.fields": [dict.fromkeys(_COLUMNS, text)],
        "collection.watchGroups": [_GROUP],
    },
)


def read(root: yaml.Node) -> YamlConfig:
    settings = strict_yaml.read(root, _SHAPE)
    groups = yaml_keys.lookup(settings, "collection.watchGroups")
    names = ", ".join(group.get("name", "") for group in groups or ())
    return YamlConfig(
        version=1,
        flags=dict(yaml_keys.supplied(settings, _KEYS)),
        fields=yaml_keys.listed_fields(settings.get("metrics", Section()), _COLUMNS),
        enrichment={},
        warnings=(),
        own_intervals=f"watchGroups ({names})" if groups else "",
    )
