"""TLS, passwords, headers and the rate limit, from --web-config-file."""

import asyncio
import os
import signal
import ssl
import threading

import bcrypt
import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from exporter.util.errors import ConfigError
from exporter.web.auth import Users
from exporter.web.config import RateLimit, WebConfig
from tests.harness import assert_one_line_error, replace_file, run, wait_for
from tests.web import (
    ask,
    basic,
    client,
    connect,
    hashed,
    trusting,
    until_closed,
    write_config,
    write_identity,
)

CA, OTHER_CA = trustme.CA(), trustme.CA()
CA_PEM = CA.cert_pem.bytes().decode()
VERIFY = {"client_auth_type": "RequireAndVerifyClientCert", "client_ca": CA_PEM}
SUITE = "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"


def test_passwords_headers_and_the_rate_limit_follow_the_file(start, tmp_path):
    long = "é:" * 24
    users = {"prom": hashed("secret").replace("$2b$", "$2y$"), "007": hashed(long, 5)}
    server = {"http2": True, "headers": {"X-Frame-Options": "deny", "X-XSS-Protection": 0}}
    path = write_config(tmp_path, basic_auth_users=users, http_server_config=server)
    exporter = start("--simulate", "t4", "--web-config-file", path)
    right = basic("prom", "secret")

    for route, status in {"/metrics": 200, "/health": 200, "/": 200, "/other": 404}.items():
        refused, admitted = exporter.get(route), exporter.get(route, right)
        assert (refused.status, refused.headers["WWW-Authenticate"]) == (401, "Basic")
        assert admitted.status == status
        for headers in (refused.headers, admitted.headers):
            assert (headers["X-Frame-Options"], headers["X-XSS-Protection"]) == ("deny", "0")
    assert exporter.get("/metrics", basic("007", long + "past bcrypt's 72 bytes")).status == 200
    for wrong in (
        *(basic(*pair) for pair in [("prom", "x"), ("nobody", "secret"), ("007", "secret")]),
        *(basic(*pair) for pair in [("prom", "secret\0"), ("prom", "x" * 500), ("", "")]),
        *({"Authorization": text} for text in ["Basic", "Basic \xff", "Basic cHJvbQ=="]),
        {"Authorization": right["Authorization"].replace("Basic", "Bearer")},
    ):
        assert exporter.get("/metrics", wrong).status == 401, wrong

    replace_file(path, "basic_auth_user: {}")
    exporter.await_line("Keeping the last good", "unknown key 'basic_auth_user'")
    assert [exporter.get("/health", who).status for who in (right, None)] == [200, 401]

    replace_file(path, "")
    exporter.await_line("Keeping the last good", "it is empty")
    assert [exporter.get("/health", who).status for who in (right, None)] == [200, 401]

    limit = {"interval": "1h", "burst": 2}
    write_config(tmp_path, basic_auth_users={"prom": hashed("new")}, rate_limit=limit)
    exporter.await_line("Reloaded")
    tries = (right, basic("prom", "new"), basic("prom", "new"))
    assert [exporter.get("/metrics", who).status for who in tries] == [401, 200, 429]
    assert len(exporter.lines("Keeping the last good")) == 2


def test_client_certificates_and_rotation(start, tmp_path):
    sans = ["prom.example", "2001:db8::1", "ops@example.org"]
    settings = write_identity(tmp_path, CA) | VERIFY | {"client_allowed_sans": sans}
    path = write_config(tmp_path, tls_server_config=settings)
    exporter = start("--simulate", "t4", "--web-config-file", path)
    assert exporter.url.startswith("https://")

    for san in sans:
        assert ask(client(exporter, trusting(CA, CA.issue_cert(san)))).status == 200, san
    for stranger in (None, CA.issue_cert("other.example"), OTHER_CA.issue_cert(sans[0])):
        assert ask(client(exporter, trusting(CA, stranger))) is None
    assert b"nvml" not in until_closed(connect(exporter, b"GET /metrics HTTP/1.0\r\n\r\n"))

    prometheus = CA.issue_cert(sans[0])
    kept = client(exporter, trusting(CA, prometheus))
    assert ask(kept).status == 200
    replace_file(tmp_path / "tls.key", OTHER_CA.private_key_pem.bytes().decode())
    exporter.await_line("Keeping the last good", "KEY_VALUES_MISMATCH")
    assert ask(client(exporter, trusting(CA, prometheus))).status == 200

    write_identity(tmp_path, OTHER_CA)
    exporter.await_line("Reloaded")
    assert ask(kept) is None, "a connection does not outlive the rules that admitted it"
    assert ask(client(exporter, trusting(CA, prometheus))) is None
    assert ask(last := client(exporter, trusting(OTHER_CA, prometheus))).status == 200

    write_config(tmp_path)
    exporter.await_line("turning TLS off takes a restart")
    assert ask(last).status == 200
    with connect(exporter, b"\x16\x03\x01"):
        assert ask(last).status == 200
        exporter.process.send_signal(signal.SIGTERM)
        assert exporter.process.wait(5) == 0


