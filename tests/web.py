"""Clients of the exporter's web server, and the files that configure it."""

import base64
import http.client
import socket
import ssl
from urllib.parse import urlsplit

import bcrypt
import yaml

from tests.harness import PATIENCE, replace_file


def hashed(password, cost=4):
    return bcrypt.hashpw(password.encode(), bcrypt.gensalt(cost)).decode()


def basic(user, password):
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


def write_config(directory, **settings):
    replace_file(path := directory / "web.yaml", yaml.safe_dump(settings))
    return path


def write_identity(directory, authority):
    """A certificate for the loopback address; returns the settings that name it."""
    issued = authority.issue_cert("127.0.0.1")
    replace_file(directory / "tls.crt", issued.cert_chain_pems[0].bytes().decode())
    replace_file(directory / "tls.key", issued.private_key_pem.bytes().decode())
    return {"cert_file": "tls.crt", "key_file": "tls.key"}


def trusting(authority, identity=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.configure_trust(context)
    if identity:
        identity.configure_cert(context)
    return context


def client(exporter, context=None, **options):
    address = urlsplit(exporter.url).netloc
    if context:
        return http.client.HTTPSConnection(address, timeout=PATIENCE, context=context, **options)
    return http.client.HTTPConnection(address, timeout=PATIENCE, **options)


def ask(connection, headers=None, path="/metrics"):
    """The response, or None if the connection was refused one."""
    try:
        connection.request("GET", path, headers=headers or {})
        response = connection.getresponse()
        response.body = response.read()
    except (ConnectionError, ssl.SSLError):
        return None
    return response


def connect(exporter, sending=b""):
    url = urlsplit(exporter.url)
    raw = socket.create_connection((url.hostname, url.port), timeout=PATIENCE)
    raw.sendall(sending)
    return raw


def until_closed(raw):
    """Everything that the server sends before it hangs up."""
    received = b""
    with raw:
        try:
            while chunk := raw.recv(1 << 16):
                received += chunk
        except ConnectionError:
            pass
    return received
