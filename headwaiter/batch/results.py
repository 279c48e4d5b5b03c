"""What a finished job gives: its rows, its summary, its output file and its report."""

from asyncio import to_thread
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from headwaiter.batch import corrections
from headwaiter.batch.files import (
    SEVERITIES,
    Example,
    Table,
    Verdict,
    dump_labels,
    read_table,
    write_output,
)
from headwaiter.batch.files.cells import tidy
from headwaiter.batch.files.columns import listing
from headwaiter.batch.lessons import Lessons
from headwaiter.batch.order import Correction, Settings, save
from headwaiter.batch.report import JobFacts, Summary, render_html, summarise
from headwaiter.errors import BadInput
from headwaiter.protocol.codec import decode
from headwaiter.storage import jobs
from headwaiter.storage.database import Database, Sql
from headwaiter.storage.runs import Page

MOST_CORRECTIONS = 1_000


async def stored_lessons(database: Database, run_id: str) -> Lessons:
    (stored,) = await jobs.fetch(database, "job_lessons", run_id=run_id)
    return await to_thread(decode, Lessons, stored["lessons"])


async def stored_table(database: Database, run_id: str, settings: Settings) -> Table:
    data = await jobs.data(database, run_id)
    return await to_thread(read_table, data, settings.name, column=settings.column, sheet=settings.sheet)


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
            cells=True,
            doubtful=needs_review or None,
            accepted=needs_review is False or None,
            label_key=corrections.key(label) if label else None,
        )
        shown = await to_thread(list, map(_shown, rows[:limit]))
        return Page(shown, str(rows[limit - 1]["number"]) if len(rows) > limit else None)

    async def correct(self, fixes: Sequence[Correction]) -> list[dict[str, Any]]:
        """Give rows a person's label, here and in later jobs. Rows with the same text change with them."""
        if not 0 < len(fixes) <= MOST_CORRECTIONS:
            raise BadInput(f"Send from 1 to {MOST_CORRECTIONS:,} corrections at a time.")
        lessons = await stored_lessons(self.database, self.id)
        checked = [self._checked(fix, lessons) for fix in fixes]

        async def apply(sql: Sql) -> list[dict[str, Any]]:
            examples = [await self._apply(sql, fix, lessons) for fix in checked]
            await corrections.keep(sql, self.tenant, lessons, (one for one in examples if one.text))
            await sql("revise_job", run_id=self.id)
            return [_shown(await self._row(sql, fix.row)) for fix in checked]

        return await self.database.write(apply)

    def _checked(self, fix: Correction, lessons: Lessons) -> Correction:
        label = next(
            (name for name in lessons.names if name.casefold() == fix.label.strip().casefold()), None
        )
        if label is None:
            raise BadInput(
                f"{listing([fix.label])} is not one of this job's labels: {listing(lessons.names)}."
            )
        if not 1 <= fix.row <= self.settings.rows:
            raise BadInput(f"There is no row {fix.row}. They are numbered from 1 to {self.settings.rows:,}.")
        if fix.severity not in (None, *SEVERITIES):
            raise BadInput(f"A severity is one of {', '.join(SEVERITIES)}. Leave it out to keep the row's.")
        return Correction(fix.row, label, fix.severity)

    async def _row(self, sql: Sql, number: int) -> Any:
        return (await sql("job_rows", run_id=self.id, after=number - 1, limit=1, cells=True))[0]

    async def _apply(self, sql: Sql, fix: Correction, lessons: Lessons) -> Example:
        row = await self._row(sql, fix.row)
        old = Verdict(**orjson.loads(row["verdict"]))
        # The quote was the reason for the old label.
        quote = old.quote if old.label == fix.label else ""
        verdict = Verdict(fix.label, 1.0, fix.severity or lessons.regrade(old, fix.label), quote, "person")
        keys = {"text_key": row["text_key"], "label_key": corrections.key(fix.label)}
        await sql("correct_job_rows", run_id=self.id, verdict=orjson.dumps(verdict), **keys)
        text = tidy(list(orjson.loads(row["cells"]).values())[self.settings.text_place])
        return Example(text, verdict.label, verdict.severity)

    async def summary(self) -> Summary:
        (stored,) = await jobs.fetch(self.database, "job_summary", run_id=self.id)
        if stored["summary"]:
            return await to_thread(Summary.model_validate_json, stored["summary"])
        facts = await to_thread(decode, JobFacts, stored["facts"])
        summary = await to_thread(summarise, *await self._labelled(), facts)
        kept = {"summary": summary.model_dump_json().encode(), "revision": stored["revision"]}
        await self.database.write(lambda sql: sql("set_job_summary", run_id=self.id, **kept))
        return summary

    async def report(self) -> str:
        """One self-contained HTML page."""
        return await to_thread(render_html, await self.summary())

    async def label_file(self) -> str:
        return await to_thread(dump_labels, (await stored_lessons(self.database, self.id)).labels)

    async def write(self, out: Path | None = None, report: Path | None = None) -> None:
        if out:
            await to_thread(write_output, out, *await self._labelled())
        if report:
            await to_thread(save, report, (await self.report()).encode())

    async def _labelled(self) -> tuple[Table, Iterator[Verdict]]:
        verdicts: list[bytes] = []
        async for rows in jobs.pages(self.database, self.id):
            verdicts += [row["verdict"] for row in rows]
        table = await stored_table(self.database, self.id, self.settings)
        return table, (Verdict(**orjson.loads(body)) for body in verdicts)


def _shown(row: Any) -> dict[str, Any]:
    cells = {
        "row_input" if name == "row" else name: cell for name, cell in orjson.loads(row["cells"]).items()
    }
    return {"row": row["number"], **cells, **orjson.loads(row["verdict"])}
