"""Runs today's code on a stored run's replies, results and decisions, and finds where it departs."""

import asyncio
import tempfile
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from headwaiter.errors import BadInput
from headwaiter.evals.harvest import PASSING
from headwaiter.evals.rehearsal import Rehearsal, standing_in
from headwaiter.evals.transcript import who
from headwaiter.journal.budget import Meter
from headwaiter.models import Gateway, Listener, Model, Request
from headwaiter.protocol import events as ev
from headwaiter.protocol.fold import apply, fold
from headwaiter.protocol.inbox import SYSTEM, Halt, Item, Kind
from headwaiter.protocol.moves import patched
from headwaiter.protocol.replies import Reply
from headwaiter.protocol.state import SUCCEEDED, Call, RunStatus, State, Task
from headwaiter.runtime import forks
from headwaiter.runtime.runtime import Runtime
from headwaiter.specialists.approval import spell
from headwaiter.specialists.context import Escalate, ToolContext, ToolError
from headwaiter.specialists.tools import Tool
from headwaiter.storage.ids import digest
from headwaiter.team import Team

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


@dataclass(slots=True)
class Replay:
    version: str
    departure: Departure | None
    """The first. What follows it is no longer comparable."""
    until: Accident | None
    """Set if the two agree only as far as this."""
    systems: dict[str, str]
    """Today's system prompts, by who is given them."""


async def replay(past: forks.Past, team: Team) -> Replay:
    """No model or tool is called. The team's lifespan, tool sources, guards and policies do run."""
    if team.name != past.state.started.team:
        raise BadInput(
            f'This run is of the team "{past.state.started.team}", not "{team.name}". Name that one.'
        )
    start = max(forks.beginning(past), past.state.forked.seq if past.state.forked else 1)
    recording, copy = await asyncio.to_thread(lambda: (Recording(past.events, start), _copy(past, start)))
    rehearsal = Rehearsal(await asyncio.to_thread(_unplugged, team), recording.stand_in_for)
    scratch = await asyncio.to_thread(tempfile.TemporaryDirectory)
    try:
        async with Runtime(rehearsal, Path(scratch.name, "replay.db"), recover=False) as runtime:
            runtime.supervisor.office.gateway = recording
            recording.now = lambda: runtime.feeds.live[copy.state.id].journal.state
            await runtime.database.write(copy.store)
            await _play(runtime, copy.state.id, recording)
            events = await runtime.history(copy.state.id)
    finally:
        await asyncio.to_thread(scratch.cleanup)
    departure, until = await asyncio.to_thread(_compare, past.events, start, events, copy.state.seq)
    return Replay(runtime.supervisor.version, departure, until, recording.systems)


def _copy(past: forks.Past, start: int) -> forks.Fork:
    """The run as it began, with the memories and other runs' writes that it went on to meet."""
    later = past.events[start:]
    memories = [event for event in later if isinstance(event, ev.MemoryRecalled)]
    met = [event.item.details.get("earlier") for event in later if isinstance(event, ev.InboxOpened)]
    others = [write for write in met if write and write["run_id"] != past.state.id]
    return forks.branch(past, [*past.events[:start], *memories], others)


def _unplugged(team: Team) -> Team:
    """Its models keep their names and windows, and need no key."""
    models = {
        user: Model(m.name, base_url="http://127.0.0.1/v1", api_key="", price=(0, 0), context_window=m.window)
        for user, m in team.models().items()
    }
    return replace(
        team,
        model=models.get("@team"),
        planner_model=models.get("@planner"),
        reviewer=team.reviewer and replace(team.reviewer, model=models.get("@reviewer")),
        specialists=[replace(s, model=models.get(s.name)) for s in team.specialists],
    )


async def _play(runtime: Runtime, run_id: str, recording: "Recording") -> None:
    await runtime.advance(run_id)
    while (run := await runtime.wait(run_id)).status is RunStatus.WAITING:
        item = next((item for item in run.inbox if recording.decisions[_about(item)]), None)
        if item is None:
            return
        made = recording.decisions[_about(item)].popleft()
        try:
            await runtime.resolve(
                item.id, made.action, text=made.text, arguments=made.arguments, owner=made.owner
            )
        except BadInput:  # Its owner has left the team, or its arguments no longer fit.
            return


