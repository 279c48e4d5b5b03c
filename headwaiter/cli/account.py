"""A run's decisions in words: who made each, and why."""

from collections.abc import Iterator, Sequence

from headwaiter.cli.picture import ROUTES
from headwaiter.cli.screen import count
from headwaiter.protocol import events as ev
from headwaiter.protocol.fold import walk
from headwaiter.protocol.markers import clip
from headwaiter.protocol.state import RunStatus, State

_DECIDED = {
    "approve": "approved it",
    "reject": "rejected it",
    "answer": "answered",
    "retry": "had it tried again",
    "reassign": "reassigned it",
    "cancel": "cancelled the run",
}


def account(events: Sequence[ev.Event]) -> Iterator[tuple[ev.Event, str]]:
    for state, event in walk(events):
        if words := _decision(state, event):
            yield event, words


def _decision(state: State, event: ev.Event) -> str | None:
    """`state` is as it stood before the event."""
    task = state.tasks.get(getattr(event, "task_id", None) or "")
    owner, result = (task.owner, task.result) if task else ("the run", None)
    match event:
        case ev.PlanMade(route=route, tasks=tasks):
            owners = ", ".join(dict.fromkeys(planned.owner for planned in tasks))
            made = f"{count(len(tasks), 'task')}, for {owners}" if tasks else "a reply, and no task"
            return f"{ROUTES[route].capitalize()}: {made}."
        case ev.TaskAccepted() if result and result.status == "need_input":
            return f"{owner} had a question for the user."
        case ev.TaskAccepted(threshold=threshold) if result:
            bar = "" if threshold is None else f" ({threshold:.2f} is needed)"
            quotes = count(len(result.evidence), "quote")
            return f"Took the result of {owner}: confidence {result.confidence:.2f}{bar}, {quotes} checked."
        case ev.TaskMoved(owner=next_owner) if result:
            why = clip(result.answer, 200)
            return f'{owner} handed its task back ("{why}"), for {next_owner or "a new plan"}.'
        case ev.InboxOpened(item=item):
            return f"Asked the {item.approver} ({item.kind}): {clip(item.summary, 300)}"
        case ev.InboxResolved(by=by, action=action, text=words):
            edited = " with other arguments" if event.arguments is not None else ""
            to = f" to {event.owner}" if event.owner else ""
            return f"{by} {_DECIDED[action]}{edited}{to}" + (f': "{clip(words, 200)}"' if words else ".")
        case ev.InboxWithdrawn():
            return "An item was withdrawn: it no longer held anything up."
        case ev.BrakeFired(brake=brake, why=why):
            return f"The {brake} brake fired for {owner}: {why}"
        case ev.ContextFolded(steps=steps, why=why):
            return f"Folded the first {count(steps, 'step')} of {owner} into a summary. {why}"
        case ev.BudgetWarning(why=why):
            return why
        case ev.ModelFailed(attempt=attempt, error=error):
            return f"A call to {state.attempts[attempt].model} failed ({error})."
        case ev.AnswerReviewed(problems=problems):
            return (
                f"The review sent it back: {clip(' '.join(problems), 300)}"
                if problems
                else "It passed review."
            )
        case ev.MemoryRecalled(memories=memories):
            return f"Recalled {count(len(memories), 'exchange')} from this user's other conversations."
        case ev.UserSent(text=words):
            return f'The user added: "{clip(words, 200)}"'
        case ev.RunClaimed() if state.status is RunStatus.RUNNING:
            return "Taken up again after an interruption."
        case ev.RunForked(parent=parent):
            return f"Forked from {parent}."
        case ev.RunStopped(status=status, reason=reason, by=by):
            return f"{status.capitalize()}{f' by {by}' if by else ''}. {reason or ''}"
    return None
