"""A job from its stored table to its stored verdicts. Safe to call again after any interruption."""

import time
from asyncio import to_thread
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import count, islice
from typing import Any

import numpy as np
import orjson

from headwaiter.batch import corrections, stored
from headwaiter.batch.asking.advice import advise
from headwaiter.batch.asking.notebook import Note, Notebook
from headwaiter.batch.asking.question import Ask
from headwaiter.batch.files import Table, Verdict
from headwaiter.batch.labelling.local import label_locally
from headwaiter.batch.labelling.proposing import propose
from headwaiter.batch.labelling.with_model import label_with_model
from headwaiter.batch.labelling.worklist import Embed, Outcome, Worklist
from headwaiter.batch.lessons import Lessons
from headwaiter.batch.order import Settings
from headwaiter.batch.report import JobFacts
from headwaiter.errors import Unavailable
from headwaiter.journal.journal import Journal
from headwaiter.models import Model
from headwaiter.protocol.events import JobProgressed
from headwaiter.protocol.inbox import Halt, Kind
from headwaiter.storage import jobs
from headwaiter.text.classifier import meanings
from headwaiter.text.embedder import Vectors, load_embedder

SECONDS_BETWEEN_NEWS = 0.5


class Work:
    """One holder's go at a job. `ask` is the way to `model`, and is not used without one."""

    def __init__(self, journal: Journal, settings: Settings, model: Model | None, ask: Ask) -> None:
        self._journal, self._settings, self._model, self._ask = journal, settings, model, ask
        self._told = ("", 0.0)
        self._warnings: list[str] = []

    async def run(self) -> int:
        """Returns how many rows need review."""
        journal, settings = self._journal, self._settings
        self._tell("reading", 0)
        table = await stored.table(journal.database, journal.id)
        counts = await to_thread(lambda: Counter(table.texts()))
        embed = await to_thread(self._embedder)
        lessons = await self._lessons(counts, embed)
        work = await to_thread(Worklist, counts, lessons, settings.seed, embed, self._tell)
        notebook = await self._notebook(work)
        outcome = await self._label(work, notebook)
        await to_thread(work.complete, outcome)
        if self._model:
            self._tell("advising", 0)
            await advise(outcome.verdicts, self._ask, notebook)
        await self._save(table, outcome.verdicts)
        doubtful = await to_thread(
            sum, (n for text, n in counts.items() if outcome.verdicts[text].needs_review)
        )
        # Nothing is awaited from here on, so the job's end is stored whole or not at all.
        facts = orjson.dumps(self._facts(lessons, outcome, notebook))
        self._write("finish_job", facts=facts, afresh=outcome.unsound or None)
        self._write("drop_job_notes")
        self._tell("done", 1)
        return doubtful

    def _write(self, query: str, **parameters: Any) -> None:
        """In one transaction with the events recorded around it."""
        self._journal.also(lambda sql: sql(query, run_id=self._journal.id, **parameters))

    def _embedder(self) -> Embed:
        try:
            load_embedder()
        except Unavailable as error:
            if not self._model:
                raise Halt(Kind.STUCK, str(error)) from None
            self._warnings.append(f"The local classifier went by spelling alone. {error}")
            return _no_meanings
        return meanings

    async def _lessons(self, counts: Mapping[str, int], embed: Embed) -> Lessons:
        journal = self._journal
        lessons = await stored.lessons(journal.database, journal.id)
        if not lessons.labels:
            self._tell("proposing", 0)
            lessons = await propose(
                counts, lessons, self._settings.seed, embed, self._ask if self._model else None
            )
            self._write("set_job_lessons", lessons=orjson.dumps(lessons))
        journal.record(JobProgressed(progress={"labels": lessons.names}))
        fixed = await corrections.recall(journal.database, journal.state.started.tenant, lessons)
        return await to_thread(lambda: lessons.including(corrections.as_examples(fixed, counts)))

    async def _notebook(self, work: Worklist) -> Notebook:
        journal = self._journal
        notes = [note["body"] async for note in jobs.each(journal.database, "job_notes", journal.id)]
        numbers = count(len(notes) + 1)

        def store(note: Note) -> None:
            # In the transaction of the call's charge: what was paid for is never lost.
            self._write("insert_job_note", number=next(numbers), body=orjson.dumps(note))
            if "answers" in note:
                self._tell("labelling", len(notebook.answers) / len(work.texts))

        notebook = await to_thread(Notebook, list(work.counts), map(orjson.loads, notes), store)
        return notebook

    async def _label(self, work: Worklist, notebook: Notebook) -> Outcome:
        if not work.texts:
            return Outcome()
        if not self._model:
            return await label_locally(work)
        return await label_with_model(work, self._model, self._ask, notebook, self._settings.agreement)

    async def _save(self, table: Table, verdicts: Mapping[str, Verdict]) -> None:
        rows = _stored_rows(self._journal.id, table, verdicts)
        while page := await to_thread(lambda: list(islice(rows, jobs.PAGE))):
            self._tell("saving", page[0][1] / len(table))
            self._journal.also(lambda sql: sql.insert("insert_job_rows", page))
            await self._journal.commit()

    def _facts(self, lessons: Lessons, outcome: Outcome, notebook: Notebook) -> JobFacts:
        usage, cascade = self._journal.state.usage, outcome.cascade
        if cascade and usage.cost_usd:
            saved = usage.cost_usd * cascade.rows / (self._settings.rows - cascade.rows)
            cascade = replace(cascade, saved_usd=saved)
        proposed = ["The labels were proposed by clustering the rows."] * lessons.proposed
        return JobFacts(
            labels=lessons.bare_labels,
            model=self._settings.model,
            model_calls=usage.model_calls,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cost_usd=usage.cost_usd,
            method=(*proposed, *outcome.method),
            warnings=(*lessons.warnings, *self._warnings, *outcome.warnings),
            cascade=cascade,
            advice=notebook.advice,
        )

    def _tell(self, stage: str, share: float) -> None:
        last_stage, last_time = self._told
        if stage != last_stage or time.monotonic() - last_time >= SECONDS_BETWEEN_NEWS:
            self._told = stage, time.monotonic()
            done, cost = int(min(share, 1) * self._settings.rows), self._journal.state.usage.cost_usd
            self._journal.record(JobProgressed(progress={"stage": stage, "done": done, "cost_usd": cost}))


def _stored_rows(run_id: str, table: Table, verdicts: Mapping[str, Verdict]) -> Iterator[tuple[Any, ...]]:
    @lru_cache(maxsize=2_000)
    def columns(text: str) -> tuple[Any, ...]:
        verdict = verdicts[text]
        label = corrections.key(verdict.label)
        return corrections.key(text), label, label, int(verdict.needs_review), orjson.dumps(verdict)

    return ((run_id, number, *columns(text)) for number, text in enumerate(table.texts(), 1))


def _no_meanings(texts: Sequence[str]) -> Vectors:
    return np.zeros((len(texts), 1), dtype=np.float32)
