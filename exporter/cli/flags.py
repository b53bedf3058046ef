"""Every flag, in one table. A flag beats its environment variable, which beats the default."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import click

from exporter.cli.types import Duration, Milliseconds

_FILE = click.Path(path_type=Path, readable=False)


def _flag(*short: str, env: str | None, text: str, **option: Any) -> Any:
    """A row. The long name is the attribute's; `_X` is short for `DCGM_EXPORTER_X`."""
    envvar = f"DCGM_EXPORTER{env}" if env and env.startswith("_") else env
    return field(metadata={"short": short, "envvar": envvar, "help": text, **option})


# fmt: off
@dataclass(frozen=True)
class DriverFlags:
    """How to reach NVML, for every command that does."""

    nvml_library: str | None = _flag(
        env="NVML_EXPORTER_LIBRARY", metavar="PATH",
        text="libnvidia-ml.so.1 or its directory, if it is in none of the usual places.")
    simulate: str | None = _flag(
        env="NVML_EXPORTER_SIMULATE", metavar="[NAME|FILE]", is_flag=False, flag_value="demo",
        text="Use a simulated node instead of the real GPUs.")
    sysfs: Path = _flag(
        env="NVML_EXPORTER_SYSFS", type=_FILE, default="/sys", metavar="DIR",
        text="Where to look for GPUs on the PCI bus.")
    read_timeout: float = _flag(
        env="NVML_EXPORTER_READ_TIMEOUT", type=Milliseconds(), default=5000,
        text="Longest that one NVML call may take.")
    init_timeout: float = _flag(
        env="NVML_EXPORTER_INIT_TIMEOUT", type=Milliseconds(), default=60000,
        text="Longest that loading and starting NVML may take.")
    kill_after: float = _flag(
        env="NVML_EXPORTER_KILL_AFTER", type=Milliseconds(), default=180000,
        text="How long a stuck worker is left before it is ended.")
    debug: bool = _flag(
        env="_DEBUG", is_flag=True, text="Log every reading.")
    log_format: str = _flag(
        env="_LOG_FORMAT", type=click.Choice(["text", "json"], case_sensitive=False),
        default="text", text="Form of the log, which goes to standard error.")


@dataclass(frozen=True)
class ServeFlags(DriverFlags):
    collectors: Path | None = _flag(
        "-f", env="_COLLECTORS", type=_FILE, metavar="FILE",
        text="The counters CSV; by default /etc/dcgm-exporter/default-counters.csv if it exists, "
             "else the built-in copy.")
    address: str = _flag(
        "-a", env="_LISTEN", default=":9400", metavar="HOST:PORT", text="Where to listen.")
    collect_interval: float = _flag(
        "-c", env="_INTERVAL", type=Milliseconds(least=0), default=30000,
        text="Time between readings; at least 100.")
    no_hostname: bool = _flag(
        "-n", env="_NO_HOSTNAME", is_flag=True, text="Leave the host labels out.")
    hostname_label: str = _flag(
        env="NVML_EXPORTER_HOSTNAME_LABEL", type=click.Choice(["both", "Hostname", "hostname"]),
        default="both", text="Which spelling of the host label to serve.")
    devices: str = _flag(
        "-d", env="_DEVICES_STR", default="f", metavar="f|g[:LIST][+i[:LIST]]",
        text="What to serve: f for MIG instances where there are any and else the GPU, "
             "g for whole GPUs, i for instances.")
    use_old_namespace: bool = _flag(
        "-o", env="_USE_OLD_NAMESPACE", is_flag=True, text="Use the label names of version 1.")
    replace_blanks_in_model_name: bool = _flag(
        "-rbmn", env="_REPLACE_BLANKS_IN_MODEL_NAME", is_flag=True,
        text="Write dashes for the spaces in modelName.")
    xid_count_window_size: float = _flag(
        "-x", env="_XID_COUNT_WINDOW_SIZE", type=Milliseconds(), default=300000,
        text="The window of DCGM_EXP_XID_ERRORS_COUNT.")
    clock_events_count_window_size: float = _flag(
        env="_CLOCK_EVENTS_COUNT_WINDOW_SIZE", type=Milliseconds(), default=300000,
        text="The window of DCGM_EXP_CLOCK_EVENTS_COUNT.")
    estimate_engine_active: bool = _flag(
        env="NVML_EXPORTER_ESTIMATE_ENGINE_ACTIVE", is_flag=True,
        text="On GPUs before Hopper, serve utilisation / 100 as DCGM_FI_PROF_GR_ENGINE_ACTIVE.")
    web_config_file: Path | None = _flag(
        env="_WEB_CONFIG_FILE", type=_FILE, metavar="FILE",
        text="TLS, authentication and limits, in the exporter-toolkit's format.")
    web_systemd_socket: bool = _flag(
        env="_SYSTEMD_SOCKET", is_flag=True, text="Listen on the sockets that systemd passes.")
    web_read_timeout: float = _flag(
        env="_WEB_READ_TIMEOUT", type=Duration(), default="10s",
        text="Longest that a client may take to send a request.")
    web_write_timeout: float = _flag(
        env="_WEB_WRITE_TIMEOUT", type=Duration(), default="30s",
        text="Longest that a client may take to read a response.")
    max_concurrent_scrapes: int = _flag(
        env="_MAX_CONCURRENT_SCRAPES", type=click.IntRange(min=0), default=0, metavar="N",
        text="Answer 503 to scrapes beyond this many at once; 0 is no limit.")
    kubernetes: bool = _flag(
        "-k", env="_KUBERNETES", is_flag=True, text="Add pod labels, from the kubelet.")
    pod_resources_kubelet_socket: str = _flag(
        env="DCGM_POD_RESOURCES_KUBELET_SOCKET", metavar="PATH",
        default="/var/lib/kubelet/pod-resources/kubelet.sock", text="The kubelet's socket.")
    owner_hold: float = _flag(
        env="NVML_EXPORTER_OWNER_HOLD", type=Duration(), default="60s",
        text="How long pod labels outlast the kubelet's last answer.")
    exit_on_driver_error: float = _flag(
        env="NVML_EXPORTER_EXIT_ON_DRIVER_ERROR", type=Duration(), default="0",
        text="Exit with status 1 once the driver has been out of reach this long, unless it is "
             "hung or released; 0 is never.")
# fmt: on


def options(table: type[DriverFlags]) -> list[click.Parameter]:
    """The table as click wants it, with each command's own flags before the common ones."""
    common = {row.name for row in fields(DriverFlags)}
    made: list[click.Parameter] = []
    for row in sorted(fields(table), key=lambda row: row.name in common):
        option = dict(row.metadata)
        names = [*option.pop("short"), f"--{row.name.replace('_', '-')}"]
        made.append(click.Option(names, show_default=True, show_envvar=True, **option))
    return made
