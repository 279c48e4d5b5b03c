"""What a run still lacks before it has an answer, and how it comes to rest."""

from collections.abc import Container

from headwaiter.journal.journal import Journal
from headwaiter.protocol.events import AnswerDrafted, RunFinished, RunWaiting, Stage
from headwaiter.protocol.inbox import Kind
from headwaiter.protocol.messages import SUPERVISOR
from headwaiter.protocol.state import State, Task, TaskStatus
from headwaiter.specialists.desk import Office
from headwaiter.supervisor.learning.lessons import note_lesson

_UNDER_WAY = (TaskStatus.RUNNING, TaskStatus.REPORTED, TaskStatus.WAITING)


def next_stage(journal: Journal, stages: Container[Stage]) -> Task | None:
    """The supervisor's own next piece of work, if it has any now."""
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
    if any(task.status in _UNDER_WAY for task in state.tasks.values()) or any(state.ready()):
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


async def come_to_rest(journal: Journal, office: Office, waiting_reply: str) -> bool:
    """Nothing is running, so the run ends or waits. False means that there is more to do after all."""
    state = journal.state
    event = None if state.finished else _last_word(journal, office, waiting_reply)
    if not journal.writing:
        note_lesson(journal, office, event)
        return await journal.close(event)
    # A cancellation or a deadline is reported on time, but the run is held until its writes have ended.
    if event and (state.stopped or state.held_up):
        journal.record(event)
    await journal.changed()
    return False


def _last_word(journal: Journal, office: Office, waiting_reply: str) -> RunWaiting | RunFinished:
    state, redact = journal.state, office.redact
    if stopped := state.stopped:
        return RunFinished(status=stopped.status, answer=journal.text or None, error=stopped.reason)
    in_doubt = any(item.kind is Kind.UNKNOWN_OUTCOME for item in state.items.values())
    if state.held_up or in_doubt or not state.draft:
        return RunWaiting(answer=redact(state.confirmation.summary) if state.confirmation else waiting_reply)
    done = [task for task in state.work if task.status is TaskStatus.DONE]
    return RunFinished(
        status="done",
        answer=redact(state.draft.text),
        output=redact.json(state.draft.output),
        confidence=min(map(_confidence, done), default=None),
        needs_input=state.draft.needs_input,
        first_text_at=journal.first_text_at,
    )


def _confidence(task: Task) -> float:
    return task.result.confidence if task.result else 1.0
