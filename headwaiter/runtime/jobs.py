"""Batch jobs as runs: `runtime.jobs`. The heavy parts of `batch` are imported when a job first needs them."""

from __future__ import annotations

import os
from asyncio import Semaphore, to_thread
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from headwaiter.batch.destinations import File
from headwaiter.batch.order import AGREEMENT, NO_MODEL, Job, Order, Settings, read_order
from headwaiter.errors import Conflict
from headwaiter.journal.budget import Meter
from headwaiter.journal.inbox import open_item
from headwaiter.models import Gateway, Model, ModelUnavailable, Request
from headwaiter.protocol.codec import decode
from headwaiter.protocol.events import AnswerDrafted, RunStarted
from headwaiter.protocol.inbox import SYSTEM, Action, Halt, Kind
from headwaiter.protocol.limits import Limits
from headwaiter.protocol.redaction import Redactor, secrets_in
from headwaiter.protocol.replies import Charge, Reply
from headwaiter.protocol.state import RunStatus
from headwaiter.protocol.views import Run
from headwaiter.runtime import requests
from headwaiter.runtime.records import ALL
from headwaiter.specialists.desk import Desk, Office
from headwaiter.storage import jobs
from headwaiter.storage.database import Row
from headwaiter.storage.ids import new_id
from headwaiter.storage.runs import Page, Scope
from headwaiter.supervisor.learning.thresholds import Thresholds
from headwaiter.supervisor.loop import Supervisor

if TYPE_CHECKING:
    from headwaiter.batch.intake import Intake
    from headwaiter.batch.results import Results
    from headwaiter.runtime.runtime import Runtime

# Each keeps a thread busy and holds its file in memory, and live runs need some of both.
AT_ONCE = 2


async def classify(
    runtime: Runtime,
    /,
    file: File,
    *,
    labels: File | Sequence[str] | None = None,
    examples: File | None = None,
    model: str | Model | None = None,
    column: str | None = None,
    sheet: str | None = None,
    out: File | None = None,
    report: File | None = None,
    agreement: float = AGREEMENT,
    max_cost: float | None = None,
    tenant: str = "default",
) -> Job:
    """Label a table, and return when the job has ended or waits. The same call again goes on with it."""
    options = {
        "model": model,
        "column": column,
        "sheet": sheet,
        "agreement": agreement,
        "max_cost": max_cost,
    }
    intake = await runtime.jobs.take_in(
        await to_thread(read_order, file, labels, examples, **options), tenant
    )
    await to_thread(intake.check_destinations, out, report, file, labels, examples)
    job = await runtime.jobs.wait((await runtime.jobs.go_on(intake) or await runtime.jobs.start(intake)).id)
    if job.status is RunStatus.DONE:
        await (await runtime.jobs.results(job.id)).write(out, report)
    return job


