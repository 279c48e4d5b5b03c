"""`Runtime`: a team at work on a database."""

import asyncio
import os
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from headwaiter.errors import BadInput, Busy, Unavailable
from headwaiter.journal.journal import now
from headwaiter.models import Model
from headwaiter.protocol.events import Exchange, RunStarted, Stage
from headwaiter.protocol.fold import fold
from headwaiter.protocol.inbox import Item, Kind
from headwaiter.protocol.state import RunStatus, State
from headwaiter.protocol.views import Run, view
from headwaiter.runtime import requests
from headwaiter.runtime.chores import in_background
from headwaiter.runtime.floor import Floor
from headwaiter.runtime.health import keep_watch
from headwaiter.runtime.jobs import Jobs, classify
from headwaiter.runtime.notify import Notifier, tell_all
from headwaiter.runtime.records import ALL, UNOPENED, Records
from headwaiter.runtime.stored import Stored
from headwaiter.runtime.sweeper import Sweeper
from headwaiter.storage import index, runs, signals, threads
from headwaiter.storage.database import Row, Sql, Work
from headwaiter.storage.ids import new_id
from headwaiter.storage.runs import Key
from headwaiter.supervisor.dispatch import Duty
from headwaiter.supervisor.loop import Supervisor
from headwaiter.telemetry.telemetry import Telemetry


class Workforce(Protocol):
    """What a runtime needs of a `Team`."""

    name: str
    notify: Sequence[Callable[..., Any]]
    alarms: Sequence[Callable[..., Any]]

    def models(self) -> dict[str, Model]: ...

    def open(self) -> AbstractAsyncContextManager[Supervisor]: ...


