"""The `entities` of a version 2 file, as the text of -d, -s and -p, and back."""

from functools import partial
from itertools import chain, islice
from typing import Any

from exporter.config.yaml_keys import Kind
from exporter.fields.devices import ALL, NOTHING, DeviceSelection
from exporter.util import strict_yaml
from exporter.util.strict_yaml import Section, YamlError, one_of

_MOST_INDICES = 1024
_FLEX = "f"


def _all_or_none(text: str) -> str:
    if text not in ("all", "none"):
        raise ValueError("must be all, none or a list of numbers such as [0, 1]")
    return text


def _index(text: str) -> int:
    if (index := strict_yaml.count(text)) >= 10**9:
        raise ValueError("must have at most 9 digits")
    return index


_LIST = (_all_or_none, [_index])


def _selection(section: Section, keys: tuple[str, str], left_out: str) -> str:
    selectors = []
    for letter, key in zip("gi", keys, strict=True):
        chosen = section.get(key, left_out)
        if not 0 < len(chosen) <= _MOST_INDICES:
            raise YamlError(section.line, f"{key} must list 1 to {_MOST_INDICES:,} numbers")
        if chosen == "all":
            selectors.append(letter)
        elif chosen != "none":
            selectors.append(f"{letter}:{','.join(map(str, dict.fromkeys(chosen)))}")
    if not selectors:
        raise YamlError(section.line, f"nothing is selected; set {' or '.join(keys)}")
    return "+".join(selectors)


def _lists(text: str, keys: tuple[str, str]) -> dict[str, Any]:
    def listed(spans: tuple[range, ...]) -> str | list[int]:
        return "all" if spans == ALL else list(islice(chain(*spans), _MOST_INDICES + 1)) or "none"

    chosen = DeviceSelection.parse_parts(text, "-d")
    if chosen == DeviceSelection():
        return dict.fromkeys(keys, "all")
    return dict(zip(keys, (listed(chosen.gpus), listed(chosen.instances)), strict=True))


def _gpus_to_flag(section: Section) -> str:
    if section.get("policy") == "explicit":
        return _selection(section, ("gpus", "instances"), left_out="none")
    if section.keys() - {"policy"}:
        raise YamlError(section.line, "gpus and instances need 'policy: explicit'")
    return _FLEX


def _gpus_to_yaml(text: str) -> dict[str, Any]:
    if text.strip() == _FLEX:
        return {"policy": "flex"}
    return {"policy": "explicit", **_lists(text, ("gpus", "instances"))}


def _with_parts(parts: str) -> Kind:
    keys = ("indices", parts)

    def to_flag(section: Section) -> str:
        if section.get("indices") == NOTHING and section.get(parts, NOTHING) == NOTHING:
            return NOTHING
        selection = _selection(section, keys, left_out="all")
        return _FLEX if selection == "g+i" else selection

    return Kind(dict.fromkeys(keys, _LIST), to_flag, partial(_lists, keys=keys))


GPUS = Kind(
    {"policy": one_of("flex", "explicit"), "gpus": _LIST, "instances": _LIST},
    _gpus_to_flag,
    _gpus_to_yaml,
)
SWITCHES = _with_parts("links")
CPUS = _with_parts("cores")