def test_versions_suites_curves_and_an_inline_key(start, tmp_path):
    issued = CA.issue_cert("127.0.0.1")
    settings = {
        "cert": issued.cert_chain_pems[0].bytes().decode(),
        "key": issued.private_key_pem.bytes().decode(),
        "max_version": "TLS12",
        "cipher_suites": [SUITE],
        "curve_preferences": ["CurveP521", "CurveP384"],
        "client_auth_type": "VerifyClientCertIfGiven",
        "client_ca": CA_PEM,
    }
    path = write_config(tmp_path, tls_server_config=settings)
    exporter = start("--simulate", "t4", "--web-config-file", path, "--web-read-timeout", "1s")
    stalled = connect(exporter, b"\x16\x03\x01")

    assert ask(connection := client(exporter, trusting(CA))).status == 200
    assert connection.sock.cipher()[:2] == ("ECDHE-ECDSA-AES128-GCM-SHA256", "TLSv1.2")
    newer, other_suite, other_curve = trusting(CA), trusting(CA), trusting(CA)
    newer.minimum_version = ssl.TLSVersion.TLSv1_3
    other_suite.set_ciphers("ECDHE-ECDSA-AES256-GCM-SHA384")
    other_curve.set_ecdh_curve("prime256v1")
    for context in (newer, other_suite, other_curve, trusting(CA, OTHER_CA.issue_cert("x.test"))):
        assert ask(client(exporter, context)) is None
    assert until_closed(stalled) == b""

    del settings["max_version"]
    write_config(tmp_path, tls_server_config=settings | {"min_version": "TLS13"})
    wait_for(lambda: ask(client(exporter, newer)))
    older = trusting(CA)
    older.maximum_version = ssl.TLSVersion.TLSv1_2
    assert ask(client(exporter, older)) is None
    assert ask(client(exporter, other_curve)) is None


def test_a_file_from_a_pipe_stays_in_force_while_its_certificate_rotates(start, tmp_path):
    files = {key: str(tmp_path / name) for key, name in write_identity(tmp_path, CA).items()}
    path = write_config(tmp_path, tls_server_config=files, basic_auth_users={"prom": hashed("x")})
    pipe, writer = os.pipe()
    os.write(writer, path.read_bytes())
    os.close(writer)
    exporter = start("--simulate", "t4", "--web-config-file", f"/dev/fd/{pipe}", pass_fds=[pipe])
    os.close(pipe)
    write_identity(tmp_path, OTHER_CA)
    exporter.await_line("Reloaded", "TLS is on; users: 1")
    assert ask(client(exporter, trusting(OTHER_CA))).status == 401


def test_a_setting_that_cannot_be_honoured_stops_the_start(tmp_path):
    settings = write_identity(tmp_path, CA) | {"client_auth_type": "RequireAnyClientCert"}
    path = write_config(tmp_path, tls_server_config=settings)
    result = run("--simulate", "t4", "-a", "127.0.0.1:0", "--web-config-file", path)
    assert_one_line_error(result, path, "cannot honour client_auth_type 'RequireAnyClientCert'")


