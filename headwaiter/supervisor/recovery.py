"""Loose ends: calls whose end nobody saw, and items that events have overtaken."""

from headwaiter.journal.journal import Journal
from headwaiter.protocol.events import InboxWithdrawn, ModelFailed, Outcome, ToolFinished
from headwaiter.protocol.limits import Limits
from headwaiter.protocol.state import CallStatus, TaskStatus
from headwaiter.specialists.writes import report_unknown

_DIED = "the process stopped during the call"


def close_interrupted_calls(journal: Journal) -> None:
    state = journal.state
    for attempt, started in list(state.attempts.items()):
        journal.record(
            ModelFailed(
                task_id=started.task_id, attempt=attempt, error="interrupted", detail=_DIED, charged=True
            )
        )
    for call in list(state.writes.values()):
        if call.status is CallStatus.STARTED and call.id not in journal.writing:
            journal.record(
                ToolFinished(
                    task_id=call.task_id,
                    call_id=call.id,
                    tool=call.tool,
                    outcome=Outcome.UNKNOWN,
                    result=_DIED,
                )
            )


def tidy_inbox(journal: Journal, limits: Limits) -> None:
    state = journal.state
    for item in state.moot_items():
        journal.record(InboxWithdrawn(item_id=item.id))
    # A task that goes on deals with its own writes. For any other, only a person can.
    for call in state.writes.values():
        if call.status is CallStatus.UNKNOWN:
            task = state.tasks[call.task_id]
            goes_on = task.status is TaskStatus.RUNNING or state.is_ready(task)
            if not goes_on or call not in task.open_calls:
                report_unknown(journal, limits, call)
