"""A plan with no language model: one task for each request that the goal makes."""

import asyncio
import re
from collections.abc import Sequence

from headwaiter.local.intent import Intent
from headwaiter.local.mind import LocalMind
from headwaiter.local.parameters import EMAIL
from headwaiter.local.reader import Reader, Request
from headwaiter.protocol.events import PlanMade, Planned
from headwaiter.protocol.inbox import Halt, Kind
from headwaiter.protocol.markers import clip
from headwaiter.protocol.messages import SUPERVISOR
from headwaiter.protocol.state import State, TaskStatus
from headwaiter.specialists.desk import Desk
from headwaiter.specialists.specialist import Specialist
from headwaiter.text.requests import asks, is_courtesy


class LocalTier:
    """Making one fits a router, which blocks."""

    def __init__(self, specialists: Sequence[Specialist]) -> None:
        self._reader = Reader(specialists)
        self.mind = LocalMind(self._reader)
        self._offer = "\n".join(["I can help with:", *(f"- {s.description}" for s in specialists)])

    async def plan(self, desk: Desk) -> PlanMade:
        state = desk.state
        # Before any plan, every message is new. After one, only the latest is.
        goal = "\n".join(state.heard) if state.route is None else state.heard[-1]
        requests = await asyncio.to_thread(self._reader.requests, goal)
        if not state.work and not any(request.choice for request in requests):
            if is_courtesy(goal):
                reply = "You are welcome." if re.search("thank|谢", goal.lower()) else self._offer
                return PlanMade(task_id=desk.task.id, route="local", reply=reply)
            raise Halt(Kind.UNROUTABLE, f'No tool clearly serves this request: "{clip(goal, 300)}"')
        tasks = self._tasks(state, requests)
        if len(tasks) > desk.office.limits.tasks:
            summary = (
                f"The goal makes {len(tasks)} requests, and a run has at most {desk.office.limits.tasks}."
            )
            raise Halt(Kind.UNROUTABLE, f"{summary} Answer or reassign it.")
        return PlanMade(task_id=desk.task.id, route="local", tasks=tasks)

    def _tasks(self, state: State, requests: list[Request]) -> list[Planned]:
        earlier = [task for task in state.tasks.values() if not task.stage]
        # What nobody clearly owns stays with the supervisor, which asks a person; the rest goes ahead.
        jobs = [(self._reader.owners[r.choice.tool] if r.choice else SUPERVISOR, r.text) for r in requests]
        # A task that was handed back until the user had signed in with a colleague is taken up again.
        jobs += [
            (task.owner, task.instruction)
            for task in earlier
            if task.status is TaskStatus.CANCELLED and state.route == "thread"
            if (intent := Intent.of(task)) and intent.blocked
        ]
        # Tasks carried over from the thread's last run may hold any of the ids.
        free = (f"t{number}" for number in range(1, len(state.tasks) + len(jobs) + 1))
        ids = [id for id in free if id not in state.tasks][: len(jobs)]
        first = [id for id, request in zip(ids, requests, strict=False) if _introduces(request)]
        tasks = [Planned(id, *job, [] if id in first else first) for id, job in zip(ids, jobs, strict=True)]
        for task in tasks[len(requests) :]:
            task.after = ids[: len(requests)]
        # A new plan replaces the tasks that have not begun.
        waiting = [task for task in earlier if task.status is TaskStatus.PENDING and not task.steps]
        return [Planned(task.id, task.owner, task.instruction, task.after) for task in waiting] + tasks


def _introduces(request: Request) -> bool:
    """Other requests may need what "I am ann@example.com" sets up."""
    return bool(request.choice and EMAIL.search(request.text)) and not asks(request.text)
