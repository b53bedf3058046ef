"""What the flags say about the server."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class WebOptions:
    address: str
    config_file: Path | None
    systemd_socket: bool
    read_timeout: float
    write_timeout: float
    max_concurrent_scrapes: int
