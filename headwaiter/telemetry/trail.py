"""A run's spans are a fold over its events, so any process derives the same ones from the journal.

A *leg* is one stretch of work, from a claim until the run waits, ends or loses its process. The first is
the root, and the others are its children. A leg's spans are released together when it ends: what has been
released is therefore always a whole tree, and a process that dies has released nothing of its last leg.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from headwaiter.protocol import events as ev
from headwaiter.protocol.inbox import Kind
from headwaiter.protocol.markers import clip
from headwaiter.protocol.replies import Charge
from headwaiter.telemetry import attributes
from headwaiter.telemetry.attributes import Attributes

MOST_CHATS = 500
"""Further model calls of a run count in their parents' totals, and have no spans."""
MOST_NOTES = 32

Content = Callable[[ev.Event], Attributes]


@dataclass(slots=True, eq=False)
class Span:
    seq: int
    """That of the event which began it. With the run's id, it makes the span's."""
    parent: "Span | None"
    name: str
    start: datetime
    attributes: Attributes
    end: datetime | None = None
    notes: list[tuple[str, datetime, Attributes]] = field(default_factory=list)
    spent: Charge | None = None
    """By it and all below it."""


class Trail:
    def __init__(self, started: ev.RunStarted, content: Content | None = None) -> None:
        self.started = started
        self.seq = started.seq
        self.released_through = 0
        """Every span that had ended by this event has been released."""
        self.finished = False
        self._content = content
        self._begin_again(started.at)

    def _begin_again(self, at: datetime) -> None:
        self._at = at
        self._released: list[Span] = []
        self._kept: list[Span] = []
        self._tasks: dict[str, Span] = {}
        """The latest span of each, ended or not."""
        self._stage: Span | None = None
        self._chats: dict[int, tuple[Span, Charge]] = {}
        self._tools: dict[str, Span] = {}
        self._waits: dict[str, Span] = {}
        self._chats_begun = 0
        self._claimed = False
        started = self.started
        self._root = self._begin(started, None, f"invoke_workflow {started.team}", attributes.run(started))
        self._root.start = at
        self._leg: Span | None = self._root

    def see(self, event: ev.Event) -> None:
        if isinstance(event, ev.RunClaimed) and self._claimed:
            self.interrupt()
        self.seq, self._at = event.seq, event.at
        if step := _STEPS.get(type(event)):
            step(self, event)
        if self._leg is None:
            self._release()

    def interrupt(self) -> None:
        """The process stopped after the last event seen."""
        if self._leg:
            self._end_leg("interrupted", {"error.type": "interrupted"})
            self._release()

    def take(self) -> list[Span]:
        """The spans released since the last call, parents first."""
        spans, self._released = self._released, []
        return spans

    def _release(self) -> None:
        self._released += [span for span in self._kept if span.end]
        self._kept = [span for span in self._kept if not span.end]
        self.released_through = self.seq

    def _begin(self, event: ev.Event, parent: Span | None, name: str, given: Attributes) -> Span:
        span = Span(event.seq, parent, name, event.at, given)
        if self._content:
            given |= self._content(event)
        self._kept.append(span)
        return span

    def _end(self, span: Span, given: Attributes, event: ev.Event | None = None) -> None:
        span.end = self._at
        span.attributes |= given
        if self._content and event:
            span.attributes |= self._content(event)

    def _parent(self, task_id: str | None) -> Span:
        return self._tasks.get(task_id or "") or self._stage or self._leg or self._root

    # The run

    def _claim(self, event: ev.RunClaimed) -> None:
        if self._leg is None:
            name = f"resume {self.started.team}"
            self._leg = self._begin(event, self._root, name, {"headwaiter.run.id": event.run_id})
        self._leg.attributes["headwaiter.version"] = event.version
        self._claimed = True

    def _fork(self, event: ev.RunForked) -> None:
        """What was copied from the parent is in the parent's trace."""
        self._begin_again(event.at)
        self._root.attributes["headwaiter.run.parent"] = event.parent

    def _rest(self, event: ev.RunWaiting | ev.RunFinished) -> None:
        if isinstance(event, ev.RunWaiting):
            self._end_leg("waiting", {}, event)
        else:
            self.finished = True
            self._end_leg(event.status, attributes.ending(event), event)

    def _end_leg(self, status: str, given: Attributes, event: ev.Event | None = None) -> None:
        assert self._leg
        self._end(self._leg, given | {"headwaiter.status": status}, event)
        # A write outlasts a cancellation or a deadline, but not its process.
        going_on = [*self._waits.values(), *(filter(_writes, self._tools.values()) if event else ())]
        for span in self._kept:
            if not span.end and span not in going_on:
                self._end(span, {"error.type": "cancelled" if event else "interrupted"})
        self._leg, self._stage = None, None

    def _feedback(self, event: ev.FeedbackGiven) -> None:
        self._end(self._begin(event, self._root, "feedback", attributes.feedback(event)), {})

    # Tasks

    def _start_stage(self, event: ev.StageStarted) -> None:
        if self._stage:
            self._end_task(self._stage, {"headwaiter.status": "cancelled"})
        self._stage = self._begin(event, self._leg, event.stage.value, attributes.stage(event))
        self._tasks[event.task_id] = self._stage

    def _end_stage(self, event: ev.PlanMade | ev.InputChecked | ev.AnswerDrafted | ev.AnswerReviewed) -> None:
        if self._stage and event.task_id:
            self._end_task(self._stage, attributes.stage_outcome(event), event)

    def _message(self, event: ev.MessageSent) -> None:
        message = event.message
        if message.type == "dispatch":
            name = f"invoke_agent {message.owner}"
            self._tasks[message.task_id] = self._begin(event, self._leg, name, attributes.agent(message))
        elif span := self._tasks.get(message.task_id):
            self._end_task(span, attributes.agent_outcome(message), event)

    def _end_task(self, task: Span, given: Attributes, event: ev.Event | None = None) -> None:
        self._end(task, given, event)
        # A read that is cut short records no end of its own.
        for span in self._tools.values():
            if span.parent is task and not span.end and not _writes(span):
                self._end(span, {"error.type": given.get("error.type", "cancelled")})
        if task is self._stage:
            self._stage = None

    def _note(self, event: ev.BrakeFired | ev.BudgetWarning | ev.ContextFolded | ev.TaskMoved) -> None:
        notes = self._parent(getattr(event, "task_id", None)).notes
        if len(notes) < MOST_NOTES:
            said = self._content(event) if self._content else {}
            notes.append((event.type, event.at, attributes.note(event) | said))

    def _move_deadline(self, event: ev.DeadlineMoved) -> None:
        self._parent(event.task_id).attributes["headwaiter.deadline"] = event.deadline.isoformat()

    # Model calls

    def _start_chat(self, event: ev.ModelStarted) -> None:
        parent = self._parent(event.task_id)
        span = Span(event.seq, parent, f"chat {event.model}", event.at, attributes.chat(event))
        self._chats[event.seq] = span, event.reserved
        self._chats_begun += 1
        if self._chats_begun <= MOST_CHATS:
            self._kept.append(span)
        else:
            left_out = parent.attributes.get("headwaiter.spans_left_out", 0)
            parent.attributes["headwaiter.spans_left_out"] = left_out + 1

    def _end_chat(self, event: ev.ModelFinished | ev.ModelFailed) -> None:
        span, reserved = self._chats.pop(event.attempt)
        if span.end:  # Its process died, and the one that took over has recorded that.
            return
        if isinstance(event, ev.ModelFinished):
            self._end(span, attributes.chat_outcome(event), event)
            _charge(span, event.charge)
        else:
            self._end(span, {"error.type": event.error}, event)
            if event.charged:
                span.attributes["headwaiter.usage.estimated"] = True
                _charge(span, reserved)

    # Tool calls

    def _start_tool(self, event: ev.ToolStarted | ev.ToolFinished) -> None:
        name = f"execute_tool {clip(event.tool, 64)}"
        span = self._begin(event, self._parent(event.task_id), name, attributes.tool(event))
        self._tools[event.call_id] = span

    def _end_tool(self, event: ev.ToolFinished) -> None:
        if event.call_id not in self._tools:  # It was refused before it could start.
            self._start_tool(event)
        span = self._tools.pop(event.call_id)
        if not span.end:
            self._end(span, attributes.tool_outcome(event), event)

    # People

    def _open_item(self, event: ev.InboxOpened) -> None:
        item = event.item
        if item.kind is Kind.AUDIT:
            return
        parent = self._parent(item.task_id)
        wait = self._begin(event, parent, f"wait_for_person {item.kind}", attributes.wait(item))
        self._waits[item.id] = wait
        # The wait has no span until it is over, so the reason also goes on the task that is held up.
        parent.attributes |= attributes.escalation(item)
        parent.notes.append((event.type, event.at, dict(wait.attributes)))
        if not item.call_id:
            parent.attributes["error.type"] = item.kind.value
            if parent is self._stage:
                self._end_task(parent, {})

    def _close_item(self, event: ev.InboxResolved | ev.InboxWithdrawn) -> None:
        if span := self._waits.pop(event.item_id, None):
            action = event.action.value if isinstance(event, ev.InboxResolved) else "withdrawn"
            self._end(span, {"headwaiter.inbox.action": action}, event)


