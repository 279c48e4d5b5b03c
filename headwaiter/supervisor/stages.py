"""Which of the supervisor's own stages comes next: guard, plan, write up, review."""

from collections.abc import Container

from headwaiter.journal.journal import Journal
from headwaiter.protocol.events import AnswerDrafted, Stage
from headwaiter.protocol.messages import SUPERVISOR
from headwaiter.protocol.state import State, Task, TaskStatus

_UNDER_WAY = (TaskStatus.RUNNING, TaskStatus.REPORTED, TaskStatus.WAITING)


def next_stage(journal: Journal, stages: Container[Stage]) -> Task | None:
    """The supervisor's own next piece of work, if it has any now.

    An answer that needs no write-up needs no stage either, so it is drafted here.
    """
    stage = _lacking(journal, stages)
    return Task(f"@{stage}.{journal.state.seq}", SUPERVISOR, stage=stage) if stage else None


def _lacking(journal: Journal, stages: Container[Stage]) -> Stage | None:
    state = journal.state
    if state.stage or state.stopped or state.finished or (state.draft and state.draft.final):
        return None
    if state.started.job is not None:
        return None if state.draft else Stage.JOB
    if state.unchecked:
        return Stage.GUARD
    if not state.planned:
        return Stage.PLAN
    if any(task.status in _UNDER_WAY for task in state.tasks.values()) or state.ready():
        return None
    if not state.draft:
        asks = bool(state.having(TaskStatus.NEEDS_INPUT) or (state.remark and state.remark.needs_input))
        if len(state.last_tasks) > 1 and Stage.WRITE_UP in stages and not asks and not state.remark:
            return Stage.WRITE_UP
        journal.record(AnswerDrafted(task_id=None, text=joined_answers(state), needs_input=asks))
    return Stage.REVIEW if Stage.REVIEW in stages else None


def joined_answers(state: State) -> str:
    """The answer with no write-up: what the last tasks said, then any question for the user."""
    done = [task for task in state.last_tasks if task.status is TaskStatus.DONE]
    parts = [task.result.answer for task in done + state.having(TaskStatus.NEEDS_INPUT) if task.result]
    return "\n\n".join(dict.fromkeys([*parts, state.remark.text] if state.remark else parts))
