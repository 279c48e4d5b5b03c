"""`Runtime`: a team at work on a database."""

import asyncio
import os
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from functools import partial
from typing import Any, Protocol

from headwaiter.errors import BadInput, Busy, Unavailable
from headwaiter.journal.journal import now
from headwaiter.models import Model
from headwaiter.protocol.events import Exchange, RunStarted, Stage
from headwaiter.protocol.fold import fold
from headwaiter.protocol.state import RunStatus, State
from headwaiter.protocol.views import Run, view
from headwaiter.runtime import requests
from headwaiter.runtime.floor import Floor
from headwaiter.runtime.health import keep_watch
from headwaiter.runtime.jobs import Jobs
from headwaiter.runtime.notify import Notifier, tell_all
from headwaiter.runtime.records import Records
from headwaiter.runtime.sweeper import Sweeper
from headwaiter.storage import index, runs, signals, threads
from headwaiter.storage.database import Sql, Work
from headwaiter.storage.ids import digest, new_id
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
        self.classify = self.jobs.classify

    async def _open(self, stack: AsyncExitStack) -> None:
        self.supervisor = await stack.enter_async_context(self.team.open())
        self.supervisor.stages = {**self.supervisor.stages, Stage.JOB: self.jobs.work}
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
            sweeper = Sweeper(self.database, self.team.name, self._signal)
            self.supervisor.office.gateway.on_recovery = sweeper.model_recovered
            await sweeper.sweep(retry_all=True)
            _in_background(stack, sweeper.keep_sweeping)
        if self._recover and self.team.alarms:
            tell = partial(tell_all, self.team.alarms)
            _in_background(
                stack, partial(keep_watch, self.database, self.team.name, self.supervisor.version, tell)
            )
        await stack.enter_async_context(self.floor.open())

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
        return await self.accept(started, requests.name("idempotency key", key))

    async def accept(
        self, started: RunStarted, key: str | None = None, also: Work[object] | None = None
    ) -> Run:
        """Store a new run of any kind, and with it whatever `also` writes."""
        if self.trouble:
            raise Unavailable(self.trouble)
        started.run_id, started.seq, started.at = started.run_id or new_id("run"), 1, now()
        started.version = self.supervisor.version
        state = fold([started])
        shown, run_id = view(state), state.id

        async def store(holder: str | None) -> bool:
            nonlocal run_id
            row = index.new_run(state, holder)
            run_id = await self.database.write(lambda sql: self._store(sql, state, row, key, also))
            shown.status = RunStatus(row["status"])
            self.floor.welcome(row["lane"])
            return run_id == state.id

        await self.floor.errand(self.floor.seat(state, store))
        if run_id == state.id:
            return shown
        await self._signalled(run_id, urgent=False)
        return await self.get(run_id)

    async def _store(
        self, sql: Sql, state: State, row: dict[str, Any], key: str | None, also: Work[object] | None
    ) -> str:
        """The id of the run that the request belongs to, which may be an earlier one."""
        started, run_id = state.started, state.id
        if key:
            key = digest(started.tenant, started.team, started.user, key)
            request = digest(started.goal, started.thread, started.context, started.priority, started.job)
            if earlier := await runs.recall_key(sql, key, request):
                return earlier
        if started.thread and (asked := await signals.confirmation(sql, row["lane"])):
            run_id = asked["run_id"]
            await signals.decide(sql, run_id, requests.confirmation(asked["id"], started.goal, started.user))
        else:
            if (
                not row["holder"]
                and await runs.queue_length(sql, started.team, started.tenant) >= self._queue + self._room()
            ):
                raise Busy(f"{self._queue:,} runs are already queued. Try again shortly.")
            await runs.insert(sql, row, [started])
            if started.thread and started.history and Stage.GUARD not in self.supervisor.stages:
                await threads.begin(sql, row["lane"], started.history)
            if also:
                await also(sql)
        if key:
            await runs.keep_key(sql, key, request, run_id)
        return run_id

    def _room(self) -> int:
        return max(0, self._concurrency - len(self.floor.held))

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

    async def _signal(self, run_id: str, work: Work[None], *, urgent: bool = False) -> None:
        async def store_and_tell() -> None:
            await super(Runtime, self)._signal(run_id, work)
            await self._signalled(run_id, urgent=urgent)

        await self.floor.errand(store_and_tell())

    async def _signalled(self, run_id: str, *, urgent: bool) -> None:
        """An urgent signal, such as a cancellation, starts no work, so it does not wait for room."""
        if self.floor.lanes is not None:
            self.floor.welcome(
                (await self.database.read(lambda sql: runs.find(sql, run_id, runs.Scope())))["lane"]
            )
        self.floor.signal(run_id)
        if urgent and self._concurrency and run_id not in self.floor.held:
            await self.floor.claim(run_id)


def _in_background(stack: AsyncExitStack, work: Callable[[], Any]) -> None:
    task = asyncio.create_task(work())
    stack.push_async_callback(asyncio.wait, [task])
    stack.callback(task.cancel)
