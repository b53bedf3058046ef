"""The outermost job of a pod, from the marks that controllers leave on the pod itself. Pure."""

import contextlib
from collections.abc import Mapping
from typing import NamedTuple

from exporter.kube.api import Json
from exporter.model.workloads import Job

_GROUP_ANNOTATION = "scheduling.k8s.io/group-name"
_MADE_UP_GROUP = "podgroup-"  # Volcano gives every other pod such a group, named after a UID.


class _JobRule(NamedTuple):
    """Format strings over `_marks`. It applies to a pod that has every mark that they name."""

    kind: str
    name: str
    only_with: str = ""


# The first that applies wins, so a controller comes before those that it makes use of.
_RULES = (
    _JobRule("JobSet", "{label[jobset.sigs.k8s.io/jobset-name]}"),
    # The groups of one set work apart. This is also the name of the group's leader.
    _JobRule(
        "LeaderWorkerSet",
        "{label[leaderworkerset.sigs.k8s.io/name]}-{label[leaderworkerset.sigs.k8s.io/group-index]}",
    ),
    # Kubeflow's jobs own their pods directly, except for the launcher of an MPIJob.
    _JobRule("MPIJob", "{label[training.kubeflow.org/job-name]}", only_with="{owned_by[Job]}"),
    _JobRule("{owner[kind]}", "{label[training.kubeflow.org/job-name]}"),
    _JobRule("{label[ray.io/originated-from-crd]}", "{label[ray.io/originated-from-cr-name]}"),
    _JobRule("RayCluster", "{label[ray.io/cluster]}"),
    _JobRule("Job", "{label[volcano.sh/job-name]}"),
    _JobRule("PodGroup", "{annotation[scheduling.k8s.io/group-name]}"),
    _JobRule("PodGroup", "{label[kueue.x-k8s.io/pod-group-name]}"),
    _JobRule("PodGroup", "{annotation[kueue.x-k8s.io/pod-group-name]}"),
    _JobRule("PodGroup", "{schedulingGroup[podGroupName]}"),
    _JobRule("Workload", "{workloadRef[name]}"),
    _JobRule("Deployment", "{owned_by[Deployment]}"),
    _JobRule("{owner[kind]}", "{owner[name]}"),  # a Job, a StatefulSet or any other controller
)


def job_of(pod: Json, team_label: str | None) -> Job:
    marks = _marks(pod)
    team = marks["label"].get(team_label or "", "")
    for rule in _RULES:
        with contextlib.suppress(KeyError):
            kind, name, _ = (template.format_map(marks) for template in rule)
            return Job.from_text(name, kind, team)
    return Job.from_text(pod["metadata"]["name"], "Pod", team)


def _marks(pod: Json) -> dict[str, dict[str, str]]:
    metadata, spec = pod["metadata"], pod.get("spec") or {}
    labels, annotations = _texts(metadata.get("labels")), _texts(metadata.get("annotations"))
    if annotations.get(_GROUP_ANNOTATION, "").startswith(_MADE_UP_GROUP):
        del annotations[_GROUP_ANNOTATION]

    controllers = (each for each in metadata.get("ownerReferences") or () if each.get("controller"))
    # The node is the controller of its static pods, which are not one job.
    owner = _texts(next((each for each in controllers if each["kind"] != "Node"), None))
    owned_by = {owner["kind"]: owner["name"]} if owner else {}
    deployment, _, suffix = owned_by.get("ReplicaSet", "").rpartition("-")
    if suffix == labels.get("pod-template-hash"):
        owned_by["Deployment"] = deployment

    return {
        "label": labels,
        "annotation": annotations,
        "owner": owner,
        "owned_by": owned_by,
        "schedulingGroup": _texts(spec.get("schedulingGroup")),
        "workloadRef": _texts(spec.get("workloadRef")),
    }


def _texts(found: Mapping[str, object] | None) -> dict[str, str]:
    """An empty value names nothing, so it is left out."""
    return {key: str(value) for key, value in (found or {}).items() if value}
