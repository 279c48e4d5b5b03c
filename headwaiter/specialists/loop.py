"""The specialist's loop."""

import asyncio

from headwaiter.protocol.state import Call, CallStatus, TaskStatus
from headwaiter.specialists import progress
from headwaiter.specialists.calls import make_call
from headwaiter.specialists.desk import Desk
from headwaiter.specialists.finish import hand_in
from headwaiter.specialists.post import Post


async def work(post: Post, desk: Desk) -> None:
    """Take one task as far as it can go. Safe to call again after any interruption."""
    task, state = desk.task, desk.state
    while task.status is TaskStatus.RUNNING:
        if task.halt:
            raise task.halt
        if not task.open_calls:
            progress.check(desk)
            await post.mind.take_step(post, desk)
            continue
        await run_calls(
            post, desk, [call for call in task.open_calls if call.status is not CallStatus.WAITING]
        )
        if not state.can_go_on(task) and not task.halt:
            items = [item.id for item in state.items.values() if item.task_id == task.id]
            desk.send("status", "wait_for_person", {"state": "waiting", "items": items})


async def run_calls(post: Post, desk: Desk, calls: list[Call]) -> None:
    """Neighbouring reads run at once. A write runs alone, in the order that the model asked for."""
    reads: list[Call] = []
    for call in calls:
        if post.only_reads(call):
            reads.append(call)
            continue
        await _all_at_once(post, desk, reads)
        reads = []
        if desk.task.halt:
            return
        await (hand_in if call.tool == "finish" else make_call)(post, desk, call)
    await _all_at_once(post, desk, reads)


async def _all_at_once(post: Post, desk: Desk, calls: list[Call]) -> None:
    if len(calls) == 1:
        await make_call(post, desk, calls[0])
    elif calls:
        async with asyncio.TaskGroup() as group:
            for call in calls:
                group.create_task(make_call(post, desk, call))
