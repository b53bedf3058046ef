"""The pieces of PromQL that count each GPU once, and name nodes and owners under any scrape."""

GPU = "instance, pci_bus_id"  # A GPU that cannot identify itself has only these labels.
HOST = "instance, Hostname, hostname"
NAMESPACED = 'scheduler=~"kubernetes|nomad"'

# Each field's name in dcgm-exporter 4.9, and the arithmetic that gives it the old name's unit.
RENAMED = {
    "DEV_CORRECTABLE_REMAPPED_ROWS": ("DEV_ROW_REMAP_CORRECTABLE_TOTAL", ""),
    "DEV_FB_FREE": ("DEV_FB_FREE_BYTES", " / 2 ^ 20"),
    "DEV_FB_USED": ("DEV_FB_USED_BYTES", " / 2 ^ 20"),
    "DEV_GPU_TEMP": ("DEV_GPU_TEMP_CELSIUS", ""),
    "DEV_GPU_UTIL": ("DEV_GPU_UTIL_RATIO", " * 100"),
    "DEV_MEMORY_TEMP": ("DEV_MEMORY_TEMP_CELSIUS", ""),
    "DEV_PCIE_REPLAY_COUNTER": ("DEV_PCIE_REPLAY_TOTAL", ""),
    "DEV_POWER_USAGE": ("DEV_BOARD_POWER_WATTS", ""),
    "DEV_SM_CLOCK": ("DEV_SM_CLOCK_HERTZ", " / 1e6"),
    "DEV_UNCORRECTABLE_REMAPPED_ROWS": ("DEV_ROW_REMAP_UNCORRECTABLE_TOTAL", ""),
    "PROF_DRAM_ACTIVE": ("PROF_DRAM_UTIL_RATIO", ""),
    "PROF_GR_ENGINE_ACTIVE": ("PROF_GR_ENGINE_UTIL_RATIO", ""),
    "PROF_PIPE_TENSOR_ACTIVE": ("PROF_TENSOR_UTIL_RATIO", ""),
}


def reading(field: str, matchers: str = "") -> str:
    """Select a field in its 4.8 unit, by its 4.9 name for a GPU that lacks the 4.8 one."""
    old = f"DCGM_FI_{field}{matchers}"
    if field not in RENAMED:
        return old
    name, to_old_unit = RENAMED[field]
    return f"({old} or on (instance, gpu) DCGM_FI_{name}{matchers}{to_old_unit})"


def relabel(series: str, target: str, *sources: str | tuple[str, str]) -> str:
    """Set `target` from the last source that has a value, or whose value fits its pattern."""
    for source in sources:
        label, pattern = (source, "(.+)") if isinstance(source, str) else source
        series = f'label_replace({series}, "{target}", "$1", "{label}", "{pattern}")'
    return series


def by_node(series: str, *labels: str) -> str:
    """Add `node`, which is the host label in either spelling, or else the instance."""
    kept = "".join(f", {label}" for label in labels)
    named = relabel(f"max by ({HOST}{kept}) ({series})", "node", "instance", "Hostname", "hostname")
    return f"max by (node, instance{kept}) ({named})"


def by_owner(series: str, *labels: str) -> str:
    """Sum by `owner`: a workload's namespace, or else its user, or else its scheduler.

    `namespace` is the exporter's own where the workload has none, or without honorLabels.
    """
    kept = "".join(f", {label}" for label in labels)
    summed = f"sum by (scheduler, namespace, exported_namespace, user{kept}) ({series})"
    no_namespace = ("scheduler", "(slurm|container|systemd|hpc|)")
    owned = relabel(summed, "owner", "namespace", no_namespace, "user", "exported_namespace")
    return f"sum by (owner{kept}) ({owned})"


def in_namespaces(metric: str, function: str, *matchers: str) -> str:
    """Select the chosen namespaces under either label. For All, the second part is empty."""
    either = (
        'exported_namespace=~"$namespace"',
        'exported_namespace="", exported_namespace!~"$namespace", '
        f'namespace=~"$namespace", {NAMESPACED}',
    )
    selectors = (f"{metric}{{{', '.join((*matchers, each))}}}" for each in either)
    return " or ".join(map(function.format, selectors))


def each_gpu(field: str) -> str:
    """Keep one value a GPU, since it is repeated for each MIG instance and each sharing pod."""
    return ours(f"max by ({GPU}) ({reading(field)})")


def each_gpu_summed(field: str) -> str:
    """Take the GPU's own value, or else the sum over its MIG instances.

    The compute instances of a GPU instance share its memory, so each repeats the same value.
    """
    own, of_instances = reading(field, '{GPU_I_ID=""}'), reading(field, '{GPU_I_ID!=""}')
    whole = f"max by ({GPU}) ({own})"
    parts = f"sum by ({GPU}) (max by ({GPU}, GPU_I_ID) ({of_instances}))"
    return ours(f"({whole} or {parts})")


def ours(series: str) -> str:
    """Leave out a dcgm-exporter that serves the same names during a migration."""
    return f"{series} and on (instance) nvml_driver_up"


def how_many(series: str) -> str:
    """Count series. None gives 0, but only while some exporter is being scraped."""
    return f"count({series}) or 0 * count(nvml_driver_up)"
