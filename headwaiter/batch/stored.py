"""Reads back what a job has stored: its lessons, its table and its verdicts."""

from asyncio import to_thread
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby

import orjson

from headwaiter.batch.files import Table, Verdict
from headwaiter.batch.files.blocks import BLOCK_ROWS, unpacked
from headwaiter.batch.files.cells import Row
from headwaiter.batch.lessons import Lessons
from headwaiter.protocol.codec import decode
from headwaiter.storage import jobs
from headwaiter.storage.database import Database


async def lessons(database: Database, run_id: str) -> Lessons:
    job = await jobs.one(database, "job_lessons", run_id)
    return await to_thread(decode, Lessons, job["lessons"])


async def heading(database: Database, run_id: str) -> Table:
    """The table without its rows."""
    return decode(Table, (await jobs.one(database, "job_heading", run_id))["heading"])


async def table(database: Database, run_id: str) -> Table:
    blocks = [block["body"] async for block in jobs.each(database, "job_blocks", run_id, page=4)]
    return replace(await heading(database, run_id), blocks=tuple(blocks))


async def rows(database: Database, run_id: str, width: int, numbers: Iterable[int]) -> dict[int, Row]:
    """Some of the table's rows, by their numbers from 1."""
    found: dict[int, Row] = {}
    for block, wanted in by_block(numbers).items():
        body = (await jobs.one(database, "job_blocks", run_id, after=block - 1, limit=1))["body"]
        cells = await to_thread(list, unpacked([body], width))
        found |= {number: cells[(number - 1) % BLOCK_ROWS] for number in wanted}
    return found


def verdict(body: bytes) -> Verdict:
    return Verdict(**orjson.loads(body))


def by_block(numbers: Iterable[int]) -> dict[int, list[int]]:
    """Rows' numbers under the number of the block that holds them. Both count from 1."""
    groups = groupby(sorted(numbers), lambda number: (number - 1) // BLOCK_ROWS + 1)
    return {block: list(group) for block, group in groups}
