"""The rules, fed readings over a made-up clock: each fault, each false alarm, and what clears."""

import pytest

from exporter.fields.xids import XIDS
from exporter.health import dcgm
from exporter.health.checks import CHECKS, judge
from exporter.health.evidence import MOOT, WAITING, Build, Evidence
from exporter.health.history import CardHistory
from exporter.model.gpus import State, Status
from exporter.model.readings import Vitals, XidEvent, XidLine
from exporter.model.verdicts import Happening, JournalEntry, Level, Verdict

BUS = "00000000:1A:00.0"
WELL = {
    "energy": 10**9,
    "pstate": 0,
    "sm_clock": 1980,
    "clock_reasons": 0,
    "recovery_action": 0,
    "uncorrectable_errors": 0,
    "remap_failed": 0,
    "remap_pending": 0,
    "retirement_pending": 0,
    "temperature": 60,
    "max_temperature": 87,
    "slowdown_temperature": 89,
    "memory_temperature": 60,
    "max_memory_temperature": 95,
    "pcie_replays": 0,
    "pcie_width": 16,
    "pcie_generation": 5,
    "pcie_max_generation": 5,
    "utilisation": 100,
    "sram_worn_out": 0,
    "inforom_valid": 1,
    "links": {0: 1, 1: 1},
    "link_replays": 0,
    "link_crc_errors": 0,
    "fabric": 3,
    "fabric_summary": 0,
}
NO_LIMITS = {"max_temperature": None, "slowdown_temperature": None, "slowdown_margin": -2}


class Story:
    """One GPU, read every 30 s."""

    def __init__(self, *readings):
        self.history, self.now = CardHistory(), 0.0
        for changes in readings:
            self.read(**changes)

    def read(self, after=30, **changes):
        self.now += after
        self.vitals = Vitals(**WELL | changes)
        self.history = self.history.at(self.now).after_vitals(self.vitals, self.now, wall=0)
        return self

    def event(self, code):
        self._keep(self.history.xids.after_event(XidEvent(code), self.now, wall=0))

    def line(self, code, **said):
        self._keep(self.history.xids.after_line(XidLine(BUS, code, **said), self.now, wall=0))

    def old_line(self, code):
        self._keep(self.history.xids.after_old_line(XidLine(BUS, code)))

    def _keep(self, xids):
        self.history = self.history._replace(xids=xids)

    def reset(self, **changes):
        """Let go of it, and read it again with its energy counter started anew."""
        self.history = self.history.with_signs(closed_at=self.now)
        return self.read(**{"energy": 5} | changes)

    def verdicts(self, **context):
        past = self.history
        evidence = Evidence(
            vitals=self.vitals, trend=past.trend, best=past.best, xids=past.xids, **context
        )
        verdicts, errors = judge(evidence)
        assert not errors
        return {
            check: verdict for check, verdict in verdicts.items() if verdict not in (MOOT, WAITING)
        }

    def findings(self, **context):
        found = self.verdicts(**context).items()
        return {check: (v.level, v.reason, v.action) for check, v in found if v.level}