class Runtime(Records):
    """`async with Runtime(team, db=...) as runtime`.

    It holds at most `concurrency` runs at once, and queues up to `queue` more for each tenant. It also
    carries on whatever the database holds for this team, unless `recover` is false.
    """

    supervisor: Supervisor = UNOPENED
    telemetry: Telemetry = UNOPENED
    floor: Floor = UNOPENED
    classify = classify

    def __init__(
        self,
        team: Workforce,
        db: str | os.PathLike[str] | None = None,
        *,
        concurrency: int = 1000,
        queue: int = 10_000,
        recover: bool = True,
    ) -> None:
        if not hasattr(team, "open") or not hasattr(team, "name"):
            raise BadInput(f"Runtime needs a Team, not {type(team).__name__}.")
        super().__init__(db)
        self.team = team
        self._team = team.name
        self._concurrency, self._queue, self._recover = concurrency, queue, recover
        self.jobs = Jobs(self)

    async def _open(self, stack: AsyncExitStack) -> None:
        self.supervisor = await stack.enter_async_context(self.team.open())
        self.supervisor.stages[Stage.JOB] = Duty(self.jobs.work, seconds=None)
        await super()._open(stack)
        self.telemetry = await stack.enter_async_context(
            Telemetry(self.team.name, self.supervisor, self.database, self.feeds.observers, self.feeds.live)
        )
        if self.team.notify:
            notifier = Notifier(
                self.database, self.team.name, self.team.notify, self.supervisor.office.redact
            )
            await stack.enter_async_context(notifier.open(self.feeds))
        self.floor = Floor(
            self.database, self.feeds, self.team.name, self.supervisor.advance, self._concurrency
        )
        self.floor.lanes = None if self._recover else set()
        self.database.on_change = self._changed_elsewhere
        if self._recover:
            await self._look_after_the_team(stack)
        await stack.enter_async_context(self.floor.open())

    async def _look_after_the_team(self, stack: AsyncExitStack) -> None:
        """Its items that fall due, and its health, whichever process started the runs."""
        sweeper = Sweeper(self.database, self.team.name, self._signal)
        self.supervisor.office.gateway.on_recovery = sweeper.model_recovered
        await sweeper.sweep(retry_all=True)
        await stack.enter_async_context(in_background(sweeper.keep_sweeping))
        if self.team.alarms:
            tell = partial(tell_all, self.team.alarms)
            watch = partial(keep_watch, self.database, self.team.name, self.supervisor.version, tell)
            await stack.enter_async_context(in_background(watch))

    def _changed_elsewhere(self, run_ids: Collection[str] | None) -> None:
        self.feeds.changed_elsewhere(run_ids)
        self.floor.changed_elsewhere()

    @property
    def trouble(self) -> str | None:
        """Why nothing can be accepted just now, if that is so."""
        return self.floor.appender.trouble

    async def run(self, goal: str, **options: Any) -> Run:
        """`start`, then `wait`."""
        return await self.wait((await self.start(goal, **options)).id)

    async def start(
        self,
        goal: str,
        *,
        thread: str | None = None,
        user: str | None = None,
        context: dict[str, Any] | None = None,
        key: str | None = None,
        tenant: str = "default",
        priority: int = 0,
        traceparent: str | None = None,
        history: Sequence[Exchange] = (),
    ) -> Run:
        """Return once the run is on disk. If the thread waits for the user's yes, the goal answers that."""
        if history and thread is None:
            raise BadInput("A history begins a thread. Name one with thread=.")
        trace_id, traceparent = requests.trace(traceparent or self.telemetry.traceparent())
        started = RunStarted(
            goal=requests.text("goal", goal),
            team=self.team.name,
            tenant=requests.name("tenant", tenant) or "default",
            user=requests.name("user", user),
            thread=requests.name("thread", thread),
            context={} if context is None else requests.json_object("context", context),
            priority=requests.priority(priority),
            trace_id=trace_id,
            traceparent=traceparent,
            history=list(history),
        )
        return await self.accept(started, key)

    async def accept(
        self, started: RunStarted, key: str | None = None, also: Work[object] | None = None
    ) -> Run:
        """Store a new run of any kind, and with it whatever `also` writes."""
        if self.trouble:
            raise Unavailable(self.trouble)
        started.run_id, started.seq, started.at = started.run_id or new_id("run"), 1, now()
        started.version = self.supervisor.version
        once = requests.key(
            key,
            [started.tenant, started.team, started.user],
            [started.goal, started.thread, started.context, started.priority, started.job, started.history],
        )
        return await self.floor.errand(self._seat(fold([started]), once, also))

    async def _seat(self, state: State, key: Key | None, also: Work[object] | None) -> Run:
        """The request may turn out to belong to an earlier run: by its key, or as a user's confirmation."""

        async def store(sql: Sql) -> Stored | None:
            run_id = await runs.once(sql, key, lambda sql: self._store(sql, state.started, row, also))
            return None if run_id == state.id else await Stored.read(sql, run_id, ALL)

        with self.floor.place_for(state) as holder:
            row = index.new_run(state, holder)
            earlier = await self.database.write(store)
        if earlier:
            await self.floor.signal(earlier.row["id"], earlier.row["lane"])
            return await earlier.view()
        self.floor.seat(state, holder)
        return replace(view(state), status=RunStatus(row["status"]))

    async def _store(self, sql: Sql, started: RunStarted, row: Row, also: Work[object] | None) -> str:
        if started.thread and (asked := await signals.confirmation(sql, row["lane"])):
            answer = requests.confirmation(asked["id"], started.goal, started.user)
            await signals.decide(sql, asked["run_id"], answer)
            return str(asked["run_id"])
        room = self._queue + max(0, self._concurrency - len(self.floor.held))
        if not row["holder"] and await runs.queue_length(sql, started.team, started.tenant) >= room:
            raise Busy(f"{self._queue:,} runs are already queued. Try again shortly.")
        await runs.insert(sql, row, [started])
        if started.thread and started.history and Stage.GUARD not in self.supervisor.stages:
            await threads.begin(sql, row["lane"], started.history)
        if also:
            await also(sql)
        return started.run_id

    async def advance(self, run_id: str) -> None:
        """Claim this run, if it can go on and nobody holds it, and return when it has been let go."""
        if holding := await self.floor.errand(self.floor.claim(run_id)):
            await asyncio.wait([holding])

    async def drain(self) -> list[Run]:
        """Carry on every run that can go on, and return them."""
        claimed = dict.fromkeys(self.floor.held)
        self.floor.on_claim = claimed.setdefault
        self.floor.look()
        await self.floor.idle()
        return [await self.get(run_id) for run_id in claimed]

    async def _change(self, work: Work[Stored]) -> Stored:
        async def store_and_tell() -> Stored:
            stored = await Records._change(self, work)
            await self.floor.signal(stored.row["id"], stored.row["lane"])
            return stored

        return await self.floor.errand(store_and_tell())

    def _shown(self, item: Item) -> Item:
        """Marked on reading and not stored, since the deploy may be rolled back."""
        if item.approver == "reviewer" and (why := outdated(item, self.supervisor)):
            item.summary = f"Out of date. {why} {item.summary}"
        return item


def outdated(item: Item, supervisor: Supervisor) -> str | None:
    """Why the call that an item asks to approve can no longer be made, if a deploy has seen to that."""
    if item.kind not in (Kind.APPROVAL, Kind.CONFLICT):
        return None
    owner, tool = item.details["owner"], item.details["tool"]
    if owner in supervisor.posts and tool in supervisor.posts[owner].tools:
        return None
    return (
        f'{owner} no longer has the tool "{tool}": if this is approved, it is not run, '
        "and the task goes on without it."
    )
