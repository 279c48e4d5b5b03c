"""A run as its callers see it."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal

from headwaiter.protocol.inbox import Item
from headwaiter.protocol.state import RunStatus, State, Task, TaskStatus, Usage


@dataclass(slots=True, kw_only=True)
class TaskView:
    id: str
    owner: str
    status: TaskStatus
    instruction: str | None = None
    after: list[str] = field(default_factory=list)
    answer: str | None = None
    output: Any = None
    confidence: float | None = None
    evidence: list[str] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class Run:
    id: str
    kind: Literal["goal", "job"]
    status: RunStatus
    goal: str
    team: str
    tenant: str
    user: str | None
    thread: str | None
    answer: str | None
    """While the run waits, this is what to tell the user meanwhile."""
    output: Any
    needs_input: bool
    confidence: float | None
    error: str | None
    tasks: list[TaskView]
    inbox: list[Item]
    usage: Usage
    trace_id: str
    version: str
    parent: str | None
    started_at: datetime
    finished_at: datetime | None


def view(state: State) -> Run:
    started, end = state.started, state.finished
    return Run(
        id=state.id,
        kind="goal" if started.job is None else "job",
        status=state.status,
        goal=started.goal,
        team=started.team,
        tenant=started.tenant,
        user=started.user,
        thread=started.thread,
        answer=end.answer if end else state.meanwhile if state.status is RunStatus.WAITING else None,
        output=state.progress or (end.output if end else None),
        needs_input=bool(end and end.needs_input),
        confidence=end.confidence if end else None,
        error=end.error if end else None,
        tasks=[_task(task) for task in state.tasks.values() if task.stage is None],
        inbox=list(state.items.values()),
        usage=replace(state.usage),
        trace_id=started.trace_id,
        version=state.version,
        parent=state.forked.parent if state.forked else None,
        started_at=started.at,
        finished_at=end.at if end else None,
    )


def _task(task: Task) -> TaskView:
    shown = TaskView(
        id=task.id, owner=task.owner, status=task.status, instruction=task.instruction, after=task.after
    )
    if result := task.result:
        shown.answer, shown.output = result.answer, result.output
        shown.confidence, shown.evidence = result.confidence, result.evidence
    return shown
