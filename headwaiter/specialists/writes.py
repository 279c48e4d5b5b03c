"""No write is repeated blindly: its intent is on disk before the call, and its outcome is always recorded."""

import asyncio
from contextlib import ExitStack
from functools import partial
from typing import Any

from headwaiter.journal.inbox import open_item
from headwaiter.journal.journal import Journal, Superseded
from headwaiter.models import backoff
from headwaiter.protocol.events import Outcome, ToolStarted
from headwaiter.protocol.inbox import Kind
from headwaiter.protocol.limits import Limits
from headwaiter.protocol.state import Call, TaskStatus
from headwaiter.specialists import approval, outcomes
from headwaiter.specialists.attempts import Attempts
from headwaiter.specialists.context import Escalate, ToolError
from headwaiter.specialists.desk import Desk
from headwaiter.specialists.post import Post, allows
from headwaiter.specialists.signature import Arguments
from headwaiter.specialists.tools import Tool
from headwaiter.storage import writes
from headwaiter.storage.ids import digest

MOST_REPEATS = 2


class _CalledOff(Exception):
    pass


async def write(post: Post, desk: Desk, tool: Tool, call: Call, arguments: Arguments) -> None:
    journal = desk.journal
    resource = _resource(tool, arguments)
    with ExitStack() as turn:
        if resource:
            await _take_turn(journal, call, resource, turn)
        if await approval.holds_up(post, desk, tool, call, arguments, resource):
            return
        intent = partial(
            ToolStarted,
            task_id=call.task_id,
            call_id=call.id,
            tool=tool.name,
            arguments=arguments.plain,
            write=True,
            resource=resource,
        )
        # Recorded with no pause after the check above, so that another task's check sees it.
        journal.record(intent())
        journal.start_write(
            call.id, _carry_out(desk, Attempts(desk, tool, call, arguments), call, turn.pop_all())
        )
    await asyncio.shield(journal.writing[call.id])


async def _carry_out(desk: Desk, attempts: Attempts, call: Call, turn: ExitStack) -> None:
    """This outlives its task: a started write obeys only its own timeout."""

    async def make_sure() -> None:
        if not await desk.journal.commit_intent() or desk.task.status is not TaskStatus.RUNNING:
            raise _CalledOff

    with turn:
        try:
            result = await attempts.result(make_sure)
        except Superseded:
            return
        except _CalledOff:
            outcome = Outcome.UNKNOWN if call.unknowns else Outcome.SKIPPED
            outcomes.record(desk, call, outcome, "The task was stopped before this attempt was made.")
        except (ToolError, Escalate) as error:
            outcomes.failed(desk, call, error, attempts.changes)
        except Exception as error:  # noqa: BLE001 - it may have written before it failed
            outcomes.record(desk, call, Outcome.UNKNOWN, outcomes.describe(desk, call, error))
        else:
            outcomes.succeeded(desk, call, result, attempts.changes)


async def may_repeat(tool: Tool | None, desk: Desk, call: Call) -> bool:
    """Whether a write whose outcome is unknown can be made again under the same key."""
    if not tool or not tool.idempotent or call.unknowns > min(tool.retries, MOST_REPEATS):
        return False
    await asyncio.sleep(backoff(call.unknowns - 1))
    overrun = desk.office.overruns.get((desk.state.id, call.id))
    return await allows(tool, desk) and not (overrun and not overrun.done())


def report_unknown(journal: Journal, limits: Limits, call: Call) -> None:
    summary = (
        f"Check whether {approval.spell(call.tool, call.arguments or {})} took effect ({call.result}), "
        "then answer if it did or retry if it did not."
    )
    details = {
        "tool": call.tool,
        "arguments": call.arguments,
        "write": True,
        "resource": call.resource,
        "idempotency_key": f"{journal.id}-{call.id}",
    }
    open_item(journal, limits, call.task_id, Kind.UNKNOWN_OUTCOME, summary, details, call_id=call.id)


def _resource(tool: Tool, arguments: Arguments) -> str | None:
    try:
        return tool.resource and tool.resource.format(**arguments.values)
    except (LookupError, AttributeError, TypeError) as error:
        raise ToolError(f"These arguments do not name the resource {tool.resource} ({error}).") from None


async def _take_turn(journal: Journal, call: Call, resource: str, turn: ExitStack) -> None:
    """Writes to one resource of a tenant take turns, across runs and processes."""
    mine: dict[str, Any] = {
        "resource": digest(journal.state.started.tenant, resource),
        "run_id": journal.id,
        "call_id": call.id,
    }
    if call.unknowns:
        await journal.commit()  # Or the end of its last turn, still queued, would end this one.
    turn.callback(journal.also, partial(writes.end_turn, **mine))
    pause = 0.01
    while not await journal.insist(partial(writes.take_turn, **mine, epoch=journal.epoch)):
        await journal.commit()  # It raises if the run is no longer ours.
        await asyncio.sleep(pause := min(2 * pause, 0.2))
