"""Takes one user's words out of every job, and leaves the other rows and their labels as they are."""

import re
from asyncio import to_thread
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import orjson

from headwaiter.batch import corrections, stored
from headwaiter.batch.files import Label, Table
from headwaiter.batch.files.blocks import BLOCK_ROWS, pack, unpack
from headwaiter.batch.files.cells import tidy
from headwaiter.batch.files.columns import plain_name
from headwaiter.batch.lessons import LONGEST_PROPOSED, Lessons, folded
from headwaiter.batch.report import JobFacts
from headwaiter.errors import NotFound
from headwaiter.protocol.codec import decode
from headwaiter.storage import jobs
from headwaiter.storage.database import Database, Sql
from headwaiter.storage.runs import Scope

# What a table may call whoever wrote a row, the likeliest first.
ROLES = (
    "user",
    "author",
    "requester",
    "sender",
    "customer",
    "member",
    "contact",
    "client",
    "reviewer",
    "account",
)
# A column's whole name must say so: "customer rating" holds no customer.
USER_NAME = re.compile(rf"(?P<role>{'|'.join(ROLES)})? ?(?:(?P<form>id|name|e ?mail)( ?address)?)?")


async def erase_rows(database: Database, scope: Scope) -> int:
    """Returns how many jobs had a row of the scope's user. Safe to call again after an interruption."""
    if not (scope.tenant and scope.user):
        return 0
    listed = await jobs.fetch(database, "tenant_jobs", tenant=scope.tenant, team=scope.team)
    found = {job["id"]: await _find(database, job["id"], scope.user) for job in listed}
    # The rows go last, since only they can say which texts were the user's.
    if texts := {text for _, own in found.values() for text in own}:
        await corrections.delete(database, scope.tenant, set(map(corrections.key, texts)))
        for job in listed:
            await _unlearn(database, job["id"], texts)
    for job in listed:
        numbers, _ = found[job["id"]]
        if numbers and not job["finished"]:
            # Whoever works on it has the rows in memory, and would store them again.
            await jobs.change(database, "delete_job", run_id=job["id"])
            continue
        for block, within in stored.by_block(numbers).items():
            await database.write(partial(_empty, run_id=job["id"], block=block, numbers=within))
    return sum(bool(numbers) for numbers, _ in found.values())


async def _find(database: Database, run_id: str, user: str) -> tuple[list[int], set[str]]:
    with suppress(NotFound):  # It was pruned meanwhile.
        if _user_places(await stored.heading(database, run_id)):
            return await to_thread(_written_by, user, await stored.table(database, run_id))
    return [], set()


def _user_places(table: Table) -> list[int]:
    """Of the columns of ids, of names and of addresses, the likeliest role's: account 7 is not user 7."""
    named = []
    for place, column in enumerate(table.columns):
        if (name := USER_NAME.fullmatch(plain_name(column))) and (name["role"] or "mail" in name[0]):
            rank = ROLES.index(name["role"] or "user")
            named.append(((name["form"] or "id").replace(" ", ""), rank, place))
    best = {form: rank for form, rank, _ in sorted(named, reverse=True)}
    return [place for form, rank, place in named if rank == best[form]]


def _written_by(user: str, table: Table) -> tuple[list[int], set[str]]:
    """The numbers of the user's rows, and their texts but for those that another row has too."""
    places = _user_places(table)
    rows = enumerate(table.rows(), 1)
    texts = {number: table.text(row) for number, row in rows if any(_names(row[p], user) for p in places)}
    if not texts:
        return [], set()
    own = set(map(folded, texts.values()))
    own.difference_update(folded(text) for number, text in enumerate(table.texts(), 1) if number not in texts)
    return list(texts), {text for text in texts.values() if folded(text) in own}


def _names(cell: Any, user: str) -> bool:
    if isinstance(cell, dict):  # {"user": {"id": 7, "stars": 5}}
        names = ((USER_NAME.fullmatch(plain_name(key)), value) for key, value in cell.items())
        return any(_names(value, user) for name, value in names if name and name["role"] in (None, "user"))
    return tidy(cell).casefold() == user.casefold() if "@" in user else tidy(cell) == user


async def _unlearn(database: Database, run_id: str, texts: Collection[str]) -> None:
    """A job hands its lessons on to later ones, so any job may have the texts among them."""

    async def rewrite(sql: Sql) -> None:
        for job in await sql("revise_job", run_id=run_id, lessons=True):
            lessons = _without(texts, decode(Lessons, job["lessons"]))
            await sql("set_job_lessons", run_id=run_id, lessons=orjson.dumps(lessons))
            if job["facts"]:
                facts = replace(decode(JobFacts, job["facts"]), labels=lessons.bare_labels)
                await sql("finish_job", run_id=run_id, facts=orjson.dumps(facts))

    with suppress(NotFound):
        before = await stored.lessons(database, run_id)
        if await to_thread(lambda: _without(texts, before) != before):
            await database.write(rewrite)


def _without(texts: Collection[str], lessons: Lessons) -> Lessons:
    gone = {folded(part) for text in texts for part in (text, text[:LONGEST_PROPOSED])}

    def cleared(label: Label) -> Label:
        kept = tuple(text for text in label.examples if folded(text) not in gone)
        # A proposed label is described from its examples.
        described = "" if lessons.proposed and kept != label.examples else label.description
        return replace(label, examples=kept, description=described)

    examples = tuple(one for one in lessons.examples if folded(one.text) not in gone)
    return replace(lessons, labels=tuple(map(cleared, lessons.labels)), examples=examples)


async def _empty(sql: Sql, run_id: str, block: int, numbers: list[int]) -> None:
    """The rows keep their places and their labels, so the job's figures stand."""
    for job in await sql("revise_job", run_id=run_id):
        (held,) = await sql("job_blocks", run_id=run_id, after=block - 1, limit=1)
        rows, labels = unpack(held["body"]), set()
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
