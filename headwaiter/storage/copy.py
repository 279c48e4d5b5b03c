"""Moving up: copies a SQLite database into an empty PostgreSQL one, whole or not at all."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from pathlib import Path

from headwaiter.errors import BadInput, Conflict
from headwaiter.storage.connect import connect, is_postgres
from headwaiter.storage.database import Database, Row
from headwaiter.storage.sqlite import moved_note

_OWN = ("migrations", "holders")
"""Each database keeps its own. With no holders, runs that were under way are taken up at once."""
_PAGE = 200


async def copy(source: str, target: str) -> dict[str, int]:
    """How many rows of each table were copied. Afterwards the file refuses to open."""
    if "://" in source or not is_postgres(target):
        raise BadInput("Name a SQLite file to copy from, then a postgresql:// URL to copy to.")
    path = await asyncio.to_thread(lambda: Path(source).expanduser().resolve())
    if not await asyncio.to_thread(path.is_file):
        raise BadInput(f"There is no database at {source}. The usual place is .headwaiter/headwaiter.db.")
    # Opening them brings both up to the same migration.
    async with connect(source) as old, connect(target), AsyncExitStack() as stack, AsyncExitStack() as undo:
        # First, so that no server starts on the file during the copy.
        await asyncio.to_thread(moved_note(path).touch)
        undo.push_async_callback(asyncio.to_thread, moved_note(path).unlink)
        await _check_unused(old, source)
        reader = await asyncio.to_thread(sqlite3.connect, path, 60, check_same_thread=False)
        stack.push_async_callback(asyncio.to_thread, reader.close)
        await asyncio.to_thread(reader.execute, "BEGIN")
        copied = await _fill(target, reader)
        undo.pop_all()
    return copied


async def _check_unused(database: Database, source: str) -> None:
    holders = [row["id"] for row in await database.read(lambda sql: sql("other_holders", holder=""))]
    if set(holders) - set(await database.known_dead(holders)):
        raise Conflict(f"A process is working on {source}. Stop it first, or its runs would go on twice.")


async def _fill(url: str, reader: sqlite3.Connection) -> dict[str, int]:
    from headwaiter.storage.postgres.setup import setting_up

    # In the order in which they were made, so that a row comes after those that it refers to.
    listed = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY rowid"
    tables = [name async for (name,) in _rows(reader, listed) if name not in _OWN]
    copied = {}
    async with setting_up(url) as link, (raw := link.raw).transaction():
        for table in tables:
            await raw.execute(f'LOCK TABLE "{table}"')
            if await raw.fetchval(f'SELECT EXISTS (SELECT FROM "{table}")'):
                raise Conflict(f"The target already holds {table}. Copy into an empty database.")
            rows = _rows(reader, f'SELECT * FROM "{table}"')
            copied[table] = int((await raw.copy_records_to_table(table, records=rows)).split()[-1])
            await raw.execute(f'ANALYZE "{table}"')
    return copied


async def _rows(reader: sqlite3.Connection, query: str) -> AsyncIterator[Row]:
    cursor = await asyncio.to_thread(reader.execute, query)
    while page := await asyncio.to_thread(cursor.fetchmany, _PAGE):
        for row in page:
            yield row
