"""Enough of PyTorch for the hardware check's job. Its work makes the simulated node busy."""

import contextlib
import os
import time
from functools import cache
from pathlib import Path
from types import SimpleNamespace

__version__ = "0.0+stand.in"
float16, float32, uint8 = "float16", "float32", "uint8"
cuda = SimpleNamespace(
    is_available=lambda: True,
    device_count=lambda: 2,
    device=contextlib.nullcontext,
    synchronize=lambda _: time.sleep(0.005),
    _sleep=lambda _: _edit("\nload = 1.0", '\nload = 1.0\nfaults = [{ kind = "stall" }]'),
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
    _edit("load = 0.0", "load = 1.0")


@cache
def _edit(old, new):
    node = Path(os.environ["STAND_IN_NODE"])
    draft = node.with_suffix(".new")
    draft.write_text(node.read_text().replace(old, new))
    draft.replace(node)
