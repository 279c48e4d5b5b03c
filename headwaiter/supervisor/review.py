"""The checks on what comes in and what goes out: guards, and the reviewer."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from headwaiter.models import Model, Request, Shape
from headwaiter.protocol.events import AnswerReviewed, Exchange, InputChecked
from headwaiter.protocol.inbox import Halt, Kind
from headwaiter.protocol.markers import clip, data
from headwaiter.protocol.state import State, Task
from headwaiter.schemas import Validator
from headwaiter.specialists.context import Escalate
from headwaiter.specialists.desk import Desk
from headwaiter.specialists.invoke import HOOK_SECONDS, invoke, log_fault, printable
from headwaiter.specialists.references import Previews
from headwaiter.storage.threads import Thread
from headwaiter.supervisor.options import Guard
from headwaiter.supervisor.structured import ask_until_valid, conversation_of, prompt
from headwaiter.supervisor.write_up import findings

REVISIONS = 2

VERDICT = Shape(
    "review",
    "The verdict on the answer.",
    {
        "type": "object",
        "properties": {
            "passed": {"type": "boolean"},
            "problems": {"type": "array", "items": {"type": "string"}},
        },
        "required": ["passed", "problems"],
    },
)
VALID_VERDICT = Validator(VERDICT.schema)


async def guard_input(guards: Sequence[Guard], desk: Desk) -> None:
    state = desk.state
    check = partial(_guarded, guards, desk, what="the user's message")
    checked = InputChecked(task_id=desk.task.id, text=await check(state.requests[state.checked]))
    for turn in () if state.checked else state.started.history:
        with suppress(Halt):  # A turn that is over needs no person: it is left out.
            checked.history.append(Exchange(await check(turn.goal), await check(turn.answer)))
    desk.journal.record(checked)


async def _guarded(guards: Sequence[Guard], desk: Desk, text: str, what: str) -> str:
    for guard in guards:
        name = getattr(guard, "__name__", "guard")
        try:
            passed = await invoke(guard, HOOK_SECONDS, text, desk.context())
        except Escalate as stop:
            raise Halt(
                Kind.FLAGGED, f"A guard stopped {what}: {printable(stop.summary)}", text=text, guard=name
            ) from None
        except Exception as error:  # noqa: BLE001 - a guard that fails lets nothing through
            log_fault(f'Guard "{name}"', error, desk.state.id)
            raise Halt(
                Kind.FLAGGED, f'Guard "{name}" raised {type(error).__name__} on {what}.', text=text
            ) from None
        if not isinstance(passed, str):
            raise Halt(Kind.FLAGGED, f'Guard "{name}" returned no text for {what}.', text=text, guard=name)
        text = printable(passed)
    return text


class ModelReviewer:
    def __init__(self, model: Model, criteria: str, instructions: str) -> None:
        self._model = model
        self._system = prompt("review").format(criteria=criteria, instructions=instructions)

    async def problems(self, desk: Desk) -> list[str]:
        verdict = await ask_until_valid(
            desk,
            self._model,
            lambda: self.request(desk.state, desk.journal.thread, desk.task, desk.window(self._model)),
            VALID_VERDICT.problem,
            Kind.LOW_CONFIDENCE,
        )
        return (
            []
            if verdict["passed"]
            else [p for p in verdict["problems"] if p] or ["It does not meet the criteria."]
        )

    def request(self, state: State, thread: Thread, task: Task, window: int) -> Request:
        assert state.draft
        answer = f"The answer to review:\n{data('answer', clip(state.draft.text, window))}"
        parts = [*findings(state, thread, Previews(window, readable=False)), answer]
        return conversation_of(task, self._system, "\n\n".join(parts), VERDICT)


@dataclass(slots=True)
class Review:
    reviewer: ModelReviewer | None
    guards: Sequence[Guard]

    async def __call__(self, desk: Desk) -> None:
        state, draft = desk.state, desk.state.draft
        assert draft
        by_models = any(not task.by_person for task in state.last_tasks)
        wanted = by_models and not draft.needs_input and not draft.approved
        problems = await self.reviewer.problems(desk) if self.reviewer and wanted else []
        if not problems:
            text = await _guarded(self.guards, desk, draft.text, "the answer")
            desk.journal.record(
                AnswerReviewed(task_id=desk.task.id, text=None if text == draft.text else text)
            )
        elif len(state.objections) < REVISIONS:
            desk.journal.record(AnswerReviewed(task_id=desk.task.id, problems=problems))
        else:
            summary = (
                f"The reviewer still objects after {len(state.objections)} revisions: {' '.join(problems)}"
            )
            raise Halt(Kind.LOW_CONFIDENCE, summary, answer=draft.text, problems=problems)
