"""Every flag, in one table. A flag beats its environment variable, which beats the default."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

import click

from exporter.cli.types import LIST, SWITCH, ConfigMapName, CountOrAll, Duration, File, Milliseconds
from exporter.fields.compat import Compat
from exporter.util import durations

_FILE = File()
_LIMIT: dict[str, Any] = {"type": click.IntRange(min=1), "metavar": "N"}


def _flag(*short: str, env: str | None, text: str, needs: str = "", **option: Any) -> Any:
    """A row. The long name is the attribute's; `_X` is short for `DCGM_EXPORTER_X`.

    `needs` is the switch without which it does nothing, and `also` a second variable.
    """
    envvar = f"DCGM_EXPORTER{env}" if env and env.startswith("_") else env
    return field(
        metadata={"short": short, "needs": needs, "envvar": envvar, "help": text, **option}
    )


def _unused(*short: str, env: str, why: str, **option: Any) -> Any:
    """A row that is accepted, left out of --help, and answered with `why` when it is set.

    `usual` is dcgm-exporter's default, where the row has none.
    """
    return _flag(*short, env=env, text=why, hidden=True, **option)


_NO_DCGM = "it is a setting of DCGM, which is not used"
_NO_DUMPS = "no debug dumps are written; see the record command"
_ALWAYS_WATCHING = "GPUs that come and go are always followed"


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
    sysfs: Path | None = _flag(
        env="NVML_EXPORTER_SYSFS", type=_FILE, metavar="DIR",
        text="Where to look for GPUs on the PCI bus, and for Grace CPUs; by default /sys.")
    kmsg: Path | None = _flag(
        env="NVML_EXPORTER_KMSG", type=_FILE, metavar="PATH",
        text="The kernel's log, for Xids: a device, FIFO or file. By default /dev/kmsg, "
             "if it can be read.")
    expect_gpus: int | Literal["all"] | None = _flag(
        env="NVML_EXPORTER_EXPECT_GPUS", type=CountOrAll(), metavar="N|all",
        text="Call GPUs missing if NVML has fewer than this, or than the PCI bus.")
    release_file: Path | None = _flag(
        env="NVML_EXPORTER_RELEASE_FILE", type=_FILE, metavar="PATH",
        text="Let go of the GPUs while this file exists, for a reset or a driver upgrade.")
    read_timeout: float = _flag(
        env="NVML_EXPORTER_READ_TIMEOUT", type=Milliseconds(), default=5000,
        text="Longest that one NVML call may take.")
    init_timeout: float = _flag(
        env="NVML_EXPORTER_INIT_TIMEOUT", type=Milliseconds(), default=60000,
        text="Longest that loading and starting NVML may take.")
    kill_after: float = _flag(
        env="NVML_EXPORTER_KILL_AFTER", type=Milliseconds(), default=180000,
        text="How long a stuck worker is left before it is ended.")
    trim_memory: bool = _flag(
        env="NVML_EXPORTER_TRIM_MEMORY", **SWITCH,
        text="Hand the library's unused pages back to the kernel: 12 MiB in each worker.")
    debug: bool = _flag(
        env="_DEBUG", **SWITCH, text="Log every reading.")
    log_format: str = _flag(
        env="_LOG_FORMAT", type=click.Choice(["text", "json"], case_sensitive=False),
        default="text", text="Form of the log, which goes to standard error.")


@dataclass(frozen=True)
class JudgeFlags(DriverFlags):
    """What verdicts rest on beside the readings, for the exporter and for `doctor`."""

    state_dir: Path | None = _flag(
        env="NVML_EXPORTER_STATE_DIR", type=_FILE, metavar="DIR|off",
        text="Where faults are remembered. By default /var/lib/nvml-exporter, if it exists and "
             "the node is not simulated.")
    policy_file: Path | None = _flag(
        env="NVML_EXPORTER_POLICY_FILE", type=_FILE, metavar="FILE",
        text="This site's severities and actions for Xids, and its limits on repeated faults.")
    procfs: Path | None = _flag(
        env="NVML_EXPORTER_PROCFS", type=_FILE, metavar="DIR",
        text="Where to look up the boot's id, the GPUs' processes and the load of Grace CPUs; by "
             "default /proc.")


@dataclass(frozen=True)
class RemoteFlags:
    """How to be let in by a server: the exporter of --from, or the Prometheus of `job`."""

    ca_file: Path | None = _flag(
        env="NVML_EXPORTER_CA_FILE", type=_FILE, metavar="FILE",
        text="Verify an https URL with this CA.")
    tls_server_name: str | None = _flag(
        env="NVML_EXPORTER_TLS_SERVER_NAME", metavar="NAME",
        text="The name in the server's certificate, if that is not the URL's.")
    cert_file: Path | None = _flag(
        env="NVML_EXPORTER_CERT_FILE", type=_FILE, metavar="FILE",
        text="Our own certificate, for a server that asks for one.")
    key_file: Path | None = _flag(
        env="NVML_EXPORTER_KEY_FILE", type=_FILE, metavar="FILE",
        text="Its key, if that is in another file.")
    password_file: Path | None = _flag(
        env="NVML_EXPORTER_PASSWORD_FILE", type=_FILE, metavar="FILE",
        text="The password of the URL's user.")
    timeout: float = _flag(
        env="NVML_EXPORTER_TIMEOUT", type=Duration(), default="3s",
        text="How long to wait for the server's answer.")


@dataclass(frozen=True)
class ServeFlags(JudgeFlags):
    """The flags of the exporter itself."""

    collectors: Path | None = _flag(
        "-f", env="_COLLECTORS", type=_FILE, metavar="FILE",
        text="The counters CSV; by default /etc/dcgm-exporter/default-counters.csv if it exists, "
             "else the built-in copy.")
    configmap_data: tuple[str, str] | None = _flag(
        "-m", env="_CONFIGMAP_DATA", type=ConfigMapName(),
        text="Take the counters CSV from the key 'metrics' of this ConfigMap, and follow it.")
    config_file: Path | None = _flag(
        env="_CONFIG_FILE", type=_FILE, metavar="FILE",
        text="Settings as YAML, version 1 or 2, which rank below flags and variables.")
    compat: str = _flag(
        env="NVML_EXPORTER_COMPAT", type=click.Choice([each.value for each in Compat]),
        default="4.8",
        text="Which dcgm-exporter to stand in for: its default metrics, and how it serves MIG. A "
             "version 2 YAML file implies 4.9.")
    address: str = _flag(
        "-a", env="_LISTEN", default=":9400", metavar="HOST:PORT", text="Where to listen.")
    collect_interval: float = _flag(
        "-c", env="_INTERVAL", type=Milliseconds(least=0), default=30000,
        text="Time between readings; at least 100.")
    no_hostname: bool = _flag(
        "-n", env="_NO_HOSTNAME", **SWITCH, text="Leave the host labels out.")
    hostname_label: str = _flag(
        env="NVML_EXPORTER_HOSTNAME_LABEL", type=click.Choice(["both", "Hostname", "hostname"]),
        default="both",
        text="Which spelling of the host label to serve. With --compat 4.9 the default is "
             "hostname.")
    devices: str = _flag(
        "-d", env="_DEVICES_STR", default="f", metavar="f|g[:LIST][+i[:LIST]]",
        text="What to serve: f for MIG instances where there are any and else the GPU, "
             "g for whole GPUs, i for instances.")
    remote_hostengine_info: str | None = _flag(
        "-r", env="DCGM_REMOTE_HOSTENGINE_INFO", metavar="HOST[:PORT]|unix:///PATH",
        text="A DCGM host engine on this node, for profiling fields before Hopper and NVSwitches.")
    switch_devices: str = _flag(
        "-s", env="_OTHER_DEVICES_STR", default="f", metavar="f|g[:LIST][+i[:LIST]]",
        needs="remote_hostengine_info",
        text="Which NVSwitches to serve: f for all, g for switches, i for their links.")
    cpu_devices: str = _flag(
        "-p", env="_CPU_DEVICES_STR", default="f", metavar="f|g[:LIST][+i[:LIST]]",
        text="Which Grace CPUs to serve: f for all and their cores, g for CPUs, i for cores.")
    use_old_namespace: bool = _flag(
        "-o", env="_USE_OLD_NAMESPACE", **SWITCH, text="Use the label names of version 1.")
    replace_blanks_in_model_name: bool = _flag(
        "-rbmn", env="_REPLACE_BLANKS_IN_MODEL_NAME", **SWITCH,
        text="Write dashes for the spaces in modelName.")
    xid_count_window_size: float = _flag(
        "-x", env="_XID_COUNT_WINDOW_SIZE", type=Milliseconds(), default=300000,
        text="The window of DCGM_EXP_XID_ERRORS_COUNT.")
    clock_events_count_window_size: float = _flag(
        env="_CLOCK_EVENTS_COUNT_WINDOW_SIZE", type=Milliseconds(), default=300000,
        text="The window of DCGM_EXP_CLOCK_EVENTS_COUNT.")
    estimate_engine_active: bool = _flag(
        env="NVML_EXPORTER_ESTIMATE_ENGINE_ACTIVE", **SWITCH,
        text="On GPUs before Hopper, serve utilisation / 100 as DCGM_FI_PROF_GR_ENGINE_ACTIVE.")
    estimate_profiling: bool = _flag(
        env="NVML_EXPORTER_ESTIMATE_PROFILING", **SWITCH,
        text="As --estimate-engine-active, and also estimate the DCGM_FI_PROF_ byte rates of PCIe "
             "and NVLink.")
    web_config_file: Path | None = _flag(
        env="_WEB_CONFIG_FILE", type=_FILE, metavar="FILE",
        text="TLS, authentication and limits, in the exporter-toolkit's format.")
    web_systemd_socket: bool = _flag(
        env="_SYSTEMD_SOCKET", **SWITCH, text="Listen on the sockets that systemd passes.")
    web_read_timeout: float = _flag(
        env="_WEB_READ_TIMEOUT", type=Duration(lenient=True), default="10s",
        text="Longest that a client may take to send a request.")
    web_write_timeout: float = _flag(
        env="_WEB_WRITE_TIMEOUT", type=Duration(lenient=True), default="30s",
        text="Longest that a client may take to read a response.")
    max_concurrent_scrapes: int = _flag(
        env="_MAX_CONCURRENT_SCRAPES", type=click.IntRange(min=0), default=0, metavar="N",
        text="Answer 503 to scrapes beyond this many at once; 0 is no limit. With --compat 4.9 "
             "the default is 16.")
    kubernetes: bool = _flag(
        "-k", env="_KUBERNETES", **SWITCH, text="Add pod labels, from the kubelet.")
    pod_resources_kubelet_socket: str = _flag(
        env="DCGM_POD_RESOURCES_KUBELET_SOCKET", metavar="PATH",
        default="/var/lib/kubelet/pod-resources/kubelet.sock", text="The kubelet's socket.")
    nvidia_resource_names: tuple[str, ...] = _flag(
        env="NVIDIA_RESOURCE_NAMES", **LIST, needs="kubernetes",
        text="GPU resources to look for beside those under nvidia.com/.")
    kubernetes_virtual_gpus: bool = _flag(
        env="KUBERNETES_VIRTUAL_GPUS", **SWITCH, needs="kubernetes",
        text="Repeat a shared GPU's series for each container and replica.")
    kubernetes_enable_pod_labels: bool = _flag(
        env="_KUBERNETES_ENABLE_POD_LABELS", **SWITCH, needs="kubernetes",
        text="Add each pod's own labels, from the API server.")
    kubernetes_pod_label_allowlist_regex: tuple[str, ...] = _flag(
        env="_KUBERNETES_POD_LABEL_ALLOWLIST_REGEX", **LIST, needs="kubernetes_enable_pod_labels",
        text="Add only the labels whose key has a match for one of these patterns. --compat "
             "4.9 requires it.")
    kubernetes_enable_pod_uid: bool = _flag(
        env="_KUBERNETES_ENABLE_POD_UID", **SWITCH, needs="kubernetes",
        text="Add pod_uid, from the API server.")
    kubernetes_jobs: bool = _flag(
        env="NVML_EXPORTER_KUBERNETES_JOBS", **SWITCH, needs="kubernetes",
        text="Find each pod's job, such as its JobSet, from the API server. Implied by "
             "--team-label, pod labels and pod UIDs.")
    kubernetes_enable_dra: bool = _flag(
        env="KUBERNETES_ENABLE_DRA", **SWITCH, needs="kubernetes",
        text="Find the GPUs of DRA claims too, from the API server's ResourceSlices.")
    node_conditions: str = _flag(
        env="NVML_EXPORTER_NODE_CONDITIONS", type=click.Choice(["off", "dry-run", "on"]),
        default="off",
        text="Publish verdicts as conditions and Events on the Node named by NODE_NAME. A dry run "
             "only logs them.")
    node_conditions_eks: bool = _flag(
        env="NVML_EXPORTER_NODE_CONDITIONS_EKS", **SWITCH, needs="node_conditions",
        text="Also publish AcceleratedHardwareReady, on which EKS and Karpenter replace nodes.")
    container_labels: bool = _flag(
        env="_CONTAINER_LABELS", **SWITCH,
        text="Add the names of Docker or Podman containers. Ignored with -k.")
    container_runtime_socket: str | None = _flag(
        env="DCGM_CONTAINER_RUNTIME_SOCKET", metavar="PATH",
        text="Docker's or Podman's socket, for --container-labels; by default "
             "/var/run/docker.sock.")
    hpc_job_mapping_dir: Path | None = _flag(
        env="DCGM_HPC_JOB_MAPPING_DIR", type=_FILE, metavar="DIR",
        text="Add hpc_job, from the files here that list each GPU's jobs.")
    hpc_job_mapping_max_file_bytes: int = _flag(
        env="DCGM_HPC_JOB_MAPPING_MAX_FILE_BYTES", **_LIMIT, default=65536,
        also="DCGM_EXPORTER_HPC_JOB_MAPPING_MAX_FILE_BYTES",
        text="Refuse a larger file of jobs.")
    hpc_job_mapping_max_job_id_bytes: int = _flag(
        env="DCGM_HPC_JOB_MAPPING_MAX_JOB_ID_BYTES", **_LIMIT, default=256,
        also="DCGM_EXPORTER_HPC_JOB_MAPPING_MAX_JOB_ID_BYTES",
        text="Refuse a file of jobs that has a longer line.")
    hpc_job_mapping_max_jobs_per_file: int = _flag(
        env="DCGM_HPC_JOB_MAPPING_MAX_JOBS_PER_FILE", **_LIMIT, default=64,
        also="DCGM_EXPORTER_HPC_JOB_MAPPING_MAX_JOBS_PER_FILE",
        text="Refuse a file that lists more jobs.")
    workloads: bool = _flag(
        env="NVML_EXPORTER_WORKLOADS", **SWITCH,
        text="Find each GPU's owners from its processes: pods, Slurm and Nomad jobs, containers "
             "and systemd units.")
    nomad_address: str | None = _flag(
        env="NVML_EXPORTER_NOMAD_ADDRESS", metavar="URL",
        text="The local Nomad agent, so that idle allocations have an owner too. Implies "
             "--workloads. The token comes from NOMAD_TOKEN.")
    team_label: str | None = _flag(
        env="NVML_EXPORTER_TEAM_LABEL", metavar="KEY",
        text="The pod label, or the key of a Nomad job's meta, that names a job's team.")
    owner_hold: float = _flag(
        env="NVML_EXPORTER_OWNER_HOLD", type=Duration(), default="60s",
        text="How long owners outlast their source's last answer.")
    exit_on_driver_error: float = _flag(
        env="NVML_EXPORTER_EXIT_ON_DRIVER_ERROR", type=Duration(), default="0",
        text="Exit with status 1 once the driver has been out of reach this long, unless it is "
             "hung or released; 0 is never.")

    kubernetes_gpu_id_type: str = _unused(
        env="_KUBERNETES_GPU_ID_TYPE", type=click.Choice(["uid", "device-name"]), default="uid",
        why="every form of device id is recognised by its shape")
    health_require_gpus: bool = _unused(
        env="_HEALTH_REQUIRE_GPUS", **SWITCH,
        why="/health stays 200, so that a sick driver causes no restart loop; alert on "
            "nvml_driver_up and nvml_gpus, or see --exit-on-driver-error")
    enable_exporter_metrics: bool = _unused(
        env="_ENABLE_EXPORTER_METRICS", **SWITCH,
        why="the nvml_exporter_* metrics are always served, and there is no Go runtime")
    enable_pprof: bool = _unused(
        env="_ENABLE_PPROF", **SWITCH, why="there is no Go runtime to profile")
    fake_gpus: bool = _unused(
        env="_USE_FAKE_GPUS", **SWITCH, why="fake GPUs are DCGM's; see --simulate")
    disable_startup_validate: bool = _unused(
        env="DISABLE_STARTUP_VALIDATE", **SWITCH, why="no state of the driver stops the start")
    enable_gpu_bind_unbind_watch: bool = _unused(
        env="_ENABLE_GPU_BIND_UNBIND_WATCH", **SWITCH, why=_ALWAYS_WATCHING)
    gpu_bind_unbind_poll_interval: str = _unused(
        env="_GPU_BIND_UNBIND_POLL_INTERVAL", default="1s", why=_ALWAYS_WATCHING)
    enable_dcgm_log: bool = _unused(env="_ENABLE_DCGM_LOG", **SWITCH, why=_NO_DCGM)
    dcgm_log_level: str = _unused(env="_DCGM_LOG_LEVEL", default="NONE", why=_NO_DCGM)
    dcgm_cleanup_timeout: str | None = _unused(
        env="_DCGM_CLEANUP_TIMEOUT", usual="5m", why=_NO_DCGM)
    watch_max_keep_age: str | None = _unused(env="_WATCH_MAX_KEEP_AGE", usual="10m", why=_NO_DCGM)
    watch_max_keep_samples: str | None = _unused(
        env="_WATCH_MAX_KEEP_SAMPLES", usual="0", why=_NO_DCGM)
    dump_enabled: bool = _unused(env="_DUMP_ENABLED", **SWITCH, why=_NO_DUMPS)
    dump_directory: str = _unused(
        env="_DUMP_DIRECTORY", default="/tmp/dcgm-exporter-debug", why=_NO_DUMPS)
    dump_retention: str = _unused(env="_DUMP_RETENTION", default="24", why=_NO_DUMPS)
    dump_compression: bool = _unused(
        env="_DUMP_COMPRESSION", **SWITCH | {"default": True}, why=_NO_DUMPS)
    dump_min_interval: str | None = _unused(env="_DUMP_MIN_INTERVAL", usual="1m", why=_NO_DUMPS)
    dump_max_file_bytes: str | None = _unused(
        env="_DUMP_MAX_FILE_BYTES", usual=str(16 << 20), why=_NO_DUMPS)
    dump_max_total_bytes: str | None = _unused(
        env="_DUMP_MAX_TOTAL_BYTES", usual=str(256 << 20), why=_NO_DUMPS)
    dump_max_files: str | None = _unused(env="_DUMP_MAX_FILES", usual="128", why=_NO_DUMPS)
# fmt: on


_ROWS = {row.name: row.metadata for row in fields(ServeFlags)}


class FlagOption(click.Option):
    """A row as click's option. It may have a second variable, which beats the first."""

    def __init__(self, names: list[str], also: str = "", **option: Any) -> None:
        super().__init__(names, **option)
        self.also = also

    def resolve_envvar_value(self, ctx: click.Context) -> str | None:
        return os.environ.get(self.also) or super().resolve_envvar_value(ctx)

    def set_by(self, ctx: click.Context) -> str | None:
        """Name the flag or the variable that gave the value. An empty value counts as none."""
        source = ctx.get_parameter_source(self.name)
        if source is click.ParameterSource.DEFAULT or ctx.params[self.name] in (None, "", ()):
            return None
        if source is click.ParameterSource.COMMANDLINE:
            return "flag"
        return f"variable {self.also if os.environ.get(self.also) else self.envvar}"


