"""One whole scrape for each shipped node. `make golden` rewrites them; the diff is the review."""

import os
import re
from pathlib import Path

import pytest

from exporter.simulator.node import shipped_names

GOLDEN = Path(__file__).with_name("golden")
CHANGES_WITH_TIME = r"TOTAL_ENERGY_CONSUMPTION|_timestamp_seconds|_duration_seconds"
ABOUT_THE_PROCESS = r"nvml_exporter_(cpu_seconds_total|memory_bytes|processes)"


def steady(text, moving=CHANGES_WITH_TIME):
    text = re.sub(rf"^(\w*(?:{moving})\w*\{{.*\}}) \S+$", r"\1 ...", text, flags=re.MULTILINE)
    text = re.sub(r'\b(python|version)="[^"]*"', r'\1="..."', text)
    return "".join(
        f"{line}\n" for line in text.splitlines() if not re.search(ABOUT_THE_PROCESS, line)
    )


def sources(page):
    return [up for _, up in page.select("nvml_exporter_source_up")]


@pytest.mark.parametrize("name", shipped_names())
def test_a_shipped_node_is_served_as_before(start, name):
    exporter = start("--simulate", name)
    if name == "load-crash":
        page = exporter.until(lambda page: page.driver == "crashed")
    else:
        page = exporter.until(lambda page: page.settled and 0 not in sources(page))
    found = steady(page.text, f"DCGM_|{CHANGES_WITH_TIME}") if name == "demo" else steady(page.text)

    expected = GOLDEN / f"{name}.prom"
    if os.environ.get("UPDATE_GOLDEN"):
        expected.write_text(found)
    assert found == expected.read_text()
