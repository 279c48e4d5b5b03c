"""What a finished job gives: its rows, its summary, its output file and its report."""

from asyncio import to_thread
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from headwaiter.batch import corrections, stored
from headwaiter.batch.destinations import File, save
from headwaiter.batch.files import (
    SEVERITIES,
    Example,
    Table,
    Verdict,
    as_record,
    dump_labels,
    output_header,
    write_output,
)
from headwaiter.batch.files.columns import listing
from headwaiter.batch.lessons import Lessons
from headwaiter.batch.order import Correction, Settings
from headwaiter.batch.report import JobFacts, Summary, render_html, summarise
from headwaiter.errors import BadInput
from headwaiter.protocol.codec import decode
from headwaiter.storage import jobs
from headwaiter.storage.database import Database, Row, Sql
from headwaiter.storage.runs import Page

MOST_CORRECTIONS = 1_000


@dataclass(frozen=True, slots=True)
class Results:
    database: Database
    id: str
    tenant: str
    settings: Settings

    async def rows(
        self, *, needs_review: bool | None = None, label: str | None = None, after: int = 0, limit: int = 100
    ) -> Page[dict[str, Any]]:
        """The output's rows, each with its number as `row`."""
        rows = await jobs.fetch(
            self.database,
            "job_rows",
            run_id=self.id,
            after=after,
            limit=limit + 1,
            doubtful=needs_review or None,
            accepted=needs_review is False or None,
            label_key=corrections.key(label) if label else None,
        )
        shown = await self._shown(rows[:limit])
        return Page(shown, str(rows[limit - 1]["number"]) if len(rows) > limit else None)

    async def correct(self, fixes: Sequence[Correction]) -> list[dict[str, Any]]:
        """Give rows a person's label, here and in later jobs. Rows with the same text change with them."""
        if not 0 < len(fixes) <= MOST_CORRECTIONS:
            raise BadInput(f"Send from 1 to {MOST_CORRECTIONS:,} corrections at a time.")
        lessons = await stored.lessons(self.database, self.id)
        checked = [self._checked(fix, lessons) for fix in fixes]
        table = await stored.heading(self.database, self.id)
        cells = await stored.rows(self.database, self.id, len(table.columns), (fix.row for fix in checked))

        async def apply(sql: Sql) -> list[Row]:
            await sql("revise_job", run_id=self.id)
            examples = [await self._apply(sql, fix, table.text(cells[fix.row]), lessons) for fix in checked]
            await corrections.keep(sql, self.tenant, self.id, lessons, examples)
            return [await self._row(sql, fix.row) for fix in checked]

        return await self._shown(await self.database.write(apply))

    def _checked(self, fix: Correction, lessons: Lessons) -> Correction:
        if (label := lessons.spelling(fix.label)) is None:
            raise BadInput(
                f"{listing([fix.label])} is not one of this job's labels: {listing(lessons.names)}."
            )
        if not 1 <= fix.row <= self.settings.rows:
            raise BadInput(f"There is no row {fix.row}. They are numbered from 1 to {self.settings.rows:,}.")
        if fix.severity not in (None, *SEVERITIES):
            raise BadInput(f"A severity is one of {', '.join(SEVERITIES)}. Leave it out to keep the row's.")
        return Correction(fix.row, label, fix.severity)

    async def _row(self, sql: Sql, number: int) -> Row:
        return (await sql("job_rows", run_id=self.id, after=number - 1, limit=1))[0]

    async def _apply(self, sql: Sql, fix: Correction, text: str, lessons: Lessons) -> Example:
        row = await self._row(sql, fix.row)
        old = stored.verdict(row["verdict"])
        # The quote was the reason for the old label.
        quote = old.quote if old.label == fix.label else ""
        verdict = Verdict(fix.label, 1.0, fix.severity or lessons.regrade(old, fix.label), quote, "person")
        keys = {"number": fix.row, "text_key": row["text_key"], "label_key": corrections.key(fix.label)}
        await sql("correct_job_rows", run_id=self.id, verdict=orjson.dumps(verdict), **keys)
        # The row may have been erased since its text was read.
        return Example(text if row["text_key"] else "", verdict.label, verdict.severity)

    async def summary(self) -> Summary:
        job = await jobs.one(self.database, "job_summary", self.id)
        if job["summary"]:
            return await to_thread(Summary.model_validate_json, job["summary"])
        facts = await to_thread(decode, JobFacts, job["facts"])
        summary = await to_thread(summarise, *await self._labelled(), facts)
        kept = {"summary": summary.model_dump_json().encode(), "revision": job["revision"]}
        await jobs.change(self.database, "set_job_summary", run_id=self.id, **kept)
        return summary

    async def report(self) -> str:
        """One self-contained HTML page."""
        return await to_thread(render_html, await self.summary())

    async def label_file(self) -> str:
        return await to_thread(dump_labels, (await stored.lessons(self.database, self.id)).labels)

    async def write(self, out: File | None = None, report: File | None = None) -> None:
        if out:
            await to_thread(write_output, Path(out), *await self._labelled())
        if report:
            await to_thread(save, Path(report), (await self.report()).encode())

    async def _labelled(self) -> tuple[Table, Iterator[Verdict]]:
        verdicts = [row["verdict"] async for row in jobs.each(self.database, "job_rows", self.id)]
        return await stored.table(self.database, self.id), map(stored.verdict, verdicts)

    async def _shown(self, rows: Sequence[Row]) -> list[dict[str, Any]]:
        table = await stored.heading(self.database, self.id)
        header = ["row_input" if name == "row" else name for name in output_header(table)]
        cells = await stored.rows(self.database, self.id, len(table.columns), (row["number"] for row in rows))

        def show(row: Row) -> dict[str, Any]:
            return {
                "row": row["number"],
                **as_record(header, cells[row["number"]], stored.verdict(row["verdict"])),
            }

        return await to_thread(list, map(show, rows))
