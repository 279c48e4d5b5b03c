"""Breaks a goal into a graph of tasks."""

import re
from collections.abc import Collection, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any, Protocol

from headwaiter.models import Model, Request, Shape, prompt, record
from headwaiter.protocol.events import PlanMade, Planned
from headwaiter.protocol.inbox import Halt, Kind
from headwaiter.protocol.markers import clip, data
from headwaiter.protocol.state import State, Task, TaskStatus
from headwaiter.schemas import validator
from headwaiter.specialists import briefing
from headwaiter.specialists.desk import Desk
from headwaiter.specialists.references import Previews
from headwaiter.specialists.specialist import Specialist, repeated
from headwaiter.storage.threads import Thread
from headwaiter.supervisor.structured import ask_until_valid, conversation_of

_AGAIN = prompt(__package__, "plan_again")
_QUESTION = re.compile(r"\?(?!\w)|[？؟]")


class Planner(Protocol):
    async def plan(self, desk: Desk) -> PlanMade:
        """Plan whatever the tasks already begun do not cover. Raises `Halt` if it does not know how."""


class ModelPlanner:
    def __init__(self, model: Model, specialists: Sequence[Specialist], instructions: str, most: int) -> None:
        self._model, self._most = model, most
        self._owners = [specialist.name for specialist in specialists]
        roster = "\n".join(
            f"- {s.name}: {s.description}"
            + (f" Tools: {', '.join(t.name for t in s.ready_tools)}." if s.tools else "")
            for s in specialists
        )
        self._system = prompt(__package__, "plan").format(
            specialists=roster, most=str(most), instructions=instructions
        )
        self._shape = _shape(self._owners)

    async def plan(self, desk: Desk) -> PlanMade:
        state, task = desk.state, desk.task
        plan = await ask_until_valid(
            desk,
            self._model,
            lambda: self.request(state, desk.journal.thread, task, desk.window(self._model)),
            lambda plan: self._problem(state, plan),
            Kind.UNROUTABLE,
        )
        text = (plan.get("text") or "").strip()
        if plan["decision"] == "ask_human":
            raise Halt(
                Kind.UNROUTABLE, f"Choose who should take this goal. {text or 'The planner does not know.'}"
            )
        made = PlanMade(task_id=task.id, route="model", tasks=new_tasks(state, _tasks(state, plan)))
        if plan["decision"] == "reply":
            made.reply, made.needs_input = text, bool(_QUESTION.search(text))
        return made

    def request(self, state: State, thread: Thread, task: Task, window: int) -> Request:
        parts = briefing.conversation(state, thread, Previews(window, readable=False))
        if known := [_standing(other) for other in state.tasks.values() if not other.stage]:
            parts.append(_AGAIN.format(tasks=data("tasks", "\n".join(known))))
        return conversation_of(task, self._system, "\n\n".join(parts), self._shape)

    def _problem(self, state: State, plan: Any) -> str | None:
        if problem := validator("plan").problem(plan):
            return problem
        if plan["decision"] == "reply" and not (plan.get("text") or "").strip():
            return "A reply needs its text."
        if plan["decision"] == "ask_human":
            return None
        tasks, kept = _tasks(state, plan), begun(state)
        if plan["decision"] == "delegate" and not tasks and not kept:
            return "To delegate, give at least one task."
        if len(kept) + len(new_tasks(state, tasks)) > self._most:
            return f"A run has at most {self._most} tasks."
        return problem_with_graph(tasks, self._owners, [task.id for task in kept])


def begun(state: State) -> list[Task]:
    """The tasks that a new plan keeps."""
    return [task for task in state.work if task.begun]


def problem_with_graph(
    tasks: list[Planned], owners: Collection[str], kept: Collection[str] = ()
) -> str | None:
    if twice := repeated(task.id for task in tasks):
        return f'Two tasks have the id "{twice}".'
    ids = {task.id for task in tasks} | set(kept)
    for task in tasks:
        if task.owner not in owners:
            return f'Task "{task.id}" names "{task.owner}", but the specialists are: {", ".join(owners)}.'
        if unknown := set(task.after) - ids:
            return f'Task "{task.id}" comes after "{min(unknown)}", which is not a task.'
    try:
        TopologicalSorter({task.id: task.after for task in tasks}).prepare()
    except CycleError as error:
        return f"These tasks wait for each other in a cycle: {', '.join(error.args[1])}."
    return None


def new_tasks(state: State, tasks: list[Planned]) -> list[Planned]:
    """Drop those that repeat a task already begun, and rename those that only share its id."""
    kept = {task.id: (task.owner, task.instruction) for task in begun(state)}
    taken = kept.keys() | {task.id for task in state.having(TaskStatus.CANCELLED)}
    fresh = [task for task in tasks if kept.get(task.id) != (task.owner, task.instruction)]
    names = {task.id: f"{task.id}.{state.seq}" for task in fresh if task.id in taken}
    return [
        Planned(names.get(t.id, t.id), t.owner, t.instruction, [names.get(id, id) for id in t.after])
        for t in fresh
    ]


def _tasks(state: State, plan: dict[str, Any]) -> list[Planned]:
    """A reply starts no work, but a reply to a further message must not drop what remains to be done."""
    if plan["decision"] == "reply" and not state.work:
        return []
    return [Planned(t["id"], t["owner"], t["instruction"], t.get("after", [])) for t in plan.get("tasks", [])]


def _standing(task: Task) -> str:
    status = "handed back" if task.status is TaskStatus.CANCELLED else task.status.value
    if not task.begun:
        status = "not begun"
    said = f" -> {clip(task.result.answer, 300)}" if task.result else ""
    return f"{task.id} ({task.owner}, {status}): {task.instruction}{said}"


def _shape(owners: list[str]) -> Shape:
    """Tighter than the published schema, which says what is accepted: this says what to write."""
    text = {"type": "string"}
    task = record(
        id=text, owner=text | {"enum": owners}, instruction=text, after={"type": "array", "items": text}
    )
    decision = text | {"enum": ["delegate", "reply", "ask_human"]}
    return Shape(
        "plan",
        "What to do with the goal.",
        record(decision=decision, tasks={"type": "array", "items": task}, text=text),
    )
