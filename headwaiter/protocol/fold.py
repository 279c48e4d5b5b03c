"""A run's state is a fold over its events. It never reads the team, so old runs resume under new code."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar, get_type_hints

from headwaiter.protocol import decisions, moves
from headwaiter.protocol import events as ev
from headwaiter.protocol.events import Outcome
from headwaiter.protocol.inbox import Halt, Kind
from headwaiter.protocol.messages import SUPERVISOR, Result
from headwaiter.protocol.replies import Charge, Reply
from headwaiter.protocol.state import (
    TASK_ENDED,
    Call,
    CallStatus,
    Draft,
    RunStatus,
    State,
    Step,
    Task,
    TaskStatus,
    Usage,
)

E = TypeVar("E", bound=ev.Event)
_FOLDS: dict[type[ev.Event], Callable[[State, Any], None]] = {}


def fold(events: Iterable[ev.Event]) -> State:
    rest = iter(events)
    started = next(rest)
    assert isinstance(started, ev.RunStarted)
    state = State(started, version=started.version, requests=[started.goal])
    for event in rest:
        apply(state, event)
    return state


def walk(events: Sequence[ev.Event], start: int = 1) -> Iterator[tuple[State, ev.Event]]:
    """Each event after number `start`, with the state just before it. It is one state, changed in place."""
    state = fold(events[:start])
    for event in events[start:]:
        yield state, event
        apply(state, event)


def apply(state: State, event: ev.Event) -> None:
    state.seq = event.seq
    # A task's clock runs up to its last event, so time with the process down is free.
    task = state.tasks.get(getattr(event, "task_id", ""))
    if task and task.status is TaskStatus.RUNNING:
        task.worked_until = event.at
    _FOLDS[type(event)](state, event)


def _folds(function: Callable[[State, E], None]) -> Callable[[State, E], None]:
    _FOLDS[get_type_hints(function)["event"]] = function
    return function


# The run


@_folds
def _claimed(state: State, event: ev.RunClaimed) -> None:
    state.status = RunStatus.RUNNING
    state.version, state.guarded = event.version, event.guarded
    for task in state.having(TaskStatus.RUNNING):
        task.status = TaskStatus.WAITING if task.steps else TaskStatus.PENDING


@_folds
def _forked(state: State, event: ev.RunForked) -> None:
    """A fork inherits the work, but no approval, open item or spending."""
    state.forked, state.status = event, RunStatus.QUEUED
    state.usage, state.budget_tokens, state.budget_usd = Usage(), 0, 0.0
    state.items, state.opened, state.attempts = {}, [], {}
    for call in state.calls.values():
        if call.status is not CallStatus.DONE:
            call.status, call.arguments, call.unknowns, call.write = CallStatus.NEW, None, 0, False
            call.started, call.outcome, call.edited, call.conflict_cleared = 0, None, False, False
            state.writes.pop(call.id, None)
    for task in state.tasks.values():
        task.deadline = None
        if task.status is TaskStatus.WAITING and task.result:
            task.status = TaskStatus.REPORTED


@_folds
def _waiting(state: State, event: ev.RunWaiting) -> None:
    state.status, state.meanwhile = RunStatus.WAITING, event.answer


@_folds
def _stopped(state: State, event: ev.RunStopped) -> None:
    moves.stop(state, event)


@_folds
def _finished(state: State, event: ev.RunFinished) -> None:
    state.status, state.finished = RunStatus(event.status), event
    if event.status != "done":
        moves.cancel_unfinished(state)


# The user


@_folds
def _sent(state: State, event: ev.UserSent) -> None:
    state.requests.append(event.text)
    items = [item for item in state.items.values() if item.kind is not Kind.AUDIT]
    for item in items:
        item.details = item.details | {"messages": [*item.details.get("messages", ()), event.text]}
    # An outage ends by itself, so nobody may ever read its item.
    if all(item.kind is Kind.MODEL_UNAVAILABLE for item in items) or state.having(TaskStatus.RUNNING):
        moves.plan_again(state)


@_folds
def _checked(state: State, event: ev.InputChecked) -> None:
    moves.end_stage(state)
    state.requests[state.checked] = event.text
    state.checked += 1


@_folds
def _feedback(state: State, event: ev.FeedbackGiven) -> None:
    state.good = event.good


@_folds
def _summarised(state: State, event: ev.ThreadSummarised) -> None:
    """The summary belongs to the thread, not to this run."""


@_folds
def _recalled(state: State, event: ev.MemoryRecalled) -> None:
    state.memories = event.memories


# The supervisor


@_folds
def _stage_started(state: State, event: ev.StageStarted) -> None:
    task = state.tasks.setdefault(event.task_id, Task(event.task_id, SUPERVISOR, stage=event.stage))
    task.status, task.deadline, task.worked_until = TaskStatus.RUNNING, event.deadline, event.at
    state.stage = task


@_folds
def _plan_made(state: State, event: ev.PlanMade) -> None:
    moves.end_stage(state)
    moves.adopt(state, [_task(planned) for planned in event.tasks])
    state.route = event.route
    state.remark = None if event.reply is None else Draft(event.reply, event.needs_input)


def _task(planned: ev.Planned) -> Task:
    task = Task(planned.id, planned.owner, planned.instruction, planned.after, result=planned.result)
    if planned.result:
        task.status = TaskStatus.DONE
    for number, past in enumerate(planned.past):
        calls = [
            Call(f"past.{number}.{index}", task.id, asked, CallStatus.DONE, outcome=outcome, result=result)
            for index, (asked, (outcome, result)) in enumerate(
                zip(past.reply.calls, past.results, strict=True)
            )
        ]
        task.steps.append(Step(past.reply, calls, list(past.notes)))
    task.counted_from = len(task.steps)
    return task


@_folds
def _message(state: State, event: ev.MessageSent) -> None:
    message = event.message
    task = state.tasks[message.task_id]
    task.worked_until = event.at
    if message.type == "dispatch":
        task.status, task.deadline = TaskStatus.RUNNING, message.deadline
    elif message.type == "status":
        task.status = TaskStatus.WAITING
    elif message.type == "result":
        task.status, task.result = TaskStatus.REPORTED, Result(**message.payload)
        for call in task.open_calls:
            moves.close(call, Outcome.OK, "Handed in.")


@_folds
def _accepted(state: State, event: ev.TaskAccepted) -> None:
    task = state.tasks[event.task_id]
    asks = task.result is not None and task.result.status == "need_input"
    task.status = TaskStatus.NEEDS_INPUT if asks else TaskStatus.DONE


@_folds
def _moved(state: State, event: ev.TaskMoved) -> None:
    task = state.tasks[event.task_id]
    task.handed_back.append((task.owner, task.result.answer if task.result else ""))
    if event.owner:
        moves.hand_to(task, event.owner)
    else:
        moves.end_task(task, TaskStatus.CANCELLED)
        moves.plan_again(state)


@_folds
def _drafted(state: State, event: ev.AnswerDrafted) -> None:
    moves.end_stage(state)
    last = [task.result for task in state.last_tasks if task.result]
    state.draft = Draft(event.text, event.needs_input, last[0].output if len(last) == 1 else None)


@_folds
def _reviewed(state: State, event: ev.AnswerReviewed) -> None:
    assert state.draft
    moves.end_stage(state)
    if event.problems:
        moves.send_back(state, event.problems)
    else:
        text = state.draft.text if event.text is None else event.text
        output = state.draft.output if event.output is None else event.output
        state.draft = Draft(text, state.draft.needs_input, output, final=True)


# Model calls


@_folds
def _model_started(state: State, event: ev.ModelStarted) -> None:
    state.attempts[event.seq] = event


@_folds
def _model_finished(state: State, event: ev.ModelFinished) -> None:
    del state.attempts[event.attempt]
    state.usage.model_calls += 1
    _spend(state, event.charge)
    if event.task_id and state.tasks[event.task_id].status not in TASK_ENDED:
        _add_step(state, state.tasks[event.task_id], event.reply, event.seq)


@_folds
def _model_failed(state: State, event: ev.ModelFailed) -> None:
    reserved = state.attempts.pop(event.attempt).reserved
    if event.charged:
        _spend(state, reserved)
        state.usage.estimated = True


@_folds
def _decided(state: State, event: ev.LocalDecided) -> None:
    _add_step(state, state.tasks[event.task_id], event.reply, event.seq)


def _spend(state: State, charge: Charge) -> None:
    usage = state.usage
    usage.input_tokens += charge.input_tokens
    usage.output_tokens += charge.output_tokens
    usage.estimated |= charge.estimated
    known = usage.cost_usd is not None and charge.cost_usd is not None
    usage.cost_usd = (usage.cost_usd or 0) + (charge.cost_usd or 0) if known else None
    state.budget_tokens += charge.tokens
    state.budget_usd += charge.cost_usd or 0


def _add_step(state: State, task: Task, reply: Reply, seq: int) -> None:
    calls = [Call(f"{seq}.{index}", task.id, asked) for index, asked in enumerate(reply.calls)]
    task.steps.append(Step(reply, calls))
    for call in calls:
        state.calls[call.id] = call


# Tool calls


@_folds
def _tool_started(state: State, event: ev.ToolStarted) -> None:
    call = state.calls[event.call_id]
    call.status, call.arguments, call.resource = CallStatus.STARTED, event.arguments, event.resource
    call.started = event.seq
    if event.write:
        call.write = True
        state.writes[call.id] = call


@_folds
def _tool_finished(state: State, event: ev.ToolFinished) -> None:
    call = state.calls[event.call_id]
    moves.close(call, event.outcome, event.result)
    if event.outcome is Outcome.UNKNOWN:
        call.status = CallStatus.UNKNOWN
        call.unknowns += 1
    if event.state:
        state.shared = moves.patched(state.shared, event.state)
    if event.halts:
        state.tasks[event.task_id].halt = Halt(event.halts, event.result, tool=event.tool)


# Brakes


@_folds
def _brake(state: State, event: ev.BrakeFired) -> None:
    if task := state.tasks.get(event.task_id or ""):
        task.brakes[event.brake] = len(task.steps)
        if event.note and task.steps:
            task.steps[-1].notes.append(event.note)


@_folds
def _warning(state: State, event: ev.BudgetWarning) -> None:
    state.warned.add(event.budget)


@_folds
def _context_folded(state: State, event: ev.ContextFolded) -> None:
    task = state.tasks[event.task_id]
    task.folded, task.window = event.steps, event.window or task.window


@_folds
def _deadline_moved(state: State, event: ev.DeadlineMoved) -> None:
    state.tasks[event.task_id].deadline = event.deadline


# The inbox


@_folds
def _opened(state: State, event: ev.InboxOpened) -> None:
    item = state.items[event.item.id] = replace(event.item)
    if item.approver == "reviewer":
        state.opened.append(item.kind)
    if item.call_id:
        call = state.calls[item.call_id]
        call.status, call.arguments = CallStatus.WAITING, item.details["arguments"]
        if item.details["write"]:
            call.write, call.resource = True, item.details["resource"]
            state.writes[call.id] = call
    elif item.task_id and item.kind is not Kind.AUDIT:
        task = state.tasks[item.task_id]
        task.status, task.halt = TaskStatus.WAITING, None


@_folds
def _resolved(state: State, event: ev.InboxResolved) -> None:
    # A decision may cross with the item's withdrawal. It is then on record, and changes nothing.
    if item := state.items.get(event.item_id):
        moot = item in state.moot_items()
        del state.items[item.id]
        if not moot:
            decisions.carry_out(state, item, event)


@_folds
def _withdrawn(state: State, event: ev.InboxWithdrawn) -> None:
    del state.items[event.item_id]


@_folds
def _progressed(state: State, event: ev.JobProgressed) -> None:
    state.progress = (state.progress or {}) | event.progress
