"""Enough of PyTorch for the hardware check's job. Its work makes the simulated node busy."""

import os
import time
from functools import cache
from pathlib import Path
from types import SimpleNamespace

__version__ = "0.0+stand.in"
float16, uint8 = "float16", "uint8"
cuda = SimpleNamespace(
    is_available=lambda: True, device_count=lambda: 2, synchronize=lambda _: time.sleep(0.005)
)


class Tensor:
    def pin_memory(self):
        return self

    def copy_(self, source, non_blocking):
        return self


def zeros(*size, dtype, device="cpu"):
    return Tensor()


randn = zeros


def mm(left, right, *, out):
    _make_busy()


@cache
def _make_busy():
    node = Path(os.environ["STAND_IN_NODE"])
    draft = node.with_suffix(".new")
    draft.write_text(node.read_text().replace("load = 0.0", "load = 1.0"))
    draft.replace(node)
