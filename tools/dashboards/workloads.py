"""Who holds what, and what it costs. The exporter has already split shared and MIG GPUs."""

from exporter.job.labels import JOB_LABELS
from tools.dashboards.panels import Board, Column, Panel, any_of, board, graph, listing, number
from tools.dashboards.promql import NAMESPACED, by_node, by_owner, in_namespaces

LINES, ROWS = 10, 25
HELD, IDLE, ENERGY = "gpu_seconds_total", "idle_seconds_total", "energy_joules_total"
NOW, RANGE = "rate({}[$__rate_interval])", "increase({}[$__range])"
HOUR, KWH = 3600, 3_600_000


def build() -> Board:
    owners = by_owner(f"nvml_workload_info{{{NAMESPACED}}}")
    rows = {
        "Totals": _totals(),
        "By owner": _owners(),
        "By job": _jobs(),
        "By workload": _workloads(),
    }
    variables = [any_of("namespace", "Namespace", owners, "owner")]
    return board("workloads", "GPUs / Workloads", "24h", variables, rows)


def _chosen(metric: str, function: str = "{}") -> str:
    return in_namespaces(f"nvml_workload_{metric}", function)


def _totals() -> list[Panel]:
    def total(metric: str, function: str) -> str:
        return f"sum({_chosen(metric, function)})"

    parts = "A MIG instance or a share of a GPU counts as its fraction."
    workloads = by_owner(_chosen("info"), "workload")
    return [
        number("Workloads", "Needs -k or --workloads.", f"count({workloads})"),
        number("GPUs held", f"Over the last few minutes. {parts}", total(HELD, NOW)).decimals(1),
        number("GPUs held idle", "Held, and under 1% active.", total(IDLE, NOW)).decimals(1),
        number("GPU-hours", "Within the time range.", f"{total(HELD, RANGE)} / {HOUR}"),
        number("Idle GPU-hours", "Within the time range.", f"{total(IDLE, RANGE)} / {HOUR}"),
        number("Energy", "Within the time range.", f"{total(ENERGY, RANGE)} / {KWH}", "kwatth"),
    ]


def _owners() -> list[Panel]:
    def largest(title: str, metric: str, unit: str) -> Panel:
        # Chosen once for the whole range: a plain topk chooses anew at every point.
        leaders = f"topk({LINES}, {by_owner(_chosen(metric, 'increase({}[$__range] @ end())'))})"
        about = f"The {LINES} largest owners. An owner is a namespace, or else a user."
        query = f"{by_owner(_chosen(metric, NOW))} and on (owner) {leaders}"
        return graph(title, about, unit, {"{{owner}}": query})

    return [
        largest("GPUs held by owner", HELD, "none"),
        largest("GPUs held idle by owner", IDLE, "none"),
        largest("Power by owner", ENERGY, "watt"),
        *_rankings("owner"),
    ]


def _jobs() -> list[Panel]:
    idle, stalled = (_chosen(metric, RANGE) for metric in (IDLE, "stalled_seconds_total"))
    job = "job_kind", "job_name"
    # A pod is its own job until its owner is known, so an account can have had two.
    samples, own = _chosen("job_info", "count_over_time({}[$__range])"), ", ".join(JOB_LABELS)
    longest = f"sgn(topk without ({own}) (1, {samples}))"
    wasted = f"(({idle}) + ({stalled})) * ignoring ({own}) group_left ({', '.join(job)}) {longest}"
    return [
        listing(
            "Wasted GPU-hours by job",
            f"The {ROWS} that were stalled or idle for longest. A name opens the job's dashboard.",
            "owner job_kind job_name",
            Column(f"topk({ROWS}, {by_owner(wasted, *job)}) / {HOUR}", "Wasted GPU-hours"),
            empty="None",
        ).span(24)
    ]


def _workloads() -> list[Panel]:
    labels = "instance", "Hostname", "hostname", "gpu", "GPU_I_ID", "workload"
    holders = by_node(by_owner(_chosen("info"), *labels), "owner", *labels[3:])
    return [
        *_rankings("workload", "workload"),
        listing(
            "Who holds what",
            "At most 500 rows: choose a namespace to see the rest.",
            "owner workload node instance gpu GPU_I_ID",
            Column(f"topk(500, {holders})"),
            empty="Nobody known",
        )
        .span(24)
        .height(12)
        .filterable(True),
    ]


def _rankings(of: str, *labels: str) -> list[Panel]:
    def ranking(title: str, metric: str, divisor: int, unit: str) -> Panel:
        query = f"topk({ROWS}, {by_owner(_chosen(metric, RANGE), *labels)} > 0) / {divisor}"
        about = f"The {ROWS} largest within the time range."
        shown, column = " ".join(("owner", *labels)), Column(query, title, unit)
        return listing(f"{title} by {of}", about, shown, column, empty="None").span(8)

    return [
        ranking("GPU-hours", HELD, HOUR, "none"),
        ranking("Idle GPU-hours", IDLE, HOUR, "none"),
        ranking("Energy", ENERGY, KWH, "kwatth"),
    ]
