"""Makes one answer of several results, and streams it."""

from headwaiter.models import Model, Request, prompt
from headwaiter.protocol.events import AnswerDrafted
from headwaiter.protocol.markers import clip, data
from headwaiter.protocol.state import State, Task
from headwaiter.specialists import briefing
from headwaiter.specialists.desk import Desk
from headwaiter.specialists.references import Previews
from headwaiter.specialists.streaming import TextStream
from headwaiter.storage.threads import Thread
from headwaiter.supervisor.stages import joined_answers
from headwaiter.supervisor.structured import conversation_of


class WriteUp:
    def __init__(self, model: Model, instructions: str) -> None:
        self._model = model
        self._system = prompt(__package__, "write_up").format(instructions=instructions)

    async def __call__(self, desk: Desk) -> None:
        state, task = desk.state, desk.task
        if not task.steps_taken:
            await desk.ask(
                self._model,
                lambda: self.request(state, desk.journal.thread, task, desk.window(self._model)),
                None if desk.office.reviews_answers else TextStream(desk),
            )
        reply = task.steps[-1].reply
        # Half an answer would hide finished work. The specialists' own words do not.
        text = joined_answers(state) if reply.cut_off or not reply.text.strip() else reply.text
        desk.journal.record(AnswerDrafted(task_id=task.id, text=text))

    def request(self, state: State, thread: Thread, task: Task, window: int) -> Request:
        parts = findings(state, thread, Previews(window, readable=False))
        if state.objections:
            problems = data("review", "\n".join(state.objections[-1]))
            parts.append(f"A reviewer found these problems last time:\n{problems}")
        return conversation_of(task, self._system, "\n\n".join(parts), None)


def findings(state: State, thread: Thread, previews: Previews) -> list[str]:
    """The goal, and each task's result with its evidence."""
    tasks = [task for task in state.work if task.result]
    parts = briefing.conversation(state, thread, previews)
    for task, result in zip(tasks, briefing.results(tasks, previews), strict=True):
        assert task.result
        quotes = clip("\n".join(task.result.evidence), previews.length // 4)
        support = (
            "A person stands behind this result."
            if task.by_person
            else f"Its evidence:\n{data('evidence', quotes)}"
        )
        parts.append(f"{result}\nIt was asked: {task.instruction}\n{support}")
    return parts
