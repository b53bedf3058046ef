"""Each name in the catalog asks NVML what DCGM asks it, by the table in dcgm_sources.tsv."""

import importlib.metadata
import math
import re
import subprocess
from collections import defaultdict

import pytest
import tomli_w

from exporter.fields.catalog import BY_NAME as CATALOG
from exporter.model.sources import OfPart
from tests.dcgm_sources import BY_NAME, ROWS, SEVERAL_SERIES, TEXT, XID, AnsweringNode, names_in
from tests.harness import replace_file, run

TEMP = "DCGM_FI_DEV_GPU_TEMP"


@pytest.fixture(scope="module")
def names():
    """Those that NVML supplies."""
    listed = names_in(run("fields", check=True).stdout)
    return [name for name in listed if not isinstance(CATALOG[name].source, OfPart)]


@pytest.fixture(scope="module")
def answering():
    return AnsweringNode(gpus=3, links=4)


@pytest.fixture
def node_file(answering, tmp_path):
    replace_file(path := tmp_path / "answering.toml", tomli_w.dumps(answering.content()))
    return path


def report_xid(node_file, content):
    faults = [{"kind": "xid", "gpu": 0, "xid": XID}]
    replace_file(node_file, tomli_w.dumps(content | {"faults": faults}))


def rows_of(names, wanted):
    rows = {name: row for name, row in BY_NAME.items() if name in names and wanted(row.conversion)}
    assert rows
    return rows


def test_no_field_is_served_without_a_known_source(names):
    assert TEMP in names
    assert [name for name in names if name not in BY_NAME] == [], "add these to dcgm_sources.tsv"
    assert len(BY_NAME) == sum(len(row.names.split()) for row in ROWS)


def test_every_number_comes_from_the_call_that_dcgm_makes(
    start, names, answering, node_file, counters
):
    rows = rows_of(names, lambda conversion: conversion not in TEXT | SEVERAL_SERIES)
    exporter = start("--simulate", node_file, "-f", counters(*rows), "-c", 1000)
    exporter.until(lambda page: page.states == ["ok"] * len(answering.gpus))
    report_xid(node_file, answering.content())
    page = exporter.until(lambda page: page.settled and "nvml_gpu_xid_errors_total" in page)

    wrong = {}
    for name, row in rows.items():
        # The label counts links from 1, and NVML from 0.
        served = {
            (int(labels["gpu"]), int(labels["nvlink"]) - 1 if "nvlink" in labels else None): value
            for labels, value in page.select(name)
        }
        expected = answering.expected(row)
        tolerance = 1e-4 if row.conversion.startswith("rate") else 1e-9
        if served.keys() != expected.keys() or not all(
            math.isclose(served[place], expected[place], rel_tol=tolerance) for place in served
        ):
            wrong[name] = f"{row.function}({row.arguments}) gives {expected}, not {served}"
    assert not wrong, "\n".join(f"{name}: {why}" for name, why in wrong.items())


def test_every_text_comes_from_the_call_that_dcgm_makes(
    start, names, answering, node_file, counters
):
    rows = rows_of(names, lambda conversion: conversion in TEXT)
    path = counters(TEMP, *(f"{name}, label" for name in rows))
    page = start("--simulate", node_file, "-f", path).settled()
    served = {
        name: {(gpu, None): page.labels(TEMP, gpu=gpu).get(name) for gpu in answering.gpus}
        for name in rows
    }
    assert served == {name: answering.expected(row) for name, row in rows.items()}


def test_the_exporters_own_fields_follow_the_calls_that_dcgm_makes(
    start, names, answering, node_file, counters
):
    rows = rows_of(names, lambda conversion: conversion in SEVERAL_SERIES)
    exporter = start("--simulate", node_file, "-f", counters(*rows))
    exporter.settled()
    content = answering.content()
    content["gpus"][0]["answers"]["CurrentClocksEventReasons"] = 0x10
    report_xid(node_file, content)

    labels = {
        "by Xid": {"xid": XID},
        "by clock event": {"clock_event": "sync_boost"},
        "by peer": {"peer_gpu": 1, "link_status": "OK"},
        "rules": {},
    }
    exporter.until(
        lambda page: all(
            page.select(name, gpu=0, **labels[row.conversion]) for name, row in rows.items()
        )
    )


def test_no_two_sources_could_be_swapped_unnoticed(answering):
    sources = defaultdict(set)
    for row in (row for row in ROWS if row.conversion not in SEVERAL_SERIES):
        sources[tuple(answering.expected(row).items())].add((*row.keys(link=0), row.member))
    assert [same for same in sources.values() if len(same) > 1] == []


def test_the_tables_functions_and_numbers_are_those_of_nvidias_header():
    functions = {row.function for row in ROWS} - {"none"}
    constants = {pair for row in ROWS for pair in re.findall(r"(\w+)=(\d+)", row.arguments)}
    source = [
        "#include <nvml.h>",
        *(f'_Static_assert(sizeof(&{name}), "");' for name in functions),
        *(f'_Static_assert(NVML_{name} == {number}, "{name}");' for name, number in constants),
    ]
    files = importlib.metadata.files("nvidia-nvml-dev")
    header = next(file for file in files if file.name == "nvml.h").locate()
    command = ["gcc", "-fsyntax-only", "-w", "-isystem", header.parent, "-xc", "-"]
    result = subprocess.run(command, input="\n".join(source), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
