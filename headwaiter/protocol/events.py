"""Everything that can happen to a run. Events are stored facts: add fields with defaults, and rename none.

They and their parts have no slots, since orjson takes twice as long to write a dataclass that has.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, Literal

from headwaiter.protocol.inbox import Action, Item, Kind
from headwaiter.protocol.messages import Message, Result
from headwaiter.protocol.replies import Charge, Reply

_UNSTAMPED = datetime.fromtimestamp(0, UTC)

Ending = Literal["done", "failed", "cancelled"]
Route = Literal["rule", "shortcut", "model", "local", "fixed", "thread"]


class Stage(StrEnum):
    """The supervisor's own work. A stage is a task too, so it has a deadline, a budget and an inbox."""

    GUARD = "guard"
    PLAN = "plan"
    WRITE_UP = "write_up"
    REVIEW = "review"
    JOB = "job"


class Outcome(StrEnum):
    OK = "ok"
    EMPTY = "empty"
    ERROR = "error"
    REJECTED = "rejected"
    SKIPPED = "skipped"
    UNKNOWN = "unknown"


@dataclass
class Exchange:
    """One turn of a conversation."""

    goal: str
    answer: str


@dataclass
class PastStep:
    """A step of an earlier run's task, which ended in a question to the user."""

    reply: Reply
    results: list[tuple[Outcome, Any]]
    notes: list[str]


@dataclass
class Planned:
    id: str
    owner: str
    instruction: str
    after: list[str] = field(default_factory=list)
    past: list[PastStep] = field(default_factory=list)
    result: Result | None = None
    """Set when an earlier run of the thread has finished it."""


@dataclass(kw_only=True)
class Event:
    """The journal stamps `run_id`, `seq` and `at` when it records one."""

    run_id: str = ""
    seq: int = 0
    at: datetime = _UNSTAMPED
    type: str


# The run


@dataclass(kw_only=True)
class RunStarted(Event):
    type: Literal["run.started"] = "run.started"
    goal: str
    team: str
    tenant: str
    user: str | None = None
    thread: str | None = None
    context: dict[str, Any] = field(default_factory=dict)
    priority: int = 0
    version: str = ""
    trace_id: str = ""
    traceparent: str | None = None
    history: list[Exchange] = field(default_factory=list)
    """Turns that a chat client sent along, from before its thread began."""
    job: dict[str, Any] | None = None
    """The settings of a batch job. A run that has them is one."""


@dataclass(kw_only=True)
class RunClaimed(Event):
    """A process took the run up: at its start, after a decision, or after a crash."""

    type: Literal["run.claimed"] = "run.claimed"
    version: str
    guarded: bool = False
    """Its team has input guards."""


@dataclass(kw_only=True)
class RunForked(Event):
    """The events before this one were copied from `parent`."""

    type: Literal["run.forked"] = "run.forked"
    parent: str
    lanes: list[str]
    """Where the ancestors' writes are indexed."""
    writes: list[dict[str, Any]]
    state: dict[str, Any] = field(default_factory=dict)
    """`ctx.state` as it stood."""


@dataclass(kw_only=True)
class RunWaiting(Event):
    type: Literal["run.waiting"] = "run.waiting"
    answer: str
    """What to tell the user meanwhile."""


@dataclass(kw_only=True)
class RunStopped(Event):
    """The run was told to end early."""

    type: Literal["run.stopped"] = "run.stopped"
    status: Ending = "cancelled"
    reason: str | None = None
    by: str | None = None


@dataclass(kw_only=True)
class RunFinished(Event):
    type: Literal["run.finished"] = "run.finished"
    status: Ending
    answer: str | None
    output: Any = None
    confidence: float | None = None
    needs_input: bool = False
    error: str | None = None
    first_text_at: datetime | None = None
    """When the answer began to stream, if it did."""


# The user


@dataclass(kw_only=True)
class UserSent(Event):
    type: Literal["user.sent"] = "user.sent"
    text: str


@dataclass(kw_only=True)
class InputChecked(Event):
    """The input guards passed the user's next unchecked message, as `text`."""

    type: Literal["input.checked"] = "input.checked"
    task_id: str
    text: str
    history: list[Exchange] = field(default_factory=list)
    """With the goal: what they passed of the turns that a chat client sent along."""


@dataclass(kw_only=True)
class FeedbackGiven(Event):
    type: Literal["feedback"] = "feedback"
    good: bool
    text: str | None = None
    by: str | None = None


@dataclass(kw_only=True)
class ThreadSummarised(Event):
    type: Literal["thread.summarised"] = "thread.summarised"
    summary: str
    through: str
    """The last run that the summary covers."""


@dataclass(kw_only=True)
class MemoryRecalled(Event):
    type: Literal["memory.recalled"] = "memory.recalled"
    memories: list[Exchange]


# The supervisor


@dataclass(kw_only=True)
class StageStarted(Event):
    type: Literal["stage.started"] = "stage.started"
    task_id: str
    stage: Stage
    deadline: datetime | None


@dataclass(kw_only=True)
class PlanMade(Event):
    """`tasks` replace those not yet begun. `reply` is what the supervisor has to say itself."""

    type: Literal["plan.made"] = "plan.made"
    task_id: str
    route: Route
    tasks: list[Planned] = field(default_factory=list)
    reply: str | None = None
    needs_input: bool = False


