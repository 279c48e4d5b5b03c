"""A run's past: its events, its thread as it then stood, and a new run that goes on from there."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from headwaiter.errors import BadInput, Conflict
from headwaiter.journal.journal import now
from headwaiter.protocol import events as ev
from headwaiter.protocol.codec import decode_event
from headwaiter.protocol.fold import fold
from headwaiter.protocol.moves import patched
from headwaiter.protocol.state import State
from headwaiter.runtime import requests
from headwaiter.storage import index, runs, signals, threads
from headwaiter.storage.database import Database, Sql
from headwaiter.storage.ids import new_id
from headwaiter.storage.runs import Scope
from headwaiter.storage.threads import Thread

MOST_FORKS = 200


@dataclass(slots=True)
class Past:
    events: list[ev.Event]
    state: State
    earlier: list[list[ev.Event]]
    """The events of each run before it in its thread."""
    turns: list[tuple[str, ev.Exchange]]
    pending: list[ev.Event]
    """Decisions and feedback that no holder has recorded yet."""
    lanes: list[str]
    """Where the writes of this run, its ancestors and their other forks are indexed."""

    def thread_at(self, moment: datetime) -> Thread:
        """The thread's rows hold only how it stands today, so this is rebuilt from its runs."""
        journals = [*self.earlier, self.events]
        first = journals[0][0]
        assert isinstance(first, ev.RunStarted)
        thread, through = Thread(before=first.history), ""
        happened = (event for journal in journals for event in journal if event.at <= moment)
        for event in sorted(happened, key=lambda event: event.at):
            match event:
                case ev.ToolFinished(state=changes) if changes:
                    thread.state = patched(thread.state, changes)
                case ev.RunForked():
                    thread.state = event.state
                case ev.InputChecked(history=history) if history:
                    thread.before = history
                case ev.ThreadSummarised():
                    thread.summary, thread.before, through = event.summary, [], event.through
        thread.turns = [turn for turn in self.turns if turn[0] > through]
        return thread


async def recall(database: Database, run_id: str, scope: Scope) -> Past:
    async def read(sql: Sql) -> tuple[str, list[list[bytes]], list[ev.Event], list[tuple[str, ev.Exchange]]]:
        lane = (await runs.find(sql, run_id, scope))["lane"]
        ids = [row["id"] for row in await sql("runs_of_lane", lane=lane, before=run_id)]
        journals = [await runs.bodies(sql, id) for id in [*ids, run_id]]
        return lane, journals, await signals.unrecorded(sql, run_id), await threads.turns(sql, lane, run_id)

    lane, journals, unrecorded, turns = await database.read(read)
    *earlier, events = await asyncio.to_thread(lambda: [list(map(decode_event, each)) for each in journals])
    if not events:
        raise runs.no_such_run(run_id)
    state = await asyncio.to_thread(fold, events)
    if state.started.job is not None:
        raise Conflict("This is a batch job, whose input is not in its events. Classify the file again.")
    origin = next((e for journal in [*earlier, events] for e in journal if isinstance(e, ev.RunForked)), None)
    family = origin.lanes[0] if origin else lane
    kin = await database.read(lambda sql: sql("lanes_of_family", family=family))
    return Past(events, state, earlier, turns, unrecorded, [family, *(row["lane"] for row in kin)])


@dataclass(slots=True)
class Fork:
    events: list[ev.Event]
    state: State

    async def store(self, sql: Sql) -> None:
        started, forked = self.state.started, self.state.forked
        assert forked
        row = index.new_run(self.state, None)
        await runs.insert(sql, row, self.events)
        await sql("save_fork", run_id=started.run_id, family=forked.lanes[0], lane=row["lane"])
        if started.thread:
            await threads.begin(sql, row["lane"], started.history)
            await index.thread_state(row["lane"], forked.state)(sql)


def fork(past: Past, at: int) -> Fork:
    """It keeps the events up to number `at`, and asks again for every approval that was not yet used."""
    last = next(
        (e.seq - 1 for e in past.events if isinstance(e, ev.RunStopped | ev.RunFinished)), past.state.seq
    )
    if not isinstance(at, int) or not 1 <= at <= last:
        raise BadInput(f"This run can be forked at events 1 to {last}. `headwaiter runs events` lists them.")
    if len(past.lanes) > MOST_FORKS:
        raise Conflict(f"This conversation has {MOST_FORKS} forks, which is the limit. Prune some first.")
    return branch(past, past.events[: max(at, beginning(past))], writes_made(past.state))


def beginning(past: Past) -> int:
    """A run that answers its thread's question takes over that run's tasks, and cannot do without them."""
    plan = next((event for event in past.events if isinstance(event, ev.PlanMade)), None)
    return plan.seq if plan and plan.route == "thread" else 1


def writes_made(state: State) -> list[dict[str, Any]]:
    """Those that a run or its ancestors made, or may have."""
    inherited, since = (state.forked.writes, state.forked.seq) if state.forked else ([], 0)
    own = [call for call in state.writes.values() if call.may_write and call.started > since]
    return inherited + [index.describe_write(state.id, call) for call in own]


def branch(past: Past, kept: Sequence[ev.Event], writes: list[dict[str, Any]]) -> Fork:
    """It has a thread of its own, so that the user's conversation goes on as if there were no fork."""
    run_id, moment, thread = new_id("run"), now(), past.thread_at(max(event.at for event in kept))
    summary = [ev.Exchange("(Earlier in this conversation)", thread.summary)] if thread.summary else []
    started = replace(
        past.state.started,
        thread=past.state.started.thread and run_id,
        trace_id=requests.trace(None)[0],
        traceparent=None,
        history=[*summary, *thread.before, *(turn for _, turn in thread.turns)],
    )
    forked = ev.RunForked(parent=past.state.id, lanes=past.lanes, writes=writes, state=thread.state)
    events = [
        replace(event, run_id=run_id, seq=seq, at=moment)
        for seq, event in enumerate([started, *kept[1:], forked], 1)
    ]
    return Fork(events, fold(events))
