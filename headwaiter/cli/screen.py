"""Printing. Whatever a user, a tool or a model wrote stays text: never markup, never a terminal escape."""

import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from datetime import datetime
from typing import TextIO

import click
import orjson
from rich.console import Console, Group, RenderableType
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


def clipped(words: Text) -> Text:
    """Cut at the edge of the screen, and not wrapped."""
    words.no_wrap, words.overflow = True, "ellipsis"
    return words


def console(*, stderr: bool = False) -> Console:
    """It reads no markup. Pass other people's words through `text`, `line` or `plain` all the same."""
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal:
        made.width = 200  # Whatever reads a pipe wants whole lines.
    return made


def put(*parts: RenderableType, stderr: bool = False) -> None:
    """Text is wrapped for a terminal only, and then only if it does not say otherwise."""
    screen = console(stderr=stderr)
    for part in parts:
        if isinstance(part, Text) and part.no_wrap:
            part = Group(part)  # Printed by itself, it would lose that setting.
        screen.print(part, crop=False, soft_wrap=isinstance(part, Text | str) and not screen.is_terminal)


def result(as_json: bool, value: object, parts: Iterable[RenderableType]) -> None:
    """What a command found: `value` for a program, or `parts` for a person."""
    if as_json:
        print_json(value)
    else:
        put(*parts)


def print_json(value: object, *, one_line: bool = False) -> None:
    click.echo(orjson.dumps(value, option=None if one_line else orjson.OPT_INDENT_2), _set_aside[-1])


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


def hint(command: str, comment: str = "") -> Text:
    """A command to go on with, on the same database unless that would print a password."""
    db = click.get_current_context().params.get("db")
    same = f" --db {'URL' if '://' in db else shlex.quote(db)}" if db else ""
    whole_line = plain(f"headwaiter {command}{same}{f'  # {comment}' if comment else ''}")
    return Text(whole_line, "dim", no_wrap=True, overflow="ignore")


def count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def dollars(cost: float | None) -> str:
    return "price unknown" if cost is None else f"${cost:,.4f}"


def when(moment: datetime) -> str:
    return f"{moment.astimezone():%b %d %H:%M}"
