"""People's corrections: how they are found in an edited output file, kept, and brought to the next job."""

from asyncio import to_thread
from collections.abc import Iterable, Sequence
from dataclasses import replace

import orjson

from headwaiter.batch.files import Example
from headwaiter.batch.lessons import Lessons, other_label, plain
from headwaiter.storage import jobs
from headwaiter.storage.database import Database, Sql
from headwaiter.storage.ids import digest, new_id

# An output file is recognised by so many of its rows, among so many of the latest jobs.
PROBES = 50
RECENT_JOBS = 200


def key(text: str) -> str:
    return digest(plain(text))[:20]


async def keep(sql: Sql, tenant: str, lessons: Lessons, corrections: Iterable[Example]) -> None:
    scheme = _scheme(lessons)
    latest = {key(one.text): orjson.dumps([one.text, one.label, one.severity]) for one in corrections}
    if latest:
        await sql.insert(
            "keep_corrections", [(tenant, scheme, text, new_id("run"), body) for text, body in latest.items()]
        )


async def recall(database: Database, tenant: str, lessons: Lessons, since: str = "") -> list[Example]:
    """The corrections made after the run `since` began that bear on these labels, oldest first."""
    rows = await jobs.fetch(database, "corrections", tenant=tenant)

    def relevant() -> list[Example]:
        # "Other" means none of one list's labels, and says nothing about another list.
        names = {name.casefold() for name in lessons.names} - {other_label(lessons.labels).casefold()}
        scheme = _scheme(lessons)
        found = ((row, Example(*orjson.loads(row["body"]))) for row in rows if row["id"] > since)
        return [
            replace(example, source="person")
            for row, example in found
            if row["scheme"] == scheme or example.label.casefold() in names
        ]

    return await to_thread(relevant)


async def find_job(database: Database, tenant: str, output: Sequence[Example]) -> str | None:
    """The job that wrote these rows: the one with most of them as they stand, and the latest of equals."""
    probes = [(key(one.text), key(one.label)) for one in output[:: max(1, len(output) // PROBES)]]
    best, best_score = None, (-1, -1)
    for job in await jobs.fetch(database, "finished_jobs", tenant=tenant, limit=RECENT_JOBS):

        async def score(sql: Sql, run_id: str = job["id"]) -> tuple[int, int]:
            found = [
                row["first_label_key"] == label
                for text, label in probes
                for row in await sql("job_first_label", run_id=run_id, text_key=text)
            ]
            return len(found), sum(found)

        scored = await database.read(score)
        if scored[0] > len(probes) / 2 and scored > best_score:
            best, best_score = job["id"], scored
    return best


async def edits(database: Database, run_id: str, output: Sequence[Example]) -> list[Example]:
    """The rows whose label is not the one that the job gave them."""
    given: dict[str, str] = {}
    async for rows in jobs.pages(database, run_id):
        given.update((row["text_key"], row["first_label_key"]) for row in rows)

    def differing() -> list[Example]:
        return [
            Example(one.text, one.label, one.severity, "person")
            for one in output
            if given.get(key(one.text), key(one.label)) != key(one.label)
        ]

    return await to_thread(differing)


def _scheme(lessons: Lessons) -> str:
    return digest(sorted(name.casefold() for name in lessons.names))
