"""What carries over from earlier runs: a question and its tasks, a thread's summary, a user's memories."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, replace

import orjson

from headwaiter.errors import Unavailable
from headwaiter.journal import restore
from headwaiter.journal.budget import Meter
from headwaiter.models import Model, ModelError, Request, Shape, User, prompt, record
from headwaiter.protocol.events import Exchange, MemoryRecalled, Outcome, PastStep, Planned, ThreadSummarised
from headwaiter.protocol.markers import clip, data
from headwaiter.protocol.state import Step, Task, TaskStatus
from headwaiter.specialists.desk import Desk
from headwaiter.specialists.references import result_text
from headwaiter.storage import runs, threads

log = logging.getLogger("headwaiter")

SUMMARISE_AT = 16
TURNS_KEPT = 6
SUMMARY_LENGTH = 4000
STEPS_CARRIED = 12
RESULT_CARRIED = 16_000
MEMORIES_RECALLED = 4

_SUMMARY = Shape("summary", "The conversation so far.", record(summary={"type": "string"}))
_SUMMARISE = prompt(__package__, "summary")


@dataclass(slots=True)
class Conversations:
    model: Model | None
    memory: bool

    async def catch_up(self, desk: Desk) -> None:
        thread, state = desk.journal.thread, desk.state
        if len(thread.turns) >= SUMMARISE_AT:
            await self._summarise(desk)
        if self.memory and state.started.user and state.memories is None:
            await _recall(desk)

    async def _summarise(self, desk: Desk) -> None:
        thread = desk.journal.thread
        old = thread.turns[:-TURNS_KEPT]
        turns = thread.before + [turn for _, turn in old]
        summary = await self._ask(desk, self.model, thread.summary, turns) if self.model else None
        summary = clip(summary or _abridge(thread.summary, turns), SUMMARY_LENGTH)
        desk.journal.record(ThreadSummarised(summary=summary, through=old[-1][0]))
        thread.summary, thread.turns, thread.before = summary, thread.turns[-TURNS_KEPT:], []

    async def _ask(self, desk: Desk, model: Model, so_far: str, turns: list[Exchange]) -> str | None:
        """A summary is not worth stopping a run for, so any failure gives None."""
        each = max(100, model.window // len(turns))
        lines = [so_far, *(f"User: {clip(t.goal, each)}\nTeam: {clip(t.answer, each)}" for t in turns)]
        request = Request(_SUMMARISE, [User(data("conversation", "\n".join(lines)))], output=_SUMMARY)
        meter = Meter(desk.journal, desk.office.limits, desk.clock, None)
        with suppress(ModelError, ValueError, LookupError, TypeError):
            return str(orjson.loads((await desk.office.gateway.ask(model, request, meter)).text)["summary"])
        return None


def _abridge(so_far: str, turns: list[Exchange]) -> str:
    """With no model: how the conversation began, and the gist of its latest turns."""
    text = "\n".join(
        [so_far, *(f"User: {clip(t.goal, 120)} Team: {clip(t.answer, 80)}" for t in turns)]
    ).strip()
    half = SUMMARY_LENGTH // 2 - 2
    return text if len(text) <= SUMMARY_LENGTH else f"{text[:half]}\n…\n{text[-half:]}"


async def _recall(desk: Desk) -> None:
    """The database keeps to this user of this tenant. Only then is anything ranked."""
    journal, state = desk.journal, desk.state
    known = await journal.database.read(lambda sql: threads.memories(sql, state.started, journal.lane))
    try:
        best = (
            await asyncio.to_thread(_rank, state.heard[0], known) if len(known) > MEMORIES_RECALLED else known
        )
    except Unavailable as error:
        log.warning("Recalling the latest memories, not the nearest. %s", error)
        best = known[:MEMORIES_RECALLED]
    if best:
        journal.record(MemoryRecalled(memories=best[::-1]))


def _rank(goal: str, known: list[Exchange]) -> list[Exchange]:
    from headwaiter.text.search import rank

    return [
        known[i] for i in rank(goal, [f"{turn.goal}\n{turn.answer}" for turn in known], MEMORIES_RECALLED)
    ]


async def carry_on(desk: Desk) -> list[Planned]:
    """If the last run ended in a specialist's question, this goal answers it: take up its tasks again."""
    earlier = desk.journal.thread.question
    bodies = await desk.journal.database.read(lambda sql: runs.bodies(sql, earlier)) if earlier else []
    if not bodies:
        return []
    work = (await restore(bodies)).work
    unfinished = [task for task in work if task.status is not TaskStatus.DONE]
    needed = {id for task in unfinished for id in task.after}
    answer = f"The user answered:\n{data('user', clip(desk.state.heard[0], RESULT_CARRIED))}"
    return [
        Planned(task.id, task.owner, task.instruction, task.after, _past(task, answer))
        if task in unfinished
        else Planned(task.id, task.owner, task.instruction, result=task.result)
        for task in work
        if task in unfinished or task.id in needed
    ]


def _past(task: Task, answer: str) -> list[PastStep]:
    """Only the latest steps, and those cut short, so that a long exchange is stored in linear space."""
    past = [_copy(step) for step in task.steps[-STEPS_CARRIED:]]
    if past:
        past[-1].notes.append(answer)
    return past


def _copy(step: Step) -> PastStep:
    results = [
        (
            call.outcome or Outcome.SKIPPED,
            call.result if len(text) <= RESULT_CARRIED else clip(text, RESULT_CARRIED),
        )
        for call in step.calls
        for text in [result_text(call)]
    ]
    return PastStep(replace(step.reply), results, list(step.notes))
