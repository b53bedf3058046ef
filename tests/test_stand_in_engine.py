"""The stand-in for DCGM's host engine, held to a recording of a real one."""

import contextlib
import secrets
import struct

import pytest

from exporter.simulator.node import load_node
from exporter.util.errors import ConfigError
from tests.dcgm_engine import exchanges
from tools.harness.engine import EngineThread
from tools.harness.nodes import NodeFile
from tools.harness.processes import wait_for

HEADER = 20
GPU, SWITCH, INSTANCE, LINK = 1, 3, 4, 6


def receive(client):
    frame = b""
    while len(frame) < HEADER or len(frame) < HEADER + struct.unpack_from("<I", frame, 8)[0]:
        piece = client.recv(1 << 20)
        assert piece, "the engine closed the connection"
        frame += piece
    return frame


def without_times(frame):
    """Return a reply in which each record's time says only whether there is one."""
    frame, offset = bytearray(frame), HEADER + 820
    while frame[HEADER + 8] == 52 and offset < len(frame):
        length, time = struct.unpack_from("<H6xq", frame, offset)
        struct.pack_into("<q", frame, offset + 8, time > 0)
        offset += length
    return bytes(frame)


def test_it_answers_the_recorded_requests_as_the_real_engine_did(tmp_path):
    engine = {"version": "3.3.9", "faults": [{"kind": "no_module"}]}
    node = NodeFile(tmp_path / "node.toml", card="a100-80gb", engine=engine)
    injected = {
        0: (75.0, 123456 / 2**20),
        1: ({"error": "NOT_SUPPORTED"}, {"error": "NOT_SUPPORTED"}),
    }
    for number, (sm, pcie) in injected.items():
        answers = {
            "UUID": f"GPU-c0ffee00-0000-4000-8000-{number:012}",
            "Temperature(TEMPERATURE_GPU)": 50 + number,
            "GPM_METRIC_SM_UTIL": sm,
            "GPM_METRIC_PCIE_TX_PER_SEC": pcie,
        }
        node.change_gpu(1 - number, answers=answers)
    requests = {title: request for title, request, _ in exchanges()}
    assert len(requests) == 20

    with EngineThread(node) as stand_in, stand_in.connect() as client:
        for title, request, expected in exchanges():
            if title.startswith("Values, injected"):  # Here a watch has to supply them.
                node.change(engine={"version": "3.3.9"})
                client.sendall(requests["Watch them: ret -33"])
                receive(client)
            if title.startswith("MIG tree"):
                node.change_gpu(1, mig=[{"instance": 0, "slices": 0, "memory_mib": 1}])
            client.sendall(request)
            reply = bytearray(without_times(receive(client)))
            if title.startswith("MIG tree"):
                # The recorded instance had no compute instance, and its GPU was NVML's first.
                assert struct.unpack_from("<III", reply, HEADER + 28) == (2, 4, 100)
                struct.pack_into("<III", reply, HEADER + 28, 1, 4, 0)
                struct.pack_into("<I16x", reply, HEADER + 176, 0)
                struct.pack_into("<i172x", reply, HEADER + 184, -1)
            assert reply.hex() == without_times(expected).hex(), title
        assert not stand_in.record.mistakes


def ask(client, command, word, *members, size=None):
    """Return the status and the body. A member is an offset, a layout and its values."""
    body = bytearray(size or word & 0xFFFFFF)
    struct.pack_into("<6I", body, 0, len(body), 0, command, 0, 1, word)
    for offset, layout, *values in members:
        struct.pack_into(f"<{layout}", body, offset, *values)
    client.sendall(struct.pack("<5I", 0xADBCBCAD, 1, len(body), 0x300, 0) + body)
    frame = receive(client)
    return at(frame, 16), frame[HEADER:]


def at(body, offset):
    return struct.unpack_from("<i", body, offset)[0]


def watch(client, entities, fields):
    """Return the first result that is not 0, if there is one."""
    _, group = ask(client, 11, 0x01000430, (24, "I", 1))
    results = [at(group, 1064)]
    for entity in entities:
        results += [at(ask(client, 35, 0x01000028, (24, "3I", at(group, 1056), *entity))[1], 36)]
    head = (24, "II8x16s", 0x01000210, len(fields), secrets.token_hex(8).encode())
    _, made = ask(client, 38, 0x01000230, head, (296, f"{len(fields)}H", *fields))
    _, done = ask(client, 29, 0x01000038, (24, "IIq", at(group, 1056), at(made, 32), 100_000))
    return next(filter(None, [*results, at(made, 552), at(done, 52)]), 0)


def value(client, entity, field):
    """Return one record's status and number."""
    members = (28, "II", *entity), (540, "I4xH", 1, field), (804, "I", 1)
    record = ask(client, 52, 0x023FE334, *members, size=820)[1][820:]
    layout = "<4xb19xd" if record[3:4] == b"d" else "<4xb19xq"
    return struct.unpack(layout, record)


@pytest.fixture
def node(tmp_path):
    """The engine numbers these 1, 2, 3 and 0."""
    node = NodeFile(tmp_path / "node.toml", gpus=4, card="a100-80gb")
    node.change_gpu(1, mig=[{"instance": 2, "slices": 3, "memory_mib": 40192, "load": 0.5}])
    node.change_gpu(2, card="t4")
    node.change_gpu(3, card="rtx4080")
    return node


