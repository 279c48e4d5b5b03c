"""Compares two runs of one goal, move by move, and finds the first difference."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from headwaiter.evals.harvest import PASSING
from headwaiter.evals.transcript import who
from headwaiter.protocol import events as ev
from headwaiter.protocol.fold import walk
from headwaiter.protocol.inbox import Kind
from headwaiter.protocol.state import State, Task
from headwaiter.specialists.references import spell

Strand = tuple[str, str, int]
"""Tells a task from the others in any run of one goal: who has it, for what, and which of its like it is."""
Moves = dict[Strand, list[tuple[int, str]]]
_THE_RUN: Strand = ("the run", "", 0)
_NOTHING = (2**31, "nothing")


@dataclass(slots=True)
class Departure:
    seq: int
    """The stored event at which it departs."""
    who: str
    then: str
    now: str


@dataclass(slots=True)
class Accident:
    """Something that befell the stored run, which a replay cannot act out again."""

    seq: int
    what: str


def strand_of(state: State, task: Task | None) -> Strand:
    if task is None:
        return _THE_RUN
    alike = [t for t in state.tasks.values() if (who(t), t.instruction) == (who(task), task.instruction)]
    return who(task), task.instruction, alike.index(task)


def compare(
    then: list[ev.Event], start: int, now: list[ev.Event], copied: int
) -> tuple[Departure | None, Accident | None]:
    after, end = _moves(now, copied), then[-1].seq
    departure = _departure(_moves(then, start), after, end)
    accident = next((Accident(e.seq, what) for e in then[start:] if (what := _accident(e))), None)
    if not (departure and accident):
        return departure, None
    before = _moves(then[: accident.seq - 1], start)
    departure = _departure(before, {strand: after[strand][: len(before[strand])] for strand in before}, end)
    return departure, None if departure else accident


def _accident(event: ev.Event) -> str | None:
    match event:
        case ev.UserSent():
            return "the user added a message"
        case ev.RunStopped(status=status):
            return f"it was stopped as {status}"
        case ev.InboxOpened(item=item) if item.kind in PASSING and item.kind is not Kind.AUDIT:
            return f"it opened {item.kind}"
    return None


def _departure(before: Moves, after: Moves, end: int) -> Departure | None:
    """Tasks run side by side, so each is compared only with itself."""
    found = []
    for strand in {**before, **after}:
        moves = zip_longest(before.get(strand, ()), after.get(strand, ()), fillvalue=_NOTHING)
        if differing := next(((old, new) for old, new in moves if old[1] != new[1]), None):
            (seq, old), (order, new) = differing
            found.append((order, min(seq, end), strand[0], old, new))
    # The first thing that it does differently is the cause of the others, and of what it leaves undone.
    return Departure(*min(found)[1:]) if found else None


def _moves(events: Sequence[ev.Event], start: int) -> Moves:
    moves = defaultdict(list)
    for state, event in walk(events, start):
        subject = event.item if isinstance(event, ev.InboxOpened) else event
        if move := _move(state, event):
            task = state.tasks.get(getattr(subject, "task_id", None) or "")
            moves[strand_of(state, task)].append((event.seq, move))
    return moves


def _move(state: State, event: ev.Event) -> str | None:
    match event:
        case ev.ModelFinished(task_id=task_id) if task_id:
            return "asks the model"
        case ev.PlanMade(tasks=tasks, reply=reply):
            return f"routes by {event.route} to {', '.join(t.owner for t in tasks) or f'the reply {reply!r}'}"
        case ev.ToolStarted(call_id=id) if not state.calls[id].started:
            return f"calls {spell(event.tool, event.arguments)}"
        case ev.ToolFinished(call_id=id, outcome=ev.Outcome.ERROR) if not state.calls[id].started:
            return f"is refused {event.tool}: {event.result}"
        case ev.TaskAccepted():
            return "has its result accepted"
        case ev.TaskMoved(owner=owner):
            return f"hands its task to {owner or 'the planner'}"
        case ev.InboxOpened(item=item) if item.details.get("reason") == "unrecorded":
            return "asks the model for a reply that the recording lacks"
        case ev.InboxOpened(item=item) if item.kind not in (Kind.AUDIT, Kind.MODEL_UNAVAILABLE):
            call = f" for {spell(item.details['tool'], item.details['arguments'])}" if item.call_id else ""
            return f"opens {item.kind}{call}, for the {item.approver}"
        case ev.UserSent(text=text):
            return f"hears the user add {text!r}, which a replay does not repeat"
        case ev.RunFinished(status=status, answer=answer):
            return f"ends {status}, with {answer!r}"
    return None
