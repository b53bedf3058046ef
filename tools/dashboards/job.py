"""One job, on all its nodes. `nvml-exporter job` prints the same, without extrapolation."""

from grafana_foundation_sdk.models.dashboard import VariableHide

from exporter.job.accounts import ENERGY, HELD, IDLE, SM, STALLED, TENSOR, UNKNOWN
from exporter.job.hardware import NOT_FAULTS
from exporter.job.labels import JOB_INFO, JOB_LABELS
from tools.dashboards.panels import (
    Board,
    Column,
    Panel,
    any_of,
    board,
    graph,
    listing,
    number,
    variable,
)
from tools.dashboards.promql import HOST, NAMESPACED, by_node, by_owner, in_namespaces, reading
from tools.dashboards.workloads import HOUR, KWH, NOW, RANGE

ROWS = 100
EVER = "last_over_time({}[$__range])"
ITS_WORKLOADS = 'workload=~"$workload"'
ITS_NODES = 'instance=~"$nodes"'


def build() -> Board:
    owners = by_owner(EVER.format(f"{JOB_INFO}{{{NAMESPACED}}}"))
    names = f"group by (job_name) ({in_namespaces(JOB_INFO, EVER)})"
    # These two let each panel select the job's series by label, before it joins them.
    hidden = [
        any_of(name, name, f"group by ({label}) ({_job(EVER)})", label, only_listed=True).hide(
            VariableHide.HIDE_VARIABLE
        )
        for name, label in (("workload", "workload"), ("nodes", "instance"))
    ]
    variables = [
        any_of("namespace", "Namespace", owners, "owner"),
        variable("job_name", "Job", names, 'job_name="(.+)"'),
        *hidden,
    ]
    rows = {"Totals": _totals(), "Over time": _graphs(), "Its GPUs": _gpus()}
    return board("job", "GPUs / Job", "24h", variables, rows)


def _job(function: str = "{}") -> str:
    chosen = in_namespaces(JOB_INFO, function, 'job_name="$job_name"')
    return f"({chosen})"


def _its(metric: str, function: str, *matchers: str) -> str:
    """Select the job's part of a series that has a workload's labels."""
    return _of_the_job(_of_its_workloads(metric, function, *matchers), function)


def _of_its_workloads(metric: str, function: str, *matchers: str) -> str:
    return function.format(f"{metric}{{{', '.join((ITS_WORKLOADS, *matchers))}}}")


def _of_the_job(series: str, function: str) -> str:
    """Leave out other jobs' workloads of the same name. It costs as much as reading a counter."""
    job = _job(EVER if "$__range" in function else "{}")
    return f"({series} and ignoring ({', '.join(JOB_LABELS)}, of) {job})"


def _sum(metric: str, function: str) -> str:
    return f"sum({_its(metric, function)})"


def _unknown(function: str, of: str) -> str:
    return _its(UNKNOWN, function, f'of="{of}"')


def _time(function: str) -> dict[str, str]:
    held, stalled, idle = (_sum(metric, function) for metric in (HELD, STALLED, IDLE))
    unknown = f"(sum({_unknown(function, 'activity')}) or 0 * {held})"
    rest = " - ".join(_of_its_workloads(metric, function) for metric in (HELD, STALLED, IDLE))
    unread = _of_its_workloads(UNKNOWN, function, 'of="activity"')
    working = f"clamp_min(sum({_of_the_job(f'({rest} or -{unread})', function)}), 0)"
    return {"working": working, "stalled": stalled, "idle": idle, "unknown": unknown}


def _activity(metric: str, function: str) -> str:
    known = f"{_sum(HELD, function)} - (sum({_unknown(function, 'profiling')}) or vector(0))"
    return f"clamp_max({_sum(metric, function)} / ({known} > 0), 1)"


def _while_held(series: str, on: str = "instance, gpu", function: str = "{}") -> str:
    return f"({series}) and on ({on}) {_its('nvml_workload_info', function)}"


def _memory() -> str:
    """The job's own, or else the device's."""
    device = reading("DEV_FB_USED", f"{{{ITS_NODES}}}")
    same = "instance, gpu, GPU_I_ID"
    own = _its("nvml_workload_memory_used_bytes", "{}")
    return f"max({own} or on ({same}) {_while_held(f'2 ^ 20 * {device}', same)})"


def _ever(series: str) -> str:
    return f"max_over_time(({series})[$__range:$__rate_interval])"