def _encrypted_key():
    key = serialization.load_pem_private_key(CA.private_key_pem.bytes(), None)
    locked = serialization.BestAvailableEncryption(b"x")
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8)
    return key.private_bytes(*form, locked).decode()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"client_auth_type": "RequestClientCert"}, "cannot honour client_auth_type"),
        ({"client_auth_type": "RequireAndVerifyClientCert"}, "needs client_ca_file"),
        ({"client_ca": CA_PEM}, "needs a client_auth_type"),
        (VERIFY | {"client_ca": "text"}, "client CA is not a PEM"),
        ({"client_allowed_sans": []}, "needs client_auth_type"),
        ({"client_allowed_sans": "a"}, "must be a list"),
        ({"min_version": "TLS10"}, "cannot honour min_version"),
        ({"min_version": "TLS13", "max_version": "TLS12"}, "no version of TLS"),
        ({"cipher_suites": [SUITE, "TLS_RSA_WITH_RC4_128_SHA"]}, "RC4"),
        ({"cipher_suites": [SUITE, "TLS_AES_256_GCM_SHA384"]}, "TLS 1.3 cannot be limited"),
        ({"curve_preferences": ["CurveP256", "P192"]}, "P192"),
        ({"key_file": None}, "needs key_file or key"),
        ({"cert_file": None, "key_file": None, "min_version": "TLS13"}, "needs cert_file"),
        ({"key_file": "gone"}, "gone': No such file"),
        ({"key_file": "a\0b"}, "null byte"),
        ({"key_file": "tls.crt"}, "not a usable PEM pair"),
        ({"key_file": CA.private_key_pem.bytes().decode()}, "PEM text belongs under"),
        ({"key": "text"}, "not both"),
        ({"key_file": None, "key": _encrypted_key()}, "the key is encrypted"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_tls_settings(tmp_path, change, cause):
    with pytest.raises(ConfigError, match=cause):
        WebConfig(write_config(tmp_path, tls_server_config=write_identity(tmp_path, CA) | change))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"basic_auth_users:\n  prom: hunter2", "'prom' is not a bcrypt hash"),
        (b"basic_auth_users:\n  prom:", "'prom' is not a bcrypt hash"),
        (b"basic_auth_users:\n  prom: 'hunter2", "line 2: not valid YAML"),
        (b"basic_auth_users: {a: b}\nbasic_auth_users:", "line 2: .* given twice"),
        (b"basic_auth_users: [hunter2]", "must hold `key: value`"),
        (b"tls_server_config:\n  cert_file: !!null x", "cannot read"),
        (b"basic_auth_users: !!null {prom: hunter2}", "'prom' is not a bcrypt hash"),
        (b"tls_server_config:\n  certfile: x", "line 2: unknown key 'certfile'"),
        (b"http_server_config: {headers: {Server: x}}", "unknown key 'Server'"),
        (b"http_server_config: {headers: {X-Frame-Options: x}}", "deny or sameorigin"),
        (b'http_server_config: {headers: {X-XSS-Protection: "a\\nb"}}', "one line"),
        (b"http_server_config: {http2: maybe}", "true or false"),
        (b"rate_limit: {interval: 5, burst: 1}", "a duration"),
        (b"rate_limit: {interval: 1s, burst: -1}", "a whole number"),
        (b"rate_limit: {interval: 1s}", "needs both"),
        (b"rate_limit: {burst: 1}", "needs both"),
        (b"{}\n---\nbasic_auth_users: {}", "not valid YAML"),
        (b"\xff\x00", "not valid YAML"),
        (rb'a: "\UFFFFFFFF"', "not valid YAML"),
    ],
)
def test_unusable_files(tmp_path, text, cause):
    (path := tmp_path / "web.yaml").write_bytes(text)
    with pytest.raises(ConfigError, match=cause) as caught:
        WebConfig(path)
    assert "hunter2" not in str(caught.value)


def test_the_rate_limit_refills_up_to_its_burst():
    limit = RateLimit(interval=2, burst=2)
    times = {10: True, 10.5: True, 11: False, 12: True, 13: False, 99: True, 99.5: True, 100: False}
    assert {now: limit.allow(now) for now in times} == times


def test_hashing_is_the_same_for_every_name_cached_and_shared_fairly(monkeypatch):
    work, checkpw = [], bcrypt.checkpw

    def watched(password, hashed):
        assert threading.current_thread() is not threading.main_thread()
        work.append((password.decode(), int(hashed.split(b"$")[2])))
        return checkpw(password, hashed)

    monkeypatch.setattr(bcrypt, "checkpw", watched)
    users = Users({"cheap": hashed("a", 4), "dear": hashed("b", 5)})

    def admit(user, password, peer="guesser"):
        return users.admit(basic(user, password)["Authorization"], peer)

    async def scenario():
        for user in ("cheap", "dear", "nobody") * 2:
            assert not await admit(user, "x")
        assert work == [("x", 4), ("x", 5)] * 3
        work.clear()
        guesses = [admit("dear", f"guess {number}") for number in range(5)]
        answers = await asyncio.gather(*guesses, *(admit("dear", "b", "prom") for _ in range(2)))
        assert answers == [False] * 5 + [True] * 2
        assert [password for password, _ in work[::2]][:3] == ["guess 0", "b", "guess 1"]
        assert len(work) == 2 * 6

    asyncio.run(scenario())
