"""Version 2 of the YAML file, what --compat does to the settings, and the `config` commands."""

import os
import re
import shlex
import socket
from dataclasses import asdict
from pathlib import Path

import pytest
import yaml

from exporter.cli import enrichment, layers
from exporter.cli.root import cli
from exporter.cli.settings import resolve
from exporter.util.errors import ConfigError
from tests.api_server import Collection
from tests.harness import Exporter, assert_one_line_error, environment, run
from tests.kubelet import pod

TEMP = "DCGM_FI_DEV_GPU_TEMP"
UP = "nvml_exporter_source_up"
OUTPUTS = "outputs: {web: {type: prometheus, schema: dcgm/v1}}"
OFF = "enrichment: {kubernetes: false, container: false, hpc_jobs: false}"


def version_2(entry=OFF, rest=""):
    return f"version: 2\nmetrics: [{{name: a, file: counters.csv, {entry}}}]\n{OUTPUTS}\n{rest}"


@pytest.fixture
def file(tmp_path, counters):
    counters(TEMP)

    def write(text):
        (path := tmp_path / "config.yaml").write_text(text)
        return path

    return write


@pytest.fixture
def configure(file, monkeypatch):
    """Returns the settings in effect. It starts nothing, so it connects to no default path."""

    def configure(text, *args, **env):
        monkeypatch.setattr(os, "environ", environment(env))
        words = [*(["--config-file", file(text)] if text else []), *args]
        return resolve(layers.merge(cli.make_context("nvml-exporter", list(map(str, words)))))

    return configure


EVERY_KEY = """\
version: 2
metrics:
  - name: lab
    file: counters.csv
    every: 1m0.1s
    overrides:
      - {match: [DCGM_EXP_XID_ERRORS_COUNT], window: 2m}
      - {match: ["/.*CLOCK.*/", "DCGM_EXP_XID"], window: 3m}
      - {name: fast, match: ["DCGM_FI_*"], every: 1s, sources: {dcgm: {watch: {max_keep_age: 1m}}}}
    entities:
      gpu: {policy: explicit, gpus: [2, 0, 2], instances: all}
      switch: {indices: [1]}
      cpu: {cores: none}
    enrichment: {kubernetes: true, container: false, dra: auto, hpc_jobs: TRUE}
outputs:
  web: {type: prometheus, schema: dcgm/v1, listen: "127.0.0.1:9500"}
sources:
  dcgm:
    hostengine: 127.0.0.1:5555
    watch: {max_keep_age: 5m, max_keep_samples: 9}
    detect_bind_unbind: {enabled: true, every: 2s}
    cleanup_timeout: 90s
    embedded_log: {level: warning, file: stdout}
  kubernetes:
    pod_resources_socket: /k.sock
    gpu_id_type: device-name
    additional_resource_names: [a/b]
    virtual_gpus: true
    pod_uid: true
    pod_labels: {enabled: true, allow: ["^a{1,2}$"]}
  container: {runtime_socket: /c.sock}
  dra: {mode: kubernetes}
  hpc_jobs: {mapping_dir: /jobs, max_file_bytes: 1, max_job_id_bytes: 2, max_jobs_per_file: 3}
server:
  max_concurrent_scrapes: 4
  read_timeout: 5s
  write_timeout: 250ms
  systemd_socket: true
  web_config_file: web.yaml
  profiling: true
observability: {metrics: {enabled: true}, logs: {format: json, level: debug}}
debug_dump: {enabled: true, directory: /d, retention: 2h, compression: false, min_interval: 2m,
             max_file_bytes: 5, max_total_bytes: 6, max_files: 7}
"""
EVERY_FLAG = """
--compat 4.9 -f {here}/counters.csv -c 60100 -x 120000 --clock-events-count-window-size 180000
-d g:2,0+i -s g:1+i -p g -k --kubernetes-enable-dra -a 127.0.0.1:9500 -r 127.0.0.1:5555
--watch-max-keep-age 5m --watch-max-keep-samples 9 --enable-gpu-bind-unbind-watch
--gpu-bind-unbind-poll-interval 2s --dcgm-cleanup-timeout 90s --enable-dcgm-log
--dcgm-log-level WARN --pod-resources-kubelet-socket /k.sock --kubernetes-gpu-id-type device-name
--nvidia-resource-names a/b --kubernetes-virtual-gpus --kubernetes-enable-pod-uid
--kubernetes-enable-pod-labels --kubernetes-pod-label-allowlist-regex x
--container-runtime-socket /c.sock --hpc-job-mapping-dir /jobs --hpc-job-mapping-max-file-bytes 1
--hpc-job-mapping-max-job-id-bytes 2 --hpc-job-mapping-max-jobs-per-file 3
--max-concurrent-scrapes 4 --web-read-timeout 5s --web-write-timeout 250ms --web-systemd-socket
--web-config-file {here}/web.yaml --enable-pprof --enable-exporter-metrics --log-format json --debug
--dump-enabled --dump-directory /d --dump-retention 2 --dump-compression=false
--dump-min-interval 2m --dump-max-file-bytes 5 --dump-max-total-bytes 6 --dump-max-files 7
"""