@pytest.fixture
def engine(node):
    with EngineThread(node) as engine:
        yield engine


def test_one_thing_that_it_cannot_do_fails_the_whole_watch(engine):
    a100, t4, geforce = (GPU, 1), (GPU, 3), (GPU, 0)
    cases = [
        ([a100, (GPU, 2), (INSTANCE, 300)], range(1001, 1013), 0),
        ([t4], range(1001, 1011), 0),
        ([t4], [1001, 1011], -6),
        ([a100, t4], [1001], -23),
        ([geforce], [1001], -36),
        ([a100], [1001, 1999], -1),
        ([(INSTANCE, 2)], [1001], -1),
    ]
    for entities, fields, expected in cases:
        with engine.connect() as client:
            assert watch(client, entities, fields) == expected, (entities, fields)


def test_values_are_in_dcgms_units_and_a_closed_connection_frees_its_groups(engine):
    with engine.connect() as client:
        assert watch(client, [(GPU, 1), (INSTANCE, 300)], [1002, 1009]) == 0
        assert value(client, (GPU, 1), 1002) == (0, 0.92)
        assert value(client, (GPU, 1), 1009) == (0, 120.5 * 2**20)
        assert value(client, (INSTANCE, 300), 1002) == (0, 0.46)
        assert value(client, (GPU, 2), 1002) == (-16, 2**47)
        results = [at(ask(client, 11, 0x01000430, (24, "I", 1))[1], 1064) for _ in range(64)]
        assert results == [0] * 63 + [-24]
        assert ask(client, 36, 0x01000020, size=28)[0] == -1
        assert list(engine.record.mistakes) == ["login had 28 of 32 bytes"]
        assert len(engine.record.watches) == len(engine.record.connections) == 1
    wait_for(lambda: not engine.record.connections)
    assert not engine.record.watches
    with engine.connect() as client:
        assert watch(client, [(GPU, 1)], [1002]) == 0


@pytest.mark.parametrize(
    ("version", "word", "room", "link", "failed"),
    [
        ("3.1.8", 0x020015D8, 64, 0x00080103, 0),
        ("4.2.3", 0x030039D8, 256, None, 0),
        ("next", 0x030039D8, 256, 0x08000103, 2**47),
    ],
)
def test_each_release_has_its_own_links_and_failed_records(
    node, engine, version, word, room, link, failed
):
    switches = [{"id": 8, "up": [1], "down": [2], "values": {"784(1)": 3}}, {"id": 9}]
    node.change(engine={"version": version, "switches": switches})
    with engine.connect() as client:
        _, body = ask(client, 43, word, (24, "I", word + 0x01000000 - 28))
        assert struct.unpack_from("<6I", body, 2464) == (2, 8, 0, 3, 2, 0)
        assert at(body, 2472 + 4 * room) == 9
        assert value(client, (GPU, 1), 1002) == (-16, failed)
        assert watch(client, [(SWITCH, 8), (LINK, link or 0x103)], [784, 858]) == (
            0 if link else -1
        )
        assert value(client, (SWITCH, 8), 858) == (0, 52)
        assert not link or value(client, (LINK, link), 784) == (0, 3)


def test_a_fault_gives_dcgms_code_for_it(node, engine):
    codes = {"not_root": -29, "counters_taken": -37, "no_nvml": -56, "gpu_lost": -18}
    for kind, code in codes.items():
        node.change(engine={"faults": [{"kind": kind}]})
        with engine.connect() as client:
            assert watch(client, [(GPU, 1)], [1001]) == code


def test_it_comes_back_at_the_same_address(node, tmp_path_factory):
    with EngineThread(node, tmp_path_factory.mktemp("e") / "socket") as engine:
        with engine.connect() as client:
            assert watch(client, [(GPU, 1)], [1001]) == 0
            node.change(engine={"faults": [{"kind": "down"}]})
            with contextlib.suppress(ConnectionResetError):
                assert client.recv(1) == b""
        with pytest.raises(ConnectionRefusedError):
            engine.connect()
        node.change(engine={})
        wait_for(lambda: engine.record.listening)
        engine.stop()
        with engine.start().connect() as client:
            assert value(client, (GPU, 1), 1001)[0] == -16


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"version": 4.2}, "version is text"),
        ({"verison": "4.2.3"}, "verison"),
        ({"faults": [{"kind": "lost"}]}, "'lost' is none of"),
        ({"faults": [{"kind": "gpu_lost", "gpu": 4}]}, "cannot be on GPU 4"),
        ({"switches": [{"id": 1}, {"id": 1}]}, "its own id"),
        ({"switches": [{"id": 1, "up": [2], "down": [2]}]}, "listed once"),
        ({"switches": [{"id": 1, "values": {"Temperature": 40}}]}, "number of a DCGM field"),
    ],
)
def test_a_bad_engine_table_is_refused_with_its_cause(node, table, words):
    node.change(engine=table)
    with pytest.raises(ConfigError, match=words):
        load_node(node.path)
