"""A strict reader of YAML files, driven by a table of the keys that a file may have.

It walks YAML's nodes and not the loaded values, so that a repeated key is noticed, each error has
its line, and `no` or `007` stays text. No error of its own quotes a value, which may be a secret.

A shape is one of these:

    {"key": shape}    a mapping with some of these keys; a blank one is left out
    {ANY_KEY: shape}  a mapping with any keys, blank or not
    [shape]           a list; the items of `[]` are not read
    a function        a single value, converted from text; it raises ValueError with the problem
    (function, [shape])  either a single value or a list
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import yaml

from exporter.util.errors import ConfigError

T = TypeVar("T")

ANY_KEY = object()

MAX_FILE_BYTES = 1 << 20
MAX_DEPTH = 16
MAX_VALUES = 50_000  # Keys, lists and mappings count too.
MAX_CHARACTERS = 4 << 20

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class YamlError(ConfigError):
    """A mistake on one line of a file."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")


class NotYamlError(YamlError):
    """The text cannot be parsed at all."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(line, f"not valid YAML: {cause}")
        self.line, self.cause = line, cause


class Section(dict[str, Any]):
    """A mapping that knows the line where it starts."""

    line = 1


class _BoundedLoader(yaml.SafeLoader):
    """Owns the depth and the size of what has been read, and stops at the limit of each.

    An alias counts as all that it stands for, because `read` converts that again each time.
    """

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._depth = self._values = self._characters = 0
        self._sizes: dict[yaml.Node, tuple[int, int]] = {}  # Only anchored nodes are here.

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        line, values, characters = event.start_mark.line + 1, self._values, self._characters
        if self._depth > MAX_DEPTH:
            raise NotYamlError(line, f"it is nested more than {MAX_DEPTH} deep")
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(event, yaml.AliasEvent):
            self._add(line, *self._sizes.get(node, (1, 0)))
        else:
            self._add(line, 1, len(event.value) if isinstance(event, yaml.ScalarEvent) else 0)
            if event.anchor:
                self._sizes[node] = self._values - values, self._characters - characters
        return node

    def _add(self, line: int, values: int, characters: int) -> None:
        self._values += values
        self._characters += characters
        if self._values > MAX_VALUES:
            raise YamlError(line, f"it has more than {MAX_VALUES:,} keys and values")
        if self._characters > MAX_CHARACTERS:
            raise YamlError(line, f"its aliases make it larger than {MAX_CHARACTERS >> 20} MiB")


def load(path: Path, origin: str, convert: Callable[[bytes], T]) -> T:
    """Convert a file's content. Each error is one line, which calls the file `origin`."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {origin}: {error.strerror}") from error
    if len(data) > MAX_FILE_BYTES:
        raise ConfigError(f"{origin} is larger than {MAX_FILE_BYTES >> 20} MiB")
    try:
        return convert(data)
    except NotYamlError as error:
        raise ConfigError(f"{origin} is not YAML, at line {error.line}: {error.cause}") from error
    except YamlError as error:
        raise ConfigError(f"{origin}, {error}") from error


def read_versioned(content: bytes, shape: dict[str, Any]) -> Any:
    return read(parse_versioned(content, shape["version"])[0], shape)


def parse_versioned(content: bytes, convert: Callable[[str], T]) -> tuple[yaml.Node, T]:
    """Return the root and the version, which is read first since it decides the other keys."""
    if (root := parse(content)) is None:
        raise YamlError(1, "the file is empty; it needs at least 'version: 1'")
    if (version := member(root, "version")) is None:
        raise YamlError(1, "'version: 1' is missing")
    return root, read(version, convert, "version")


def parse(content: bytes) -> yaml.Node | None:
    """Return the file's root, or None if the file is blank."""
    try:
        root: yaml.Node | None = yaml.compose(content, _BoundedLoader)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error) from error
    except yaml.reader.ReaderError as error:
        line = content[: error.position].count(b"\n") + 1
        raise NotYamlError(line, f"a character cannot be read: {error.reason}") from error
    # PyYAML lets these out, for an escape that is no character and for a huge number.
    except (ValueError, OverflowError) as error:
        raise NotYamlError(1, "an escape or a number is out of range, here or later") from error
    return None if root is None or _is_blank(root, empty_too=True) else root


def _syntax_error(error: yaml.MarkedYAMLError) -> NotYamlError:
    """An unclosed quote is noticed at the end of the file, so say where it began as well."""
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    if error.context and error.context_mark:
        began = error.context_mark.line + 1
        return NotYamlError(line, f"{error.context} from line {began}, {error.problem}")
    return NotYamlError(line, str(error.problem))


def member(node: yaml.Node, key: str) -> yaml.Node | None:
    """Return one value of a mapping, without checking the rest of it."""
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return next((value for name, value in pairs if name.value == key), None)


def read(node: yaml.Node, shape: Any, name: str = "the file", *, empty_too: bool = False) -> Any:
    """Return the node as plain values, or raise YamlError where it departs from its shape.

    With `empty_too`, a key whose value is "" counts as blank.
    """
    if isinstance(shape, tuple):
        single, several = shape
        shape = several if isinstance(node, yaml.SequenceNode) else single
    if isinstance(shape, dict):
        return _read_mapping(node, shape, name, empty_too)
    if isinstance(shape, list):
        if not isinstance(node, yaml.SequenceNode):
            raise _error(node, f"expected a list; {name} must be a list even if it has one item")
        items = node.value if shape else []
        return [read(item, shape[0], f"each of {name}", empty_too=empty_too) for item in items]
    if not isinstance(node, yaml.ScalarNode):
        raise _error(node, f"{name} must be a single value")
    try:
        return shape(node.value)
    except ValueError as problem:
        raise _error(node, f"{name} {problem}") from problem


def boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError("must be true or false")
    return _BOOLEANS[text.lower()]


def one_of(*words: str) -> Callable[[str], str]:
    def convert(text: str) -> str:
        if text.lower() not in words:
            raise ValueError(f"must be {' or '.join(words)}")
        return text.lower()

    return convert


def count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,15}", text):
        raise ValueError("must be a whole number")
    return int(text)


def _read_mapping(node: yaml.Node, shapes: dict[Any, Any], name: str, empty_too: bool) -> Section:
    expected = "" if ANY_KEY in shapes else f"; expected the keys {', '.join(shapes)}"
    if not isinstance(node, yaml.MappingNode):
        raise _error(node, f"{name} must hold `key: value` lines{expected}")
    section, seen = Section(), set()
    section.line = node.start_mark.line + 1
    for key_node, value in node.value:
        key = read(key_node, str, f"a key of {name}")
        if key in seen:
            raise _error(key_node, f"the key {key[:40]!r} is repeated; none may be given twice")
        seen.add(key)
        if ANY_KEY in shapes:
            section[key] = read(value, shapes[ANY_KEY], key[:40], empty_too=empty_too)
        elif key not in shapes:
            raise _error(key_node, f"unknown key {key[:40]!r} in {name}{expected}")
        elif not _is_blank(value, empty_too=empty_too):
            section[key] = read(value, shapes[key], key, empty_too=empty_too)
    return section


_NULLS = ("", "~", "null", "Null", "NULL")


def _is_blank(node: yaml.Node, *, empty_too: bool) -> bool:
    """A `!!null` before a value must not make it vanish, as it may be what turns TLS on."""
    is_null = node.tag == "tag:yaml.org,2002:null" and node.value in _NULLS
    return is_null or (empty_too and node.value == "")


def _error(node: yaml.Node, problem: str) -> YamlError:
    return YamlError(node.start_mark.line + 1, problem)
