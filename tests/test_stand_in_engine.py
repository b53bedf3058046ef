"""The stand-in for DCGM's host engine, held to a recording of a real one."""

import struct

from tests.dcgm_engine import exchanges
from tools.harness.engine import EngineThread
from tools.harness.nodes import NodeFile

HEADER = 20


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
