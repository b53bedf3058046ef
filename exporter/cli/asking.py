"""From flags to the running exporter, or the Prometheus, that a command asks."""

import contextlib
import os
import re
import ssl
import threading
import time
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click

from exporter.cli import logs
from exporter.cli.flags import JudgeFlags, RemoteFlags, options
from exporter.doctor.remote import Answered, NoAnswerError, Remote, ask
from exporter.job.access import PrometheusAccess
from exporter.model.gpus import Identity
from exporter.state.directory import DEFAULT, OFF, StateDirectory
from exporter.state.memory import NewerFormatError, NodeMemory
from exporter.util.errors import ConfigError

_ANSWER_SECONDS, _PAUSE_SECONDS = 5.0, 0.2

[STATE_DIR] = (option for option in options(JudgeFlags) if option.name == "state_dir")
FROM = click.Option(
    ["--from", "where"],
    envvar="NVML_EXPORTER_FROM",
    show_envvar=True,
    metavar="URL|DIR",
    help="Ask the exporter at this URL, or the one that uses this state directory.",
)
OPTIONS = [FROM, *options(RemoteFlags)]


@contextlib.contextmanager
def state_directory(given: Path | None, seconds: float = 0.0) -> Iterator[StateDirectory]:
    """Whatever goes wrong with the directory or its exporter during the block becomes one line.

    The block means to wait for `seconds`. If it lasts much longer, the mount is dead.
    """
    if given == OFF:
        raise ConfigError("this command works through the state directory, and --state-dir is off")
    directory = StateDirectory(given or DEFAULT)
    watchdog = threading.Timer(seconds + 2 * _ANSWER_SECONDS, _give_up, [directory.path])
    watchdog.start()
    try:
        yield directory
    except OSError as error:
        where = error.filename or directory.path
        raise ConfigError(f"cannot use the state directory: {where}: {error.strerror}") from error
    except (NewerFormatError, ValueError) as error:
        raise ConfigError(f"cannot use {directory.file}: {error}") from error
    except NoAnswerError as error:
        raise ConfigError(f"{error}. Without a state directory, see --release-file") from error
    finally:
        watchdog.cancel()


def _give_up(path: Path) -> None:
    """No signal interrupts a call on a dead mount, so no exception can end the command."""
    click.echo(
        logs.one_line(f"nvml-exporter: the state directory {path} does not answer"), err=True
    )
    os._exit(2)


def follow(directory: StateDirectory, seconds: float) -> Iterator[Answered]:
    """Yield the exporter's answers, for that long. It must be running at first, and may restart."""
    exporter, deadline = Remote(str(directory.path), _ANSWER_SECONDS), time.monotonic() + seconds
    yield ask(exporter)
    while time.monotonic() < deadline:
        time.sleep(_PAUSE_SECONDS)
        try:
            answered = ask(exporter)
        except NoAnswerError:
            if time.monotonic() >= deadline:
                raise
        else:
            yield answered


def find(memory: NodeMemory, name: str) -> Identity:
    if (found := memory.find(name.strip())) is None:
        known = "; ".join(map(str, memory.gpus)) or "none"
        raise ConfigError(f"{name!r} is no GPU that is remembered. These are: {known}")
    return found


def take_flags(values: dict[str, Any]) -> RemoteFlags:
    return RemoteFlags(**{row.name: values.pop(row.name) for row in fields(RemoteFlags)})


def remote(where: str, flags: RemoteFlags) -> Remote:
    if "://" not in where and (where.startswith(("/", ".")) or ":" not in where):
        return Remote(where, flags.timeout)
    return _server(where, flags, "--from", "http://HOST:PORT, https://HOST:PORT or a directory")


def prometheus_options() -> list[click.Parameter]:
    """Return RemoteFlags without their variables, which hold the credentials for an exporter."""
    made = options(RemoteFlags)
    for option in made:
        assert isinstance(option, click.Option)
        option.envvar, option.show_envvar = None, False
        if option.name == "timeout":
            option.default = "30s"
    return made


def prometheus(where: str, flags: RemoteFlags, token_file: Path | None) -> PrometheusAccess:
    server = _server(where, flags, "--prometheus", "http://HOST:PORT or https://HOST:PORT")
    parts, authorization = urlsplit(server.where), server.authorization
    if parts.query or parts.fragment or "@" in parts.path:
        raise ConfigError("--prometheus takes no ? or #, and a password must be percent-encoded")
    if parts.username and token_file:
        raise ConfigError("give either --token-file or a user in --prometheus")
    if token_file:
        token = (_secret(token_file, "--token-file") or "").strip()
        if not re.fullmatch(r"[!-~]+", token):
            raise ConfigError("--token-file must hold one token, and nothing else")
        authorization = f"Bearer {token}"
    url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
    return PrometheusAccess(url, server.seconds, server.tls, server.server_name, authorization)


def _server(where: str, flags: RemoteFlags, flag: str, forms: str) -> Remote:
    """`HOST:PORT` is short for `http://HOST:PORT`. No error quotes what may be secret."""
    url = where if "://" in where else f"http://{where}"
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise ConfigError(f"{flag} must be {forms}")
    if (flags.ca_file or flags.cert_file) and parts.scheme != "https":
        raise ConfigError(f"--ca-file and --cert-file need an https URL in {flag}")
    if flags.password_file and not parts.username:
        raise ConfigError(f"--password-file needs a user in {flag}, as in https://USER@HOST:PORT")
    tls = _tls(flags) if parts.scheme == "https" else None
    password = _secret(flags.password_file, "--password-file")
    return Remote(url, flags.timeout, tls, flags.tls_server_name, password)


def _tls(flags: RemoteFlags) -> ssl.SSLContext:
    culprit = "--ca-file"
    try:
        context = ssl.create_default_context(cafile=flags.ca_file)
        culprit = "--cert-file and --key-file"
        if flags.cert_file:
            context.load_cert_chain(flags.cert_file, flags.key_file, password="")
    except OSError as error:
        raise ConfigError(f"cannot use {culprit}: {error.strerror}") from error
    return context


def _secret(path: Path | None, flag: str) -> str | None:
    try:
        return path.read_text(encoding="utf-8-sig").strip("\r\n") if path else None
    except (OSError, UnicodeError) as error:
        why = getattr(error, "strerror", "it is not UTF-8")
        raise ConfigError(f"cannot read {flag}: {why}") from error
