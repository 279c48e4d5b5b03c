"""What a batch job keeps beside its run: its input, the model's answers, its rows and their corrections."""

import zlib
from asyncio import to_thread
from collections.abc import AsyncIterator, Sequence
from itertools import count
from typing import Any

from headwaiter.storage.database import Database, Row, Sql

PART_BYTES = 2**21
# Each read and write is kept short, since live runs queue behind it.
PAGE = 500


def compress(data: bytes) -> list[bytes]:
    """It blocks."""
    return [zlib.compress(data[start : start + PART_BYTES], 1) for start in range(0, len(data), PART_BYTES)]


async def insert(sql: Sql, run_id: str, parts: Sequence[bytes], **columns: Any) -> None:
    await sql("insert_job", run_id=run_id, **columns)
    await sql.insert("insert_job_parts", [(run_id, number, part) for number, part in enumerate(parts)])


async def fetch(database: Database, query: str, /, **parameters: Any) -> list[Row]:
    return await database.read(lambda sql: sql(query, **parameters))


async def data(database: Database, run_id: str) -> bytes:
    parts = []
    for number in count():
        if not (rows := await fetch(database, "job_part", run_id=run_id, number=number)):
            break
        parts.append(await to_thread(zlib.decompress, rows[0]["body"]))
    return b"".join(parts)


async def notes(database: Database, run_id: str) -> list[bytes]:
    found: list[bytes] = []
    while rows := await fetch(database, "job_notes", run_id=run_id, start=len(found), limit=PAGE):
        found += [row["body"] for row in rows]
    return found


async def pages(database: Database, run_id: str) -> AsyncIterator[list[Row]]:
    """All of a job's rows, without their cells."""
    after = 0
    while rows := await fetch(database, "job_rows", run_id=run_id, after=after, limit=PAGE):
        yield rows
        after = rows[-1]["number"]
