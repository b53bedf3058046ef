"""Render the results as a page of Markdown."""

import platform
from collections import Counter
from collections.abc import Iterator

from exporter import __version__
from tools import markdown
from tools.hardware import agreement, slowdown, stalls, table
from tools.hardware.agreement import Agreement, FieldComparison
from tools.hardware.check import IDLE, LOADED, CheckResults, Phase
from tools.hardware.notation import Value
from tools.hardware.smi import DeviceKey
from tools.markdown import MASK, text

_SIMULATED = (
    "**SIMULATED. No real GPU was read, and no figure below says anything about real hardware.**"
)


def headline(results: CheckResults) -> str:
    parts = []
    if findings := results.findings():
        parts.append(f"Findings against nvidia-smi: {len(findings)}.")
    elif results.comparisons:
        parts.append("Every field that was compared agrees with nvidia-smi.")
    if results.failures:
        parts.append(f"Parts that failed: {len(results.failures)}.")
    return " ".join(parts)


def render(results: CheckResults) -> str:
    sections = (_opening, _counts, _findings, _memory, _slowdown, _work, _timings, _values)
    return "\n\n".join(block for section in sections for block in section(results)) + "\n"


def _opening(results: CheckResults) -> Iterator[str]:
    if results.settings.node:
        yield _SIMULATED
    yield "# nvml-exporter hardware check"
    yield headline(results)
    if notes := [*results.failures, *results.remarks]:
        yield markdown.bullets(notes)
    software = (f"nvml-exporter {__version__}", f"Python {platform.python_version()}")
    yield text(", ".join(filter(None, (*software, results.torch, platform.machine())))) + "."
    columns = {"GPU": "index", "Model": "name", "Persistence mode": "persistence_mode"}
    yield markdown.table(
        (*columns, "Driver"),
        (
            [text(said.get(column, "")) for column in columns.values()]
            + [text(str(agreement.look_up(table.BY_NAME["DCGM_FI_DRIVER_VERSION"], said)))]
            for said in results.gpus.values()
        ),
    )


def _counts(results: CheckResults) -> Iterator[str]:
    rows = []
    for phase, comparison in results.comparisons.items():
        count = Counter(outcome.verdict for outcome in comparison.values())
        zeros = sum(o.verdict is Agreement.AGREES and o.ours == 0 for o in comparison.values())
        others = (Agreement.DIFFERS, Agreement.NOT_SERVED, Agreement.NOT_COMPARED)
        numbers = (count[Agreement.AGREES], zeros, *(count[verdict] for verdict in others))
        rows.append([str(phase), *map(str, numbers)])
    if rows:
        yield "## Against nvidia-smi"
        heading = ("Phase", "Agree", "Of those, 0", "Differ", "Not served", "Not compared")
        yield markdown.table(heading, rows)
        yield "Each field counts once for each device. A 0 that agrees says nothing of its unit."


def _findings(results: CheckResults) -> Iterator[str]:
    rows = [
        [_device(results, device), name, str(phase), *_sides(name, outcome), text(outcome.why)]
        for phase, comparison in results.comparisons.items()
        for (device, name), outcome in comparison.items()
        if outcome.is_finding
    ]
    if rows:
        yield "## Findings"
        yield markdown.table(("GPU", "Field", "Phase", "Exporter", "nvidia-smi", "Reason"), rows)


def _memory(results: CheckResults) -> Iterator[str]:
    if not results.memory:
        return
    yield "## Memory"
    yield "In MiB, idle, with every field. A worker's figures are the median over the workers."
    yield markdown.table(
        ("Flags", "Worker, private", "Worker, PSS", "Worker, RSS", "Threads", "Whole tree, PSS"),
        (
            [
                "`--trim-memory`" if trimmed else "None",
                *(f"{size:.1f}" for size in (found.private, found.pss, found.rss)),
                f"{found.threads:g}",
                f"{found.tree_pss:.1f}",
            ]
            for trimmed, found in results.memory.items()
        ),
    )
    for line in results.trimming:
        yield f"The exporter logged: {text(line)}."
    if any(phase.trimmed for phase in results.comparisons):
        yield _with_trimming(results)


def _with_trimming(results: CheckResults) -> str:
    wrong = results.findings(trimmed=True)
    said = "With the flag, the values agree."
    if wrong:
        new = wrong - results.findings(trimmed=False)
        said = f"Findings with the flag: {len(wrong)}. Only with it: {len(new)}."
    if any("handed back" in line for line in results.trimming):
        return said
    return f"{said} Nothing was trimmed, so this run is no test of trimming."