def _totals() -> list[Panel]:
    def known(title: str, about: str, query: str, unit: str = "none") -> Panel:
        return number(title, about, query, unit).no_value("unknown")

    def share(state: str, about: str) -> Panel:
        query = f"{_time(RANGE)[state]} / ({_sum(HELD, RANGE)} > 0)"
        return known(state.capitalize(), f"Of its GPU-hours. {about}", query, "percentunit")

    gpus, nodes = by_node(_job(EVER), "gpu"), by_node(_job(EVER))
    measured = "Over the time in which it was known."
    return [
        known("GPUs", "Within the time range.", f"count(group by (node, gpu) ({gpus}))"),
        known("Nodes", "Within the time range.", f"count(group by (node) ({nodes}))"),
        known(
            "GPU-hours", "A part of a GPU counts as its fraction.", f"{_sum(HELD, RANGE)} / {HOUR}"
        ),
        known("Energy", measured, f"{_sum(ENERGY, RANGE)} / {KWH}", "kwatth"),
        known(
            "Peak memory", "On one device. Brief peaks can be missed.", _ever(_memory()), "bytes"
        ),
        known("SM activity", measured, _activity(SM, RANGE), "percentunit"),
        share("working", "Read, and neither stalled nor idle."),
        share("stalled", "Busy without progress."),
        share("idle", "Held, and under 1% active."),
        share("unknown", "The GPU could not be read."),
        known("Tensor activity", measured, _activity(TENSOR, RANGE), "percentunit"),
        number(
            "Jobs of this name",
            "More than one are added together: choose a namespace.",
            f"count({by_owner(_job(EVER), 'job_kind')})",
        ),
    ]


def _graphs() -> list[Panel]:
    activity = {"SM": _activity(SM, NOW), "tensor": _activity(TENSOR, NOW)}
    # A line that is 0 only while the job runs would cost as much as another counter.
    doing = _time(NOW) | {"unknown": f"sum({_unknown(NOW, 'activity')}) or vector(0)"}
    return [
        graph("GPUs by what they do", "Stalled is busy without progress.", "none", doing),
        graph("Activity", "The mean of the GPUs for which it is known.", "percentunit", activity),
        graph("Power", "Its share of its GPUs' power.", "watt", {"power": _sum(ENERGY, NOW)}),
    ]


def _gpus() -> list[Panel]:
    def hours(metric: str) -> str:
        summed = f"sum by ({HOST}, gpu) ({_its(metric, RANGE)})"
        return f"{by_node(summed, 'gpu')} / {HOUR}"

    def seen(*series: str, label: str, held: str = "{}") -> str:
        merged = f"group by ({HOST}, gpu, {label}) ({' or '.join(series)})"
        return f"topk({ROWS}, {by_node(_ever(_while_held(merged, function=held)), 'gpu', label)})"

    def as_reason(series: str, label: str, prefix: str = "") -> str:
        return f'label_replace({series}, "reason", "{prefix}$1", "{label}", "(.+)")'

    idlest = f"topk({ROWS}, {hours(IDLE)})"
    xids = f"nvml_gpu_xid_errors_total{{{ITS_NODES}}}"
    down = f'nvml_gpu_state{{{ITS_NODES}, state!~"{NOT_FAULTS}"}}'
    faults = seen(
        f"nvml_gpu_action{{{ITS_NODES}}}",
        as_reason(down, "state", "gpu_"),
        as_reason(f"({xids} unless {xids} == {xids} offset $__rate_interval)", "xid", "xid_"),
        label="reason",
        held="({0} or {0} offset $__rate_interval)",  # A fault may end the process that held it.
    )
    slow = seen(
        *(f"{name}{{{ITS_NODES}}}" for name in ("nvml_gpu_slow", "job_gpu:nvml_slow")),
        label="cause",
    )
    return [
        listing(
            "GPU-hours by GPU",
            f"The {ROWS} that idled most. Suspect one that idles while the rest are stalled.",
            "node instance gpu",
            Column(f"{hours(HELD)} and {idlest}", "Held"),
            Column(f"{hours(STALLED)} and {idlest}", "Stalled"),
            Column(idlest, "Idle"),
            empty="None",
        ).span(8),
        listing(
            "Faults",
            "While the job held the GPU, or just after.",
            "node instance gpu reason",
            Column(faults),
            empty="None seen",
        ).span(8),
        listing(
            "Slowest GPUs",
            "Those that something physical slowed while the job held them.",
            "node instance gpu cause",
            Column(slow),
            empty="None seen",
        ).span(8),
    ]