def _writes(tool: Span) -> bool:
    return "headwaiter.tool.write" in tool.attributes


def _charge(span: Span, charge: Charge) -> None:
    """To a model call, its task and its leg."""
    span.spent = charge
    above = span.parent
    while above and not above.end:
        total = above.spent = above.spent or Charge()
        total.input_tokens += charge.input_tokens
        total.output_tokens += charge.output_tokens
        if total.cost_usd is not None:
            total.cost_usd = None if charge.cost_usd is None else total.cost_usd + charge.cost_usd
        above = above.parent


_STEPS: dict[type[ev.Event], Callable[[Trail, Any], None]] = {
    ev.RunClaimed: Trail._claim,
    ev.RunForked: Trail._fork,
    ev.RunWaiting: Trail._rest,
    ev.RunFinished: Trail._rest,
    ev.FeedbackGiven: Trail._feedback,
    ev.StageStarted: Trail._start_stage,
    ev.InputChecked: Trail._end_stage,
    ev.PlanMade: Trail._end_stage,
    ev.AnswerDrafted: Trail._end_stage,
    ev.AnswerReviewed: Trail._end_stage,
    ev.MessageSent: Trail._message,
    ev.TaskMoved: Trail._note,
    ev.BrakeFired: Trail._note,
    ev.BudgetWarning: Trail._note,
    ev.ContextFolded: Trail._note,
    ev.DeadlineMoved: Trail._move_deadline,
    ev.ModelStarted: Trail._start_chat,
    ev.ModelFinished: Trail._end_chat,
    ev.ModelFailed: Trail._end_chat,
    ev.ToolStarted: Trail._start_tool,
    ev.ToolFinished: Trail._end_tool,
    ev.InboxOpened: Trail._open_item,
    ev.InboxResolved: Trail._close_item,
    ev.InboxWithdrawn: Trail._close_item,
}
