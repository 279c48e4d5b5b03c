"""Printing. Whatever a user, a tool or a model wrote stays text: never markup, never a terminal escape."""

import re
from collections.abc import Iterable, Sequence

import click
import orjson
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

# Control characters but for tab and newline, the marks that reorder text, and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(value: object) -> str:
    """What a terminal would obey is spelled out, so that a reviewer sees that it is there."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(value).replace("\r\n", "\n"))


def line(value: object) -> str:
    return " ".join(plain(value).split())


def text(value: object, style: str = "") -> Text:
    return Text(plain(value), style)


def console(*, stderr: bool = False) -> Console:
    """It reads no markup. Pass other people's words through `text`, `line` or `plain` all the same."""
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal:
        made.width = 200  # Whatever reads a pipe wants whole lines.
    return made


def print_json(value: object) -> None:
    click.echo(orjson.dumps(value, option=orjson.OPT_INDENT_2))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """Only the last column wraps, so that ids can be copied. A cell that is no `Text` is made safe."""
    columns = [Column(name, no_wrap=True) for name in header[:-1]]
    made = Table(*columns, Column(header[-1], overflow="fold"), box=None, pad_edge=False, header_style="dim")
    for row in rows:
        made.add_row(*(cell if isinstance(cell, Text) else Text(line(cell)) for cell in row))
    return made