def _about(item: Item) -> str:
    return digest(item.kind, *map(item.details.get, ("owner", "tool", "arguments")))


class Recording(Gateway):
    """Answers for the models, the tools and the people."""

    def __init__(self, events: Sequence[ev.Event], start: int) -> None:
        super().__init__()
        self.now: Callable[[], State]
        """The state of the run that is being played."""
        self.systems: dict[str, str] = {}
        self.decisions: dict[str, deque[ev.InboxResolved]] = defaultdict(deque)
        self._replies: dict[Strand, deque[ev.ModelFinished]] = defaultdict(deque)
        self._results: dict[str, deque[ev.ToolFinished]] = defaultdict(deque)
        self._refusals: dict[str, deque[ev.ToolFinished]] = defaultdict(deque)
        for state, event in _walk(events, start):
            match event:
                case ev.ModelFinished(task_id=task_id):
                    self._replies[_strand(state, state.tasks.get(task_id or ""))].append(event)
                case ev.ToolFinished(call_id=id) if state.calls[id].started:
                    self._results[digest(event.tool, state.calls[id].arguments)].append(event)
                case ev.ToolFinished(call_id=id):
                    self._refusals[digest(state.calls[id].asked)].append(event)
                case ev.InboxResolved(item_id=id) if id in state.items and event.by != SYSTEM:
                    self.decisions[_about(state.items[id])].append(event)

    async def ask(
        self, model: Model, request: Request, meter: Any, listener: Listener | None = None
    ) -> Reply:
        assert isinstance(meter, Meter)
        task = self.now().tasks.get(meter.task_id or "")
        self.systems.setdefault(who(task), request.system)
        if not (replies := self._replies[_strand(self.now(), task)]):
            raise Halt(Kind.STUCK, "asks the model again", reason="unrecorded")
        recorded = replies.popleft()
        meter.settle(await meter.reserve(model.name, recorded.charge), recorded.reply, recorded.charge)
        return recorded.reply

    def stand_in_for(self, tool: Tool) -> Tool:
        """Its `confirm` goes too: that looks at the world, which the run itself has since changed."""
        return replace(standing_in(tool, self._result), fallback=None, confirm=tool.confirm and self._confirm)

    async def _confirm(self, ctx: ToolContext, /, **arguments: Any) -> None:
        if refusals := self._refusals[digest(self._call(ctx).asked)]:
            _as_recorded(refusals.popleft())

    async def _result(self, tool: Tool, ctx: ToolContext, arguments: dict[str, Any]) -> Any:
        if not (results := self._results[digest(tool.name, self._call(ctx).arguments)]):
            raise ToolError("This call is not in the recording.", kind="fatal")
        recorded = results.popleft()
        ctx.state = patched(ctx.state, recorded.state or {})
        return _as_recorded(recorded)

    def _call(self, ctx: ToolContext) -> Call:
        return self.now().calls[ctx.idempotency_key.removeprefix(f"{ctx.run_id}-")]


def _as_recorded(recorded: ev.ToolFinished) -> Any:
    if recorded.outcome in SUCCEEDED:
        return recorded.result
    if recorded.outcome is ev.Outcome.UNKNOWN:
        raise ConnectionError(recorded.result)
    if recorded.halts is Kind.REQUESTED:
        raise Escalate(recorded.result)
    raise ToolError(recorded.result, kind="fatal" if recorded.halts else "fix")


def _walk(events: Sequence[ev.Event], start: int) -> Iterator[tuple[State, ev.Event]]:
    """Each event after number `start`, with the state just before it."""
    state = fold(events[:start])
    for event in events[start:]:
        yield state, event
        apply(state, event)


def _strand(state: State, task: Task | None) -> Strand:
    if task is None:
        return _THE_RUN
    alike = [t for t in state.tasks.values() if (who(t), t.instruction) == (who(task), task.instruction)]
    return who(task), task.instruction, alike.index(task)


def _compare(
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
    for state, event in _walk(events, start):
        subject = event.item if isinstance(event, ev.InboxOpened) else event
        if move := _move(state, event):
            moves[_strand(state, state.tasks.get(getattr(subject, "task_id", None) or ""))].append(
                (event.seq, move)
            )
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
