"""The exporter proper: collect and serve until told to stop."""

import asyncio
import logging
import signal
import time
from pathlib import Path

from exporter import __version__
from exporter.cli import node, view
from exporter.cli.flags import ServeFlags
from exporter.collect.collector import Collector
from exporter.fields.plan import Plan, load_plan, shipped
from exporter.host import usage
from exporter.metrics.page import Facts, Page
from exporter.nvml.messages import DriverError
from exporter.threads import in_thread
from exporter.web.options import WebOptions
from exporter.web.server import Server
from exporter.workloads.owners import PodsByUuid
from exporter.workloads.source import Poller

log = logging.getLogger(__name__)

SHORTEST_INTERVAL = 0.1
_SYSTEM_COUNTERS = Path("/etc/dcgm-exporter/default-counters.csv")
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT)
_USAGE_SECONDS = 15.0
_NO_RESTART_MENDS = (DriverError.STARTING, DriverError.HUNG, DriverError.RELEASED)


def serve(flags: ServeFlags) -> int:
    """Returns the exit status. Whatever can be wrong with the flags comes out before any log."""
    default = _SYSTEM_COUNTERS if _SYSTEM_COUNTERS.exists() else shipped(_SYSTEM_COUNTERS.name)
    path = flags.collectors or default
    plan, target = load_plan(path), node.choose(flags)
    with Server(_web_options(flags)) as server:
        log.info("nvml-exporter %s: %d fields from %s", __version__, len(plan.counters), path)
        for complaint in plan.complaints():
            log.warning("Skipping a row of %s, %s", path, complaint)
        if flags.collect_interval < SHORTEST_INTERVAL:
            log.warning("An interval under 100 ms is too short for NVML; using 100 ms")
        return asyncio.run(_Exporter(flags, plan).run(target, server))


class _Exporter:
    _collector: Collector

    def __init__(self, flags: ServeFlags, plan: Plan) -> None:
        self._flags, self._plan = flags, plan
        self._interval = max(flags.collect_interval, SHORTEST_INTERVAL)
        self._kubelet = _kubelet(flags, self._interval) if flags.kubernetes else None
        self._usage: usage.Usage | None = None
        self._stop = asyncio.Event()
        self._status = 0

    async def run(self, target: node.Target, server: Server) -> int:
        for number in _STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, self._stop.set)
        self._collector = target.collector(self._interval, self._plan.sources)
        page = Page(self._facts, view.labeller(self._flags), simulated=bool(target.backend.node))

        async with server.serving(page), asyncio.TaskGroup() as group:
            jobs = [self._collector.run(), self._measure_usage()]
            if self._kubelet:
                jobs.append(self._kubelet.run())
            if self._flags.exit_on_driver_error:
                jobs.append(self._give_up_on_driver(self._flags.exit_on_driver_error))
            tasks = [group.create_task(job) for job in jobs]
            await self._stop.wait()
            log.info("Stopping")
            for task in tasks:
                task.cancel()
        return self._status

    def _facts(self) -> Facts:
        pods: PodsByUuid = {}
        sources = {}
        if self._kubelet:
            held = self._kubelet.current()
            pods, sources[self._kubelet.name] = held.answer or {}, held.up
        return Facts(self._plan, self._collector.snapshot(), pods, sources, self._usage)

    async def _measure_usage(self) -> None:
        pause = 1.0
        while True:
            self._usage = await in_thread(usage.measure, self._collector.pids, self._usage)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _USAGE_SECONDS)  # often at first, while the tree grows

    async def _give_up_on_driver(self, patience: float) -> None:
        since = time.monotonic()
        while True:
            await asyncio.sleep(min(1.0, max(0.05, patience / 10)))
            fault = self._collector.snapshot().fault
            if fault is None or fault.reason in _NO_RESTART_MENDS:
                since = time.monotonic()
            elif time.monotonic() - since >= patience:
                log.error(
                    "Exiting: the driver has been out of reach for %g s (%s)",
                    patience,
                    fault.reason,
                )
                self._status = 1
                self._stop.set()
                return


def _web_options(flags: ServeFlags) -> WebOptions:
    return WebOptions(
        address=flags.address,
        config_file=flags.web_config_file,
        systemd_socket=flags.web_systemd_socket,
        read_timeout=flags.web_read_timeout,
        write_timeout=flags.web_write_timeout,
        max_concurrent_scrapes=flags.max_concurrent_scrapes,
    )


def _kubelet(flags: ServeFlags, interval: float) -> Poller[PodsByUuid]:
    from exporter.workloads.kubelet import Kubelet  # gRPC costs memory that others need not pay

    period = min(max(interval, 0.25), 5.0)
    return Poller(Kubelet(flags.pod_resources_kubelet_socket), period, flags.owner_hold)
