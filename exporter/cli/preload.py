"""Imports that are cheaper done with care."""

import importlib
import os

_CA_FILE = "SSL_CERT_FILE"


def aiohttp() -> None:
    """It would load the system's certificates twice over, for contexts that we never use.

    Each of our TLS clients brings its own. One that did not would trust too few, never too many.
    """
    chosen, os.environ[_CA_FILE] = os.environ.get(_CA_FILE), os.devnull
    try:
        importlib.import_module("aiohttp")
    finally:
        del os.environ[_CA_FILE]
        if chosen is not None:
            os.environ[_CA_FILE] = chosen
