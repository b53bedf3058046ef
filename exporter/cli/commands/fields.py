"""`fields`: list the catalog, as a counters file or as the reference page."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import click

from exporter.fields import names
from exporter.fields.catalog import TOPICS
from exporter.fields.field import Field
from exporter.util.errors import ConfigError

_Topics: TypeAlias = Mapping[str, Sequence[Field]]

_PREFACE = """\
# Fields

Every field that a [counters file](configuration.md#counters-files) can name. `make fields`
generates this page from the catalog in `exporter/fields/catalog/`, and `nvml-exporter fields WORD`
searches the same list.

All the names in a row give the same value. *Type* is the one that fits; a counters file may
declare another. *GPUs* is a guide: at run time each GPU is asked, and one that cannot answer has
a `nvml_gpu_field_unavailable` series in place of the value. So has one whose value is outside
*Bounds*, with the reason [`implausible`](metrics.md#values-that-cannot-be-true)."""


@click.command("fields")
@click.argument("word", default="")
@click.option("--markdown", is_flag=True, help="Write the reference page instead.")
def command(word: str, markdown: bool) -> None:
    """List the fields, or those with WORD in a name or in the help.

    The list is itself a counters file.
    """
    topics = {
        topic: found
        for topic, fields in TOPICS.items()
        if (found := [field for field in fields if _matches(field, word)])
    }
    if not topics:
        if cause := names.why_unserved(word):
            raise ConfigError(f"{word!r} {cause}")
        raise ConfigError(f"no field has {word!r}; the nearest name is {names.nearest(word)}")
    click.echo("\n".join(_page(topics) if markdown else _rows(topics)).strip())


def _matches(field: Field, word: str) -> bool:
    return any(word.casefold() in text.casefold() for text in (*field.names, field.help))


def _rows(topics: _Topics) -> Iterator[str]:
    for topic, fields in topics.items():
        yield f"\n# {topic}"
        for field in fields:
            name, *aliases = field.names
            yield f"{name}, {field.kind}, {field.help}"
            also = f" Also named {', '.join(aliases)}." if aliases else ""
            yield f"    # On {field.coverage}.{also}"


def _page(topics: _Topics) -> Iterator[str]:
    yield _PREFACE
    for topic, fields in topics.items():
        yield f"\n## {topic}\n\n| Names | Type | Meaning | GPUs | Bounds |\n|---|---|---|---|---|"
        for field in fields:
            spellings = "<br>".join(f"`{name}`" for name in field.names)
            cells = (spellings, field.kind, field.help, field.coverage, field.bounds or "")
            yield f"| {' | '.join(map(str, cells))} |"
