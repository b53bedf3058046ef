"""The engine's client against the bytes of a real engine, and against DCGM's constants."""

import asyncio
import math
import struct

import pytest

from exporter.dcgm import wire
from exporter.dcgm.address import Address
from exporter.dcgm.client import Client
from exporter.dcgm.wants import PROFILED
from exporter.dcgm.wire import EngineEntity, EngineError
from exporter.fields.catalog import BY_NAME
from exporter.model.sources import Failure
from exporter.util.errors import ConfigError
from tests.dcgm_engine import exchanges

GPU_0, GPU_1 = EngineEntity(1, 0), EngineEntity(1, 1)
UUID = "GPU-c0ffee00-0000-4000-8000-00000000000"
# What a client is free to choose, as places in the frame: a group's name, and how long to keep.
OURS_TO_CHOOSE = {"Make group": (48, 1072), "Make field": (60, 316), "Watch": (60, 68)}


def replay(titles, ask):
    """Answer with the recorded replies, and require each request to be the recorded one."""
    titles = ["Login", "Version", *titles]
    script = [next(e for e in exchanges() if e[0].startswith(title)) for title in titles]

    class Recorded(asyncio.StreamReader):
        def write(self, sent):
            title, expected, reply = script.pop(0)
            expected, number = bytearray(expected), sent[4:8]
            expected[4:8] = expected[36:40] = number
            for start, (first, last) in OURS_TO_CHOOSE.items():
                if title.startswith(start):
                    expected[first:last] = sent[first:last]
            assert sent.hex() == expected.hex(), title
            self.feed_data(reply[:4] + number + reply[8:])

    async def session():
        stream = Recorded()
        await (client := Client(stream, stream, 5)).log_in()
        assert client.version_text == "3.3.9"
        return await ask(client)

    try:
        return asyncio.run(session())
    finally:
        assert script == []


def plain(records):
    return [r.answer.reason if isinstance(r.answer, Failure) else r.answer for r in records]


def test_uuids_and_the_mig_tree_are_read_as_the_real_engine_sent_them():
    asked = [GPU_0, GPU_1, EngineEntity(1, 9)]
    uuids = replay(["Values, live"], lambda client: client.values(asked, [54], live=True))
    assert plain(uuids) == [f"{UUID}0", f"{UUID}1", "error"]
    assert replay(["MIG tree"], Client.instances) == {(f"{UUID}0", 0): EngineEntity(4, 0)}


def test_the_gpus_are_listed_as_the_real_engine_sent_them(monkeypatch):
    async def values(_, entities, fields, live):
        assert (entities, fields, live) == ([GPU_0, GPU_1], [54], True)
        return []

    monkeypatch.setattr(Client, "values", values)
    assert replay(["GPUs"], Client.gpus) == {}


def test_a_watch_is_made_as_the_real_engine_took_it():
    steps = ['Make field group "w"', "Make group", "Add entity: GPU 0", "Add entity: GPU 1"]
    replay([*steps, "Watch every"], lambda client: client.watch([GPU_0, GPU_1], [150], 0.5, 5))


def test_the_real_engines_failed_records_and_blanks_are_no_values():
    gpus = [GPU_0, GPU_1]
    unwatched = replay(["Values: 150"], lambda client: client.values(gpus, [150, 1002]))
    assert plain(unwatched) == [50, "error", 51, "error"]
    injected = replay(["Values, injected"], lambda client: client.values(gpus, [1002, 1009]))
    assert plain(injected) == [0.75, 123456, "not_supported", "not_supported"]


@pytest.mark.parametrize(
    ("title", "ask"),
    [
        ("Profiling fields offered", lambda client: client.profiling_fields(GPU_0)),
        ("Entities of kind 3", Client.switches),
    ],
)
def test_a_refusal_is_seen_in_the_header_and_in_the_body(title, ask):
    with pytest.raises(EngineError, match="-33"):
        replay([title], ask)


@pytest.mark.parametrize(
    ("kind", "value", "answer"),
    [
        (b"d", struct.pack("<d", 2.0**47), "pending"),
        (b"d", struct.pack("<d", 2.0**47 + 3), "no_permission"),
        (b"d", struct.pack("<d", 2.0**50), "error"),
        (b"d", struct.pack("<d", math.nan), "error"),
        (b"d", struct.pack("<d", -math.inf), "error"),
        (b"i", struct.pack("<q", 0x7FFFFFFFFFFFFFFF), "error"),
        (b"i", struct.pack("<q", 0x7FFFFFF1), "not_supported"),
        (b"i", struct.pack("<q", 0x7FFFFFF4), 0x7FFFFFF4),
        (b"i", b"\1", "error"),
        (b"s", b"<<<NOT_SUPPORTED>>>\0", "not_supported"),
        (b"b", bytes(8), "error"),
    ],
)
def test_each_kind_of_blank_has_its_reason(kind, value, answer):
    record = struct.pack("<HBcbBHqII", 24 + len(value), 1, kind, 0, 1, 1002, 1, 0, 0) + value
    body = bytes(816) + struct.pack("<I", len(record)) + record
    assert plain(wire.records(wire.Reply(body))) == [answer]


def test_a_plain_blank_is_how_a_switch_says_that_it_lacks_a_field():
    record = struct.pack("<HBcbBHqIIq", 32, 1, b"i", 0, 3, 701, 1, 0, 0, 0x7FFFFFFFFFFFFFF0)
    body = bytes(816) + struct.pack("<I", len(record)) + record
    assert plain(wire.records(wire.Reply(body))) == ["not_supported"]


def test_fields_have_dcgms_numbers():
    profiling = {
        "SM_ACTIVE": 1002,
        "PIPE_FP16_ACTIVE": 1008,
        "PCIE_RX_BYTES": 1010,
        "NVLINK_TX_BYTES": 1011,
        "PIPE_INT_ACTIVE": 1016,
        "NVJPG0_ACTIVE": 1025,
        "NVOFA1_ACTIVE": 1034,
        "NVLINK_L17_RX_BYTES": 1075,
    }
    assert {n: PROFILED[BY_NAME[f"DCGM_FI_PROF_{n}"].source].id for n in profiling} == profiling
    switches = {
        "CURRENT_IDDQ_DVDD": 704,
        "LINK_ECC_ERRORS": 788,
        "LINK_LATENCY_PANIC_VC3": 804,
        "LINK_ECC_ERRORS_LANE3": 816,
        "LINK_CRC_ERRORS_LANE4": 817,
        "LINK_ECC_ERRORS_LANE7": 824,
        "THROUGHPUT_RX": 862,
        "LINK_REMOTE_PCIE_FUNCTION": 875,
    }
    assert {n: BY_NAME[f"DCGM_FI_DEV_NVSWITCH_{n}"].source.id for n in switches} == switches


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("nvidia-dcgm:5556", ("nvidia-dcgm", 5556)),
        (" 10.0.0.7 ", ("10.0.0.7", 5555)),
        ("[::1]:6", ("::1", 6)),
        ("fd00::7", ("fd00::7", 5555)),
        ("tcp://localhost:7", ("localhost", 7)),
        ("unix:///run/dcgm.sock", ("/run/dcgm.sock", None)),
    ],
)
def test_each_form_of_address(text, address):
    assert Address.parse(text) == address


@pytest.mark.parametrize(
    "text",
    [
        "host:port",
        "host:99999",
        "http://host",
        "unix://here",
        "a..b",
        "vsock://3",
        "5555",
        "host:0",
    ],
)
def test_a_bad_address_is_refused(text):
    with pytest.raises(ConfigError, match="write HOST"):
        Address.parse(text)