def options(table: type[DriverFlags] | type[RemoteFlags]) -> list[click.Parameter]:
    """The table as click wants it, with each command's own flags before the common ones."""
    common = {row.name for row in fields(JudgeFlags)}
    made: list[click.Parameter] = []
    for row in sorted(fields(table), key=lambda row: row.name in common):
        option = {"show_default": True, "show_envvar": True, **row.metadata}
        del option["needs"]
        option.pop("usual", None)
        made.append(FlagOption([*option.pop("short"), long_name(row.name)], **option))
    return made


def without_effect(flags: ServeFlags, keys: Mapping[str, str] | None = None) -> Iterator[str]:
    """A line for each reason why something other than a default was set in vain.

    `keys` has the YAML key of each flag that the file has set.
    """
    idle: dict[str, list[str]] = {}
    for name, row in _ROWS.items():
        if _is_usual(name, getattr(flags, name)):
            continue
        setting = (keys or {}).get(name) or f"{long_name(name)} ({row['envvar']})"
        if row.get("hidden"):
            idle.setdefault(f": {row['help']}", []).append(setting)
        elif row["needs"] and getattr(flags, row["needs"]) in (False, None, "off"):
            idle.setdefault(f" without {long_name(row['needs'])}", []).append(setting)
    for why, settings in idle.items():
        yield f"{', '.join(settings)} {'have' if settings[1:] else 'has'} no effect{why}"


def is_idle_default(name: str, value: Any) -> bool:
    """Return whether the flag has no effect, and was left as dcgm-exporter has it."""
    return bool(_ROWS[name].get("hidden")) and _is_usual(name, value)


def _is_usual(name: str, value: Any) -> bool:
    usual = _ROWS[name].get("usual", _ROWS[name].get("default"))
    with contextlib.suppress(ValueError):
        return durations.seconds(str(value)) == durations.seconds(str(usual))  # 10m is 10m0s
    return value in (usual, None, "", ())


def typed(name: str, value: Any) -> str:
    """Return the value as one would type it after the flag."""
    match _ROWS[name].get("type"), value:
        case _, None:
            return ""
        case Milliseconds(), _:
            return str(round(value * 1000))
        case Duration(), _:
            return durations.text(value)
        case ConfigMapName(), _:
            return ":".join(value)
        case _, tuple():
            return ",".join(value)
        case _, bool():
            return str(value).lower()
    return str(value)


def long_name(name: str) -> str:
    return f"--{name.replace('_', '-')}"
