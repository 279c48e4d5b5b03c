"""What must see an answer before the user does: the reviewer, and then the output guards."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from headwaiter.models import Model, Request, Shape, prompt
from headwaiter.protocol.events import AnswerReviewed
from headwaiter.protocol.inbox import Halt, Kind
from headwaiter.protocol.markers import clip, data
from headwaiter.protocol.state import Draft, State, Task
from headwaiter.schemas import Validator
from headwaiter.specialists.desk import Desk
from headwaiter.specialists.references import Previews
from headwaiter.storage.threads import Thread
from headwaiter.supervisor.guards import Guard, guard_typed, guarded
from headwaiter.supervisor.structured import ask_until_valid, conversation_of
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


class ModelReviewer:
    def __init__(self, model: Model, criteria: str, instructions: str) -> None:
        self._model = model
        self._system = prompt(__package__, "review").format(criteria=criteria, instructions=instructions)

    async def problems(self, desk: Desk) -> list[str]:
        verdict = await ask_until_valid(
            desk,
            self._model,
            lambda: self.request(desk.state, desk.journal.thread, desk.task, desk.window(self._model)),
            VALID_VERDICT.problem,
            Kind.LOW_CONFIDENCE,
        )
        if verdict["passed"]:
            return []
        return [problem for problem in verdict["problems"] if problem] or ["It does not meet the criteria."]

    def request(self, state: State, thread: Thread, task: Task, window: int) -> Request:
        assert state.draft
        answer = f"The answer to review:\n{data('answer', clip(state.draft.text, window))}"
        parts = [*findings(state, thread, Previews(window, readable=False)), answer]
        return conversation_of(task, self._system, "\n\n".join(parts), VERDICT)


@dataclass(slots=True)
class Review:
    reviewer: ModelReviewer | None
    guards: Sequence[Guard]
    outputs: Mapping[str, type[BaseModel] | None]
    """The model of each specialist's typed output."""

    async def __call__(self, desk: Desk) -> None:
        state, draft = desk.state, desk.state.draft
        assert draft
        by_models = any(not task.by_person for task in state.last_tasks)
        wanted = by_models and not draft.needs_input and not draft.approved
        problems = await self.reviewer.problems(desk) if self.reviewer and wanted else []
        if not problems:
            desk.journal.record(await self._guard(desk, draft))
        elif len(state.objections) < REVISIONS:
            desk.journal.record(AnswerReviewed(task_id=desk.task.id, problems=problems))
        else:
            summary = f"The reviewer still objects after {len(state.objections)} revisions:"
            raise Halt(
                Kind.LOW_CONFIDENCE, " ".join([summary, *problems]), answer=draft.text, problems=problems
            )

    async def _guard(self, desk: Desk, draft: Draft) -> AnswerReviewed:
        try:
            text, output = await guarded(self.guards, desk, draft.text, "the answer"), draft.output
            if self.guards and output is not None:
                author = next(task.owner for task in desk.state.last_tasks if task.result)
                output = await guard_typed(self.guards, desk, output, self.outputs.get(author))
        except Halt as halt:
            # Approving lets both out as they were drafted, so the person is shown both.
            halt.details |= {} if draft.output is None else {"answer": draft.text, "output": draft.output}
            raise
        return AnswerReviewed(
            task_id=desk.task.id,
            text=None if text == draft.text else text,
            output=None if output == draft.output else output,
        )
