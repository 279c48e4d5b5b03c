"""Changes of state that several events share."""

from typing import Any

from headwaiter.protocol.events import Outcome, RunStopped
from headwaiter.protocol.markers import data
from headwaiter.protocol.state import TASK_ENDED, Call, CallStatus, State, Task, TaskStatus


def close(call: Call, outcome: Outcome, result: Any) -> None:
    call.status, call.outcome, call.result, call.text = CallStatus.DONE, outcome, result, None


def patched(values: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in (values | changes).items() if value is not None}


def end_task(task: Task, status: TaskStatus) -> None:
    task.status = status
    _skip_unstarted_calls(task)


def _skip_unstarted_calls(task: Task) -> None:
    """A write that is under way, or in doubt, stays open until its outcome is known."""
    for call in task.open_calls:
        if not (call.write and (call.status is CallStatus.STARTED or call.unknowns)):
            close(call, Outcome.SKIPPED, "This call was not made.")


def refresh(task: Task) -> None:
    """Let it go on, with a full allowance of time and steps."""
    task.status, task.result, task.halt, task.by_person = TaskStatus.WAITING, None, None, False
    task.deadline, task.counted_from, task.brakes = None, len(task.steps), {}


def hand_to(task: Task, owner: str) -> None:
    """The new owner starts afresh: it has other tools. The run's writes are still shown to it."""
    _skip_unstarted_calls(task)
    task.owner, task.steps, task.folded, task.window = owner, [], 0, None
    refresh(task)
    task.status = TaskStatus.PENDING


def revise(task: Task, source: str, problems: str) -> None:
    refresh(task)
    if task.steps:
        task.steps[-1].notes.append(f"Your answer was sent back. Put this right:\n{data(source, problems)}")


def send_back(state: State, problems: list[str]) -> None:
    """The answer goes back to whoever wrote it. What a person has settled stands."""
    state.objections.append(problems)
    state.draft = None
    for task in state.last_tasks:
        if not task.by_person:
            revise(task, "review", "\n".join(problems))
    if not state.work:
        state.planned = False


def end_stage(state: State, status: TaskStatus = TaskStatus.DONE) -> None:
    if state.stage:
        state.stage.status, state.stage = status, None


def plan_again(state: State) -> None:
    end_stage(state, TaskStatus.CANCELLED)
    state.planned, state.draft = False, None


def adopt(state: State, tasks: list[Task]) -> None:
    """A new plan replaces the tasks that have not begun."""
    for task in state.work:
        if not task.begun:
            del state.tasks[task.id]
    state.tasks |= {task.id: task for task in tasks}
    for task in state.work:
        task.after = [earlier for earlier in task.after if earlier in state.tasks]
    state.planned, state.draft = True, None


def cancel_unfinished(state: State) -> None:
    state.stage = None
    for task in state.tasks.values():
        if task.status not in TASK_ENDED:
            end_task(task, TaskStatus.CANCELLED)


def stop(state: State, stopped: RunStopped) -> None:
    if not state.finished and not state.stopped:
        state.stopped = stopped
        cancel_unfinished(state)
