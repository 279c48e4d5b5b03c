"""How a run comes to rest: it ends, or it waits for a person."""

from headwaiter.journal.journal import Journal
from headwaiter.protocol.events import RunFinished, RunWaiting
from headwaiter.protocol.inbox import Kind
from headwaiter.protocol.state import TaskStatus
from headwaiter.specialists.desk import Office
from headwaiter.supervisor.learning.lessons import note_lesson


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
    results = [task.result for task in state.work if task.status is TaskStatus.DONE and task.result]
    return RunFinished(
        status="done",
        answer=redact(state.draft.text),
        output=redact.json(state.draft.output),
        confidence=min((result.confidence for result in results), default=None),
        needs_input=state.draft.needs_input,
        first_text_at=journal.first_text_at,
    )
