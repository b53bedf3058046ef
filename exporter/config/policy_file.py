"""The file of --policy-file: a site's own word on Xids, repeats and waits."""

import re
from pathlib import Path

from exporter.fields.xids import XidKind, describe
from exporter.health.policy import MOST_REPAIRS, Policy
from exporter.model.verdicts import Action
from exporter.util import durations, strict_yaml
from exporter.util.strict_yaml import ANY_KEY, Section, YamlError, one_of

_LAST_XID = 9999
_USUAL_ACTION = {"info": Action.NONE, "critical": Action.RESET_GPU}


def _repairs(text: str) -> int:
    if (repairs := strict_yaml.count(text)) > MOST_REPAIRS:
        raise ValueError(f"must be at most {MOST_REPAIRS}")
    return repairs


def _window(text: str) -> float:
    """A whole number of days is a duration too."""
    days = re.fullmatch(r"([0-9]{1,5})d", text)
    return 24 * durations.seconds(f"{days[1]}h") if days else durations.seconds(text)


_LIMIT = {"repairs": _repairs, "within": _window}
_XID = {"severity": one_of("info", "warning", "critical"), "action": one_of(*Action)}
_SHAPE = {
    "version": one_of("1"),
    "xids": {ANY_KEY: _XID},
    "repeats": {"same_fault": _LIMIT, "any_fault": _LIMIT},
    "waits": {"fabric": durations.seconds, "links": durations.seconds},
}


def load(path: Path) -> Policy:
    return strict_yaml.load(path, f"policy file {str(path)!r}", _parse)


def _parse(data: bytes) -> Policy:
    settings, usual = strict_yaml.read_versioned(data, _SHAPE), Policy()
    repeats, waits = settings.get("repeats", {}), settings.get("waits", {})
    return Policy(
        xids=dict(_xid(code, row) for code, row in settings.get("xids", {}).items()),
        same_fault=usual.same_fault._replace(**repeats.get("same_fault", {})),
        any_fault=usual.any_fault._replace(**repeats.get("any_fault", {})),
        fabric_wait=waits.get("fabric", usual.fabric_wait),
        link_wait=waits.get("links", usual.link_wait),
    )


def _xid(text: str, row: Section) -> tuple[int, XidKind]:
    """What the row leaves out is the table's, unless that would contradict the rest."""
    if (
        not (text.isascii() and text.isdigit() and len(text) <= len(str(_LAST_XID)))
        or text[0] == "0"
    ):
        raise YamlError(row.line, f"{text[:40]!r} is no Xid, which is from 1 to {_LAST_XID}")
    kind = describe(int(text))
    action = row.get("action", kind.action)
    is_mild = row.get("action") in (Action.NONE, Action.RESTART_APP)
    if is_mild and row.get("severity") == "critical":
        raise YamlError(row.line, f"Xid {text} needs a repair as its action if it is critical")
    if is_mild and kind.severity == "critical":
        kind = kind._replace(severity="warning")
    mild = "warning" if "action" in row and action != Action.NONE else kind.severity
    severity = row.get("severity", mild if kind.severity == "info" else kind.severity)
    if "action" not in row and (severity == "info" or action in (Action.NONE, Action.RESTART_APP)):
        action = _USUAL_ACTION.get(severity, action)
    if severity == "info" and action != Action.NONE:
        raise YamlError(row.line, f"Xid {text} cannot have an action if its severity is info")
    return int(text), kind._replace(cause="site", severity=severity, action=action)
