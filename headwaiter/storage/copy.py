"""Moving up: copies a SQLite database into an empty PostgreSQL one, whole or not at all."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from headwaiter.errors import BadInput, Conflict
from headwaiter.storage.connect import connect, is_postgres
from headwaiter.storage.database import Row
from headwaiter.storage.sqlite import Sqlite, moved_note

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
    async with Sqlite(source) as old, connect(target), _closing_for_good(path):
        if await asyncio.to_thread(old.is_in_use):
            raise Conflict(f"A process is working on {source}. Stop it first, or its runs would go on twice.")
        reader = await asyncio.to_thread(sqlite3.connect, path, timeout=60, check_same_thread=False)
        try:
            await asyncio.to_thread(reader.execute, "BEGIN")
            return await _fill(target, reader)
        finally:
            await asyncio.to_thread(reader.close)


@asynccontextmanager
async def _closing_for_good(path: Path) -> AsyncIterator[None]:
    """From the start of the block, so that no server starts on the file meanwhile. A failure undoes it."""
    try:
        await asyncio.to_thread(moved_note(path).touch, exist_ok=False)
    except FileExistsError:
        raise Conflict(f"{path} is already being copied. Wait for that to end.") from None
    try:
        yield
    except BaseException:
        await asyncio.to_thread(moved_note(path).unlink)
        raise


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
