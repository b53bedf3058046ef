"""Every family that is served, in the order of the page, and those about the exporter itself."""

import platform
from collections.abc import Iterator

from exporter import __version__
from exporter.fields.plan import Plan, Skip
from exporter.metrics import counters, gpus, info, parts, workloads
from exporter.metrics.exposition import Family, Labels, counter, gauge
from exporter.metrics.labels import SeriesOptions
from exporter.model.snapshot import Snapshot

MAX_SKIPPED_SERIES = 1000  # the wrong file altogether must not flood Prometheus
_PYTHON = platform.python_version()


def families(plan: Plan, snapshot: Snapshot, options: SeriesOptions) -> Iterator[Family]:
    yield from counters.families(plan, snapshot, options)
    yield from parts.families(plan, snapshot, options.labels.host)
    yield from gpus.state_families(snapshot, options.labels)
    yield info.family(snapshot, options.labels)
    yield from gpus.health_families(snapshot, options.labels)
    yield from gpus.pace_families(snapshot, options.labels)
    yield gpus.advice_family(snapshot, options.labels)
    if options.workloads:
        yield from workloads.families(snapshot, options.labels)
    yield from _own_families(plan, snapshot, options.labels.host, simulated=options.simulated)


def _own_families(
    plan: Plan, snapshot: Snapshot, host: Labels, *, simulated: bool
) -> Iterator[Family]:
    text = "0 while the counters in use are older than a version that could not be loaded."
    yield gauge("nvml_exporter_config_reload_success", text).add(host, snapshot.reload_ok)

    build = {"version": __version__, "python": _PYTHON, "simulated": str(simulated).lower()}
    text = "1, with the version and whether GPUs are simulated."
    yield gauge("nvml_exporter_build_info", text).add(host, 1, **build)

    skipped = gauge("nvml_exporter_counter_skipped", "1 for each counters row that is not used.")
    for row in plan.skipped[:MAX_SKIPPED_SERIES]:
        skipped.add(host, 1, field=row.name, reason=row.reason)
    for unread in parts.without_source(plan, snapshot):
        skipped.add(host, 1, field=unread.name, reason=Skip.NOT_IN_NVML)
    yield skipped

    up = gauge("nvml_exporter_source_up", "1 while this outside source answers.")
    for name, answering in snapshot.sources.items():
        up.add(host, answering, source=name)
    yield up

    if usage := snapshot.usage:
        cpu = counter("nvml_exporter_cpu_seconds_total", "CPU time of the whole process tree.")
        memory = gauge("nvml_exporter_memory_bytes", "Memory (PSS) of the whole process tree.")
        processes = gauge("nvml_exporter_processes", "Processes in the tree, stuck ones included.")
        yield cpu.add(host, usage.cpu_seconds)
        yield memory.add(host, usage.memory_bytes)
        yield processes.add(host, usage.processes)

    errors = counter("nvml_exporter_errors_total", "Bugs of our own that this part has outlived.")
    for part, times in snapshot.errors.items():
        errors.add(host, times, part=part.lower().replace(" ", "_"))
    yield errors

    dropped = counter("nvml_exporter_log_lines_dropped_total", "Lines that the log could not take.")
    yield dropped.add(host, snapshot.log_lines_dropped)
    text = "Lines of the kernel's log that look like Xids, and are not understood."
    unparsed = counter("nvml_exporter_xid_lines_unparsed_total", text)
    yield unparsed.add(host, snapshot.unparsed_xid_lines)

    web = snapshot.web
    security = gauge(
        "nvml_exporter_web_security_enabled", "1 while this protects the port, else 0."
    )
    yield security.add(host, web.tls, feature="tls").add(host, web.passwords, feature="basic_auth")
    text = "0 while the web config in force is older than a version that could not be loaded."
    yield gauge("nvml_exporter_web_config_reload_success", text).add(host, web.reload_ok)
