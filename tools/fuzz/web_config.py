"""The web config: it is refused in one line, or the protection that it asks for is on."""

from pathlib import Path

import trustme
import yaml

from exporter.web.config import WebConfig
from tools.fuzz.targets import FuzzTarget, may_be_refused

_AUTHORITY = trustme.CA()
_SERVER = _AUTHORITY.issue_cert("localhost")
_FILES = {
    "ca": _AUTHORITY.cert_pem.bytes(),
    "crt": _SERVER.cert_chain_pems[0].bytes(),
    "key": _SERVER.private_key_pem.bytes(),
}
_NOTHING = ("", "~", "null", "Null", "NULL")


class _InMemory(WebConfig):
    """Whatever paths the input names, no file of this machine is opened."""

    def __init__(self, content: bytes) -> None:
        self._contents = _FILES | {"web.yaml": content}
        super().__init__(Path("web.yaml"))

    def _read(self, path: Path) -> bytes | str:
        return self._contents.get(str(path), "No such file or directory")


def check(data: bytes) -> None:
    config = None
    with may_be_refused():
        config = _InMemory(data)
    if config is None:
        return
    assert all(value.isascii() and value.isprintable() for value in config.headers.values())
    written = yaml.load(data, yaml.BaseLoader)
    if not isinstance(written, dict):
        return
    status, tls = config.status.value, written.get("tls_server_config")
    if isinstance(users := written.get("basic_auth_users"), dict):
        assert status.passwords == bool(users)
    if isinstance(tls, dict) and any(value not in _NOTHING for value in tls.values()):
        assert status.tls


_PAIR = "tls_server_config:\n  cert_file: crt\n  key_file: key\n"
_HASH = "$2y$04$" + "e" * 53
TARGET = FuzzTarget(
    check,
    seeds=[
        "# nothing\n",
        _PAIR,
        f"{_PAIR}  client_ca_file: ca\n  client_auth_type: RequireAndVerifyClientCert\n"
        "  client_allowed_sans: [a.example, '::1']\n",
        f"{_PAIR}  min_version: TLS12\n  max_version: TLS12\n  curve_preferences: [X25519]\n"
        "  cipher_suites:\n  - TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256\n"
        "  prefer_server_cipher_suites: false\n",
        f"basic_auth_users:\n  alice: &a {_HASH}\n  bob: *a\n"
        "rate_limit: {interval: 1s, burst: 5}\n",
        "http_server_config:\n  http2: false\n  headers:\n    X-Frame-Options: deny\n"
        "    Strict-Transport-Security: |\n      max-age=1\n",
    ],
    words=[
        *("cert: ", "key: ", "client_ca: ", "-----BEGIN", "TLS13", "TLS_AES_128_GCM_SHA256"),
        *("VerifyClientCertIfGiven", "Content-Security-Policy: ", "\n  ", "\n  - ", "\n---\n"),
        *("&a ", "*a", "<<: ", "!!null ", "~", "{}", "[]", '""', "\\0", "\\r", "\\n", "\\ud800"),
    ],
)
