"""A language model as a specialist's mind: its prompt, kept inside the model's window."""

from collections.abc import Sequence
from functools import cache

import orjson

from headwaiter.models import Model, Request, Shape, ToolOutput, Turn, User, estimate_tokens, prompt
from headwaiter.protocol.events import ContextFolded
from headwaiter.protocol.state import State, Step, Task
from headwaiter.specialists import briefing
from headwaiter.specialists.desk import Desk
from headwaiter.specialists.finish import finish_shape
from headwaiter.specialists.post import Post
from headwaiter.specialists.references import READ_CONTEXT, Previews
from headwaiter.specialists.specialist import Specialist
from headwaiter.specialists.streaming import FinishStream
from headwaiter.specialists.tools import Tool
from headwaiter.storage.threads import Thread

FOLD_AT = 0.75
MOST_STEPS_IN_VIEW = 40
"""However large the window, so that the cost of a step stays flat."""

_PROMPT = prompt(__package__, "specialist")


class ModelMind:
    model: Model | None

    def __init__(
        self, model: Model, specialist: Specialist, team: Sequence[Specialist], instructions: str
    ) -> None:
        self.model = self._model = model
        colleagues = [
            f"- {other.name}: {other.description}" for other in team if other.name != specialist.name
        ]
        self._system = _PROMPT.format(
            name=specialist.name,
            description=specialist.description,
            colleagues="\n".join(colleagues) or "(none)",
            instructions=instructions,
        ).strip()
        self._finish = finish_shape(specialist)
        self._shapes = cache(self._shapes_of)
        schemas = [tool.shape for tool in specialist.ready_tools] + [self._finish]
        self._fixed_tokens = estimate_tokens(self._system + orjson.dumps(schemas).decode())

    async def take_step(self, post: Post, desk: Desk) -> None:
        desk.weighed.clear()
        offered = await post.offered(desk)
        await desk.ask(self._model, lambda: self._fitted(desk, offered), FinishStream.if_wanted(post, desk))

    def request(
        self, state: State, thread: Thread, task: Task, offered: Sequence[Tool], window: int
    ) -> Request:
        """What the model sees. It depends on stored facts alone, so a replay can show it again."""
        previews = Previews(window)
        turns: list[Turn] = [User(briefing.brief(state, thread, task, previews))]
        for step in task.steps[task.folded :]:
            turns += turns_of(step, previews)
        return Request(self._system, turns, self._shapes(tuple(offered), previews.cut_something))

    def _fitted(self, desk: Desk, offered: Sequence[Tool]) -> Request:
        task, window = desk.task, desk.window(self._model)
        while True:
            request = self.request(desk.state, desk.journal.thread, task, offered, window)
            in_view = len(task.steps) - task.folded
            tokens = self._fixed_tokens + estimate_tokens(orjson.dumps(request.turns).decode())
            if in_view <= 1 or (tokens < FOLD_AT * window and in_view <= MOST_STEPS_IN_VIEW):
                return request
            why = f"The prompt had {in_view} steps and about {tokens} tokens, for a window of {window}."
            desk.journal.record(ContextFolded(task_id=task.id, steps=task.folded + in_view // 2, why=why))

    def _shapes_of(self, offered: tuple[Tool, ...], cut: bool) -> tuple[Shape, ...]:
        return (*(tool.shape for tool in offered), self._finish, *([READ_CONTEXT] if cut else []))


def turns_of(step: Step, previews: Previews) -> list[Turn]:
    """A reply, a result for every one of its calls, and whatever was said after them."""
    length = None if len(step.calls) <= 3 else max(200, 3 * previews.length // len(step.calls))
    outputs = [ToolOutput(call.asked.id, previews.outcome(call, length)) for call in step.calls]
    return [step.reply, *outputs, *map(User, step.notes)]
