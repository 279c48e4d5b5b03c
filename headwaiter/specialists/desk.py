"""What a task has to hand while it works."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any

import orjson

from headwaiter.journal.budget import Meter
from headwaiter.journal.clock import Clock
from headwaiter.journal.journal import Journal
from headwaiter.models import (
    Breaker,
    ContentRefused,
    ContextTooLong,
    Gateway,
    Listener,
    Model,
    ModelUnavailable,
    Request,
)
from headwaiter.protocol.codec import to_json
from headwaiter.protocol.events import BrakeFired, ContextFolded, MessageSent
from headwaiter.protocol.inbox import Halt, Kind
from headwaiter.protocol.limits import Limits
from headwaiter.protocol.messages import SUPERVISOR, Message, MessageType
from headwaiter.protocol.redaction import Redactor
from headwaiter.protocol.state import Call, State, Task
from headwaiter.specialists.context import ToolContext

if TYPE_CHECKING:
    from headwaiter.specialists.evidence import Verdict

SMALLEST_WINDOW = 400


@dataclass(slots=True, kw_only=True)
class Office:
    """What all the runs of one team share, in one process."""

    gateway: Gateway
    limits: Limits
    redact: Redactor
    deps: Any = None
    tool_names: frozenset[str] = frozenset()
    """Those of all the team's specialists."""
    reviews_answers: bool = False
    """Something must see an answer before the user does, so none is streamed."""
    guard_output: Callable[["Desk", str, str], Awaitable[str]] | None = None
    """Passes a text, and words for what it is, through the team's output guards. Raises `Halt`."""
    teaches: bool = True
    """Runs that end well become routing examples."""
    around_tool: Callable[[State, Call], AbstractContextManager[object]] = lambda state, call: nullcontext()
    breakers: defaultdict[object, Breaker] = field(default_factory=lambda: defaultdict(Breaker))
    overruns: dict[str, asyncio.Task[Any]] = field(default_factory=dict)
    """Writes that outlasted their timeout and could not be stopped, by idempotency key."""
    _loose_ends: set[asyncio.Task[None]] = field(default_factory=set)

    def see_out(self, work: Coroutine[Any, Any, None]) -> None:
        """Carry on with something after its run has been let go, until the office closes."""
        self._loose_ends.add(task := asyncio.create_task(work))
        task.add_done_callback(self._loose_ends.discard)

    def close(self) -> None:
        for task in self._loose_ends:
            task.cancel()


def idempotency_key(state: State, call: Call) -> str:
    return f"{state.id}-{call.id}"


class Desk:
    def __init__(self, office: Office, journal: Journal, task: Task, seconds: float | None) -> None:
        self.office = office
        self.journal = journal
        self.state = journal.state
        self.task = task
        self.clock = Clock(journal, task, seconds)
        self.meter = Meter(journal, office.limits, self.clock, task.id)
        self.threshold = journal.thresholds.get(task.owner, office.limits.min_confidence)
        """The confidence under which this task's result goes to a person."""
        self.weighed: dict[tuple[str, ...], Verdict] = {}
        """What this step's stream found of its quotes, so that `finish` need not weigh them again."""

    def context(self, call: Call | None = None) -> ToolContext:
        started, shared = self.state.started, self.journal.thread.state
        earlier = [self.state.tasks[id] for id in self.task.after]
        return ToolContext(
            run_id=started.run_id,
            tenant=started.tenant,
            user=started.user,
            thread=started.thread,
            idempotency_key=idempotency_key(self.state, call) if call else started.run_id,
            deps=self.office.deps,
            context=deepcopy(started.context) if started.context else {},
            state=deepcopy(shared) if shared else {},
            inputs={task.id: deepcopy(task.result.output) for task in earlier if task.result},
        )

    def send(self, type: MessageType, intent: str, payload: object, deadline: datetime | None = None) -> None:
        """A message between the supervisor and this task's owner."""
        task, state = self.task, self.state
        deadline = deadline or task.deadline
        assert deadline
        sender, receiver = (SUPERVISOR, task.owner) if type == "dispatch" else (task.owner, SUPERVISOR)
        message = Message(
            message_id=f"{state.id}:{state.seq + 1}",
            task_id=task.id,
            type=type,
            sender=sender,
            receiver=receiver,
            owner=task.owner,
            intent=intent,
            payload=payload if isinstance(payload, dict) else to_json(payload),
            context_ref=f"{state.id}/{task.id}",
            priority=state.started.priority,
            deadline=deadline,
        )
        self.journal.record(MessageSent(message=message))

    def brake(self, name: str, why: str, note: str | None = None) -> None:
        self.journal.record(BrakeFired(task_id=self.task.id, brake=name, why=why, note=note))

    def window(self, model: Model) -> int:
        return min(model.window, self.task.window or model.window)

    async def ask(
        self, model: Model, request: Callable[[], Request], listener: Listener | None = None
    ) -> None:
        """Add the model's reply to the task's steps. `request` is built again if it proves too long."""
        while True:
            asked = request()
            try:
                await self.office.gateway.ask(model, asked, self.meter, listener)
            except ContextTooLong as error:
                self._shrink(model, asked, error)
            except ModelUnavailable as error:
                summary = f"No model answers, so this is being retried; or answer it yourself. {error}"
                raise Halt(Kind.MODEL_UNAVAILABLE, summary, model=model.name) from None
            except ContentRefused as error:
                raise Halt(Kind.STUCK, f"The model's content filter stopped this task. {error}") from None
            else:
                return

    def _shrink(self, model: Model, refused: Request, error: ContextTooLong) -> None:
        task = self.task
        window = min(self.window(model), len(orjson.dumps(refused.turns)) // 4) * 2 // 3
        if window < SMALLEST_WINDOW:
            raise Halt(Kind.STUCK, f"The prompt does not fit {model.name} even when trimmed. {error}")
        steps = max(task.folded, (task.folded + len(task.steps)) // 2)
        why = "The model said that the prompt was too long."
        self.journal.record(ContextFolded(task_id=task.id, steps=steps, window=window, why=why))