class Jobs:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._given: dict[str, Model] = {}
        """The Model objects that callers brought, by job. They cannot be stored."""
        self._reading, self._working = Semaphore(AT_ONCE), Semaphore(AT_ONCE)

    async def take_in(self, order: Order, tenant: str = "default") -> Intake:
        """Read an order and estimate its cost. Nothing is spent."""
        await to_thread(import_module, "headwaiter.batch.intake")
        from headwaiter.batch.intake import take_in

        runtime, tenant = self._runtime, requests.name("tenant", tenant) or "default"
        async with self._reading:
            return await take_in(order, runtime.database, runtime.team.name, tenant, self._model(order.model))

    async def start(self, intake: Intake, key: str | None = None) -> Job:
        """Return once the job is on disk."""
        settings, run_id = intake.settings, new_id("run")
        started = RunStarted(
            run_id=run_id,
            goal=f"Classify {settings.name}",
            team=self._runtime.team.name,
            tenant=intake.tenant,
            trace_id=requests.trace(None)[0],
            job={"fingerprint": intake.fingerprint, "rows": settings.rows, "model": settings.model},
        )
        self._remember(run_id, intake)
        key = requests.name("idempotency key", key)
        return await self._view(
            await self._runtime.accept(started, key, partial(intake.store, run_id=run_id))
        )

    async def go_on(self, intake: Intake) -> Job | None:
        """Take up the job that the same order started before, if there is one and it still stands."""
        runtime = self._runtime
        if not (run_id := await intake.earlier_job(runtime.database)):
            return None
        run = await runtime.get(run_id)
        if run.status is not RunStatus.DONE:
            self._remember(run_id, intake)
            budget = intake.budget(run.usage.cost_usd or 0)
            await jobs.change(runtime.database, "set_job_budget", run_id=run_id, budget_usd=budget)
            for item in run.inbox:
                # Not as a person, whose retry would grant the whole budget afresh.
                with suppress(Conflict):
                    await runtime.resolve(item.id, Action.RETRY, by=SYSTEM)
            runtime.floor.welcome(run_id)
            runtime.floor.look()
        return await self.get(run_id)

    async def get(self, job_id: str, *, scope: Scope = ALL) -> Job:
        return await self._view(await self._runtime.get(job_id, scope=scope))

    async def wait(self, job_id: str, timeout: float | None = None, *, scope: Scope = ALL) -> Job:
        return await self._view(await self._runtime.wait(job_id, timeout, scope=scope))

    async def list(self, *, after: str | None = None, limit: int = 50, scope: Scope = ALL) -> Page[Job]:
        """Newest first."""
        runs = await self._runtime.runs(kind="job", after=after, limit=limit, scope=scope)
        # A run under way is listed as it began, and its progress is the point here.
        views = [self.get(run.id) if run.status is RunStatus.RUNNING else self._view(run) for run in runs]
        return Page([await view for view in views], runs.next)

    async def results(self, job_id: str, *, scope: Scope = ALL) -> Results:
        run = await self._runtime.get(job_id, scope=scope)
        row, settings = await self._stored(run.id)
        if not row["finished"]:
            raise Conflict(f"Job {job_id} is {run.status} and has no results. Only one that finishes has.")
        await to_thread(import_module, "headwaiter.batch.results")
        from headwaiter.batch.results import Results

        return Results(self._runtime.database, run.id, run.tenant, settings)

    async def work(self, desk: Desk) -> None:
        """The one stage of a job's run."""
        await to_thread(import_module, "headwaiter.batch.job")
        from headwaiter.batch.job import Work

        journal, office = desk.journal, desk.office
        row, settings = await self._stored(journal.id)
        limits = replace(office.limits, tokens=None, cost_usd=row["budget_usd"])
        meter = _Meter(journal, limits, desk.clock, None)
        model = await self._model_for(journal.id, settings)

        async def ask(request: Request) -> Reply:
            assert model
            return await office.gateway.ask(model, request, meter)

        try:
            async with self._working:
                doubtful = await Work(journal, settings, model, ask).run()
        except ModelUnavailable as error:
            raise Halt(Kind.MODEL_UNAVAILABLE, str(error), model=settings.model) from None
        answer = f"Labelled {settings.rows:,} rows of {settings.name}; {doubtful:,} need review."
        if doubtful:
            open_item(journal, limits, None, Kind.AUDIT, answer, {"reason": "job", "needs_review": doubtful})
        journal.record(AnswerDrafted(task_id=desk.task.id, text=answer))
        self._given.pop(journal.id, None)

    def _model(self, wanted: str | Model | None) -> Model | None:
        """A name means the team's model of that name, if it has one, with its address and its limits."""
        models = self._runtime.team.models()
        if wanted is None or wanted == NO_MODEL:
            return None if wanted else models.get("@team")
        own = (link for model in models.values() for link in model.chain if link.name == wanted)
        return next(own, None) or Model.of(wanted)

    def _remember(self, run_id: str, intake: Intake) -> None:
        if intake.model and not intake.settings.by_name:
            self._given[run_id] = intake.model

    async def _model_for(self, run_id: str, settings: Settings) -> Model | None:
        model = self._given.get(run_id) or self._model(settings.model or NO_MODEL)
        # Going by the name alone could send the rows to a provider that nobody chose.
        if model and not settings.by_name and model is Model.of(model.name):
            problem = f'This process does not have the Model "{model.name}". Call classify with it again.'
            raise Halt(Kind.MODEL_UNAVAILABLE, problem, model=model.name)
        if model:
            await to_thread(model.warm)
        return model

    async def _stored(self, job_id: str) -> tuple[Row, Settings]:
        row = await jobs.one(self._runtime.database, "job", job_id)
        return row, decode(Settings, row["settings"])

    async def _view(self, run: Run) -> Job:
        row, settings = await self._stored(run.id)
        progress = run.output or {}
        shared = ("id", "status", "usage", "answer", "error", "inbox", "started_at", "finished_at")
        return Job(
            **{name: getattr(run, name) for name in shared},
            name=settings.name,
            rows=settings.rows,
            text_column=settings.text_key,
            model=settings.model,
            estimate=settings.estimate,
            budget_usd=row["budget_usd"],
            waiting_for=next((item.kind for item in run.inbox if item.kind is not Kind.AUDIT), None),
            labels=progress.get("labels", []),
            stage=progress.get("stage"),
            done=progress.get("done", 0),
            needs_review=row["needs_review"] if row["finished"] else None,
        )


class _Meter(Meter):
    def settle(self, attempt: int, reply: Reply, charge: Charge) -> None:
        """The job notes what it can use of a reply, so the journal need not keep it as well."""
        super().settle(attempt, Reply(cut_off=reply.cut_off), charge)


class NoTeam:
    """For a `Runtime` that only runs jobs."""

    name = "classify"
    notify: Sequence[Callable[..., Any]] = ()
    alarms: Sequence[Callable[..., Any]] = ()

    def models(self) -> dict[str, Model]:
        return {}

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Supervisor]:
        async with Gateway() as gateway:
            redact = Redactor(secrets_in(os.environ))
            office = Office(gateway=gateway, limits=Limits(), redact=redact)
            yield Supervisor(
                office=office,
                thresholds=Thresholds(self.name, "", [], office.limits),
                posts={},
                stages={},
                version="",
                waiting_reply="The job is paused.",
            )
