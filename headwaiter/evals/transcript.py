"""What each model saw and said in a stored run, rebuilt from its events. It needs no team."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from headwaiter.models import Model, ToolOutput, Turn, User
from headwaiter.protocol import events as ev
from headwaiter.protocol.fold import walk
from headwaiter.protocol.replies import Reply
from headwaiter.protocol.state import State, Task
from headwaiter.runtime.forks import Past
from headwaiter.specialists.mind import ModelMind
from headwaiter.specialists.references import result_text
from headwaiter.specialists.specialist import Specialist
from headwaiter.storage.threads import Thread
from headwaiter.supervisor.planner import ModelPlanner
from headwaiter.supervisor.review import ModelReviewer
from headwaiter.supervisor.write_up import WriteUp

_STAGES: dict[ev.Stage, Callable[[Model], ModelPlanner | WriteUp | ModelReviewer]] = {
    ev.Stage.PLAN: lambda model: ModelPlanner(model, [], "", 0),
    ev.Stage.WRITE_UP: lambda model: WriteUp(model, ""),
    ev.Stage.REVIEW: lambda model: ModelReviewer(model, "", ""),
}


@dataclass(slots=True)
class Exchange:
    seq: int
    who: str
    """A specialist, or a stage of the supervisor's."""
    model: str | None
    """None for a step that was taken with no language model."""
    saw: list[str]
    """What was new to it. The system prompt and the tools are the team's, and are not stored."""
    said: Reply


def who(task: Task | None) -> str:
    return "summary" if task is None else task.stage or task.owner


def transcript(past: Past) -> Iterator[Exchange]:
    """It blocks, to look up the models' windows."""
    asked: dict[int, tuple[str, list[Turn]]] = {}
    shown: dict[str | None, list[Turn]] = {}
    for state, event in walk(past.events):
        task = state.tasks.get(getattr(event, "task_id", None) or "")
        match event:
            case ev.ModelStarted(model=model):
                turns = _turns(state, past.thread_at(event.at), task, Model.of(model)) if task else []
                asked[event.seq] = model, list(turns)
            case ev.ModelFinished(attempt=attempt, task_id=task_id):
                model, turns = asked.pop(attempt)
                new = [turn for turn in turns if turn not in shown.get(task_id, ())]
                shown[task_id] = list(turns)
                saw = [turn.text for turn in new if isinstance(turn, User | ToolOutput)]
                yield Exchange(event.seq, who(task), model, saw, event.reply)
            case ev.LocalDecided() if task:
                results = [
                    f"{call.tool}: {result_text(call)}" for step in task.steps[-1:] for call in step.calls
                ]
                said = Reply(calls=event.reply.calls)
                yield Exchange(event.seq, who(task), None, results or [task.instruction], said)


def _turns(state: State, thread: Thread, task: Task, model: Model) -> Sequence[Turn]:
    """The code that made the prompt makes it again."""
    window = min(model.window, task.window or model.window)
    if task.stage:
        return _STAGES[task.stage](model).request(state, thread, task, window).turns
    mind = ModelMind(model, Specialist(task.owner, "As it was"), [], "")
    return mind.request(state, thread, task, [], window).turns
