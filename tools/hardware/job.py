"""The load: multiply matrices on every GPU that CUDA shows, and print when each step ends.

Each SIGUSR1 moves it on to another kind of work. It runs in the user's Python, which may be old and
has none of this project. With `check` it only finds out whether it could run.
"""

import signal
import sys
import time

import torch

SIZE = 4096  # The matrices take 288 MiB in all, which fits any card.
ROUNDS = 8  # A step is short, so that a stalled launch leaves the GPU without work.
COPIED = 1 << 20  # Each round copies this many bytes, which makes steady PCIe traffic.
SPIN_CYCLES = 20_000_000  # This is about 10 ms.


class Gpu:
    """One GPU's tensors, and a round of each kind of work on them."""

    def __init__(self, device: str) -> None:
        self.device = device
        self._source = torch.zeros(COPIED, dtype=torch.uint8).pin_memory()
        self._target = torch.zeros(COPIED, dtype=torch.uint8, device=device)
        self._halves, self._singles = (
            [torch.randn(SIZE, SIZE, dtype=dtype, device=device) for _ in range(3)]
            for dtype in (torch.float16, torch.float32)
        )

    def tensor(self) -> None:
        self._target.copy_(self._source, non_blocking=True)
        torch.mm(self._halves[0], self._halves[1], out=self._halves[2])

    def memory(self) -> None:
        self._singles[2].copy_(self._singles[0], non_blocking=True)

    def plain(self) -> None:
        """PyTorch uses no tensor cores for single precision, unless it is told to."""
        torch.mm(self._singles[0], self._singles[1], out=self._singles[2])

    def spin(self) -> None:
        with torch.cuda.device(self.device):
            torch.cuda._sleep(SPIN_CYCLES)


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit(f"PyTorch {torch.__version__} finds no CUDA device")
    if sys.argv[1:] == ["check"]:
        print(f"PyTorch {torch.__version__}")
        return

    gpus = [Gpu(f"cuda:{number}") for number in range(torch.cuda.device_count())]
    kinds = [Gpu.tensor, Gpu.memory, Gpu.plain, Gpu.spin]
    signal.signal(signal.SIGUSR1, lambda *_: kinds.pop(0))
    while True:
        for _ in range(ROUNDS):
            for gpu in gpus:
                kinds[0](gpu)
        for gpu in gpus:
            torch.cuda.synchronize(gpu.device)
        # The clock is named, since time.monotonic() may have another zero in another Python.
        print("step", time.clock_gettime(time.CLOCK_MONOTONIC), flush=True)


if __name__ == "__main__":
    main()
