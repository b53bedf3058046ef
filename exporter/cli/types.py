"""Kinds of flag value that click does not have."""

import re
from pathlib import Path
from typing import Any

import click

from exporter.util import durations

_TRUE = ("1", "t", "T", "true", "True", "TRUE")
_FALSE = ("0", "f", "F", "false", "False", "FALSE")
_CONFIGMAP = re.compile(r"([a-z0-9][a-z0-9-]*):([a-z0-9][a-z0-9.-]*)")


def remarks(ctx: click.Context) -> list[str]:
    """Warnings about the command line, kept until there is a log to write them to."""
    kept: list[str] = ctx.meta.setdefault(__name__, [])
    return kept


def ignored_config_files(ctx: click.Context) -> list[Path]:
    """The values of --config-file among the words that follow the end of the flags."""
    kept: list[Path] = ctx.meta.setdefault(f"{__name__}.ignored", [])
    return kept


class Boolean(click.ParamType[bool]):
    """As Go writes them."""

    name = "boolean"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> bool:
        if str(value) not in (*_TRUE, *_FALSE):
            self.fail(f"{value!r} is neither true nor false.", param, ctx)
        return str(value) in _TRUE


class Duration(click.ParamType[float]):
    """As Go writes them: `500ms`, `1m30s`. In seconds."""

    name = "duration"

    def __init__(self, *, lenient: bool = False) -> None:
        self._lenient = lenient  # dcgm-exporter starts in spite of a bad one, so we must too

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        try:
            return value if isinstance(value, float) else durations.seconds(value)
        except ValueError as error:
            if not (self._lenient and param and ctx):
                self.fail(f"{error}.", param, ctx)
            remarks(ctx).append(f"{param.opts[-1]}: {error}; using {param.default}")
            return durations.seconds(str(param.default))


class Milliseconds(click.ParamType[float]):
    """A whole number of them. In seconds."""

    name = "ms"

    def __init__(self, least: int = 1) -> None:
        self._least = least

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        if isinstance(value, float):
            return value
        text = str(value).strip()
        if not re.fullmatch(r"[0-9]{1,12}", text) or int(text) < self._least:
            self.fail(
                f"{value!r} is not a number of milliseconds from {self._least} up.", param, ctx
            )
        return int(text) / 1000


class File(click.ParamType[Path | None]):
    """Templates write an empty value for no file."""

    name = "file"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> Path | None:
        return Path(value) if value else None


class ConfigMapName(click.ParamType[tuple[str, str] | None]):
    """`NAMESPACE:NAME`, or `none`."""

    name = "namespace:name"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[str, str] | None:
        if value in ("", "none"):
            return None
        if not (parts := _CONFIGMAP.fullmatch(value)):
            self.fail(f"{value!r} is not the NAMESPACE:NAME of a ConfigMap.", param, ctx)
        return parts[1], parts[2]


class _Items(click.ParamType[str]):
    """Text whose variable holds a list, separated by commas."""

    name = "text"
    envvar_list_splitter = ","

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return str(value)


def _split(_ctx: click.Context, _param: click.Parameter, lists: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(item for text in lists for item in map(str.strip, text.split(",")) if item)


# To click a switch takes a value, since it has no `--flag=false`. `spelling` supplies the value.
SWITCH: dict[str, Any] = {"type": Boolean(), "default": False, "metavar": "", "show_default": False}
LIST: dict[str, Any] = {"type": _Items(), "multiple": True, "callback": _split, "metavar": "A,B"}


class CountOrAll(click.ParamType[int | str]):
    """A number of GPUs, or `all`."""

    name = "N|all"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> int | str:
        text = str(value).strip().lower()
        if not re.fullmatch(r"all|[0-9]{1,4}", text):
            self.fail(f"{value!r} is neither a number of GPUs nor 'all'.", param, ctx)
        return text if text == "all" else int(text)
