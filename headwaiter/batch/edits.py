"""Finds what a person changed in a job's output file, by comparing it with the job that wrote it."""

from asyncio import to_thread
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial

from headwaiter.batch.corrections import key
from headwaiter.batch.files import Example, Verdict
from headwaiter.batch.lessons import Lessons
from headwaiter.batch.stored import verdict
from headwaiter.storage import jobs
from headwaiter.storage.database import Database, Row, Sql

# An output file is recognised by so many of its rows, among so many of the latest jobs.
PROBES = 50
RECENT_JOBS = 200
CANDIDATES = 8
# A spreadsheet may round a confidence to two places.
ROUNDING = 0.006

Keyed = Sequence[tuple[str, Example]]
Change = tuple[Example, Verdict]
"""A row of an output as a person left it, and as the job has it."""


class _Stored:
    """A job's rows by text and first label. Texts that differ in case share a key, but may not a label."""

    def __init__(self) -> None:
        self.verdicts: dict[str, dict[str, bytes]] = defaultdict(dict)
        self.counts = Counter[tuple[str, str]]()

    def add(self, row: Row) -> None:
        self.verdicts[row["text_key"]][row["first_label_key"]] = row["verdict"]
        self.counts[row["text_key"], row["first_label_key"]] += 1


async def find_edits(
    database: Database, tenant: str, output: Sequence[Example]
) -> tuple[str, list[Change]] | None:
    """The job that wrote these rows, and the rows whose label is not the one that it gave them.

    A later job on the same file has those labels too, but from a person. So sources count as well.
    """
    keyed = await to_thread(lambda: [(key(one.text), one) for one in output])
    found = []
    for run_id in await _likely_jobs(database, tenant, keyed):
        stored = _Stored()
        async for row in jobs.each(database, "job_rows", run_id):
            stored.add(row)
        if comparison := await to_thread(_compare, keyed, stored):
            found.append((run_id, *comparison))
    if not found:
        return None
    run_id, _, changes = min(found, key=lambda candidate: candidate[1])
    return run_id, changes


def as_correction(edited: Example, old: Verdict, lessons: Lessons) -> Example:
    """The correction that an edited row amounts to."""
    severity = lessons.regrade(old, edited.label) if edited.severity == old.severity else edited.severity
    return Example(edited.text, edited.label, severity, "person", corrected=True)


async def _likely_jobs(database: Database, tenant: str, keyed: Keyed) -> list[str]:
    """Of the jobs that have most of a sample of the texts, those that agree best on their labels."""
    probes = [(text, key(one.label)) for text, one in keyed[:: max(1, len(keyed) // PROBES)]]

    async def probe(sql: Sql, run_id: str) -> list[bool]:
        rows = [(label, await sql("job_first_label", run_id=run_id, text_key=text)) for text, label in probes]
        return [found[0]["first_label_key"] == label for label, found in rows if found]

    agreeing = Counter[str]()
    for job in await jobs.fetch(database, "tenant_jobs", tenant=tenant, finished=True, limit=RECENT_JOBS):
        matches = await database.read(partial(probe, run_id=job["id"]))
        if len(matches) > len(probes) / 2:
            agreeing[job["id"]] = sum(matches)
    return [run_id for run_id, _ in agreeing.most_common(CANDIDATES)]


def _compare(keyed: Keyed, stored: _Stored) -> tuple[int, list[Change]] | None:
    """How many rows are not as the job has them, and the corrections. None if another job wrote them."""
    given = Counter((text, key(one.label)) for text, one in keyed)
    unlike, changes, alike = 0, [], Counter[bool]()
    for text, one in keyed:
        if not (verdicts := stored.verdicts.get(text)):
            unlike += 1
            continue
        label = key(one.label)
        old = verdict(verdicts.get(label) or next(iter(verdicts.values())))
        had, rows = stored.counts[text, label], sum(stored.counts[text, first] for first in verdicts)
        unlike += (old.label, old.source) != (one.label, one.source)
        taken_back = one.source == old.source == "person" and key(old.label) != label
        if taken_back or had < min(given[text, label], rows):
            changes.append((one, old))
        elif "person" not in (one.source, old.source):
            alike[_same_opinion(one, old)] += 1
    return None if alike[False] > alike[True] else (unlike, changes)


def _same_opinion(one: Example, old: Verdict) -> bool:
    close = one.confidence is None or abs(one.confidence - old.confidence) < ROUNDING
    return close and one.source == old.source
