"""For the commands that need a database and no team."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

import click

from headwaiter.cli.screen import line
from headwaiter.errors import BadInput
from headwaiter.runtime.blocking import run_to_end
from headwaiter.runtime.records import Records
from headwaiter.storage.connect import locate

T = TypeVar("T")


def note_on_new(db: str | None) -> str | None:
    """What to say once it has been opened, or else a mistyped path would look like an empty database."""
    place = locate(db)
    is_new = "://" not in place and not Path(place).expanduser().exists()
    return f"There was no database at {line(place)}, so this one is new." if is_new else None


def with_records(db: str | None, work: Callable[[Records], Awaitable[T]]) -> T:
    note = note_on_new(db)

    async def opened() -> T:
        async with Records(db) as records:
            if note:
                click.echo(note, err=True)
            return await work(records)

    try:
        return run_to_end(opened())
    except UnicodeEncodeError:
        raise BadInput("An argument is not valid Unicode. Give it as UTF-8.") from None
