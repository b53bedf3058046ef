"""Nomad: the allocations on this node, and the task of a process.

An allocation holds its devices while it runs and has not been told to stop. The list is fetched
twice in each interval and at least every 15 s, and the agent passes each request on to the servers.
The token is never logged, and redirects are not followed.
"""

import re
import ssl
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import quote

import aiohttp

from exporter.model.workloads import Allocation, Job, Workload
from exporter.workloads import containers
from exporter.workloads.http_api import Assignments, get, text
from exporter.workloads.poller import SourceError
from exporter.workloads.process_info import NOMAD_CONTAINER, UUID, Named, ProcessInfo

_TASK_CGROUP = re.compile(rf"/(?P<allocation>{UUID})\.(?P<task>[^/]+?)(?:\.scope)?(?:/|$)")


@dataclass(frozen=True)
class NomadAgent:
    """Asks the local Nomad agent for its allocations."""

    address: str
    token: str = field(repr=False)
    tls: ssl.SSLContext | None = None
    server_name: str | None = None
    team_key: str | None = None  # in a job's meta block

    name = "nomad"
    advice = (
        "--nomad-address must be this node's client agent, and with ACLs NOMAD_TOKEN needs "
        "agent:read, node:read, and read-job in every namespace."
    )
    timeout = 5.0

    async def fetch(self, held: Assignments | None) -> Assignments:
        headers = {"X-Nomad-Token": self.token} if self.token else {}
        tls = {"ssl": self.tls, "server_hostname": self.server_name} if self.tls else {}
        async with aiohttp.ClientSession(self.address, headers=headers) as session:
            # Every time: an agent that lost its state comes back as another node.
            node = await get(session, "/v1/agent/self", _node_id, **tls)
            read = partial(_listing, self.team_key)
            return await get(session, f"/v1/node/{node}/allocations", read, **tls)


def _node_id(agent: Any) -> str:
    if "client" not in agent["stats"]:
        raise SourceError("that agent is a server only")
    return quote(text(agent["stats"]["client"]["node_id"]), safe="")


def _listing(team_key: str | None, allocations: Any) -> Assignments:
    held: set[Allocation] = set()
    workloads, jobs = {}, {}
    for allocation in allocations or ():
        job, namespace = text(allocation["JobID"]), text(allocation["Namespace"])
        workloads[allocation["ID"]] = owner = Workload("nomad", job, namespace)
        # Each dispatch or period has an id of its own, and runs apart from its parent's others.
        meta = (allocation.get("Job") or {}).get("Meta") or {}
        jobs[owner] = Job.of_its_own(owner, team=text(meta.get(team_key, "")))
        # One that was preempted is still "running" while it stops, but its GPUs are another's.
        evicted = allocation.get("DesiredStatus") in ("stop", "evict")
        if allocation["ClientStatus"] == "running" and not evicted:
            held.update(
                Allocation(owner._replace(task=task), gpu) for task, gpu in _gpus(allocation)
            )
    return Assignments(tuple(sorted(held)), workloads, jobs)


def _gpus(allocation: Any) -> Iterator[tuple[str, str]]:
    tasks = (allocation.get("AllocatedResources") or {}).get("Tasks") or {}
    for task, resources in tasks.items():
        for device in resources.get("Devices") or ():
            if device["Vendor"] == "nvidia":
                yield from ((text(task), text(gpu)) for gpu in device["DeviceIDs"] or ())


@dataclass(frozen=True)
class NomadTasks:
    """Recognises a process of a Nomad task."""

    allocation_named: Named
    container_named: Named

    def by_cgroup(self, process: ProcessInfo) -> Workload | None:
        if found := process.search(_TASK_CGROUP):
            return self._task(process, **found.groupdict())
        if not (container_id := containers.container_id(process)):
            return None
        # The docker driver leaves no mark on the cgroup.
        container = self.container_named(container_id)
        if container is None:
            return self.by_environment(process)
        if not (found := NOMAD_CONTAINER.fullmatch(container.workload)):
            return None  # not Nomad's, whatever its environment claims
        if self.allocation_named(found["allocation"]):
            return self._task(process, found["allocation"], found["task"])
        return self.by_environment(process)

    def by_environment(self, process: ProcessInfo) -> Workload | None:
        allocation = process.variables.get("NOMAD_ALLOC_ID", "")
        if not re.fullmatch(UUID, allocation):
            return None
        return self._task(process, allocation, process.variables.get("NOMAD_TASK_NAME", ""))

    def _task(self, process: ProcessInfo, allocation: str, task: str) -> Workload:
        job = self.allocation_named(allocation) or _claimed(process, allocation)
        return job._replace(task=task)


def _claimed(process: ProcessInfo, allocation: str) -> Workload:
    said = process.variables
    if said.get("NOMAD_ALLOC_ID") == allocation and said.get("NOMAD_JOB_ID"):
        return Workload("nomad", said["NOMAD_JOB_ID"], said.get("NOMAD_NAMESPACE", ""))
    return Workload("nomad", allocation)