def values(settings):
    return asdict(settings.flags) | {"config_file": None}


def test_each_key_is_its_flag(configure, tmp_path):
    by_flags = values(configure("", *EVERY_FLAG.format(here=tmp_path).split()))
    settings = configure(EVERY_KEY)
    assert values(settings) == by_flags | {"kubernetes_pod_label_allowlist_regex": ("^a{1,2}$",)}
    [dumps] = [line for line in settings.warnings if "debug_dump" in line]
    assert dumps.count("debug_dump.") == 8
    assert any("overrides (fast) have no effect" in line for line in settings.warnings)


def test_flags_and_variables_beat_the_file_unless_they_are_empty(configure, tmp_path):
    words = ["-c", 30000, "-d", "f", "--hpc-job-mapping-dir", "/mine", "--web-config-file="]
    settings = configure(EVERY_KEY, *words, DCGM_EXPORTER_DEBUG="false", DCGM_EXPORTER_LISTEN="")
    flags = settings.flags
    assert (flags.collect_interval, flags.devices, flags.debug) == (30, "f", False)
    assert (flags.hpc_job_mapping_dir, flags.address) == (Path("/mine"), "127.0.0.1:9500")
    assert flags.web_config_file == tmp_path / "web.yaml"
    assert "hpc_jobs" not in settings.enrichment


def test_a_web_config_is_not_lost_among_ignored_words(configure, file):
    assert configure("", "-k", "true", "--config-file", file(version_2())).flags.compat == "4.8"
    with pytest.raises(ConfigError, match=r"web_config_file .* would be ignored"):
        configure("", "-k", "true", "--config-file", file(EVERY_KEY))
    with pytest.raises(ConfigError, match=r"web_config_file .* would be ignored"):
        configure("", "-k", "true", "--config-file", file(f"{EVERY_KEY}\nmistake: 1"))


def test_a_web_config_that_a_variable_displaces_is_named(configure):
    settings = configure(EVERY_KEY, DCGM_EXPORTER_WEB_CONFIG_FILE="/limits.yaml")
    assert [line for line in settings.warnings if "TLS and passwords" in line]


DEFAULTS = """\
sources:
  dcgm:
    hostengine: ""
    watch: {max_keep_age: 10m0s, max_keep_samples: 0}
    detect_bind_unbind: {enabled: false, every: 1000ms}
    cleanup_timeout: 5m
  kubernetes: {gpu_id_type: uid, additional_resource_names: [], pod_labels: {allow: []}}
server: {web_config_file: "", profiling: false, max_concurrent_scrapes: 16}
observability: {metrics: {enabled: false}, logs: {format: text, level: info}}
debug_dump: {enabled: false, directory: /tmp/dcgm-exporter-debug, retention: 24h0m0s,
             compression: true, min_interval: 1m, max_file_bytes: 16777216,
             max_total_bytes: 268435456, max_files: 128}
"""


def test_dcgm_exporters_defaults_draw_no_warning(configure):
    entry = f"{OFF}, every: '', entities: {{gpu: {{}}, switch: {{links: all}}, cpu: {{}}}}"
    assert configure(version_2(entry, DEFAULTS)).warnings == []
    version_1 = "version: 1\nmetrics: {file: '', enableExporterMetrics: false}\n"
    assert configure(f"{version_1}collection: {{retention: {{maxAge: 10m}}}}").warnings == []


def test_the_newer_keys_of_version_1(configure):
    settings = configure(
        "version: 1\nmetrics: {enableExporterMetrics: true}\nserver: {maxConcurrentScrapes: 3}\n"
        "collection:\n  retention: {maxAge: 1m, maxSamples: 5}\n"
        "  watchGroups: [{name: a, interval: 1s, fields: [x], retention: {maxSamples: 1}}]"
    )
    assert (settings.flags.max_concurrent_scrapes, settings.flags.compat) == (3, "4.8")
    own_metrics, retention, groups = settings.warnings
    assert own_metrics.startswith("metrics.enableExporterMetrics has no effect")
    assert "maxAge, collection.retention.maxSamples have no effect" in retention
    assert "watchGroups (a)" in groups


