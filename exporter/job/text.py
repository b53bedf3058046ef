"""A report or a ranking as lines for a terminal. The caller escapes each line."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime

from exporter.job.report import Document

_STATES = ("working", "stalled", "idle", "unknown")
_BARS = " ▁▂▃▄▅▆▇█"
_MOST_ROWS = 20


def of_job(report: Document) -> Iterator[str]:
    job, hours = report["job"], report["gpu_hours"]
    where = f" in {job['namespace']}" if job["namespace"] else ""
    teams = f", team {', '.join(job['teams'])}" if job["teams"] else ""
    yield f"{job['kind']} {job['name']}{where}{teams}"
    yield ""
    yield from _table(
        ("Seen", _period(report)),
        ("GPUs", f"{report['gpu_count']} on {report['node_count']} node(s)"),
        ("GPU-hours", _number(hours["held"])),
        ("Time", _shares(hours)),
        ("SM activity", _activity(report["sm_activity"], hours["held"])),
        ("Tensor activity", _activity(report["tensor_activity"], hours["held"])),
        ("Peak memory", _memory(report["peak_memory"])),
        ("Energy", _energy(report["energy"], hours["held"])),
    )
    yield from _timeline(report["timeline"])
    if report["suspects"]:
        title = "Idle, unreadable or gone while the rest were stalled"
        yield from _section(title, [(_gpu(each),) for each in report["suspects"]])
    faults = [
        (_when(each["time"]), _gpu(each), each["reason"], each["action"] or "")
        for each in report["faults"]
    ]
    yield from _section("Faults", faults)
    slowest = [(_gpu(each), each["cause"], _slowness(each)) for each in report["slowest"]]
    yield from _section("Slowest GPUs", slowest)


def ranking(document: Document, *, is_filtered: bool) -> Iterator[str]:
    period = f"from {_when(document['since'])} to {_when(document['until'])}"
    if not document["jobs"]:
        if is_filtered:
            yield f"No job that fits --namespace and --kind was seen {period}."
        else:
            yield f"No job was seen {period}. The exporters need -k or --workloads."
        return
    yield f"GPU-hours {period}. Wasted is stalled plus idle."
    figures = ("wasted", "stalled", "idle", "unknown", "held")

    def numbers(row: Document) -> list[str]:
        return [_number(row["gpu_hours"][figure]) for figure in figures]

    jobs = [
        (
            *numbers(job),
            job["kind"],
            job["namespace"] or "-",
            ",".join(job["teams"]) or "-",
            job["name"],
        )
        for job in document["jobs"]
    ]
    yield from _section("Jobs", jobs, (*figures, "kind", "namespace", "team", "name"))
    teams = [(*numbers(team), team["team"] or "(none)") for team in document["teams"]]
    yield from _section("Teams", teams, (*figures, "team"))


def _period(report: Document) -> str:
    earlier = " (it began earlier: raise --since for the rest)" if report["began_earlier"] else ""
    end = ", and still running" if report["running"] else f" to {_when(report['last_seen'])}"
    return f"{_when(report['first_seen'])}{end}{earlier}"


def _shares(hours: Document) -> str:
    if not hours["held"]:
        return "unknown"
    shown = (state for state in _STATES if state != "unknown" or hours[state])
    return ", ".join(f"{hours[state] / hours['held']:.1%} {state}" for state in shown)


def _activity(activity: Document, held: float) -> str:
    if activity["ratio"] is None:
        return "unknown"
    return f"{activity['ratio']:.1%}{_coverage(activity, held)}"


def _energy(energy: Document, held: float) -> str:
    if energy["kwh"] is None:
        return "unknown"
    return f"{_number(energy['kwh'])} kWh{_coverage(energy, held)}"


def _coverage(figure: Document, held: float) -> str:
    known = figure["known_gpu_hours"] / held if held else 1.0
    return f", in the {known:.1%} of the time in which it was known" if known < 0.999 else ""


def _memory(peak: Document | None) -> str:
    if peak is None:
        return "unknown"
    whose = ", by all its users" if peak["of"] == "device" else ""
    return f"{_number(peak['bytes'] / 2**30)} GiB on one device{whose}"


def _slowness(slowed: Document) -> str:
    seconds = slowed["throttled_seconds"]
    facts = [f"throttled for {seconds:,.0f} s"] if seconds else []
    return ", ".join(facts + ["found slow"] * slowed["warned"])


def _timeline(timeline: Document) -> Iterator[str]:
    """A row for each state, as high as its share."""
    step, columns = timeline["step_seconds"], timeline["gpu_hours"]
    rows = [
        (state, "".join(_bar(each["held"] and each[state] / each["held"]) for each in columns))
        for state in _STATES
        if any(column[state] for column in columns)
    ]
    if rows:
        title = f"Timeline from {_when(timeline['start'])}, {step:,.0f} s a column"
        yield from _section(title, [(state, f"|{bars}|") for state, bars in rows])


def _bar(share: float) -> str:
    return _BARS[math.ceil(round(share, 2) * (len(_BARS) - 1))]


def _section(title: str, rows: Sequence[Sequence[str]], *heading: Sequence[str]) -> Iterator[str]:
    yield ""
    yield f"{title}:" if rows else f"{title}: none seen"
    yield from (f"  {line}" for line in _table(*heading, *rows[:_MOST_ROWS]))
    if rest := rows[_MOST_ROWS:]:
        yield f"  and {len(rest)} more, which --json lists"


def _table(*rows: Sequence[str]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _gpu(row: Document) -> str:
    return f"{row['node']} GPU {row['gpu']}"


def _number(value: float) -> str:
    """Small amounts keep two digits, so that none is taken for zero."""
    decimals = max(1, 1 - math.floor(math.log10(value))) if value > 0 else 0
    return f"{value:,.{decimals}f}"


def _when(time: str) -> str:
    return f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M:%S %Z}"
