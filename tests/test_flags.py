"""dcgm-exporter's command line, its variables and its YAML file."""

import os
import re
from dataclasses import fields
from pathlib import Path

import click
import pytest

from exporter.cli import layers, owners, spelling
from exporter.cli.flags import DriverFlags, ServeFlags, options, without_effect
from exporter.cli.root import cli
from exporter.cli.settings import resolve
from exporter.cli.types import Boolean, remarks
from exporter.config import files
from exporter.fields.plan import shipped
from exporter.util.errors import ConfigError
from tests.harness import ROOT, assert_one_line_error, environment, run

TEMP, POWER = "DCGM_FI_DEV_GPU_TEMP", "DCGM_FI_DEV_POWER_USAGE"

# Each of dcgm-exporter's, as `name/short=VARIABLE`; the variable is given where it is irregular.
UPSTREAM = """
collectors/f address/a=_LISTEN collect-interval/c=_INTERVAL configmap-data/m devices/d=_DEVICES_STR
switch-devices/s=_OTHER_DEVICES_STR cpu-devices/p=_CPU_DEVICES_STR no-hostname/n use-old-namespace/o
remote-hostengine-info/r=DCGM_REMOTE_HOSTENGINE_INFO replace-blanks-in-model-name/rbmn
xid-count-window-size/x clock-events-count-window-size kubernetes/k kubernetes-gpu-id-type
kubernetes-enable-pod-labels kubernetes-enable-pod-uid kubernetes-pod-label-allowlist-regex
kubernetes-virtual-gpus=KUBERNETES_VIRTUAL_GPUS kubernetes-enable-dra=KUBERNETES_ENABLE_DRA
nvidia-resource-names=NVIDIA_RESOURCE_NAMES hpc-job-mapping-dir=DCGM_HPC_JOB_MAPPING_DIR
pod-resources-kubelet-socket=DCGM_POD_RESOURCES_KUBELET_SOCKET web-config-file debug log-format
web-systemd-socket=_SYSTEMD_SOCKET enable-dcgm-log dcgm-log-level dump-enabled dump-directory
dump-retention dump-compression enable-gpu-bind-unbind-watch gpu-bind-unbind-poll-interval
fake-gpus=_USE_FAKE_GPUS enable-pprof disable-startup-validate=DISABLE_STARTUP_VALIDATE config-file
web-read-timeout web-write-timeout container-labels enable-exporter-metrics max-concurrent-scrapes
container-runtime-socket=DCGM_CONTAINER_RUNTIME_SOCKET watch-max-keep-age watch-max-keep-samples
health-require-gpus dcgm-cleanup-timeout hpc-job-mapping-max-file-bytes dump-min-interval
hpc-job-mapping-max-job-id-bytes hpc-job-mapping-max-jobs-per-file dump-max-file-bytes
dump-max-total-bytes dump-max-files
"""
SAMPLES = {
    "configmap-data": "a:b",
    "kubernetes-gpu-id-type": "device-name",
    "log-format": "json",
    "web-read-timeout": "1m30s",
    "web-write-timeout": "1m30s",
}


@pytest.fixture
def parse(monkeypatch):
    def parse(*args, **env):
        monkeypatch.setattr(os, "environ", environment(env))
        context = cli.make_context("nvml-exporter", list(map(str, args)))
        parse.remarks, parse.context = remarks(context), context
        return ServeFlags(**context.params)

    return parse


def test_every_upstream_flag_is_taken_in_every_spelling(parse):
    defaults = parse()
    for entry in UPSTREAM.split():
        names, _, variable = entry.partition("=")
        long = names.partition("/")[0]
        attribute = long.replace("-", "_")
        variable = re.sub("^_", "DCGM_EXPORTER_", variable or f"_{attribute.upper()}")
        default = getattr(defaults, attribute)
        value = str(not default).lower() if isinstance(default, bool) else SAMPLES.get(long, "7")

        expected = parse(**{variable: value})
        assert getattr(expected, attribute) != default, entry
        assert parse(**{variable: ""}) == defaults, entry
        for flag in (dashes + name for name in names.split("/") for dashes in ("-", "--")):
            assert parse(f"{flag}={value}") == expected, flag
            if default is not True:
                assert parse(*([flag] if default is False else [flag, value])) == expected, flag


def test_the_limits_on_job_files_also_take_the_variables_of_4_9(parse):
    for limit in ("FILE_BYTES", "JOB_ID_BYTES", "JOBS_PER_FILE"):
        flags = parse(**{f"DCGM_HPC_JOB_MAPPING_MAX_{limit}": 7})
        assert getattr(flags, f"hpc_job_mapping_max_{limit.lower()}") == 7


def test_switches_take_gos_values_and_a_flag_beats_a_variable(parse):
    for words, meaning in (("1 t T true True TRUE", True), ("0 f F false False FALSE", False)):
        for word in words.split():
            assert parse(f"-k={word}", DCGM_EXPORTER_KUBERNETES=not meaning).kubernetes is meaning
            assert parse(DCGM_EXPORTER_KUBERNETES=word).kubernetes is meaning
    with pytest.raises(click.UsageError, match="'yes' is neither true nor false"):
        parse(DCGM_EXPORTER_KUBERNETES="yes")