@dataclass(kw_only=True)
class MessageSent(Event):
    type: Literal["message"] = "message"
    message: Message


@dataclass(kw_only=True)
class TaskAccepted(Event):
    type: Literal["task.accepted"] = "task.accepted"
    task_id: str
    threshold: float | None = None


@dataclass(kw_only=True)
class TaskMoved(Event):
    """Its owner handed it back. With no new `owner`, the goal goes to the planner."""

    type: Literal["task.moved"] = "task.moved"
    task_id: str
    owner: str | None


@dataclass(kw_only=True)
class AnswerDrafted(Event):
    type: Literal["answer.drafted"] = "answer.drafted"
    task_id: str | None
    text: str
    needs_input: bool = False


@dataclass(kw_only=True)
class AnswerReviewed(Event):
    """With no `problems`, the answer goes out. `text` and `output` are set where a guard changed them."""

    type: Literal["answer.reviewed"] = "answer.reviewed"
    task_id: str
    problems: list[str] = field(default_factory=list)
    text: str | None = None
    output: Any = None


# Model calls


@dataclass(kw_only=True)
class ModelStarted(Event):
    """One attempt, known from here on by this event's `seq`. With no task, it is outside any conversation."""

    type: Literal["model.started"] = "model.started"
    task_id: str | None
    model: str
    reserved: Charge


@dataclass(kw_only=True)
class ModelFinished(Event):
    type: Literal["model.finished"] = "model.finished"
    task_id: str | None
    attempt: int
    reply: Reply
    charge: Charge


@dataclass(kw_only=True)
class ModelFailed(Event):
    type: Literal["model.failed"] = "model.failed"
    task_id: str | None
    attempt: int
    error: str
    detail: str
    charged: bool
    """The provider may have done the work, so the whole reservation is spent."""


@dataclass(kw_only=True)
class LocalDecided(Event):
    """A step taken with no language model."""

    type: Literal["local.decided"] = "local.decided"
    task_id: str
    reply: Reply


# Tool calls


@dataclass(kw_only=True)
class ToolStarted(Event):
    type: Literal["tool.started"] = "tool.started"
    task_id: str
    call_id: str
    tool: str
    arguments: dict[str, Any]
    write: bool = False
    resource: str | None = None


@dataclass(kw_only=True)
class ToolFinished(Event):
    """Unless the outcome is `ok` or `empty`, `result` is a sentence that says what went wrong."""

    type: Literal["tool.finished"] = "tool.finished"
    task_id: str
    call_id: str
    tool: str
    outcome: Outcome
    result: Any = None
    state: dict[str, Any] | None = None
    """The keys of `ctx.state` that it changed; null removes one."""
    halts: Kind | None = None
    """The task cannot go on, and opens an item of this kind."""


# Brakes


@dataclass(kw_only=True)
class BrakeFired(Event):
    """A rule stepped in. `note` is what the task's model is told."""

    type: Literal["brake.fired"] = "brake.fired"
    task_id: str | None
    brake: str
    why: str
    note: str | None = None


@dataclass(kw_only=True)
class BudgetWarning(Event):
    type: Literal["budget.warning"] = "budget.warning"
    budget: Literal["tokens", "cost_usd", "tenant_usd_per_day", "unknown_price"]
    why: str


@dataclass(kw_only=True)
class ContextFolded(Event):
    """The task's first `steps` steps are shown as a summary from here on."""

    type: Literal["context.folded"] = "context.folded"
    task_id: str
    steps: int
    why: str
    window: int | None = None
    """The model refused a prompt, so its window is taken to be this many tokens."""


@dataclass(kw_only=True)
class DeadlineMoved(Event):
    """The task waited for a rate limit or for room in a budget, which is free."""

    type: Literal["deadline.moved"] = "deadline.moved"
    task_id: str
    deadline: datetime


# The inbox


@dataclass(kw_only=True)
class InboxOpened(Event):
    type: Literal["inbox.opened"] = "inbox.opened"
    item: Item


@dataclass(kw_only=True)
class InboxResolved(Event):
    type: Literal["inbox.resolved"] = "inbox.resolved"
    item_id: str
    action: Action
    by: str
    decided_at: datetime
    text: str | None = None
    arguments: dict[str, Any] | None = None
    owner: str | None = None


@dataclass(kw_only=True)
class InboxWithdrawn(Event):
    """The item no longer needs a decision."""

    type: Literal["inbox.withdrawn"] = "inbox.withdrawn"
    item_id: str


# Batch jobs


@dataclass(kw_only=True)
class JobProgressed(Event):
    """`progress` is merged into the run's `output`."""

    type: Literal["job.progressed"] = "job.progressed"
    progress: dict[str, Any]


# The answer as it is written. These are not stored, and have no `seq`.


@dataclass(kw_only=True)
class TextDelta:
    """`text` belongs at `offset`, counted in Unicode code points."""

    run_id: str
    type: Literal["text.delta"] = "text.delta"
    text: str
    offset: int


@dataclass(kw_only=True)
class TextReset:
    """Forget the text so far."""

    run_id: str
    type: Literal["text.reset"] = "text.reset"


Update = Event | TextDelta | TextReset
"""Whatever a subscriber to a run receives."""
