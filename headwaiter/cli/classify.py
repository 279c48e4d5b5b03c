"""`headwaiter classify`: a table in, the labelled table and a report out."""

import itertools
from asyncio import to_thread
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from rich import progress

from headwaiter.batch.destinations import save
from headwaiter.batch.intake import Intake
from headwaiter.batch.order import AGREEMENT, NO_MODEL, Job, Order, read_order
from headwaiter.batch.report import render_terminal
from headwaiter.batch.report.wording import dollars
from headwaiter.batch.results import Results
from headwaiter.cli.interrupts import run_command
from headwaiter.cli.options import Exit, db_option, json_option
from headwaiter.cli.screen import console, line, plain, print_json
from headwaiter.models import Model
from headwaiter.protocol.codec import to_json
from headwaiter.protocol.events import JobProgressed
from headwaiter.runtime.jobs import NoTeam
from headwaiter.runtime.runtime import Runtime

SAME_FORMAT = {".xlsx": ".xlsx", ".tsv": ".tsv", ".json": ".jsonl", ".jsonl": ".jsonl", ".ndjson": ".jsonl"}
PATH: dict[str, Any] = {"type": click.Path(path_type=Path), "metavar": "FILE"}


@dataclass(frozen=True)
class Destinations:
    out: Path
    report: Path
    proposal: Path | None
    """Where the labels go, if the job has to propose them."""


@click.command("classify")
@click.argument("file")
@click.option("--labels", **PATH, help="One name a line, or YAML with descriptions and examples.")
@click.option("--examples", **PATH, help="A table of texts and labels, or an output that you have corrected.")
@click.option(
    "--model",
    metavar="NAME",
    envvar="HEADWAITER_MODEL",
    help='A language model, or "none" for the local classifier.  [default: HEADWAITER_MODEL, else none]',
)
@click.option("--column", metavar="NAME", help="The column with the text, if it is not plain which.")
@click.option("--sheet", metavar="NAME", help="The sheet of a workbook.")
@click.option(
    "--out", **PATH, help="CSV, TSV, XLSX or JSON Lines.  [default: NAME.labelled.csv, or as the input]"
)
@click.option("--report", **PATH, help="The HTML report.  [default: beside --out]")
@click.option(
    "--agreement",
    type=float,
    default=AGREEMENT,
    show_default=True,
    help="The share of rows that must get the model's own label. At 1 the model is asked about every row.",
)
@click.option(
    "--max-cost", type=float, metavar="USD", help="The most to spend.  [default: twice the estimate]"
)
@click.option(
    "--price", type=float, nargs=2, metavar="IN OUT", help="Dollars a million tokens, for an unlisted model."
)
@click.option("--concurrency", type=int, metavar="N", help="The most requests at once.  [default: 40]")
@db_option
@json_option
def command(
    file: str,
    labels: Path | None,
    examples: Path | None,
    model: str | None,
    out: Path | None,
    report: Path | None,
    price: tuple[float, float] | None,
    concurrency: int | None,
    db: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Label each row of FILE, set the doubtful ones aside, and report what to fix first.

    FILE is CSV, TSV, XLSX, JSON, JSON Lines or plain lines, or - for standard input. With neither --labels
    nor --examples, labels are proposed from the rows. If it stops, the same command goes on from there.

    \b
    Example:
      headwaiter classify feedback.csv --labels labels.yaml --model gpt-5-mini --max-cost 2
    """
    stem = "input" if file == "-" else Path(file).stem
    out = out or _unused(stem, SAME_FORMAT.get(Path(file).suffix.lower(), ".csv"))
    proposal = None if labels or examples else out.parent / f"{stem}.labels.yaml"
    if proposal and proposal.exists():
        _say(f"Using the labels in {proposal}. Delete it to have new ones proposed.")
        labels, proposal = proposal, None
    chosen = Model(model, price=price, concurrency=concurrency) if model and model != NO_MODEL else NO_MODEL
    order = read_order(file, labels, examples, model=chosen, **options)
    destinations = Destinations(out, report or out.parent / f"{out.stem}.html", proposal)
    try:
        status = run_command(_classify(order, destinations, (file, labels, examples), db, as_json))
    except KeyboardInterrupt:
        _say("Stopped. The same command goes on from here.")
        raise
    click.get_current_context().exit(status)


def _unused(stem: str, suffix: str) -> Path:
    """An earlier output may hold someone's corrections, so a name that nobody chose never replaces it."""
    paths = (Path(f"{stem}.labelled{f'-{number}' * (number > 1)}{suffix}") for number in itertools.count(1))
    return next(path for path in paths if not path.exists())


async def _classify(
    order: Order, to: Destinations, inputs: tuple[object, ...], db: str | None, as_json: bool
) -> Exit:
    async with Runtime(NoTeam(), db, recover=False) as runtime:
        intake = await runtime.jobs.take_in(order)
        await to_thread(intake.check_destinations, to.out, to.report, *inputs)
        _say(_estimate(intake))
        if job := await runtime.jobs.go_on(intake):
            _say(
                f"Job {job.id} has done this already."
                if job.status == "done"
                else f"Going on with job {job.id}."
            )
        job = await _watch(runtime, job or await runtime.jobs.start(intake))
        if job.stage != "done":
            return _explain_stop(job, as_json)
        await _deliver(job, await runtime.jobs.results(job.id), to, as_json)
        return Exit.DONE


def _estimate(intake: Intake) -> str:
    settings, estimate = intake.settings, intake.settings.estimate
    found = f'{settings.name}: {settings.rows:,} rows, with their text in "{intake.table.text_column}".'
    if not settings.model:
        return f"{found} No model is named, so the local classifier labels them."
    calls = f"{estimate.tokens:,} tokens in {estimate.calls:,} calls to {settings.model}"
    if estimate.cost_usd is None:
        return f"{found}\nEstimate: up to {calls}. Its price is unknown, so no budget applies: see --price."
    cost, budget = dollars(estimate.cost_usd), dollars(intake.budget() or 0)
    return f"{found}\nEstimate: up to {cost} for {calls}. Budget: {budget}."


async def _watch(runtime: Runtime, job: Job) -> Job:
    screen = console(stderr=True)
    columns = (
        progress.TextColumn("{task.description:<10}"),
        progress.BarColumn(),
        progress.TextColumn("{task.completed:,}/{task.total:,} rows  {task.fields[cost]}"),
        progress.TimeRemainingColumn(compact=True),
        progress.TextColumn("left"),
    )
    with progress.Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal) as bar:
        stage = "starting"
        task = bar.add_task(stage, total=job.rows, cost="")
        async for event in runtime.events(job.id):
            if isinstance(event, JobProgressed) and "stage" in (news := event.progress):
                if news["stage"] != stage:  # Time left is judged by this stage's pace alone.
                    bar.reset(task, completed=news["done"], description=(stage := news["stage"]))
                bar.update(
                    task, completed=news["done"], cost=dollars(news["cost_usd"]) if news["cost_usd"] else ""
                )
    return await runtime.jobs.wait(job.id)