@pytest.mark.parametrize(
    ("text", "words", "expected"),
    [
        ("", "", ("4.8", "both", 0)),
        ("", "--compat both", ("both", "both", 0)),
        ("", "--compat 4.9", ("4.9", "hostname", 16)),
        ("version: 2", "", ("4.9", "hostname", 16)),
        ("version: 2", "--compat 4.8", ("4.8", "both", 0)),
        ("version: 2", "--hostname-label both --max-concurrent-scrapes 0", ("4.9", "both", 0)),
    ],
)
def test_defaults_follow_compat(configure, text, words, expected):
    flags = configure(text, *words.split()).flags
    assert (flags.compat, flags.hostname_label, flags.max_concurrent_scrapes) == expected


def test_only_the_settings_of_4_9_need_a_sound_allowlist(configure):
    labels, allow = (
        ["-k", "--kubernetes-enable-pod-labels"],
        "--kubernetes-pod-label-allowlist-regex",
    )
    for words, cause in (([], "pod labels need"), ([allow, "a,("], r"'\(' of")):
        assert configure("version: 1", *labels, *words, NVML_EXPORTER_COMPAT="both")
        with pytest.raises(ConfigError, match=cause):
            configure("version: 2", *labels, *words, NVML_EXPORTER_COMPAT="both")
    assert configure("version: 2", *labels, allow, ".*").warnings == []


@pytest.mark.parametrize(
    ("modes", "has_kubelet", "words", "on"),
    [
        ("", True, "", "kubernetes dra hpc_jobs"),
        ("", False, "", "container hpc_jobs"),
        ("", False, "-k", "kubernetes dra hpc_jobs"),
        ("", True, "-k=false", "container hpc_jobs"),
        ("container: false, dra: false", False, "", "kubernetes hpc_jobs"),
        ("container: true, hpc_jobs: false", True, "", "container"),
        ("kubernetes: true, hpc_jobs: false", False, "", "kubernetes dra"),
    ],
)
def test_which_sources_are_on(configure, tmp_path, modes, has_kubelet, words, on):
    if has_kubelet:
        (tmp_path / "k").mkdir()  # Its socket may come later.
    sources = f"sources: {{dra: {{}}, kubernetes: {{pod_resources_socket: {tmp_path}/k/s}}}}"
    flags = configure(version_2(f"enrichment: {{{modes}}}", sources), *words.split()).flags
    assert [s for s, flag in layers.ENRICHMENT_FLAGS.items() if getattr(flags, flag)] == on.split()
    if "hpc_jobs" in on:
        assert flags.hpc_job_mapping_dir == Path("/var/lib/dcgm-exporter/job-mapping")
    if "container" in on:
        assert flags.container_runtime_socket == "/var/run/docker.sock"


def test_a_file_without_metrics_turns_on_only_the_jobs_that_it_names(configure):
    flags = configure("version: 2\nsources: {dra: {}, hpc_jobs: {mapping_dir: /jobs}}").flags
    assert not any([flags.kubernetes, flags.container_labels, flags.kubernetes_enable_dra])
    assert flags.hpc_job_mapping_dir == Path("/jobs")


def override(*texts):
    return version_2(f"overrides: [{', '.join(f'{{{text}}}' for text in texts)}]")


def inline(*rows):
    return f"version: 2\n{OUTPUTS}\nmetrics: [{{name: a, fields: [{', '.join(rows)}]}}]"


