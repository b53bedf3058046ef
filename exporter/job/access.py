"""How to reach a Prometheus. It stands apart so that `doctor` does not load the HTTP client."""

import ssl
from typing import NamedTuple


class PrometheusAccess(NamedTuple):
    """Where a Prometheus is, and how to be let in."""

    url: str  # without credentials, so that it can be shown
    seconds: float
    tls: ssl.SSLContext | None
    server_name: str | None
    authorization: str | None
