"""The labels that people have corrected, which are kept for the tenant's later jobs.

A correction is kept by the hash of its text. The text itself is a customer's words, so it lasts only as long
as the job in which it was corrected. After that the correction still settles any row that has the same text.
"""

from asyncio import to_thread
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import partial

import orjson

from headwaiter.batch.files import Example, Severity
from headwaiter.batch.lessons import Lessons, folded, other_label
from headwaiter.storage import jobs
from headwaiter.storage.database import Database, Row, Sql
from headwaiter.storage.ids import digest, new_id


@dataclass(frozen=True, slots=True)
class Kept:
    id: str
    """The `key` of its text."""
    text: str | None
    label: str
    severity: Severity | None


def key(text: str) -> str:
    return digest(folded(text))[:20]


async def keep(sql: Sql, tenant: str, run_id: str, lessons: Lessons, corrections: Iterable[Example]) -> None:
    """`run_id` is the job whose rows were corrected."""
    scheme = _scheme(lessons)
    if found := {key(one.text): one for one in corrections if one.text}.items():
        labels = [
            (tenant, scheme, text, new_id("run"), orjson.dumps([one.label, one.severity]))
            for text, one in found
        ]
        await sql.insert("keep_corrections", labels)
        await sql.insert(
            "keep_corrected_texts", [(tenant, text, run_id, one.text.encode()) for text, one in found]
        )


async def recall(database: Database, tenant: str, lessons: Lessons, since: str = "") -> list[Kept]:
    """Those made after the run `since` began that bear on these labels, oldest first."""
    rows = await jobs.fetch(database, "corrections", tenant=tenant, since=since)
    # "Other" means none of one list's labels, and says nothing about another list.
    names = {name.casefold() for name in lessons.names} - {other_label(lessons.labels).casefold()}
    scheme = _scheme(lessons)
    found = ((row["scheme"], _read(row)) for row in rows)
    return await to_thread(
        list, (one for made, one in found if made == scheme or one.label.casefold() in names)
    )


def as_examples(kept: Collection[Kept], texts: Iterable[str]) -> list[Example]:
    """One whose text has been pruned gets it back if it is among `texts`. It blocks."""
    pruned = {one.id for one in kept if one.text is None}
    again = {found: text for text in texts if (found := key(text)) in pruned} if pruned else {}
    return [
        Example(text, one.label, one.severity, "person", corrected=True)
        for one in kept
        if (text := one.text or again.get(one.id))
    ]


async def latest(database: Database, tenant: str) -> list[Kept]:
    """The last correction of each text, under any list of labels."""
    rows = await jobs.fetch(database, "corrections", tenant=tenant, since="")
    return await to_thread(lambda: list({row["text_key"]: _read(row) for row in rows}.values()))


async def delete(database: Database, tenant: str, keys: Iterable[str]) -> None:
    async def work(sql: Sql, page: list[str]) -> None:
        for text_key in page:
            if await sql("delete_corrections", tenant=tenant, text_key=text_key):
                await sql("delete_corrected_text", tenant=tenant, text_key=text_key)
                await sql("outdate_jobs", tenant=tenant, text_key=text_key)

    keys = list(keys)
    for start in range(0, len(keys), jobs.PAGE):
        await database.write(partial(work, page=keys[start : start + jobs.PAGE]))


def _read(row: Row) -> Kept:
    return Kept(row["text_key"], row["text"] and row["text"].decode(), *orjson.loads(row["body"]))


def _scheme(lessons: Lessons) -> str:
    return digest(sorted(name.casefold() for name in lessons.names))