ROW = f"{{name: {TEMP}, prometheus_type: gauge, help: hot}}"
MISTAKES = {
    "unknown key 'collections'": "version: 2\ncollections: []",
    "the key 'every' is repeated": version_2("every: 1s, every: 2s"),
    "expected a single document": "version: 2\n---\nversion: 2",
    "only one entry": version_2("every: 1s}, {name: b"),
    "needs 'name'": f"version: 2\nmetrics: [{{}}]\n{OUTPUTS}",
    "needs 'file' or 'fields'": inline(),
    "exclude each other": version_2(f"fields: [{ROW}]"),
    "needs 'help'": inline(ROW.replace(", help: hot", "")),
    "listed twice": inline(ROW, ROW),
    "needs 'outputs'": version_2().replace(OUTPUTS, ""),
    "exactly one output": "version: 2\noutputs: {}",
    "type must be prometheus": "version: 2\noutputs: {a: {type: otlp}}",
    "needs 'schema'": "version: 2\noutputs: {a: {type: prometheus}}",
    "whole number of milliseconds": version_2("every: 1500us"),
    "every must be above 0": version_2("every: 0s"),
    "read_timeout must be above 0": "version: 2\nserver: {read_timeout: 0s}",
    "max_concurrent_scrapes must be above 0": "version: 2\nserver: {max_concurrent_scrapes: 0}",
    "needs 'match'": override("window: 1m"),
    "either 'every' or 'window'": override("match: [a], window: 1m, every: 1s"),
    "'window' and 'sources'": override("match: [a], window: 1m, sources: {}"),
    "two overrides have the name": override(*["name: a, match: [a], every: 1s"] * 2),
    "already has a window": override(*["match: ['*XID*'], window: 1m"] * 2),
    "match must be a regular expression": override("match: ['/(/'], every: 1s"),
    "need 'policy: explicit'": version_2("entities: {gpu: {gpus: all}}"),
    "nothing is selected": version_2("entities: {gpu: {policy: explicit}}"),
    "all, none or a list": version_2("entities: {cpu: {cores: 3}}"),
    "must list 1 to 1,024": version_2("entities: {cpu: {cores: []}}"),
    "must be false or auto or true": version_2("enrichment: {dra: maybe}"),
    "cannot both be true": version_2("enrichment: {kubernetes: true, container: true}"),
    "needs sources.dra": version_2("enrichment: {dra: true}"),
    "needs Kubernetes": version_2(
        "enrichment: {dra: true, kubernetes: false}", "sources: {dra: {}}"
    ),
    "allow must be a regular": "version: 2\nsources: {kubernetes: {pod_labels: {allow: ['(']}}}",
    "allow must not be empty": "version: 2\nsources: {kubernetes: {pod_labels: {allow: ['']}}}",
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_is_named(configure, cause):
    with pytest.raises(ConfigError, match=re.escape(cause)):
        configure(MISTAKES[cause])


def test_a_window_for_no_count_is_said_to_be_idle(configure):
    text = version_2(f"{OFF}, overrides: [{{match: [DCGM_EXP_XID], window: 1m}}]")
    [warning] = configure(text).warnings
    assert "window of overrides[0] has no effect" in warning


# What dcgm-exporter's chart renders by default, but for the path of the counters.
CHART = """\
metrics:
- enrichment:
    container: false
    dra: false
    hpc_jobs: false
    kubernetes: auto
  every: 30s
  file: counters.csv
  name: default
observability:
  metrics:
    enabled: false
outputs:
  prometheus:
    listen: :9400
    schema: dcgm/v1
    type: prometheus
version: 2
"""


def test_the_file_of_the_4_9_chart_starts_quietly(start, node, kubelet, file):
    kubelet.pods = [pod("train", "nvidia0")]
    kubelet.start()
    env = {
        "DCGM_EXPORTER_CONFIG_FILE": file(CHART),
        "DCGM_POD_RESOURCES_KUBELET_SOCKET": kubelet.path,
    }
    exporter = start("--simulate", node, env=env)
    page = exporter.until(lambda page: page.value(TEMP, pod="train", hostname="node-a"))
    assert "Hostname=" not in page.text
    assert exporter.lines("WARNING") == exporter.lines("Every value is simulated")


def test_auto_sources_raise_no_alarm_until_they_have_been_up(start, node, file, tmp_path):
    sources = (
        f"sources:\n  kubernetes: {{pod_resources_socket: {tmp_path}/absent/k.sock}}\n"
        f"  container: {{runtime_socket: {tmp_path}/c.sock}}\n"
        f"  hpc_jobs: {{mapping_dir: {(jobs := tmp_path / 'jobs')}}}"
    )
    exporter = start("--simulate", node, "--config-file", file(version_2("", sources)))
    exporter.await_line("container_runtime is down")
    exporter.await_line("No hpc_job labels")
    assert all(value == 1 for _, value in exporter.settled().select(UP))
    jobs.mkdir()
    (jobs / "0").write_text("77\n")
    exporter.until(lambda page: page.value(TEMP, hpc_job="77"))
    jobs.rename(tmp_path / "gone")
    exporter.until(lambda page: page.value(UP, source="hpc_job_mapping") == 0)


def test_the_start_waits_for_a_required_source(node, kubelet, file, tmp_path):
    text = version_2(OFF.replace("kubernetes: false", "kubernetes: true"))
    args = ["--simulate", node, "-a", "127.0.0.1:0", "--config-file", file(text)]
    exporter = Exporter(tmp_path / "log", [*args, "--pod-resources-kubelet-socket", kubelet.path])
    try:
        exporter.await_line("Waiting for", str(kubelet.path))
        assert not exporter.lines("Listening")
        kubelet.start()
        exporter.await_port()
        exporter.until(lambda page: page.value(UP, source="kubelet") == 1)
    finally:
        exporter.stop()


def test_a_required_source_that_stays_away_ends_the_start(configure, tmp_path, api):
    def wait(source, *words):
        flags = configure("", *words, **api.environment).flags
        enrichment.await_required(flags, {source: "true"}, seconds=0)

    absent = tmp_path / "absent"
    for source, *words in (
        ("kubernetes", "-k", "--pod-resources-kubelet-socket", absent),
        ("container", "--container-labels", "--container-runtime-socket", absent),
        ("hpc_jobs", "--hpc-job-mapping-dir", absent),
        ("dra", "-k"),
    ):
        with pytest.raises(ConfigError, match=f"'{source}: true', and .* cannot be used"):
            wait(source, *words)
    wait("hpc_jobs", "--hpc-job-mapping-dir", tmp_path)
    selector = "spec.nodeName=node-a,spec.driver=gpu.nvidia.com"
    api.collections["/apis/resource.k8s.io/v1/resourceslices"] = Collection(selector)
    wait("dra", "-k")


def test_validate_opens_no_port_and_no_driver_wherever_its_words_are(file, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = ["--config-file", file(version_2()), "-a", f"127.0.0.1:{taken.getsockname()[1]}"]
        result = run(*flags, "config", "validate", "--nvml-library", tmp_path / "absent.so")
    assert (result.returncode, result.stderr) == (0, "")
    assert "is valid" in result.stdout


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("-f", "counters file"),
        ("--web-config-file", "web config"),
        ("--policy-file", "policy file"),
        ("-d", "write f alone"),
        ("-a", "HOST:PORT"),
    ],
)
def test_validate_refuses_what_a_start_would(tmp_path, flag, cause):
    assert_one_line_error(run("config", "validate", flag, tmp_path / "absent"), cause)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (EVERY_KEY, ""),
        (inline(ROW), "-k=false --container-labels=false"),
        ("", "-f {csv} -n -c 50 -d g:0-5000 --web-read-timeout 0 -m a:b --owner-hold 1m --debug"),
    ],
    ids=["every key", "fields", "flags"],
)
def test_what_show_prints_gives_the_same_settings(configure, file, tmp_path, text, words):
    words = words.format(csv=tmp_path / "counters.csv").split()
    shown = run(*(["--config-file", file(text)] if text else []), *words, "config", "show").stdout
    before = configure(text, *words)
    after = configure(shown, *shlex.split(" ".join(re.findall(r"(?m)^#   (.*)", shown))))
    assert values(after) == values(before)
    assert yaml.safe_load(shown)["metrics"][0].get("fields") == (
        [yaml.safe_load(ROW)] if ROW in text else None
    )


