"""Which DRA claims only watch their devices, as the GPU Operator's do, and so hold none.

The kubelet lists a claim with `adminAccess` like any other. No selector picks one node's claims,
so a watch would send every claim of the cluster to every node. Each is read once instead.
"""

import contextlib
import logging
import time
from collections.abc import Collection, Mapping
from http import HTTPStatus
from typing import TypeAlias
from urllib.parse import quote

from exporter.kube.api import Api, ApiError, Json
from exporter.util.backoff import Backoff
from exporter.workloads.slices import DRIVER, VERSIONS

log = logging.getLogger(__name__)

REFUSAL_SECONDS = 600.0  # A namespace that refuses, or a claim that is not found, waits this long.

ClaimName: TypeAlias = tuple[str, str]  # its namespace and its name
Devices: TypeAlias = frozenset[tuple[str, str]]  # each by pool and name
AdminDevices: TypeAlias = Mapping[ClaimName, Devices]


class ClaimReader:
    """Owns what each claim in use was found to be, and when to ask again about the others."""

    def __init__(self) -> None:
        self._read: dict[ClaimName, Devices] = {}
        self._waiting: dict[ClaimName | str, float] = {}  # until when, by claim or by namespace
        self._backoff, self._paused_until = Backoff(), 0.0
        self._has_told_refusal = self._is_failing = False

    def admin_devices(self, in_use: Collection[ClaimName]) -> AdminDevices:
        """Return the devices that each claim only watches: none, if it cannot be read. Blocks."""
        now = time.monotonic()
        self._read = {name: found for name, found in self._read.items() if name in in_use}
        self._waiting = {key: until for key, until in self._waiting.items() if now < until}
        if now >= self._paused_until and any(map(self._is_due, in_use)):
            self._ask(in_use)
        return {name: self._read.get(name, frozenset()) for name in in_use}

    def _is_due(self, name: ClaimName) -> bool:
        return name not in self._read and self._waiting.keys().isdisjoint((name, name[0]))

    def _ask(self, names: Collection[ClaimName]) -> None:
        try:
            with contextlib.closing(Api()) as api:
                for name in filter(self._is_due, sorted(names)):
                    self._ask_about(api, name)
        except Exception as error:  # whatever the server sends, the claims still count as held
            self._paused_until = time.monotonic() + self._backoff.take()
            if not self._is_failing:
                log.warning("ResourceClaims cannot be read, so new ones count as held: %s", error)
            self._is_failing = True
        else:
            self._backoff.reset()
            self._is_failing = False

    def _ask_about(self, api: Api, name: ClaimName) -> None:
        try:
            claim = _get(api, name)
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            # This is no fault: the GPU Operator allows only its own namespace.
            self._waiting[name[0]] = time.monotonic() + REFUSAL_SECONDS
            if not self._has_told_refusal:
                log.info("Claims that may not be read count as held, admin claims too: %s", error)
            self._has_told_refusal = True
            return
        if claim is None:
            self._waiting[name] = time.monotonic() + REFUSAL_SECONDS
        else:
            self._read[name] = _admin_devices(claim)


def _get(api: Api, name: ClaimName) -> Json | None:
    path = "namespaces/{}/resourceclaims/{}".format(*(quote(part, safe="") for part in name))
    for version in VERSIONS:
        try:
            return api.get(f"/apis/resource.k8s.io/{version}/{path}")
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
    return None


def _admin_devices(claim: Json) -> Devices:
    """One claim can ask for some devices with admin access, and for others without."""
    allocation = (claim.get("status") or {}).get("allocation") or {}
    watched: set[tuple[str, str]] = set()
    held: set[tuple[str, str]] = set()
    for result in (allocation.get("devices") or {}).get("results") or ():
        if result["driver"] == DRIVER:
            (watched if result.get("adminAccess") else held).add((result["pool"], result["device"]))
    return frozenset(watched - held)
