"""A command line as Go's flag package reads it, rewritten so that click reads the same.

Any name takes one dash or two, a value follows `=` or a space, and a switch takes a value only
after `=`. Nothing is bundled, glued or abbreviated.
"""

import difflib
from collections import deque
from collections.abc import Iterable, Sequence

import click

from exporter.cli.types import Boolean

_Known = dict[str, tuple[str, click.Option]]


def respell(args: Sequence[str], params: Iterable[click.Parameter]) -> tuple[list[str], list[str]]:
    """The leading flags in click's spelling, and the words from the first that is not a flag."""
    words = deque(args)
    return _take_flags(words, _by_bare_name(params)), list(words)


def respell_mixed(args: Sequence[str], params: Iterable[click.Parameter]) -> list[str]:
    """For a subcommand, whose flags may also follow its arguments."""
    words, known = deque(args), _by_bare_name(params)
    spelt = _take_flags(words, known)
    while words and words[0] != "--":
        spelt += [words.popleft(), *_take_flags(words, known)]
    return [*spelt, *words]


def _by_bare_name(params: Iterable[click.Parameter]) -> _Known:
    return {
        name.lstrip("-"): (name, param)
        for param in params
        if isinstance(param, click.Option)
        for name in (*param.opts, *param.secondary_opts)
    }


def _take_flags(words: deque[str], known: _Known) -> list[str]:
    flags: list[str] = []
    while words and _is_flag(words[0]):
        typed, equals, value = words.popleft().partition("=")
        bare = typed.removeprefix("-").removeprefix("-")
        if bare not in known:
            similar = [known[name][0] for name in difflib.get_close_matches(bare, known, n=1)]
            raise click.NoSuchOption(typed, possibilities=similar)
        name, option = known[bare]
        if option.is_flag and equals:
            raise click.BadOptionUsage(typed, f"Option {typed!r} does not take a value.")
        # Where the value is optional, click would take this one for a flag.
        if isinstance(option.flag_value, str) and value.startswith("-") and value != "-":
            raise click.BadOptionUsage(typed, f"Write ./{value} as the value of {typed!r}.")
        flags += [name, value] if equals else [name, *_take_value(typed, option, words)]
    return flags


def _is_flag(word: str) -> bool:
    return word.startswith("-") and word not in ("-", "--")


def _take_value(typed: str, option: click.Option, words: deque[str]) -> list[str]:
    if option.is_flag or option.count:
        return []
    if isinstance(option.type, Boolean):
        return ["true"]
    if isinstance(option.flag_value, str) and (not words or words[0].startswith("-")):
        return [option.flag_value]
    if not words:
        raise click.BadOptionUsage(typed, f"Option {typed!r} requires an argument.")
    return [words.popleft()]
