"""From the flags and the YAML file to what the exporter is to do, and what to say about it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from exporter.cli import owners
from exporter.cli.flags import ServeFlags, without_effect
from exporter.cli.layers import Layers
from exporter.config import files
from exporter.config.configmap import ConfigMap
from exporter.config.live import PlanOrigin
from exporter.dcgm.address import Address
from exporter.fields.compat import Compat
from exporter.fields.devices import DeviceSelection
from exporter.fields.plan import Plan, shipped
from exporter.util.errors import ConfigError

_SHORTEST_INTERVAL = 0.1
_LONGEST_FILE_PERIOD = 5.0


class ServeSettings(NamedTuple):
    """The flags and the YAML file together, and the warnings to log about them."""

    flags: ServeFlags  # with the values that are in effect
    origin: PlanOrigin
    warnings: list[str]
    enrichment: Mapping[str, str]  # false, auto or true, for the sources that the file decides


def resolve(layers: Layers) -> ServeSettings:
    """Logs nothing, so that a mistake found later is still the only line."""
    flags, config = layers.flags, layers.config
    if flags.compat == Compat.V4_9 or (config and config.version == 2):
        owners.check_pod_labels(flags)
    warnings = [
        *layers.warnings,
        *without_effect(flags, layers.from_file),
        *owners.kubernetes_warnings(flags),
    ]
    if flags.collect_interval < _SHORTEST_INTERVAL:
        warnings.append("An interval under 100 ms is too short for NVML; using 100 ms")
        flags = replace(flags, collect_interval=_SHORTEST_INTERVAL)
    flags = _without_unusable_extras(flags, warnings)
    if config and config.own_intervals:
        warnings.append(
            f"The {config.own_intervals} have no effect: every field is read at the one "
            f"interval, {flags.collect_interval:g} s"
        )
    counters = flags.collectors or (config.fields if config else None)
    return ServeSettings(flags, _origin(flags, counters, warnings), warnings, layers.enrichment)


def _without_unusable_extras(flags: ServeFlags, warnings: list[str]) -> ServeFlags:
    """A mistake in -r, -s or -p costs only their fields."""
    for name, default, parse in (
        ("remote_hostengine_info", None, Address.parse),
        ("switch_devices", "f", partial(DeviceSelection.parse_parts, flag="-s")),
        ("cpu_devices", "f", partial(DeviceSelection.parse_parts, flag="-p")),
    ):
        try:
            parse(getattr(flags, name) or "")
        except ConfigError as error:
            warnings.append(f"Ignoring {error}")
            unset: dict[str, Any] = {name: default}
            flags = replace(flags, **unset)
    return flags


def _origin(flags: ServeFlags, counters: Path | Plan | None, warnings: list[str]) -> PlanOrigin:
    if not flags.configmap_data:
        return _local(flags, counters, warnings)
    try:
        fallback = _local(flags, counters, warnings)
    except ConfigError as error:  # dcgm-exporter does not open the file at all with -m
        warnings.append(f"The built-in counters will stand in for the ConfigMap: {error}")
        fallback = _local(flags, shipped(files.DEFAULT.name), warnings)
    return ConfigMap(*flags.configmap_data, fallback, files.stand_ins(Compat(flags.compat)))


def _local(flags: ServeFlags, counters: Path | Plan | None, warnings: list[str]) -> PlanOrigin:
    if isinstance(counters, Plan):
        return files.FixedPlan(counters, f"config file {str(flags.config_file)!r}")
    path = files.locate(counters or files.DEFAULT)
    if counters and path != counters:
        warnings.append(f"{counters} does not exist; using the built-in file of that name")
    period = min(5 * flags.collect_interval, _LONGEST_FILE_PERIOD)
    file = files.from_path(path, period, Compat(flags.compat))
    if flags.compat == Compat.V4_8:
        return file
    passes_for_default = not counters or (path.name in files.DEFAULTS and _lacks_new_names(file))
    if passes_for_default and not files.is_shipped_default(path):
        warnings.append(f"{path} is served as written, whatever --compat says: it is not ours")
    return file


def _lacks_new_names(origin: PlanOrigin) -> bool:
    rows = origin.plan.counters if origin.plan else ()
    return Compat.BOTH.served_as_in_4_9().isdisjoint(row.name for row in rows)
