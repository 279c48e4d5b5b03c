"""Printing. Whatever a user, a tool or a model wrote stays text: never markup, never a terminal escape."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import TextIO

import click
import orjson
from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

# Control characters but for tab and newline, the marks that reorder text, and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_set_aside: list[TextIO] = []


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


def put(*parts: RenderableType, stderr: bool = False) -> None:
    """Lines of text are wrapped for a terminal only."""
    screen = console(stderr=stderr)
    for part in parts:
        screen.print(part, crop=False, soft_wrap=isinstance(part, Text | str) and not screen.is_terminal)


def print_json(value: object) -> None:
    click.echo(orjson.dumps(value, option=orjson.OPT_INDENT_2), _set_aside[0] if _set_aside else None)


@contextmanager
def aside(as_json: bool) -> Iterator[None]:
    """Keep standard output for `print_json`. What a team's own code prints goes to standard error."""
    _set_aside.append(sys.stdout)
    try:
        with redirect_stdout(sys.stderr if as_json else sys.stdout):
            yield
    finally:
        _set_aside.pop()


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """Only the last column wraps, so that ids can be copied. A cell that is no `Text` is made safe."""
    columns = [Column(name, no_wrap=True) for name in header[:-1]]
    made = Table(*columns, Column(header[-1], overflow="fold"), box=None, pad_edge=False, header_style="dim")
    for row in rows:
        made.add_row(*(cell if isinstance(cell, Text) else Text(line(cell)) for cell in row))
    return made
