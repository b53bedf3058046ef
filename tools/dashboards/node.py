"""One node, with a line for each of its GPUs or MIG instances."""

from tools.dashboards.fleet import VERDICTS
from tools.dashboards.panels import (
    Board,
    Column,
    Panel,
    any_of,
    board,
    graph,
    listing,
    timeline,
    variable,
)
from tools.dashboards.promql import by_node, by_owner, reading

NODE = '{instance="$instance"}'
GPUS = '{instance="$instance", gpu=~"$gpu"}'
GPM = "Needs Hopper or newer, or a DCGM host engine (-r)."

# Title, field, unit, description.
LOAD = [
    ("Utilisation", "DEV_GPU_UTIL", "percent", "Time with a kernel running. Absent in MIG mode."),
    ("Engine activity", "PROF_GR_ENGINE_ACTIVE", "percentunit", GPM),
    ("Tensor activity", "PROF_PIPE_TENSOR_ACTIVE", "percentunit", GPM),
    ("Memory used", "DEV_FB_USED", "mbytes", "Without what the driver reserves."),
    ("Memory free", "DEV_FB_FREE", "mbytes", "What can still be allocated."),
    ("Memory activity", "PROF_DRAM_ACTIVE", "percentunit", GPM),
]
HARDWARE = [
    ("Power", "DEV_POWER_USAGE", "watt", "The whole board's."),
    ("Temperature", "DEV_GPU_TEMP", "celsius", "The core's."),
    ("Memory temperature", "DEV_MEMORY_TEMP", "celsius", "Absent without a sensor."),
    ("SM clock", "DEV_SM_CLOCK", "suffix: MHz", "A drop under load is throttling."),
    ("PCIe sent", "PROF_PCIE_TX_BYTES", "Bps", GPM),
    ("PCIe received", "PROF_PCIE_RX_BYTES", "Bps", GPM),
    ("PCIe replays", "DEV_PCIE_REPLAY_COUNTER", "none", "A total. A steady climb is a bad link."),
    ("Rows remapped, correctable", "DEV_CORRECTABLE_REMAPPED_ROWS", "none", "A total."),
    ("Rows remapped, uncorrectable", "DEV_UNCORRECTABLE_REMAPPED_ROWS", "none", "A total."),
]


def build() -> Board:
    nodes = by_node("last_over_time(nvml_driver_up[$__range])")
    variables = [
        variable(
            "instance",
            "Node",
            f'label_join({nodes}, "title", " at ", "node", "instance")',
            'instance="(?<value>[^"]+)".*title="(?<text>[^"]+)"',
        ),
        any_of("gpu", "GPU", f"group by (gpu) (nvml_gpu_state{NODE})", "gpu"),
    ]
    rows: dict[str, list[Panel]] = {
        "Health": _health(),
        "Load": [_holders(), *(_by_instance(*row) for row in LOAD)],
        "Hardware": [*(_by_gpu(*row) for row in HARDWARE), *_throttling()],
        "The exporter": _exporter(),
    }
    return board("node", "GPUs / Node", "3h", variables, rows)


def _labels(labels: str, series: str) -> str:
    return f"max by ({', '.join(labels.split())}) ({series})"


def _list(title: str, about: str, labels: str, column: Column, empty: str = "None") -> Panel:
    column = column._replace(query=_labels(labels, column.query))
    return listing(title, about, labels, column, empty=empty)


def _health() -> list[Panel]:
    return [
        _list(
            "GPUs",
            "The runbook has an entry for each state.",
            "gpu state pci_bus_id modelName UUID",
            Column(f"nvml_gpu_state{GPUS}"),
        ),
        timeline(
            "Up",
            "A gap is a GPU that was released or unwatched, or an exporter that was down.",
            "GPU {{gpu}} {{pci_bus_id}}",
            _labels("gpu pci_bus_id", f"nvml_gpu_up{GPUS}"),
        ),
        _list(
            "What to do",
            "The runbook has an entry for each action.",
            "gpu action reason",
            Column(f"nvml_gpu_action{GPUS}"),
            "Nothing to do",
        ).span(8),
        _list(
            "Health checks that do not pass",
            "The runbook has an entry for each check.",
            "gpu check",
            Column(f"nvml_gpu_health{GPUS} > 0", "Verdict", words=VERDICTS),
        ).span(8),
        _list(
            "Xids",
            "Each code's last occurrence since the exporter started.",
            "gpu xid severity",
            Column(f"1000 * nvml_gpu_xid_last_timestamp_seconds{GPUS}", "When", "dateTimeFromNow"),
        ).span(8),
    ]


def _holders() -> Panel:
    def column(metric: str, title: str = "", unit: str = "none") -> Column:
        series = f"nvml_workload_{metric}{GPUS}"
        return Column(by_owner(series, "gpu", "GPU_I_ID", "workload"), title, unit)

    return listing(
        "Who holds them",
        "Needs -k or --workloads, and for usage the host's PID namespace.",
        "gpu GPU_I_ID owner workload",
        column("info"),
        column("sm_utilization_ratio", "SM use", "percentunit"),
        column("memory_used_bytes", "Memory", "bytes"),
        empty="Nobody known",
    ).span(24)


def _by_gpu(title: str, field: str, unit: str, about: str) -> Panel:
    return graph(title, about, unit, {"GPU {{gpu}}": _labels("gpu", reading(field, GPUS))})


def _throttling() -> list[Panel]:
    def share(title: str, about: str, causes: str) -> Panel:
        counter = f"nvml_gpu_throttled_seconds_total{GPUS.removesuffix('}')}, {causes}}}"
        series = _labels("gpu cause", f"rate({counter}[$__rate_interval])")
        return graph(title, about, "percentunit", {"GPU {{gpu}} {{cause}}": series})

    limit = _labels("gpu", f"nvml_gpu_power_limit_watts{GPUS}")
    return [
        share("Time throttled", "By heat or the power brake.", 'cause!="power_cap"'),
        share("Time at the power cap", "Normal under a heavy load.", 'cause="power_cap"'),
        graph("Power limit", "The one in force.", "watt", {"GPU {{gpu}}": limit}),
    ]


def _by_instance(title: str, field: str, unit: str, about: str) -> Panel:
    series = _labels("gpu GPU_I_ID", reading(field, GPUS))
    joined = f'label_join({series}, "name", " MIG ", "gpu", "GPU_I_ID")'
    named = f'label_replace({joined}, "name", "$1", "name", "(.*) MIG ")'
    return graph(title, about, unit, {"GPU {{name}}": named})


def _exporter() -> list[Panel]:
    sources = _labels("source", f"nvml_exporter_source_up{NODE}")
    driver = f'label_replace(max(nvml_driver_up{NODE}), "source", "driver", "", "")'
    return [
        timeline("Sources", "What the exporter reads.", "{{source}}", f"{driver} or {sources}"),
        _list(
            "Fields without a value",
            "Why a graph above lacks a line.",
            "gpu field reason",
            Column(f"nvml_gpu_field_unavailable{GPUS}"),
        ),
        graph(
            "GPUs counted",
            "The counts differ when a GPU is missing.",
            "none",
            {"{{source}}": _labels("source", f"nvml_gpus{NODE}")},
        ),
        graph(
            "Time to read a GPU",
            "It grows when the driver is slow.",
            "s",
            {"GPU {{gpu}}": _labels("gpu", f"nvml_exporter_read_duration_seconds{GPUS}")},
        ),
        graph(
            "Exporter memory",
            "PSS of the whole process tree.",
            "bytes",
            {"memory": f"max(nvml_exporter_memory_bytes{NODE})"},
        ),
    ]
