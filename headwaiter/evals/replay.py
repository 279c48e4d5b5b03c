"""Runs today's code on a stored run's replies, results and decisions, and finds where it departs."""

import asyncio
import tempfile
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from headwaiter.errors import BadInput
from headwaiter.evals.departures import Accident, Departure, Strand, compare, strand_of
from headwaiter.evals.rehearsal import Rehearsal, eval_name, standing_in
from headwaiter.evals.transcript import who
from headwaiter.journal.budget import Meter
from headwaiter.models import Gateway, Listener, Model, Request
from headwaiter.protocol import events as ev
from headwaiter.protocol.fold import walk
from headwaiter.protocol.inbox import SYSTEM, Halt, Item, Kind
from headwaiter.protocol.moves import patched
from headwaiter.protocol.replies import Reply
from headwaiter.protocol.state import SUCCEEDED, Call, RunStatus, State
from headwaiter.runtime import forks
from headwaiter.runtime.runtime import Runtime
from headwaiter.specialists.context import Escalate, ToolContext, ToolError
from headwaiter.specialists.tools import Tool
from headwaiter.storage.ids import digest
from headwaiter.team import Team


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
    name = past.state.started.team
    if name not in (team.name, eval_name(team)):
        raise BadInput(f'This run is of the team "{name}", not "{team.name}". Name that one.')
    start = max(forks.beginning(past), past.state.forked.seq if past.state.forked else 1)
    recording, copy = await asyncio.to_thread(lambda: (Recording(past.events, start), _copy(past, start)))
    rehearsal = Rehearsal(
        await asyncio.to_thread(_unplugged, replace(team, name=name)), recording.stand_in_for
    )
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
    departure, until = await asyncio.to_thread(compare, past.events, start, events, copy.state.seq)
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
        for state, event in walk(events, start):
            match event:
                case ev.ModelFinished(task_id=task_id):
                    self._replies[strand_of(state, state.tasks.get(task_id or ""))].append(event)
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
        if not (replies := self._replies[strand_of(self.now(), task)]):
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
