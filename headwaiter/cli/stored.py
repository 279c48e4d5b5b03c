"""For the commands that need a database and no team, and `copy`, which needs two."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

import click

from headwaiter.cli.interrupts import run_command
from headwaiter.cli.options import json_option
from headwaiter.cli.screen import line, result
from headwaiter.errors import BadInput
from headwaiter.runtime.records import Records
from headwaiter.storage.connect import locate

T = TypeVar("T")


def note_on_new(db: str | None) -> list[str]:
    """What to say once it has been opened, or else a mistyped path would look like an empty database."""
    place = locate(db)
    is_new = "://" not in place and not Path(place).expanduser().exists()
    return [f"There was no database at {line(place)}, so this one is new."] if is_new else []


def with_records(db: str | None, work: Callable[[Records], Awaitable[T]]) -> T:
    notes = note_on_new(db)

    async def opened() -> T:
        async with Records(db) as records:
            for note in notes:
                click.echo(note, err=True)
            return await work(records)

    try:
        return run_command(opened())
    except UnicodeEncodeError:
        raise BadInput("An argument is not valid Unicode. Give it as UTF-8.") from None


@click.command("copy")
@click.argument("source", metavar="FILE")
@click.argument("target", metavar="URL")
@json_option
def copy_database(source: str, target: str, as_json: bool) -> None:
    """Copy the SQLite database FILE into the empty PostgreSQL database at URL.

    Everything goes along: runs that wait or were under way, the inbox, threads, jobs and keys. Stop the
    server first. If the copy fails, the target stays empty.

    \b
    Example:
      headwaiter copy .headwaiter/headwaiter.db postgresql://localhost/headwaiter
    """
    from headwaiter.storage.copy import copy

    rows = run_command(copy(source, target))
    done = f"Copied {sum(rows.values()):,} rows. Runs: {rows['runs']:,}. Events: {rows['events']:,}."
    then = "Now set HEADWAITER_DB to the URL. The file is kept, but will no longer open."
    result(as_json, rows, [done, then])
