"""`make fuzz` is run rarely, so this keeps its targets in step with the code."""

import pytest

from tools.fuzz import host_engine
from tools.fuzz.targets import TARGETS, as_bytes, load


@pytest.mark.parametrize("name", TARGETS)
def test_a_targets_promises_hold_for_its_seeds(name):
    check, seeds, _ = load(name)
    assert seeds
    for seed in seeds:
        check(as_bytes(seed))


def test_the_seeds_of_the_engines_replies_lead_all_the_way_to_values():
    # DCGM 4.2.3 has no ids for links.
    assert [host_engine.converse(seed) for seed in host_engine.REPLIES.seeds] == [4, 3, 4]