def test_no_secret_is_printed(file, tmp_path):
    (tmp_path / "web.yaml").write_text("basic_auth_users: {me: hunter2}")
    flags = ["--config-file", file(EVERY_KEY), "--nomad-address"]
    for action, address in (("show", "http://127.0.0.1:1"), ("explain", "http://a:hunter2@b:1")):
        result = run("config", action, *flags, address, env={"NOMAD_TOKEN": "hunter2"})
        assert "nomad-address" in result.stdout + result.stderr
        assert "hunter2" not in result.stdout + result.stderr


def test_explain_names_each_source(file):
    text = version_2(f"{OFF}, every: 10s", "debug_dump: {enabled: true}")
    env = {"DCGM_EXPORTER_HPC_JOB_MAPPING_MAX_FILE_BYTES": 9}
    lines = run("-n", "--config-file", file(text), "config", "explain", env=env).stdout.splitlines()
    assert {" ".join(line.split()) for line in lines} >= {
        "--no-hostname true flag",
        f"--hpc-job-mapping-max-file-bytes 9 variable {next(iter(env))}",
        "--collect-interval 10000 file metrics[0].every",
        "--compat 4.9 file version",
        "--hostname-label hostname default of --compat 4.9",
        "--dump-enabled true file debug_dump.enabled; no effect",
        "--address :9400 default",
    }
