"""No write is repeated blindly, and writes to one resource take turns.

A write that outlasts its timeout and cannot be stopped, as a thread cannot, is an overrun. Its outcome is
recorded as unknown on time. Until it ends, it keeps its turn and is not attempted again.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from threading import Thread
from typing import Any
from weakref import WeakValueDictionary

from headwaiter.journal.inbox import open_item
from headwaiter.journal.journal import Journal
from headwaiter.models import backoff
from headwaiter.protocol.events import Outcome
from headwaiter.protocol.inbox import Kind
from headwaiter.protocol.limits import Limits
from headwaiter.protocol.state import Call, CallStatus, TaskStatus
from headwaiter.specialists import outcomes
from headwaiter.specialists.desk import Desk, idempotency_key
from headwaiter.specialists.invoke import TimedOut
from headwaiter.specialists.post import Post, allows
from headwaiter.specialists.references import spell
from headwaiter.specialists.tools import Tool
from headwaiter.specialists.use import ToolUse
from headwaiter.storage import writes
from headwaiter.storage.database import Sql, Work
from headwaiter.storage.ids import digest, new_id

MOST_REPEATS = 2

_overrun_threads: WeakValueDictionary[str, Thread] = WeakValueDictionary()
"""By turn. A turn in the database ends with its runtime, which a thread may outlive, as after `Team.run`."""


async def commit_intent(desk: Desk) -> None:
    """On disk before the call: after a crash we must know that it may have happened."""
    if not await desk.journal.commit_intent() or desk.task.status is not TaskStatus.RUNNING:
        raise outcomes.CalledOff("The task was stopped before this attempt was made.")


async def settled_by_earlier_attempt(post: Post, desk: Desk, call: Call) -> bool:
    """Whether the call must not be attempted now, because it has been, or may have been, already."""
    if call.status is CallStatus.DONE:  # A write that outlasted a deadline may end at any time.
        return True
    if not call.write:
        return False
    # One that has just ended is still listed, and to wait for it would never give up the loop.
    if (writing := desk.journal.writing.get(call.id)) and not writing.done():
        await asyncio.shield(writing)
        return True
    if call.status is CallStatus.UNKNOWN and not await _may_repeat(post.tools.get(call.tool), desk, call):
        report_unknown(desk.journal, desk.office.limits, call)
        return True
    return _settled_by_overrun(desk, call)


async def _may_repeat(tool: Tool | None, desk: Desk, call: Call) -> bool:
    """Whether a write whose outcome is unknown can be made again under the same key."""
    if not tool or not tool.idempotent or call.unknowns > min(tool.retries, MOST_REPEATS):
        return False
    await asyncio.sleep(backoff(call.unknowns - 1))
    return await allows(tool, desk)


def report_unknown(journal: Journal, limits: Limits, call: Call) -> None:
    summary = (
        f"Check whether {spell(call.tool, call.arguments or {})} took effect ({call.result}), "
        "then answer if it did or retry if it did not."
    )
    details = {
        "tool": call.tool,
        "arguments": call.arguments,
        "write": True,
        "resource": call.resource,
        "idempotency_key": idempotency_key(journal.state, call),
    }
    open_item(journal, limits, call.task_id, Kind.UNKNOWN_OUTCOME, summary, details, call_id=call.id)


def note_overrun(use: ToolUse, late: TimedOut, changes: Callable[[], outcomes.Changes]) -> None:
    overruns, key = use.desk.office.overruns, idempotency_key(use.desk.state, use.call)

    async def result_and_changes() -> tuple[Any, outcomes.Changes]:
        return outcomes.plain(await late.running), changes()

    def forget_if_failed(_: object) -> None:
        if overrun.cancelled() or overrun.exception():
            overruns.pop(key, None)

    overrun = overruns[key] = asyncio.create_task(result_and_changes())
    overrun.add_done_callback(forget_if_failed)
    if late.thread and use.resource:
        _overrun_threads[_turn_name(use)] = late.thread


def _settled_by_overrun(desk: Desk, call: Call) -> bool:
    """Whoever asks for a retry cannot see into this process, where the write may yet have happened."""
    key = idempotency_key(desk.state, call)
    if not (overrun := desk.office.overruns.get(key)):
        return False
    if not overrun.done():
        outcomes.record(desk, call, Outcome.UNKNOWN, "it outlasted its timeout, and is still running")
        return True
    if overrun.cancelled() or overrun.exception():
        return False
    outcomes.succeeded(desk, call, *desk.office.overruns.pop(key).result())
    return True


@asynccontextmanager
async def turn(use: ToolUse) -> AsyncIterator[None]:
    """Writes to one resource of a tenant take turns, across runs and processes."""
    if not use.resource:
        yield
        return
    journal, name, token = use.desk.journal, _turn_name(use), new_id("turn")

    async def take() -> bool:
        free = await journal.insist(lambda sql: writes.take_turn(sql, name, journal.id, token, journal.epoch))
        return free and not ((thread := _overrun_threads.get(name)) and thread.is_alive())

    async def end(sql: Sql) -> None:
        await writes.end_turn(sql, name, journal.id, token)

    try:
        pause = 0.01
        while not await take():
            await journal.commit()  # It raises if the run is no longer ours.
            await asyncio.sleep(pause := min(2 * pause, 0.2))
        yield
    finally:
        if _under_way(use):
            use.desk.office.see_out(_end_turn_late(use, end))
        else:
            journal.also(end)


def _turn_name(use: ToolUse) -> str:
    return digest(use.desk.state.started.tenant, use.resource)


def _under_way(use: ToolUse) -> asyncio.Task[Any] | None:
    """The write, if it has outlived its task, or else its overrun."""
    desk, call = use.desk, use.call
    both = desk.journal.writing.get(call.id), desk.office.overruns.get(idempotency_key(desk.state, call))
    return next((task for task in both if task and not task.done()), None)


async def _end_turn_late(use: ToolUse, end: Work[None]) -> None:
    while running := _under_way(use):
        await asyncio.wait([running])
    await use.desk.journal.insist(end)  # Not with the run's events: it may have been let go by now.
