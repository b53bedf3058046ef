"""From flags to how the series are to look."""

import os
import socket

from exporter.cli.flags import ServeFlags
from exporter.fields.devices import Devices
from exporter.metrics.labels import Labeller
from exporter.metrics.owner_labels import OwnerLabeller
from exporter.metrics.view import View


def labeller(flags: ServeFlags) -> View:
    host = os.environ.get("NODE_NAME") or socket.gethostname()
    names = ("Hostname", "hostname") if flags.hostname_label == "both" else (flags.hostname_label,)
    labels = Labeller(
        host=() if flags.no_hostname else tuple((name, host) for name in names),
        old_names=flags.use_old_namespace,
        dashed_model=flags.replace_blanks_in_model_name,
    )
    return View(
        labels=labels,
        owners=OwnerLabeller(
            old_names=flags.use_old_namespace,
            kubernetes=flags.kubernetes,
            virtual_gpus=flags.kubernetes_virtual_gpus,
            pod_uid=flags.kubernetes_enable_pod_uid,
        ),
        devices=Devices.parse(flags.devices),
        estimate_engine_active=flags.estimate_engine_active,
        xid_window=flags.xid_count_window_size,
        clock_window=flags.clock_events_count_window_size,
    )
