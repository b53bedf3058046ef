"""The recording of a real DCGM host engine, in dcgm_engine_3.3.9.txt."""

import re
from pathlib import Path

RECORDING = Path(__file__).with_name("dcgm_engine_3.3.9.txt")


def exchanges() -> list[tuple[str, bytes, bytes]]:
    """Return each exchange in order, as its title and the whole frames of request and reply."""
    found = re.findall(r"^# (.*)\n> (.*)\n< (.*)$", RECORDING.read_text(), flags=re.MULTILINE)
    return [(title, _frame(request), _frame(reply)) for title, request, reply in found]


def _frame(text: str) -> bytes:
    return bytes.fromhex(re.sub(r"00\*(\d+)", lambda zeros: "00" * int(zeros[1]), text))
