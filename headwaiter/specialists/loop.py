"""The specialist's loop, and the path of one tool call: allow, validate, approve, record the intent, call.

A `Post` is the specialist: its tools, and the mind (a language model, or the local one) that picks among
them. A `Desk` is what this one task has to hand: its run's journal and state, its clock and its budget.
"""

import asyncio

from headwaiter.journal.journal import Superseded
from headwaiter.protocol.events import Outcome
from headwaiter.protocol.state import Call, CallStatus, TaskStatus
from headwaiter.specialists import approval, attempts, cache, outcomes, progress, writes
from headwaiter.specialists.context import Escalate, ToolError
from headwaiter.specialists.desk import Desk
from headwaiter.specialists.finish import hand_in
from headwaiter.specialists.post import Post
from headwaiter.specialists.references import read_context
from headwaiter.specialists.use import ToolUse


async def work(post: Post, desk: Desk) -> None:
    """Take one task as far as it can go. Safe to call again after any interruption.

    It ends by sending the supervisor a message, which changes the task's status: the result, when the mind
    calls `finish`, or word that it waits for a person. Or it raises `Halt`, which opens an inbox item.
    """
    task, state = desk.task, desk.state
    while task.status is TaskStatus.RUNNING:
        if task.halt:  # A tool raised `Escalate`, or failed fatally.
            raise task.halt
        if not task.open_calls:
            progress.check(desk)
            await post.mind.take_step(post, desk)
            continue
        for calls in _rounds(post, task.open_calls):
            if not task.halt:
                await _all_at_once(post, desk, calls)
        if not state.can_go_on(task) and not task.halt:
            items = [item.id for item in state.items.values() if item.task_id == task.id]
            desk.send("status", "wait_for_person", {"state": "waiting", "items": items})


def _rounds(post: Post, calls: list[Call]) -> list[list[Call]]:
    """Neighbouring reads run at once. A write runs alone, in the order that the model asked for."""
    rounds: list[list[Call]] = []
    for call in calls:
        if call.status is CallStatus.WAITING:  # For a person. It does not hold up the others.
            continue
        if rounds and post.only_reads(call) and post.only_reads(rounds[-1][0]):
            rounds[-1].append(call)
        else:
            rounds.append([call])
    return rounds


async def _all_at_once(post: Post, desk: Desk, calls: list[Call]) -> None:
    if len(calls) == 1:  # The usual case, which needs no task of its own.
        await _settle(post, desk, calls[0])
        return
    async with asyncio.TaskGroup() as group:
        for call in calls:
            group.create_task(_settle(post, desk, call))


async def _settle(post: Post, desk: Desk, call: Call) -> None:
    """Give a call its outcome, or put it to a person. Any step may refuse it, and the model is told why."""
    if await writes.settled_by_earlier_attempt(post, desk, call):  # As after a crash or a timeout.
        return
    step = desk.task.steps[-1]
    try:
        if step.reply.cut_off and call is step.calls[-1]:
            raise ToolError("Your reply hit its length limit, so this call was not run.", "Make it shorter.")
        if call.tool == "finish":
            await hand_in(post, desk, call)
        elif call.tool == "read_context":
            text = read_context(desk.state, desk.task, post.window(desk), call.asked.arguments)
            outcomes.record(desk, call, Outcome.OK, text)
        else:
            await _use_tool(post, desk, call)
    except (ToolError, Escalate) as refusal:
        outcomes.failed(desk, call, refusal)


async def _use_tool(post: Post, desk: Desk, call: Call) -> None:
    journal = desk.journal
    tool = await post.allowed(desk, call.tool)
    use = ToolUse.validated(desk, tool, call)
    async with writes.turn(use):  # Writes to one `resource` take turns. Other calls go straight in.
        if await approval.holds_up(post, use):
            return
        # With no pause after that check, so that another task's check sees this call.
        journal.record(use.intent())
        if not tool.read_only:
            # A started write outlives its task's deadline and cancellation: it obeys only its own timeout.
            await asyncio.shield(journal.start_write(call.id, _carry_out(use)))
        elif tool.cache:
            await cache.read_through(use, _carry_out)
        else:
            await _carry_out(use)


async def _carry_out(use: ToolUse) -> None:
    """Call the function and record the outcome. Each attempt at a write waits until its intent is on disk."""
    try:
        result = await attempts.result(use)
    except Superseded:
        return  # The run's next holder finds the intent with no outcome, and takes it as unknown.
    except Exception as error:  # noqa: BLE001 - whatever a tool raises is its outcome
        outcomes.failed(use.desk, use.call, error, use.changes)
    else:
        outcomes.succeeded(use.desk, use.call, result, use.changes)
