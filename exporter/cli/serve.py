"""From flags to a running exporter."""

import asyncio
import gc
import logging
from collections.abc import Mapping
from functools import partial

from exporter import __version__
from exporter.app import Exporter, Output
from exporter.cli import enrichment, logs, node, owners, supplements
from exporter.cli.flags import ServeFlags
from exporter.cli.settings import ServeSettings
from exporter.conditions.dry_run import DryRunNode
from exporter.conditions.writers import ConditionWriter, EventWriter, NodeApi, Pace
from exporter.config.live import log_skipped_rows
from exporter.fields.compat import Compat
from exporter.fields.devices import DeviceSelection
from exporter.kube.node import OwnNode
from exporter.metrics.exposition import written
from exporter.metrics.labels import Labeller, SeriesOptions
from exporter.metrics.owner_labels import OwnerLabeller
from exporter.util import libc
from exporter.util.latest import Latest
from exporter.web import listeners, local
from exporter.web.server import Server, WebOptions
from exporter.workloads import holdings

log = logging.getLogger(__name__)


def serve(settings: ServeSettings) -> int:
    """Return the exit status. Whatever can be wrong with the flags comes out before any log."""
    libc.use_one_heap()
    flags, origin = settings.flags, settings.origin
    queued = logs.configure_queued(flags.log_format, debug=flags.debug)
    access, options = node.choose(flags), series_options(flags)
    owner_sources = owners.from_flags(flags, access)
    others = supplements.from_flags(flags, access)
    with Server(_web_options(flags)) as server:
        fields = f"{len(origin.plan.counters)} fields" if origin.plan else "fields"
        log.info("nvml-exporter %s: %s from %s", __version__, fields, origin.name)
        _log_warnings(settings, others)
        enrichment.await_required(flags, settings.enrichment)
        written_to = Latest[Mapping[str, bool]]({})
        exporter = Exporter(
            access.collecting(
                flags.collect_interval, holdings.SOURCES if options.workloads else ()
            ),
            origin,
            owner_sources,
            server.status,
            written_to,
            supplements=others.sources,
            dropped_lines=lambda: queued.dropped if queued else 0,
            reload_patience=2 * flags.read_timeout,
            exit_on_driver_error=flags.exit_on_driver_error,
            optional_sources=enrichment.optional_sources(settings.enrichment),
        )
        outputs: list[Output] = [partial(server.serve, plan=exporter.plan, options=options)]
        if directory := node.state_dir(flags):
            outputs.append(partial(local.serve, directory=directory, options=options))
        outputs += _node_writers(flags, written_to) + others.stand_ins
        gc.freeze()  # what is loaded by now stays, so no collection need visit it again
        return asyncio.run(exporter.run(outputs))


def rehearse(settings: ServeSettings) -> None:
    """Raise or log what `serve` would at its start, without opening a GPU, a port or a socket."""
    flags = settings.flags
    logs.configure(flags.log_format, debug=flags.debug)
    series_options(flags)
    owners.from_flags(flags, access := node.choose(flags))
    others = supplements.from_flags(flags, access)
    if flags.web_config_file:
        from exporter.web.config import WebConfig

        WebConfig(flags.web_config_file).warn_if_empty()
    if not flags.web_systemd_socket:
        listeners.host_and_port(flags.address)
    _log_warnings(settings, others)


def _log_warnings(settings: ServeSettings, others: supplements.Supplements) -> None:
    for warning in settings.warnings:
        log.warning("%s", warning)
    if plan := settings.origin.plan:
        log_skipped_rows(plan, settings.origin.name)
        others.warn_of_unread_rows(plan)


def series_options(flags: ServeFlags) -> SeriesOptions:
    host = None if flags.no_hostname else node.host_name()
    names = ("Hostname", "hostname") if flags.hostname_label == "both" else (flags.hostname_label,)
    return SeriesOptions(
        labels=Labeller(
            host=written(tuple((name, host or "") for name in names)),
            host_name=host,
            old_names=flags.use_old_namespace,
            dashed_model=flags.replace_blanks_in_model_name,
        ),
        owners=OwnerLabeller(
            old_names=flags.use_old_namespace,
            kubernetes=flags.kubernetes,
            virtual_gpus=flags.kubernetes_virtual_gpus,
            pod_uid=flags.kubernetes_enable_pod_uid,
        ),
        devices=DeviceSelection.parse(flags.devices),
        estimates=node.estimates(flags),
        xid_window=flags.xid_count_window_size,
        clock_window=flags.clock_events_count_window_size,
        as_in_4_9=Compat(flags.compat).served_as_in_4_9(),
        workloads=owners.accounts_for_workloads(flags),
        simulated=flags.simulate is not None,
    )


def _node_writers(flags: ServeFlags, written_to: Latest[Mapping[str, bool]]) -> list[Output]:
    if flags.node_conditions == "off":
        return []
    target: NodeApi = OwnNode(owners.node_name())
    if flags.node_conditions == "dry-run":
        target, written_to = DryRunNode(target.name), Latest({})  # it has no source to report on
    elif flags.simulate is not None:
        log.warning("Node %s gets real conditions from simulated GPUs", target.name)
    conditions = ConditionWriter(target, written_to, Pace(), eks=flags.node_conditions_eks)
    return [conditions.run, EventWriter(target, written_to, Pace()).run]


def _web_options(flags: ServeFlags) -> WebOptions:
    return WebOptions(
        address=flags.address,
        config_file=flags.web_config_file,
        systemd_socket=flags.web_systemd_socket,
        read_timeout=flags.web_read_timeout,
        write_timeout=flags.web_write_timeout,
        max_concurrent_scrapes=flags.max_concurrent_scrapes,
    )
