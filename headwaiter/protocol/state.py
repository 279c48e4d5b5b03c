"""What is known about a run. Only `fold.py` changes it; the loops ask it what is left to do."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

from headwaiter.protocol.events import (
    Exchange,
    ModelStarted,
    Outcome,
    Route,
    RunFinished,
    RunForked,
    RunStarted,
    RunStopped,
    Stage,
)
from headwaiter.protocol.inbox import OUTLIVES_THE_RUN, Halt, Item, Kind
from headwaiter.protocol.messages import Result
from headwaiter.protocol.replies import Reply, ToolCall


class RunStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


class TaskStatus(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    REPORTED = "reported"
    """Its result is in, and the supervisor has yet to judge it."""
    WAITING = "waiting"
    NEEDS_INPUT = "needs_input"
    DONE = "done"
    CANCELLED = "cancelled"


class CallStatus(StrEnum):
    NEW = "new"
    WAITING = "waiting"
    APPROVED = "approved"
    STARTED = "started"
    UNKNOWN = "unknown"
    DONE = "done"


ENDED = (RunStatus.DONE, RunStatus.FAILED, RunStatus.CANCELLED)
TASK_ENDED = (TaskStatus.DONE, TaskStatus.NEEDS_INPUT, TaskStatus.CANCELLED)
SUCCEEDED = (Outcome.OK, Outcome.EMPTY)


@dataclass(slots=True, eq=False)
class Call:
    id: str
    task_id: str
    asked: ToolCall
    status: CallStatus = CallStatus.NEW
    arguments: dict[str, Any] | None = None
    """Validated, with defaults. Set once it is started or put to a person."""
    started: int = 0
    """The `seq` of its latest `tool.started`."""
    write: bool = False
    resource: str | None = None
    edited: bool = False
    conflict_cleared: bool = False
    unknowns: int = 0
    """Attempts that may have written."""
    outcome: Outcome | None = None
    result: Any = None
    text: str | None = None
    """The result as text, kept from its first use."""

    @property
    def tool(self) -> str:
        return self.asked.name

    @property
    def may_write(self) -> bool:
        """It wrote, may have, or is about to."""
        unwritten = self.status is CallStatus.DONE and self.outcome not in (*SUCCEEDED, Outcome.UNKNOWN)
        return self.write and not unwritten


@dataclass(slots=True, eq=False)
class Step:
    """One reply, its calls and what was said after them. A prompt keeps or drops it whole."""

    reply: Reply
    calls: list[Call]
    notes: list[str] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Task:
    id: str
    owner: str
    instruction: str = ""
    after: list[str] = field(default_factory=list)
    stage: Stage | None = None
    status: TaskStatus = TaskStatus.PENDING
    result: Result | None = None
    by_person: bool = False
    """A person gave or approved the result."""
    reassigned: bool = False
    """A person chose an owner for it."""
    steps: list[Step] = field(default_factory=list)
    counted_from: int = 0
    """The limit on steps counts from this one."""
    folded: int = 0
    window: int | None = None
    brakes: dict[str, int] = field(default_factory=dict)
    """How many steps the task had when each brake last fired."""
    halt: Halt | None = None
    deadline: datetime | None = None
    worked_until: datetime | None = None
    handed_back: list[tuple[str, str]] = field(default_factory=list)
    """Each earlier owner, and its reason."""
    auto_retries: int = 0

    @property
    def begun(self) -> bool:
        """A new plan keeps it. One that has just changed hands has no steps, but may have written."""
        changed_hands = self.reassigned or bool(self.handed_back)
        return self.status is not TaskStatus.PENDING or bool(self.steps) or changed_hands

    @property
    def open_calls(self) -> list[Call]:
        return [c for c in self.steps[-1].calls if c.status is not CallStatus.DONE] if self.steps else []

    @property
    def steps_taken(self) -> int:
        return len(self.steps) - self.counted_from

    @property
    def seconds_left(self) -> float | None:
        """What it had left when it last did anything, or None if it has a full allowance coming."""
        if self.deadline is None or self.worked_until is None:
            return None
        return max(0.0, (self.deadline - self.worked_until).total_seconds())


@dataclass(slots=True)
class Usage:
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0
    """None when some call's price is unknown."""
    estimated: bool = False


@dataclass(slots=True)
class Draft:
    text: str
    needs_input: bool = False
    output: Any = None
    approved: bool = False
    """A person overruled the reviewer. The output guards have yet to see it."""
    final: bool = False


