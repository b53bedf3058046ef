"""The fleet dashboard: faulty GPUs and their fixes, then totals. No panel grows with the fleet."""

from tools.dashboards.panels import Board, Column, Panel, board, graph, listing, number
from tools.dashboards.promql import (
    GPU,
    HOST,
    by_node,
    each_gpu,
    each_gpu_summed,
    how_many,
    ours,
    reading,
    relabel,
)

ROWS = 100
SILENT = "last_over_time(nvml_driver_up[$__range]) and on (job, instance) up == 0"
UNWATCHED = 'nvml_gpu_state{state="unwatched"}'
VERDICTS = {"1": ("warn", "orange"), "2": ("fail", "red")}


def build() -> Board:
    rows = {"What is sick": _counts() + _lists(), "The whole fleet": _totals()}
    return board("fleet", "GPUs / Fleet", "6h", [], rows)


def _counts() -> list[Panel]:
    return [
        number(
            "GPUs needing action",
            "The table below says what to do, and the runbook how.",
            how_many(f"group by ({GPU}) (nvml_gpu_action)"),
            alarm="red",
        ),
        number(
            "GPUs down",
            "In any state but ok, passthrough, released or unwatched.",
            how_many("nvml_gpu_up == 0"),
            alarm="red",
        ),
        number(
            "GPUs with a warning",
            "Their worst health check is at warn.",
            how_many(f"max by ({GPU}) (nvml_gpu_health > 0) == 1"),
            alarm="orange",
        ),
        number(
            "Drivers down",
            "Nodes on which NVML cannot be reached, those starting or released included, "
            "unless the trouble is the exporter's own.",
            how_many('nvml_driver_error{reason!="unwatched"}'),
            alarm="red",
        ).span(3),
        number(
            "Exporters down",
            "They answered within the time range, and now cannot be scraped.",
            how_many(f"group by (instance) ({SILENT})"),
            alarm="red",
        ).span(3),
        number(
            "GPUs unwatched",
            "The exporter cannot read them for a reason of its own. They are not known to be sick.",
            how_many(UNWATCHED),
            alarm="orange",
        ).span(3),
        number("GPUs", "Physical GPUs in any state.", how_many("nvml_gpu_state")).span(3),
    ]


def _lists() -> list[Panel]:
    def first(title: str, about: str, labels: str, column: Column, empty: str) -> Panel:
        query = f"topk({ROWS}, {by_node(column.query, *labels.split())})"
        about = f"{about} At most {ROWS} rows."
        column = column._replace(query=query)
        return listing(title, about, f"node instance {labels}", column, empty=empty)

    silent = f'label_replace({SILENT}, "reason", "exporter down", "", "")'
    return [
        first(
            "What to do",
            "The runbook has an entry for each action.",
            "gpu pci_bus_id action reason",
            Column("nvml_gpu_action"),
            "Nothing to do",
        ).span(24),
        first(
            "GPUs that are down",
            "The runbook has an entry for each state.",
            "gpu pci_bus_id modelName state",
            Column('nvml_gpu_state{state!~"ok|passthrough|released|unwatched"}'),
            "None",
        ),
        first(
            "Nodes that cannot be read",
            "The driver's error, or an exporter that cannot be scraped.",
            "reason",
            Column(f"nvml_driver_error or {silent}"),
            "None",
        ),
        first(
            "Health checks that do not pass",
            "Failures come first.",
            "gpu pci_bus_id check",
            Column("nvml_gpu_health > 0", "Verdict", words=VERDICTS),
            "None",
        ),
        first(
            "Latest Xids",
            "Each code's last occurrence on each GPU, within the time range.",
            "gpu xid severity",
            Column(
                "1000 * (nvml_gpu_xid_last_timestamp_seconds > time() - $__range_s)",
                "When",
                "dateTimeFromNow",
            ),
            "None",
        ),
        first(
            "GPUs that are unwatched",
            "The trouble is the exporter's own, and its log names the cause.",
            "gpu pci_bus_id modelName",
            Column(UNWATCHED),
            "None",
        ).span(24),
        first(
            "GPUs that are slowed",
            "Their exporters have found a physical cause.",
            "gpu pci_bus_id cause",
            Column("nvml_gpu_slow"),
            "None",
        ),
        first(
            "Odd ones out",
            "GPUs whose driver, VBIOS or power limit is not the commonest among their model.",
            "gpu modelName setting has",
            Column(_odd_ones()),
            "None",
        ),
    ]


def _odd_ones() -> str:
    """Select each GPU's settings that fewer GPUs of its model have than have another."""
    limit = f'count_values by ({HOST}, gpu, modelName) ("has", nvml_gpu_power_limit_watts)'
    settings = {
        "driver": relabel('nvml_gpu_info{driver_version!=""}', "has", "driver_version"),
        "VBIOS": relabel('nvml_gpu_info{vbios!=""}', "has", "vbios"),
        "power limit (W)": limit,
    }

    def odd(setting: str, gpus: str) -> str:
        counts = f"count by (modelName, has) ({gpus})"
        rare = f"{counts} < on (modelName) group_left () max by (modelName) ({counts})"
        found = f"{gpus} and on (modelName, has) ({rare})"
        return f'label_replace({found}, "setting", "{setting}", "", "")'

    return " or ".join(odd(*each) for each in settings.items())


def _totals() -> list[Panel]:
    busy, heat = each_gpu("DEV_GPU_UTIL"), each_gpu("DEV_GPU_TEMP")
    used, free = (each_gpu_summed(f"DEV_FB_{part}") for part in ("USED", "FREE"))
    driver = "DCGM_FI_DRIVER_VERSION"
    kinds = f"modelName, {driver}"
    gpus = relabel(reading("DEV_FB_FREE"), driver, "DCGM_FI_SYSTEM_DRIVER_VERSION")
    inventory = ours(f"group by ({GPU}, {kinds}) ({gpus})")
    return [
        graph(
            "GPUs by state",
            "A dip in the total is a node that went silent.",
            "none",
            {"{{state}}": "count by (state) (nvml_gpu_state)"},
        ),
        graph(
            "Utilisation",
            "The mean over whole GPUs. NVML has none for a GPU in MIG mode.",
            "percent",
            {"mean": f"avg({busy})"},
        ).max(100),
        graph(
            "Memory",
            "Summed over the GPUs that answer.",
            "mbytes",
            {"used": f"sum({used})", "free": f"sum({free})"},
        ),
        graph(
            "Power",
            "Summed over the GPUs that answer.",
            "watt",
            {"total": f"sum({each_gpu('DEV_POWER_USAGE')})"},
        ),
        graph(
            "Temperature",
            "Of the GPUs' cores.",
            "celsius",
            {"hottest": f"max({heat})", "mean": f"avg({heat})"},
        ),
        graph(
            "Xids",
            "Within the few minutes before each point.",
            "none",
            {
                "{{severity}}": "sum by (severity) "
                "(increase(nvml_gpu_xids_by_severity_total[$__rate_interval]))"
            },
        ),
        listing(
            "Hottest GPUs",
            "The ten hottest now.",
            "node instance gpu modelName",
            Column(
                f"topk(10, {ours(by_node(reading('DEV_GPU_TEMP'), 'gpu', 'modelName'))})",
                "Temperature",
                "celsius",
            ),
            empty="No GPU answers",
        ),
        listing(
            "Models and drivers",
            "Of the GPUs that answer.",
            "modelName DCGM_FI_DRIVER_VERSION",
            Column(f"count by ({kinds}) ({inventory})", "GPUs"),
            empty="No GPU answers",
        ),
    ]
