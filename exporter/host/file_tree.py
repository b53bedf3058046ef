"""A tree of small text files, as the kernel offers in /sys and /proc."""

import glob
from pathlib import Path
from typing import Protocol

_MAX_FILE_BYTES = 1 << 20


class FileTree(Protocol):
    """A real tree or a simulated one. Paths are relative to its root, and either call may block."""

    def glob(self, pattern: str) -> list[str]: ...

    def read(self, path: str) -> str:
        """Return the text without the space around it, or raise OSError."""


class MountedTree:
    """The files under a directory."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def glob(self, pattern: str) -> list[str]:
        return sorted(glob.glob(pattern, root_dir=self._root))

    def read(self, path: str) -> str:
        with (self._root / path).open("rb") as file:
            return file.read(_MAX_FILE_BYTES).decode(errors="replace").strip()