def test_values(parse):
    lists = parse("--nvidia-resource-names", "a, b", "-nvidia-resource-names=c")
    assert lists.nvidia_resource_names == ("a", "b", "c")
    assert parse(NVIDIA_RESOURCE_NAMES="a b,c").nvidia_resource_names == ("a b", "c")
    assert parse("--web-read-timeout", "1m30.5s").web_read_timeout == 90.5
    assert parse("-f", "-k=x").collectors == Path("-k=x")
    assert parse("-c", 1000, "-c", 2000).collect_interval == 2
    assert parse("-c", " 2000\x1f").collect_interval == 2  # a blank to `strip`, but not to `int`
    assert parse("--web-config-file=", "-m", "none", "-f", "") == parse()
    assert parse("--simulate", "-k") == parse("-k", "--simulate") == parse("-k", "-simulate=demo")

    assert parse("--web-write-timeout", "soon").web_write_timeout == 30
    [remark] = parse.remarks
    assert re.fullmatch("--web-write-timeout: 'soon' is not a duration .*; using 30s", remark)


def test_a_word_ends_the_flags_with_a_warning(parse):
    expected = parse("-k")
    assert parse("-k", "--") == expected
    assert parse.remarks == []
    assert parse("-k", "false", "-n") == expected
    [remark] = parse.remarks
    assert remark.startswith("Ignoring false -n: ")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("-kn", "No such option"),
        ("-c5000", "No such option"),
        ("--kubernete", "--kubernetes"),
        ("---k", "No such option"),
        ("-k=", "neither true nor false"),
        ("--help=1", "does not take a value"),
        ("-m counters", "NAMESPACE:NAME"),
        ("serve", "No such command 'serve'"),
        ("--debug recrod", "No such command 'recrod'"),
        ("-k true --web-config-file=web.yaml", "--web-config-file would be ignored"),
        ("-k true config validate", "nvml-exporter config validate FLAGS"),
        ("--simulate config show", "nvml-exporter config show FLAGS"),
        ("--debug validate", "nvml-exporter config validate FLAGS"),
    ],
)
def test_a_mistake_is_an_error(parse, line, cause):
    with pytest.raises(click.UsageError) as caught:
        parse(*line.split())
    assert cause in caught.value.format_message()


def test_a_subcommands_flags_are_spelled_alike_on_either_side_of_its_arguments():
    words = ["-debug", "out", "-simulate=t4", "--", "-debug"]
    assert spelling.respell_mixed(words, options(DriverFlags)) == (
        ["--debug", "true", "out", "--simulate", "t4", "--", "-debug"]
    )


def test_a_subcommand_may_be_given_any_number_of_words():
    assert spelling.respell_mixed(["a.csv"] * 5000, []) == ["a.csv"] * 5000


def test_a_pattern_that_python_cannot_compile_is_skipped_with_a_warning(parse):
    patterns = ["(", "(?a)(?u)", f"a{{{'9' * 20}}}", f"a{{{'9' * 5000}}}"]
    flags = parse("--kubernetes-pod-label-allowlist-regex", ",".join([*patterns, "^app"]))
    skipped = [warning.partition(" of ")[0] for warning in owners.kubernetes_warnings(flags)]
    assert skipped == [f"Skipping {pattern!r}" for pattern in patterns]


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [("(?\x1c", r"extension ?\x1c"), ("[z-\n]", r"range z-\n"), (r"\p{L}", r"bad escape \p")],
)
def test_what_is_wrong_with_a_pattern_is_said_in_one_line(parse, pattern, cause):
    flags = parse("--kubernetes-pod-label-allowlist-regex", f"{pattern}$")
    with pytest.raises(ConfigError, match=re.escape(cause)) as refusal:
        owners.check_pod_labels(flags)
    assert str(refusal.value).isprintable()


def test_an_unused_flag_gets_one_line_and_only_when_it_is_set(parse):
    assert not list(without_effect(parse("--enable-pprof=false", "-s", "f", "-r", "")))
    flags = parse("--health-require-gpus", "--dump-compression=false", KUBERNETES_ENABLE_DRA=1)
    dra, health, dumps = without_effect(flags)
    assert dra.endswith("-dra (KUBERNETES_ENABLE_DRA) has no effect without --kubernetes")
    assert not list(without_effect(parse("-k", KUBERNETES_ENABLE_DRA=1)))
    assert "/health stays 200" in health
    assert "no debug dumps" in dumps


def test_our_files_stand_in_only_for_missing_ones_of_dcgm_exporters(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "SYSTEM_DIRECTORY", tmp_path)
    known = tmp_path / "default-counters.csv"
    assert files.locate(known) == shipped(known.name)
    for other in (tmp_path / "mine.csv", tmp_path / "elsewhere" / known.name):
        assert files.locate(other) == other
    known.touch()
    assert files.locate(known) == known