def _explain_stop(job: Job, as_json: bool) -> Exit:
    if as_json:
        print_json(job)
    if job.status != "waiting":
        _say(f"Job {job.id} ended before its rows were labelled: {job.error or job.answer or job.status}")
        return Exit.FAILED
    for item in job.inbox:
        if item.kind == "budget" and item.details["budget"] == "cost_usd":
            spent, limit = dollars(item.details["spent"]), dollars(item.details["limit"])
            _say(f"Paused: {spent} is spent, and the next call could pass the budget of {limit}.")
            _say("Nothing is lost. Run the command again with a higher --max-cost to go on.")
        else:
            _say(f"Paused: {item.summary}\nNothing is lost. The same command goes on from here.")
    return Exit.WAITING


async def _deliver(job: Job, results: Results, to: Destinations, as_json: bool) -> None:
    await results.write(to.out, to.report)
    if to.proposal:
        await to_thread(save, to.proposal, (await results.label_file()).encode())
    summary = await results.summary()
    written = {"out": to.out, "report": to.report, "label_file": to.proposal}
    if as_json:
        paths = {name: path and str(path) for name, path in written.items()}
        print_json(to_json(job) | paths | {"summary": summary.model_dump(mode="json")})
        return
    screen = console()
    screen.print("", render_terminal(summary), f"Wrote {line(to.out)} and {line(to.report)}.", sep="\n")
    if to.proposal:
        screen.print(f"The proposed labels are in {line(to.proposal)}. Edit it, and run the command again.")


def _say(message: str) -> None:
    click.echo(plain(message), err=True)
