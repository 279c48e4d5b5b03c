"""Each task has one owner and a deadline, and ends in a result or an inbox item."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import NamedTuple

from headwaiter.journal.inbox import open_item
from headwaiter.journal.journal import Journal, now
from headwaiter.protocol.events import StageStarted
from headwaiter.protocol.inbox import ACTIONS, Action, Halt, Kind
from headwaiter.protocol.markers import clip
from headwaiter.protocol.messages import SUPERVISOR
from headwaiter.protocol.state import Task, TaskStatus
from headwaiter.specialists.desk import Desk, Office

MOST_CRASHES = 4

Work = Callable[[Desk], Awaitable[None]]


class Duty(NamedTuple):
    """How a task is done, and the seconds that it may take."""

    work: Work
    seconds: float | None


class Workers:
    """The tasks of one run that are being worked on."""

    def __init__(self, group: asyncio.TaskGroup, journal: Journal, office: Office, owners: list[str]) -> None:
        self._group, self._journal, self._office, self._owners = group, journal, office, owners
        self.busy: dict[asyncio.Task[None], Task] = {}

    def start(self, task: Task, duty: Duty) -> None:
        """A task that was interrupted, or waited for a person, gets the time that it had left."""
        seconds = duty.seconds if task.seconds_left is None else task.seconds_left
        deadline = None if seconds is None else now() + timedelta(seconds=seconds)
        if task.stage:
            self._journal.record(StageStarted(task_id=task.id, stage=task.stage, deadline=deadline))
        desk = Desk(self._office, self._journal, self._journal.state.tasks[task.id], seconds)
        if not task.stage:
            payload = {"instruction": task.instruction, "after": task.after}
            desk.send("dispatch", "resume" if task.steps else "perform", payload, deadline)
        worker = self._group.create_task(self._attend(desk, duty))
        self.busy[worker] = desk.task
        worker.add_done_callback(self._ended)

    def cancel_unwanted(self) -> None:
        """Those whose task a cancellation, a decision or a new plan has overtaken."""
        for worker, task in self.busy.items():
            if task.status is not TaskStatus.RUNNING and not worker.cancelling():
                worker.cancel()

    def _ended(self, worker: asyncio.Task[None]) -> None:
        del self.busy[worker]
        self._journal.wake()

    async def _attend(self, desk: Desk, duty: Duty) -> None:
        try:
            if self._journal.crashes >= MOST_CRASHES:
                raise Halt(
                    Kind.STUCK, "This run keeps killing the process that works on it.", reason="crashes"
                )
            async with desk.clock:
                await duty.work(desk)
        except Halt as halt:
            self._escalate(desk, halt)
        except TimeoutError:
            if not desk.clock.expired:
                raise
            self._escalate(desk, _too_slow(desk.task, duty))

    def _escalate(self, desk: Desk, halt: Halt) -> None:
        if desk.task.status is TaskStatus.RUNNING:
            if not desk.task.stage:
                desk.send("error", "escalate", {"kind": halt.kind.value, "summary": halt.summary})
            escalate(self._journal, self._office, desk.task, halt, self._owners)


def _too_slow(task: Task, duty: Duty) -> Halt:
    doing = f"the {task.stage.replace('_', '-')}" if task.stage else f'"{clip(task.instruction, 200)}"'
    calls = [call.tool for call in task.open_calls]
    cause = f"waiting for {', '.join(calls) or 'the model'}"
    summary = f"{task.owner} did not finish {doing} within {duty.seconds:g} s, and was {cause}."
    return Halt(Kind.TIMEOUT, summary, calls=calls)


def escalate(journal: Journal, office: Office, task: Task, halt: Halt, owners: list[str]) -> None:
    state = journal.state
    details = {"goal": clip(state.requests[-1], 2000), **halt.details}
    if not task.stage:
        details |= {"owner": task.owner, "instruction": task.instruction}
    if Action.REASSIGN in ACTIONS[halt.kind]:
        details["owners"] = owners
    open_item(journal, office.limits, task.id, halt.kind, halt.summary, details)


async def unowned(desk: Desk) -> None:
    """For a part of the goal that the planner could not place, or whose specialist has left the team."""
    task = desk.task
    cause = (
        "Nobody clearly owns" if task.owner == SUPERVISOR else f'"{task.owner}" has left the team, and had'
    )
    raise Halt(Kind.UNROUTABLE, f'{cause} this task. Reassign or answer it: "{clip(task.instruction, 300)}"')
