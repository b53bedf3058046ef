"""The encoder, against Prometheus's own client library as the reader."""

from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from exporter.metrics.exposition import counter, encode, gauge, written
from tests.scrape import Scrape
from tests.test_counters_file import SEEDED

TEXT = st.text() | st.text('\\"\nn{},=# a')
NUMBERS = st.integers(-(2**63), 2**64) | st.floats(allow_nan=False, allow_infinity=False)


@SEEDED
@given(st.lists(st.tuples(TEXT, TEXT, NUMBERS), min_size=1, max_size=4))
def test_any_labels_and_values_are_read_back_and_the_first_of_two_alike_stays(series):
    family, expected = gauge("m", "help"), {}
    for a, b, value in series:
        family.add(written((("a", a),)), value, b=b)
        expected.setdefault((a, b), value)
    found = Scrape(encode([family]).decode()).select("m")
    assert {(labels.get("a", ""), labels.get("b", "")): v for labels, v in found} == expected


@SEEDED
@given(TEXT.map(lambda text: f"<{text}>"))
def test_any_help_is_read_back(help_text):
    [family] = text_string_to_metric_families(encode([gauge("m", help_text).add((), 1)]).decode())
    assert family.documentation == help_text


def test_a_counter_keeps_its_name_and_every_digit():
    page = encode([counter("ENERGY", "mJ").add((), 123456789012, gpu="0"), gauge("none", "")])
    assert page == b'# HELP ENERGY mJ\n# TYPE ENERGY counter\nENERGY{gpu="0"} 123456789012\n'
