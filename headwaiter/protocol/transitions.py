"""Which event may happen when. An event that this table refuses is a bug of ours, and is never stored."""

from collections.abc import Collection
from typing import NamedTuple

from headwaiter.protocol import events as ev
from headwaiter.protocol.state import CallStatus as C
from headwaiter.protocol.state import RunStatus as R
from headwaiter.protocol.state import State
from headwaiter.protocol.state import TaskStatus as T


class IllegalTransition(Exception):
    pass


class Needs(NamedTuple):
    """The statuses that the run, and the task and call that the event names, must have."""

    run: Collection[R]
    task: Collection[T] | None = None
    call: Collection[C] | None = None


LIVE = {R.QUEUED, R.RUNNING, R.WAITING}
ALWAYS = set(R)
WORKING = Needs({R.RUNNING}, {T.RUNNING})
UNFINISHED = {T.PENDING, T.RUNNING, T.WAITING}

TRANSITIONS: dict[type[ev.Event] | str, Needs] = {
    ev.RunClaimed: Needs(LIVE),
    ev.RunForked: Needs(LIVE),
    ev.RunWaiting: Needs({R.RUNNING}),
    ev.RunStopped: Needs(ALWAYS),
    ev.RunFinished: Needs(LIVE),
    ev.UserSent: Needs(LIVE),
    ev.InputChecked: WORKING,
    ev.FeedbackGiven: Needs(ALWAYS),
    ev.ThreadSummarised: Needs({R.RUNNING}),
    ev.MemoryRecalled: Needs({R.RUNNING}),
    ev.StageStarted: Needs({R.RUNNING}, UNFINISHED),
    ev.PlanMade: WORKING,
    "dispatch": Needs({R.RUNNING}, UNFINISHED),
    "result": WORKING,
    "status": WORKING,
    "error": WORKING,
    ev.TaskAccepted: Needs({R.RUNNING}, {T.REPORTED}),
    ev.TaskMoved: Needs({R.RUNNING}, {T.REPORTED}),
    ev.AnswerDrafted: WORKING,
    ev.AnswerReviewed: WORKING,
    ev.ModelStarted: WORKING,
    ev.ModelFinished: Needs(LIVE),
    ev.ModelFailed: Needs(ALWAYS),
    ev.LocalDecided: WORKING,
    ev.ToolStarted: Needs({R.RUNNING}, {T.RUNNING}, {C.NEW, C.APPROVED, C.STARTED, C.UNKNOWN}),
    # A write's outcome is recorded however late it comes.
    ev.ToolFinished: Needs(ALWAYS, None, {C.NEW, C.APPROVED, C.STARTED, C.UNKNOWN}),
    ev.BrakeFired: Needs(ALWAYS),
    ev.BudgetWarning: Needs(LIVE),
    ev.ContextFolded: WORKING,
    ev.DeadlineMoved: Needs(LIVE),
    ev.InboxOpened: Needs(ALWAYS),
    ev.InboxResolved: Needs(ALWAYS),
    ev.InboxWithdrawn: Needs(ALWAYS),
    ev.JobProgressed: Needs(ALWAYS),
}


def check(state: State, event: ev.Event) -> None:
    subject = event.message if isinstance(event, ev.MessageSent) else event
    needs = TRANSITIONS.get(subject.type if subject is not event else type(event))
    if needs is None or state.status not in needs.run:
        raise IllegalTransition(f"{subject.type} cannot happen to a run that is {state.status}")
    task = state.tasks.get(getattr(subject, "task_id", ""))
    if needs.task and task and task.status not in needs.task:
        raise IllegalTransition(f"{subject.type} cannot happen to a task that is {task.status}")
    if needs.call and (call := state.calls[getattr(subject, "call_id", "")]).status not in needs.call:
        raise IllegalTransition(f"{subject.type} cannot happen to a call that is {call.status}")
