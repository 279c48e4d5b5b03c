"""Takes one user's words out of every job, and leaves the other rows and their labels as they are."""

from asyncio import to_thread
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import orjson

from headwaiter.batch import corrections, stored
from headwaiter.batch.files import Table
from headwaiter.batch.files.blocks import BLOCK_ROWS, pack, unpacked
from headwaiter.batch.files.cells import tidy
from headwaiter.batch.files.columns import USER_NAME, plain_name
from headwaiter.batch.lessons import Lessons, folded
from headwaiter.batch.report import JobFacts
from headwaiter.protocol.codec import decode
from headwaiter.storage import jobs
from headwaiter.storage.database import Database, Sql
from headwaiter.storage.runs import Scope


async def erase_rows(database: Database, scope: Scope) -> int:
    """Returns how many jobs had a row of the scope's user. Safe to call again after an interruption."""
    touched = 0
    for job in await jobs.fetch(database, "tenant_jobs", tenant=scope.tenant, team=scope.team):
        run_id = job["id"]
        if not (scope.user and _user_places(await stored.heading(database, run_id))):
            continue
        table = await stored.table(database, run_id)
        if not (texts := await to_thread(_texts_by, scope.user, table)):
            continue
        touched += 1
        await corrections.delete(database, job["tenant"], set(map(corrections.key, texts.values())))
        if not job["finished"]:
            # Whoever works on it has the rows in memory, and would store them again.
            await jobs.change(database, "delete_job", run_id=run_id)
            continue
        await database.write(partial(_unlearn, run_id=run_id, texts=set(texts.values())))
        for block, numbers in stored.by_block(texts).items():
            await database.write(partial(_empty, run_id=run_id, table=table, block=block, numbers=numbers))
    return touched


def _user_places(table: Table) -> list[int]:
    return [place for place, column in enumerate(table.columns) if USER_NAME.fullmatch(plain_name(column))]


def _texts_by(user: str, table: Table) -> dict[int, str]:
    """By the number of each row that names the user."""
    places = _user_places(table)
    rows = enumerate(table.rows(), 1)
    return {number: table.text(row) for number, row in rows if any(_names(row[p], user) for p in places)}


def _names(cell: Any, user: str) -> bool:
    if isinstance(cell, dict):  # {"user": {"id": 7, "stars": 5}}
        return any(
            _names(value, user)
            for key, value in cell.items()
            if USER_NAME.fullmatch(f"user {plain_name(key)}")
        )
    return tidy(cell).casefold() == user.casefold() if "@" in user else tidy(cell) == user


async def _unlearn(sql: Sql, run_id: str, texts: Collection[str]) -> None:
    """The texts may also stand among the job's examples, or, cut short, under a label that it proposed."""
    gone = set(map(folded, texts))
    for job in await sql("revise_job", run_id=run_id, lessons=True):
        lessons = decode(Lessons, job["lessons"])
        labels = tuple(
            replace(label, examples=tuple(one for one in label.examples if not _begins_any(one, gone)))
            for label in lessons.labels
        )
        examples = tuple(one for one in lessons.examples if folded(one.text) not in gone)
        kept = orjson.dumps(replace(lessons, labels=labels, examples=examples))
        await sql("set_job_lessons", run_id=run_id, lessons=kept)


def _begins_any(example: str, texts: Collection[str]) -> bool:
    start = folded(example)
    return any(text.startswith(start) for text in texts)


async def _empty(sql: Sql, run_id: str, table: Table, block: int, numbers: list[int]) -> None:
    """The rows keep their places and their labels, so the job's figures stand."""
    for job in await sql("revise_job", run_id=run_id):
        (held,) = await sql("job_blocks", run_id=run_id, after=block - 1, limit=1)
        rows, labels = list(unpacked([held["body"]], len(table.columns))), set()
        for number in numbers:
            rows[(number - 1) % BLOCK_ROWS] = []
            (row,) = await sql("job_rows", run_id=run_id, after=number - 1, limit=1)
            verdict = replace(stored.verdict(row["verdict"]), quote="", needs_review=False)
            await sql("empty_job_row", run_id=run_id, number=number, verdict=orjson.dumps(verdict))
            labels.add(row["first_label_key"])
        await sql("set_job_block", run_id=run_id, number=block, body=pack(rows))
        # What the model made of a label's rows may repeat these.
        facts = decode(JobFacts, job["facts"])
        advice = {label: said for label, said in facts.advice.items() if corrections.key(label) not in labels}
        await sql("finish_job", run_id=run_id, facts=orjson.dumps(replace(facts, advice=advice)), afresh=True)
