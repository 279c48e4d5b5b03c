"""What a batch job keeps beside its run: its table, the model's answers, its verdicts and corrections."""

from collections.abc import AsyncIterator
from typing import Any

from headwaiter.errors import NotFound
from headwaiter.storage.database import Database, Row

# Each read and write is kept short, since live runs queue behind it.
PAGE = 500


async def fetch(database: Database, query: str, /, **parameters: Any) -> list[Row]:
    return await database.read(lambda sql: sql(query, **parameters))


async def change(database: Database, query: str, /, **parameters: Any) -> None:
    await database.write(lambda sql: sql(query, **parameters))


async def one(database: Database, query: str, run_id: str, **parameters: Any) -> Row:
    for row in await fetch(database, query, run_id=run_id, **parameters):
        return row
    raise NotFound(f"{run_id} is not a job. `headwaiter runs list` shows the ids.")


async def each(database: Database, query: str, run_id: str, page: int = PAGE) -> AsyncIterator[Row]:
    """All of a job's blocks, notes or rows, which are numbered from 1."""
    after = 0
    while rows := await fetch(database, query, run_id=run_id, after=after, limit=page):
        for row in rows:
            yield row
        after = rows[-1]["number"]
