"""Reads and checks an order, so that whatever is wrong with it is said before a job exists."""

from asyncio import to_thread
from collections import Counter
from dataclasses import dataclass, replace
from hashlib import blake2b

import orjson

from headwaiter.batch import corrections, edits, stored
from headwaiter.batch.asking.estimate import estimate
from headwaiter.batch.destinations import File, check_destinations
from headwaiter.batch.files import (
    Example,
    Label,
    Table,
    check_output,
    output_header,
    read_examples,
    read_labels,
    read_table,
)
from headwaiter.batch.files.columns import listing
from headwaiter.batch.lessons import Lessons, vouch_for
from headwaiter.batch.order import Estimate, Order, Settings, Upload
from headwaiter.errors import BadInput
from headwaiter.models import Model
from headwaiter.storage import jobs
from headwaiter.storage.database import Database, Sql
from headwaiter.storage.ids import digest
from headwaiter.text.embedder import load_embedder


@dataclass(frozen=True, slots=True)
class Intake:
    """An order that can be carried out."""

    tenant: str
    fingerprint: str
    table: Table
    model: Model | None
    settings: Settings
    lessons: Lessons
    max_cost: float | None

    def budget(self, spent: float = 0) -> float | None:
        """What the whole job may cost. Unless the order says, twice the estimate on top of what is spent."""
        cost = self.settings.estimate.cost_usd
        return self.max_cost or (spent + 2 * cost if cost else None)

    def check_destinations(self, out: File | None, report: File | None, *inputs: object) -> None:
        """Refuse now what could not be written once the job is paid for. It blocks."""
        check_destinations(out, report, *inputs)
        if out:
            check_output(out, self.table)

    async def earlier_job(self, database: Database) -> str | None:
        """The same order's job, unless it has ended and people have corrected rows since it began."""
        for job in await jobs.fetch(database, "same_job", fingerprint=self.fingerprint):
            lessons = await stored.lessons(database, job["id"])
            if job["status"] != "done" or not await corrections.recall(
                database, self.tenant, lessons, job["id"]
            ):
                return str(job["id"])
        return None

    async def store(self, sql: Sql, run_id: str) -> None:
        await sql(
            "insert_job",
            run_id=run_id,
            fingerprint=self.fingerprint,
            budget_usd=self.budget(),
            settings=orjson.dumps(self.settings),
            lessons=orjson.dumps(self.lessons),
            heading=orjson.dumps(replace(self.table, blocks=())),
        )
        await sql.insert("insert_job_blocks", [(run_id, *block) for block in enumerate(self.table.blocks, 1)])


def _fingerprint(order: Order, owner: tuple[str, str], model: Model | None) -> str:
    """The same for orders that ask for the same work, whatever they may spend on it. It blocks."""
    uploads = {name: blake2b(upload.data).hexdigest() for name, upload in order.uploads.items()}
    asking = model and (model.name, order.agreement)
    return digest(owner, order.file.name, uploads, order.column, order.sheet, asking)


async def take_in(order: Order, database: Database, team: str, tenant: str, model: Model | None) -> Intake:
    table = await to_thread(
        read_table, order.file.data, order.file.name, column=order.column, sheet=order.sheet
    )
    labels = await to_thread(read_labels, order.labels.data, order.labels.name) if order.labels else []
    lessons = Lessons(tuple(labels))
    if order.examples:
        lessons = await _learn_from(order.examples, table.text_column, lessons, database, tenant)
    await to_thread(_check, model, order.max_cost)
    mark = await to_thread(_fingerprint, order, (team, tenant), model)
    settings = Settings(
        name=order.file.name,
        rows=len(table),
        text_key=output_header(table)[table.columns.index(table.text_column)],
        model=model.name if model else None,
        by_name=model is None or model is Model.of(model.name),
        agreement=order.agreement,
        estimate=await to_thread(estimate, table, lessons, model) if model else Estimate(),
        seed=int.from_bytes((await to_thread(blake2b, order.file.data)).digest()[:4]),
    )
    return Intake(tenant, mark, table, model, settings, lessons, order.max_cost)


async def _learn_from(
    upload: Upload, column: str, lessons: Lessons, database: Database, tenant: str
) -> Lessons:
    """The lessons with a file of examples added. Of a job's output, only the corrections are new."""
    examples = await to_thread(read_examples, upload.data, upload.name, column=column)
    if not any(example.source for example in examples):
        return await to_thread(lambda: _add(lessons, (), vouch_for(examples), upload.name))
    if found := await edits.find_edits(database, tenant, examples):
        run_id, changes = found
        earlier = await stored.lessons(database, run_id)
        fixes = await to_thread(lambda: [edits.as_correction(*change, earlier) for change in changes])
        lessons = replace(lessons, proposed=earlier.proposed and not lessons.labels)
        lessons = await to_thread(_add, lessons, earlier.labels, [*earlier.examples, *fixes], upload.name)
        await database.write(lambda sql: corrections.keep(sql, tenant, run_id, lessons, fixes))
        # The job recalls them. A copy among its examples could not be deleted.
        return replace(lessons, examples=tuple(one for one in lessons.examples if not one.corrected))
    warning = (
        f"{upload.name} is the output of a job that is not in this database, so corrections cannot be told "
        "from its own labels. Its rows that are not marked for review serve as plain examples."
    )
    lessons = replace(lessons, warnings=(warning,))
    names = tuple(Label(name) for name in dict.fromkeys(example.label for example in examples))
    accepted = [example for example in examples if not example.needs_review]
    return await to_thread(_add, lessons, names, accepted, upload.name)


def _add(lessons: Lessons, usual: tuple[Label, ...], examples: list[Example], name: str) -> Lessons:
    """With no label file, the labels are the `usual` ones and any more that the examples have."""
    counts = Counter(example.label for example in examples)
    if not lessons.labels:
        known = {label.name.casefold() for label in usual}
        lessons = replace(
            lessons, labels=(*usual, *(Label(new) for new in counts if new.casefold() not in known))
        )
    names = {name.casefold() for name in lessons.names}
    if strangers := [label for label in counts if label.casefold() not in names]:
        problem = f"{name} has labels that the label file lacks ({listing(strangers)})"
        if len(strangers) == len(counts):
            raise BadInput(f"{problem}. Add them to it, or leave out --labels.")
        left_out = f"{problem}. Examples left out for that: {sum(counts[label] for label in strangers):,}."
        lessons = replace(lessons, warnings=(*lessons.warnings, left_out))
    return lessons.including(examples)


def _check(model: Model | None, max_cost: float | None) -> None:
    if model is None:
        load_embedder()
        return
    model.check()
    if max_cost and (unpriced := [link.name for link in model.chain if not link.priced]):
        raise BadInput(
            f"The price of {unpriced[0]} is unknown, so a cost limit cannot be kept. "
            "Give its price (--price, or Model(price=...)), or leave the limit out."
        )