@pytest.fixture
def configure(parse, tmp_path):
    def configure(text, *args):
        (path := tmp_path / "config.yaml").write_text(text)
        parse("--config-file", path, *args)
        return resolve(layers.merge(parse.context))

    return configure


YAML = f"""\
version: 1
metrics:
  fields:
    - {{name: {TEMP}, prometheusType: gauge, help: yes}}
    - {{name: DCGM_FI_DEV_TYPO, prometheusType: gauge}}
collection:
  interval: 1m30s
  watchGroups:
    - {{name: slow, interval: 10m, fields: [{TEMP}]}}
"""


def test_the_yaml_file_ranks_below_flags_and_variables(start, node, tmp_path, configure, counters):
    assert configure(YAML).flags.collect_interval == 90
    csv = counters(POWER)
    for settings in (configure(YAML, "-f", csv), configure(f"version: 1\nmetrics:\n file: {csv}")):
        assert [counter.name for counter in settings.origin.plan.counters] == [POWER]

    (path := tmp_path / "config.yaml").write_text(YAML)
    exporter = start("-simulate", node, "-config-file", path, "-n", "false")
    page = exporter.settled()
    assert re.findall("# HELP DCGM.*", page.text) == [f"# HELP {TEMP} yes"]
    assert exporter.lines("line 5", "DCGM_FI_DEV_TYPO")
    assert exporter.lines("watchGroups (slow) have no effect", "the one interval, 0.2 s")
    assert exporter.lines("WARNING", "Ignoring false")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("version: [", "is not YAML"),
        ("[" * 600, "is not YAML"),
        ("metrics: {}", "'version: 1' is missing"),
        ("version: 3\nsources: []", "version '3' is not supported"),
        ('version: "2\\n"', "version '2\\n' is not supported"),
        ('version: "\\U00110000"', "is not YAML"),
        ('version: "\\UFFFFFFFF"', "is not YAML"),
        (f"%YAML 1.{'1' * 5000}", "is not YAML"),
        ("version: 1\nmetric: {}", "line 2: unknown key 'metric'"),
        ("version: 1\nversion: 1", "line 2: the key 'version' is repeated"),
        ("version: 1\nmetrics: a.csv", "expected the keys file, enableExporterMetrics"),
        ("version: 1\nmetrics: {fields: 3}", "expected a list"),
        ("version: 1\nmetrics: {fields: [{name: x, type: gauge}]}", "unknown key 'type'"),
        ("version: 1\nmetrics: {fields: [{name: x}]}", "no field is usable"),
        ("version: 1\nmetrics: {file: a.csv, fields: [{name: x}]}", "exclude each other"),
        ('version: 1\nmetrics: {file: "a\\0"}', "cannot read counters file"),
        ("version: 1\ncollection: {interval: ''}", "'' is not a duration"),
        ("version: 1\nmetrics: 'a\n\nb", "quoted scalar from line 2"),
        ("version: 1\n\nmetrics: \x01", "at line 3: a character cannot be read"),
        ("version: 1\ncollection: {interval: 30}", "'30' is not a duration"),
        ("version: 1\ncollection: {watchGroups: [{every: 1s}]}", "unknown key 'every'"),
    ],
    ids=lambda text: text[:40],
)
def test_a_mistake_in_the_yaml_file_is_named(configure, text, cause):
    with pytest.raises(ConfigError, match=re.escape(cause)) as caught:
        configure(text)
    assert "\n" not in str(caught.value)


def _table(*, hidden):
    def code(text):
        return f"`{text}`" if text else ""

    rows = [["Flag", "Variable", "Default", "Why not" if hidden else "Meaning"], ["---"] * 4]
    given = {row.name: row.metadata.get("default") for row in fields(ServeFlags)}
    for option in options(ServeFlags):
        if option.hidden == hidden:
            switch = isinstance(option.type, Boolean)
            value = "" if switch or hidden else option.make_metavar(click.Context(cli))
            flag = code(f"{', '.join(option.opts)} {value}".strip())
            default = str(given[option.name]).lower() if switch else given[option.name]
            text = option.help[0].upper() + option.help[1:].removesuffix(".")
            variables = ", ".join(map(code, filter(None, (option.envvar, option.also))))
            rows.append([flag, variables, code(default), text])
    return "".join(f"| {' | '.join(c.replace('|', chr(92) + '|') for c in r)} |\n" for r in rows)


def test_the_manual_lists_every_flag():
    """`make golden` rewrites the tables."""
    page = ROOT / "docs" / "configuration.md"
    tables = [_table(hidden=False), _table(hidden=True)]
    current, found = re.subn(
        r"(?m)^\| Flag \|.*\n(\|.*\n)*", lambda _: tables.pop(0), page.read_text()
    )
    if os.environ.get("UPDATE_GOLDEN"):
        page.write_text(current)
    assert (found, page.read_text()) == (2, current)


def test_a_node_whose_name_looks_like_a_flag_is_not_taken_for_one():
    assert_one_line_error(run("config", "validate", "--simulate=-k"), "Write ./-k")
