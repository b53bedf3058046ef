"""From the values of flags to a version 2 file."""

from collections.abc import Mapping
from typing import Any

import yaml

from exporter.config import yaml_keys
from exporter.config.yaml_keys import Kind
from exporter.config.yaml_v2 import COLUMNS, ENTRY, KEYS, OUTPUT, OUTPUT_KIND, WINDOWS
from exporter.fields.plan import Plan
from exporter.util import durations, strict_yaml
from exporter.util.errors import ConfigError

_MODES = {"false": False, "auto": "auto", "true": True}


def write(
    flags: Mapping[str, Any], fields: Plan | None, enrichment: Mapping[str, str]
) -> tuple[str, set[str]]:
    """Return the file, and those of `flags` that it holds. The format cannot say the others."""
    by_path: dict[str, Any] = {"version": 2, f"{ENTRY}.name": "default"}
    by_path |= {f"{OUTPUT}.{key}": only for key, only in OUTPUT_KIND.items()}
    held = set(WINDOWS.values())
    for path, (flag, kind) in KEYS.items():
        if flag in flags and (value := _written(flags[flag], kind)) is not None:
            by_path[path] = value
            held.add(flag)
    if fields:
        rows = ((row.name, row.kind.value, row.help) for row in fields.counters)
        by_path[f"{ENTRY}.fields"] = [dict(zip(COLUMNS, row, strict=True)) for row in rows]
    by_path[f"{ENTRY}.overrides"] = [
        {"match": [name], "window": durations.text(flags[flag])} for name, flag in WINDOWS.items()
    ]
    by_path[f"{ENTRY}.enrichment"] = {source: _MODES[mode] for source, mode in enrichment.items()}
    if enrichment["dra"] != "false":
        by_path["sources.dra.mode"] = "kubernetes"
    tree = yaml_keys.nested(by_path)
    entry, output = tree.pop(ENTRY), yaml_keys.lookup(tree, OUTPUT)
    document = {"version": 2, "metrics": [entry], **tree, "outputs": {"prometheus": output}}
    return yaml.safe_dump(document, sort_keys=False), held


def _written(value: Any, kind: Kind) -> Any:
    """Return the key's value, or None if the reader would not take it back."""
    try:
        written = None if value is None else kind.to_yaml(value)
        if (node := strict_yaml.parse(yaml.safe_dump(written).encode())) is None:
            return None
        kind.to_flag(strict_yaml.read(node, kind.shape))
    except (ConfigError, ValueError):
        return None
    return written