@dataclass(slots=True, eq=False)
class State:
    started: RunStarted
    seq: int = 1
    status: RunStatus = RunStatus.QUEUED
    version: str = ""
    requests: list[str] = field(default_factory=list)
    """The goal, then whatever the user added."""
    checked: int = 0
    """How many of them the input guards have passed."""
    guarded: bool = False
    memories: list[Exchange] | None = None
    forked: RunForked | None = None

    planned: bool = False
    route: Route | None = None
    tasks: dict[str, Task] = field(default_factory=dict)
    """The specialists' tasks and the supervisor's stages."""
    stage: Task | None = None
    """The stage under way."""
    calls: dict[str, Call] = field(default_factory=dict)
    writes: dict[str, Call] = field(default_factory=dict)
    shared: dict[str, Any] = field(default_factory=dict)
    """`ctx.state`, for a run with no thread."""
    items: dict[str, Item] = field(default_factory=dict)
    """The open ones."""
    opened: list[Kind] = field(default_factory=list)
    """The kind of each item that a reviewer was given."""

    usage: Usage = field(default_factory=Usage)
    attempts: dict[int, ModelStarted] = field(default_factory=dict)
    """Model calls under way, with what they reserved."""
    budget_tokens: int = 0
    budget_usd: float = 0.0
    """Spent since a person last granted a fresh budget."""
    granted_at: datetime | None = None
    warned: set[str] = field(default_factory=set)

    remark: Draft | None = None
    """What a rule or the planner said to the user."""
    draft: Draft | None = None
    objections: list[list[str]] = field(default_factory=list)
    """The problems that each review found."""
    progress: dict[str, Any] | None = None
    meanwhile: str | None = None
    stopped: RunStopped | None = None
    finished: RunFinished | None = None
    good: bool | None = None

    @property
    def id(self) -> str:
        return self.started.run_id

    @property
    def heard(self) -> list[str]:
        """The user's words, as far as a model may see them."""
        return self.requests[: self.checked] if self.guarded else self.requests

    @property
    def work(self) -> list[Task]:
        """The specialists' tasks that still count."""
        return [t for t in self.tasks.values() if t.stage is None and t.status is not TaskStatus.CANCELLED]

    @property
    def last_tasks(self) -> list[Task]:
        """Those that the plan ends in."""
        work = self.work
        needed = {earlier for task in work for earlier in task.after}
        return [task for task in work if task.id not in needed]

    @property
    def confirmation(self) -> Item | None:
        return next((item for item in self.items.values() if item.approver == "user"), None)

    @property
    def held_up(self) -> bool:
        return any(task.status is TaskStatus.WAITING for task in self.tasks.values())

    def free_id(self, wanted: str) -> str:
        """An id for a new task, which must never take the place of one that has begun."""
        return f"{wanted}.{self.seq}" if wanted in self.tasks and self.tasks[wanted].begun else wanted

    def having(self, status: TaskStatus) -> list[Task]:
        return [task for task in self.tasks.values() if task.status is status]

    @property
    def unchecked(self) -> bool:
        return self.guarded and self.checked < len(self.requests)

    def ready(self) -> list[Task]:
        """The tasks that can be dispatched now."""
        return [task for task in self.tasks.values() if self.is_ready(task)]

    def is_ready(self, task: Task) -> bool:
        if task.stage is None and self.unchecked:
            return False
        if task.status is TaskStatus.PENDING:
            wanted = self.planned or task.stage is not None
            return wanted and all(self.tasks[earlier].status is TaskStatus.DONE for earlier in task.after)
        return task.status is TaskStatus.WAITING and self.can_go_on(task)

    def can_go_on(self, task: Task) -> bool:
        """Whether it has something to do that waits for nobody."""
        for item in self.items.values():
            if item.task_id == task.id and not item.call_id and item.kind is not Kind.AUDIT:
                return False
        # The user confirms one thing at a time, so a call that was left new is waiting its turn.
        stuck = (CallStatus.WAITING, CallStatus.NEW) if self.confirmation else (CallStatus.WAITING,)
        calls = task.open_calls
        return not calls or any(call.status not in stuck for call in calls)

    def moot_items(self) -> list[Item]:
        """Open items that no longer hold anything up."""
        return [item for item in self.items.values() if self._is_moot(item)]

    def _is_moot(self, item: Item) -> bool:
        if item.kind in OUTLIVES_THE_RUN:
            return False
        if item.call_id:
            return self.calls[item.call_id].status is not CallStatus.WAITING
        if item.kind is Kind.BUDGET and self.granted_at and item.opened_at <= self.granted_at:
            return True
        return item.task_id is None or self.tasks[item.task_id].status is not TaskStatus.WAITING

    def depends_on(self, task: Task, other: Task) -> bool:
        seen: set[str] = set()
        ahead = list(task.after)
        while ahead:
            if (earlier := ahead.pop()) not in seen:
                seen.add(earlier)
                ahead += self.tasks[earlier].after
        return other.id in seen