def _slowdown(results: CheckResults) -> Iterator[str]:
    if not (found := results.slowdown):
        return
    settings = results.settings
    yield "## Slowdown of a GPU job"
    yield (
        f"**{found.mean:+.2%}**, with a 95% confidence interval of {found.low:+.2%} to "
        f"{found.high:+.2%}: **{found.verdict}**. The aim is under {slowdown.AIM:.1%}."
    )
    yield (
        f"From {settings.pairs} pairs of {settings.period:g} s periods, one without the exporter "
        f"and one with it reading the default counters every {settings.interval_ms} ms."
    )


def _work(results: CheckResults) -> Iterator[str]:
    if not results.work:
        return
    yield "## What counts as stalled"
    rows = [
        [
            seen.kind,
            str(seen.gpu),
            *("" if v is None else f"{v:g}" for v in seen.values),
            f"{seen.stalled_share:.0%}",
        ]
        for seen in results.work
    ]
    yield markdown.table(["Work", "GPU", *stalls.SHOWN, "Stalled"], rows)


def _timings(results: CheckResults) -> Iterator[str]:
    if not results.timings:
        return
    slowest: dict[str, float] = {}
    for timings in results.timings.values():
        slowest |= {name: max(t.median, slowest.get(name, 0)) for name, t in timings.items()}
    rows = []
    for name in sorted(slowest, key=lambda name: -slowest[name]):
        rows.append([name])
        for timings in results.timings.values():
            calls, *seconds = timings.get(name, (0,))
            rows[-1] += [str(calls), *([f"{1000 * took:.3f}" for took in seconds] or ["", ""])]
    parts = ("calls", "median", "worst")
    heading = (f"{state.capitalize()}: {part}" for state in results.timings for part in parts)
    yield "## Time of each NVML call"
    yield f"In ms, over {results.settings.readings} readings of each GPU, slowest first."
    yield markdown.folded("Every function", markdown.table(("Function", *heading), rows))


def _values(results: CheckResults) -> Iterator[str]:
    untrimmed = ((state, results.comparisons.get(Phase(state, False))) for state in (IDLE, LOADED))
    phases = {state: comparison for state, comparison in untrimmed if comparison}
    outcomes: dict[DeviceKey, dict[str, list[FieldComparison | None]]] = {}
    for device, name in dict.fromkeys(key for phase in phases.values() for key in phase):
        found = [phase.get((device, name)) for phase in phases.values()]
        outcomes.setdefault(device, {})[name] = found
    if outcomes:
        yield "## Every field"
        yield "nvidia-smi's values are in the field's unit, from before and after the reading."
    sides = [f"{s.capitalize()}: {side}" for s in phases for side in ("exporter", "nvidia-smi")]
    for device, fields in outcomes.items():
        rows, passed_over = [], dict[str, list[str]]()
        for name, found in fields.items():
            known = [outcome for outcome in found if outcome]
            if all(outcome.verdict is Agreement.NOT_COMPARED for outcome in known):
                passed_over.setdefault(known[0].why, []).append(name.removeprefix("DCGM_FI_"))
            else:
                rows.append([name, *(cell for outcome in found for cell in _sides(name, outcome))])
        yield markdown.folded(
            f"GPU {_device(results, device)}",
            markdown.table(("Field", *sides), rows),
            *(f"Not compared ({text(why)}): {', '.join(n)}." for why, n in passed_over.items()),
        )


def _device(results: CheckResults, device: DeviceKey) -> str:
    index = results.gpus.get(DeviceKey(device.uuid), {}).get("index", "?")
    return text(f"{index}, MIG instance {device.instance}" if device.instance else index)


def _sides(name: str, outcome: FieldComparison | None) -> tuple[str, str]:
    if outcome is None:
        return "", ""
    secret = name in table.BY_NAME and table.BY_NAME[name].secret

    def shown(value: Value) -> str:
        if secret:
            return MASK
        return text(value) if isinstance(value, str) else f"{value:.6f}".rstrip("0").rstrip(".")

    ours = "absent" if outcome.ours is None else shown(outcome.ours)
    return ours, ", ".join(dict.fromkeys(map(shown, outcome.theirs)))
