"""People's corrections: how they are found in an edited output file, kept, and brought to the next job."""

from asyncio import to_thread
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import orjson

from headwaiter.batch.files import Example
from headwaiter.batch.lessons import Lessons, other_label, plain
from headwaiter.storage import jobs
from headwaiter.storage.database import Database, Row, Sql
from headwaiter.storage.ids import digest, new_id

# An output file is recognised by so many of its rows, among so many of the latest jobs.
PROBES = 50
RECENT_JOBS = 200
CANDIDATES = 8

Keyed = Sequence[tuple[str, Example]]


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


async def find_edits(
    database: Database, tenant: str, output: Sequence[Example]
) -> tuple[str, list[Example]] | None:
    """The job that wrote these rows, and the rows whose label is not the one that it gave them.

    A later job on the same file has those labels too, but from a person. So sources count as well.
    """
    keyed = await to_thread(lambda: [(key(one.text), one) for one in output])
    found = []
    for run_id in await _likely_jobs(database, tenant, keyed):
        stored: dict[str, Row] = {}
        async for rows in jobs.pages(database, run_id):
            stored.update((row["text_key"], row) for row in rows)
        found.append((run_id, *await to_thread(_compare, keyed, stored)))
    if not found:
        return None
    run_id, _, edits = min(found, key=lambda candidate: candidate[1])
    return run_id, edits


async def _likely_jobs(database: Database, tenant: str, keyed: Keyed) -> list[str]:
    """Of the jobs that have most of a sample of the texts, those that agree best on their labels."""
    probes = [(text, key(one.label)) for text, one in keyed[:: max(1, len(keyed) // PROBES)]]

    async def probe(sql: Sql, run_id: str) -> list[bool]:
        rows = [(label, await sql("job_first_label", run_id=run_id, text_key=text)) for text, label in probes]
        return [found[0]["first_label_key"] == label for label, found in rows if found]

    agreeing = Counter[str]()
    for job in await jobs.fetch(database, "finished_jobs", tenant=tenant, limit=RECENT_JOBS):
        matches = await database.read(partial(probe, run_id=job["id"]))
        if len(matches) > len(probes) / 2:
            agreeing[job["id"]] = sum(matches)
    return [run_id for run_id, _ in agreeing.most_common(CANDIDATES)]


def _compare(keyed: Keyed, stored: Mapping[str, Row]) -> tuple[int, list[Example]]:
    """How many rows are not as the job has them, and those among them that are corrections."""
    unlike, edits = 0, []
    for text, one in keyed:
        row = stored.get(text)
        verdict = orjson.loads(row["verdict"]) if row else {}
        unlike += (verdict.get("label"), verdict.get("source")) != (one.label, one.source)
        if row and row["first_label_key"] != key(one.label):
            edits.append(Example(one.text, one.label, one.severity, "person"))
    return unlike, edits


def _scheme(lessons: Lessons) -> str:
    return digest(sorted(name.casefold() for name in lessons.names))