FAULTS = {
    "ecc": ([{"uncorrectable_errors": 1}], (2, "uncorrectable_ecc", "reset_gpu")),
    "row_remap/failed": ([{"remap_failed": 1}], (2, "row_remap_failed", "contact_support")),
    "row_remap/unrepairable": (
        [{"unrepairable": 1, "remap_failed": None}],
        (2, "row_remap_failed", "contact_support"),
    ),
    "row_remap/pending": ([{"remap_pending": 1}], (1, "row_remap_pending", "reset_gpu")),
    "retired_pages/pending": (
        [{"retirement_pending": 1}],
        (1, "page_retirement_pending", "reset_gpu"),
    ),
    "retired_pages/full": (
        [{"retired_single": 60, "retired_double": 3}],
        (2, "retired_pages_limit", "contact_support"),
    ),
    "recovery_action/reset": ([{"recovery_action": 1}], (2, "driver_advises_reset", "reset_gpu")),
    "recovery_action/p2p": ([{"recovery_action": 3}], (1, "drain_p2p", "contact_support")),
    "recovery_action/new": ([{"recovery_action": 99}], (1, "unknown_advice", "none")),
    "slowdown/heat": ([{"clock_reasons": 0x48}] * 2, (1, "hardware_slowdown", "contact_support")),
    "slowdown/brake": ([{"clock_reasons": 0x88}] * 2, (1, "power_brake", "contact_support")),
    "temperature/hot": ([{"temperature": 88}], (1, "too_hot", "none")),
    "temperature/slowing": ([{"temperature": 89}], (2, "overheating", "contact_support")),
    "temperature/memory": ([{"memory_temperature": 96}], (1, "memory_too_hot", "none")),
    "temperature/margin": ([NO_LIMITS | {"temperature": 88, "margin": -1}], (1, "too_hot", "none")),
    "temperature/no margin left": (
        [NO_LIMITS | {"temperature": 90, "margin": -3}],
        (2, "overheating", "contact_support"),
    ),
    "pcie_replays/gen5": ([{"pcie_replays": 32}], (1, "pcie_replays", "contact_support")),
    "pcie_replays/gen3": (
        [{"pcie_replays": 9, "pcie_max_generation": 3}],
        (1, "pcie_replays", "contact_support"),
    ),
    "pcie_width": ([{"pcie_width": 8}], (1, "pcie_width", "contact_support")),
    "pcie_generation": ([{"pcie_generation": 3}] * 2, (1, "pcie_generation", "contact_support")),
    "sram": ([{"sram_worn_out": 1}], (2, "sram_threshold", "contact_support")),
    "inforom": ([{"inforom_valid": 0}], (1, "inforom_corrupt", "contact_support")),
    "nvlink_errors/ratio": ([{"link5_symbol_ratio": 1e-11}], (1, "nvlink_errors", "none")),
    "nvlink_errors/bad ratio": (
        [{"link5_effective_ratio": 1e-6}],
        (2, "nvlink_error_rate", "contact_support"),
    ),
    # The mask's bits are those of nvml.h, where 1 is true and 2 is false.
    "fabric/slow": ([{"fabric_mask": 0xA9}], (1, "fabric_limited", "none")),
    "fabric/rerouting": ([{"fabric_mask": 0xA6}], (1, "fabric_recovering", "none")),
    "fabric/bad route": ([{"fabric_mask": 0x9A}], (2, "fabric_failed", "contact_support")),
    "fabric/timed out": ([{"fabric_mask": 0x6A}], (1, "fabric_recovering", "none")),
    "fabric/no partition": ([{"fabric_mask": 0x4AA}], (2, "fabric_failed", "contact_support")),
    "nvlink_down": ([{"links": {0: 1, 1: 0}}], (2, "nvlink_down", "reset_gpu")),
    "nvlink_errors/replay": ([{"link_replays": 1}], (2, "nvlink_retries", "contact_support")),
    "nvlink_errors/crc": ([{"link_crc_errors": 5}], (1, "nvlink_errors", "none")),
    "nvlink_errors/storm": (
        [{"link_crc_errors": 3000}],
        (2, "nvlink_error_rate", "contact_support"),
    ),
    "fabric/failed": ([{"fabric": 4}], (2, "fabric_failed", "contact_support")),
    "fabric/unhealthy": ([{"fabric_summary": 2}], (2, "fabric_failed", "contact_support")),
    "fabric/limited": ([{"fabric_summary": 3}], (1, "fabric_limited", "none")),
    "fabric/never ready": ([{"fabric": 2}] * 21, (2, "fabric_not_ready", "restart_fabric_manager")),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_raises_its_own_check_alone_and_clears_with_its_cause(name):
    readings, expected = FAULTS[name]
    story = Story({}, *readings)
    assert story.findings() == {name.partition("/")[0]: expected}
    raised = [watch for watch in dcgm.watches(story.verdicts(), readable=True) if watch.value]
    assert [watch.value for watch in raised] == [10 * expected[0]]
    assert story.read().findings() == {}


FALSE_ALARMS = {
    "lifetime and corrected errors": [{"retired_single": 10}],
    "a blip of hardware slowdown": [{}, {"clock_reasons": 0x8}, {}, {"clock_reasons": 0x8}],
    "blips within seconds": [{"clock_reasons": 0x40, "after": 1}] * 5,
    "the software power cap, and idling": [{"clock_reasons": 0x1 | 0x4 | 0x20}] * 30,
    "hot, but within this card's limit": [{"temperature": 87}],
    "a margin of 0 on a cool card": [NO_LIMITS | {"temperature": 35, "margin": 0}],
    "a negative margin on a cool card": [NO_LIMITS | {"temperature": 35, "margin": -5}],
    "a margin just below 0 on a warm card": [NO_LIMITS | {"temperature": 55, "margin": -2}],
    "links that go inactive in MIG mode": [{}, {"mig_mode": 1, "links": {0: 0, 1: 0}}],
    "limits that are offsets": [{"max_temperature": 0, "slowdown_temperature": -2}],
    "a few replays in a card's life": [{"pcie_replays": 9}] * 3,
    "many replays, long ago": [{"pcie_replays": 10**6}] * 3,
    "replays within what PCIe allows": [{"pcie_replays": 15 * n} for n in range(9)],
    "the same rate, read rarely": [{"pcie_replays": 300 * n, "after": 600} for n in range(3)],
    "a narrow slot": [{"pcie_width": 4}] * 2,
    "lanes given up while idle": [{}, {"pcie_width": 2, "pstate": 8}],
    "an unbridged PCIe card": [{"links": {0: 0, 1: 0}}] * 2,
    "MIG mode turned on": [{}, {"links": None, "link_replays": None}],
    "links training after boot": [{"links": {0: 0, 1: 0}}, {"links": {0: 1, 1: 0}}, {}],
    "a link that slows while idle": [{}, *[{"pcie_generation": 1, "pstate": 8}] * 3],
    "or idle at full power": [{}, *[{"pcie_generation": 1, "utilisation": 0}] * 3],
    "a link caught waking up": [{}, {"pcie_generation": 1}, {}, {"pcie_generation": 1}],
    "a slow slot": [{"pcie_generation": 3}] * 3,
    "clean error ratios": [{"link5_symbol_ratio": 15e-255, "link5_effective_ratio": 15e-238}],
    "a healthy mask": [{"fabric_mask": 0x1AA}],
    "no fabric manager in MIG mode": [{"fabric": 1, "mig_mode": 1}] * 30,
    "links asleep or without traffic": [{}, {"links": {0: 2, 1: 3}}],
    "old NVLink errors": [{"link_replays": 7, "link_crc_errors": 10**6}] * 2,
    "a counter that begins to answer": [{}, {"link_recoveries": 7}],
    "a fabric in progress at boot": [{"fabric": 1}, {"fabric": 2}, {"fabric": 2}],
    "no fabric, as on a single node without IMEX": [{"fabric": 0}] * 30,
}


@pytest.mark.parametrize("name", FALSE_ALARMS)
def test_a_known_false_alarm_raises_nothing(name):
    story = Story()
    for changes in FALSE_ALARMS[name]:
        assert story.read(**changes).findings() == {}


def test_a_geforce_that_answers_about_rows_without_having_them_is_not_judged():
    assert "row_remap" not in Story({"remap_pending": 1}).verdicts(
        build=Build("NVIDIA GeForce RTX 4090")
    )


def test_a_reboot_flag_is_marked_as_the_nodes_since_every_gpu_shows_it():
    expected = {"recovery_action": (2, "node_wide_reboot", "reboot_node")}
    assert Story({"recovery_action": 2}).findings() == expected


def test_a_deliberate_unbind_asks_for_no_reboot():
    found = Story({}).findings(status=Status(State.MISSING), unbound=True)
    assert found == {"reachable": (1, "unbound", "none")}


def test_growth_is_forgotten_once_it_is_out_of_its_window():
    story = Story({}, *[{"pcie_replays": 99, "link_replays": 1}] * 2)
    assert story.findings().keys() == {"pcie_replays", "nvlink_errors"}
    assert story.read(pcie_replays=99, link_replays=1).findings().keys() == {"nvlink_errors"}
    assert story.read(after=600, pcie_replays=99, link_replays=1).findings() == {}


def test_a_check_that_dcgm_has_no_words_for_still_raises_a_watch():
    [watch] = dcgm.watches({"new": Verdict(Level.WARN, "new")}, readable=False)
    assert watch[:3] == ("ALL", 10, "DCGM_FR_UNKNOWN")


def test_what_cannot_be_read_is_not_judged():
    assert judge(Evidence(status=Status(State.STARTING), watching_xids=False)) == ({}, {})
    assert Story({}, {}).verdicts().keys() == CHECKS.keys() - {"sensors", "nvswitch"}


def test_no_xid_of_a_job_or_of_mere_information_marks_a_gpu():
    story = Story({})
    harmless = [
        c for c, kind in XIDS.items() if kind.cause == "application" or kind.severity == "info"
    ]
    assert {13, 31, 43, 45} <= set(harmless)
    for code in harmless:
        story.event(code)
    assert story.findings() == {}


@pytest.mark.parametrize("code", [48, 74, 79, 95, 119, 120, 140])
def test_a_critical_xid_stands_until_a_reset_however_long_that_takes(code):
    story = Story({})
    story.event(code)
    assert story.read(after=10**7).findings() == {"xid": (2, f"xid_{code}", XIDS[code].action)}
    assert story.read(energy=None).findings().keys() == {"xid"}
    assert story.reset().findings() == {}


@pytest.mark.parametrize("code", [109, 156, 166, 142])
def test_a_warning_xid_that_asks_for_a_repair_stands_until_a_reset(code):
    story = Story({})
    story.event(code)
    assert story.read(after=10**7).findings() == {"xid": (1, f"xid_{code}", XIDS[code].action)}
    assert story.reset().findings() == {}


@pytest.mark.parametrize(("code", "mends"), [(151, "reboot"), (173, "reboot"), (54, ""), (64, "")])
def test_a_repair_ends_only_the_xids_that_ask_for_no_more(code, mends):
    story = Story({})
    story.event(code)
    assert story.reset().findings().keys() == {"xid"}
    story.history = story.history.after_reboot(wall=0)
    assert bool(story.read().findings()) == (mends != "reboot")


def test_a_counter_that_dips_while_the_handle_is_open_is_no_reset_unless_it_stays_down():
    story = Story({})
    story.event(95)
    for changes in (
        *[{"energy": 0}] * 9,
        {},
        {"energy": 7},
        {"energy": 7},
        {},
        {"energy": 10**9 - 50},
        {"recovery_action": 1},
        {},
    ):
        assert "xid" in story.read(after=0.7, **changes).findings()
    assert story.read(energy=5).read(energy=6).findings() == {}


@pytest.mark.parametrize(
    ("joules", "advice", "level"),
    [(50, 0, None), (2_000, 0, 1), (2_000, 1, None), (100_000, 0, 2)],
    ids=["before it", "before or after", "with advice that is withdrawn", "after it"],
)
def test_an_xid_in_a_release_is_dated_against_the_reset(joules, advice, level):
    story = Story({"recovery_action": advice})
    story.history = story.history.with_signs(closed_at=story.now)
    story.now += 100
    story.line(119)
    assert story.read(energy=joules * 1000).findings().get("xid", [None])[0] == level


def test_a_late_line_does_not_revive_an_xid_that_was_cleared():
    story = Story({})
    story.event(119)
    story.history = story.history.after_clear(JournalEntry(Happening.CLEAR, 0), story.now + 1)
    story.read().line(119)
    assert story.findings() == {}
    story.line(119)
    assert story.findings().keys() == {"xid"}


def test_a_second_reset_soon_after_the_first_is_seen_too():
    story = Story({"energy": 6_000_000})
    story.event(95)
    assert story.reset(energy=4_000_000).findings() == {}


def test_links_have_five_minutes_to_train_after_a_reset():
    story, down = Story({}), {"links": {0: 1, 1: 0}, "energy": 5}
    assert story.reset(**down).read(after=299, **down).findings() == {}
    assert story.read(after=2, **down).findings() == {
        "nvlink_down": (2, "nvlink_down", "reset_gpu")
    }


NVLINK_5 = ("errors", "symbol_errors", "receive_errors", "remote_errors", "header_errors")
NVLINK_5 += ("integrity_errors", "malformed", "overruns", "discards", "recoveries")


@pytest.mark.parametrize("counter", ["link_data_errors", *(f"link5_{name}" for name in NVLINK_5)])
def test_each_counter_of_link_errors_is_judged(counter):
    assert Story({counter: 7}, {counter: 7}).findings() == {}
    assert Story({counter: 7}, {counter: 150_000}).findings()["nvlink_errors"][0] == 2


def test_clearing_the_ecc_counters_is_no_reset():
    story = Story({"uncorrectable_errors": 1})
    story.event(95)
    assert story.read().findings().keys() == {"xid"}


def test_a_burst_of_link_errors_fails_however_quiet_it_was_before():
    story = Story(*[{}] * 20, {"link_crc_errors": 6000})
    assert story.findings()["nvlink_errors"][:2] == (2, "nvlink_error_rate")


def test_a_warning_xid_lapses():
    story = Story({})
    story.event(94)
    assert story.read(after=599).findings() == {"xid": (1, "xid_94", "restart_app")}
    assert story.read(after=2).findings() == {}


@pytest.mark.parametrize(
    ("at", "later", "stands"),
    [
        (0.0, [], True),
        (-(10**6), [], False),  # the card has used too little energy to have run since then
        (None, [XidLine(BUS, 154, advice=1)], False),  # and the driver has withdrawn its advice
        (None, [XidLine(BUS, 154, advice=1), XidLine(BUS, 119)], True),
        (None, [XidLine(BUS, 154, advice=0)], False),
    ],
)
def test_an_old_line_ends_with_a_sign_of_a_reset_since(at, later, stands):
    story = Story({})
    for line in (XidLine(BUS, 119), *later):
        story._keep(story.history.xids.after_old_line(line, at))
    assert story.read().findings() == ({"xid": (1, "xid_119", "reset_gpu")} if stands else {})


def test_an_old_line_fails_only_if_a_live_reading_agrees():
    story = Story({})
    story.old_line(48)
    assert story.findings() == {"xid": (1, "xid_48", "reset_gpu")}
    assert story.findings(status=Status(State.LOST))["xid"] == (2, "xid_48", "reset_gpu")
    assert story.read(uncorrectable_errors=1).findings().keys() == {"xid", "ecc"}


def test_the_kernels_line_grades_an_nvlink_xid_and_carries_the_drivers_advice():
    story = Story({"recovery_action": None})
    story.line(149, fatal=False)
    story.event(149)
    assert story.findings() == {"xid": (1, "xid_149", "none")}
    story.event(145)
    story.line(145, fatal=True)
    story.line(154, advice=1)
    assert story.findings() == {
        "xid": (2, "xid_145", "reset_gpu"),
        "recovery_action": (2, "driver_advises_reset", "reset_gpu"),
    }


@pytest.mark.parametrize(
    ("reports", "expected"),
    [
        ("le", 1),
        ("el", 1),
        ("llee", 2),
        ("lele", 2),
        ("elle", 2),
        ("lll", 3),
        ("eee", 3),
        ("l.e", 2),
    ],
)
def test_an_xid_from_both_sources_counts_once(reports, expected):
    """`l` is a line, `e` an event, and `.` an hour."""
    story = Story()
    for report in reports:
        story.now += 3600 if report == "." else 1
        if report == "l":
            story.line(13)
        elif report == "e":
            story.event(13)
    assert [count.times for count in story.history.xids.counts.values()] == [expected]
