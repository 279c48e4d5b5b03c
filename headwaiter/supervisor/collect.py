"""What the supervisor does with a specialist's result: accept it, pass the task on, or ask a person."""

from collections.abc import Collection

from headwaiter.journal.journal import Journal
from headwaiter.protocol.events import TaskAccepted, TaskMoved
from headwaiter.protocol.inbox import Halt, Kind
from headwaiter.protocol.markers import clip
from headwaiter.protocol.messages import Result
from headwaiter.protocol.state import State, Task
from headwaiter.specialists.desk import Office
from headwaiter.supervisor.dispatch import escalate
from headwaiter.supervisor.learning.thresholds import note_answer


def collect(journal: Journal, office: Office, task: Task, owners: Collection[str]) -> None:
    result = task.result
    assert result
    try:
        if result.status == "cannot":
            raise Halt(Kind.REQUESTED, f"{task.owner} asks for a person: {result.answer or task.instruction}")
        if result.status == "not_mine":
            owner = _next_owner(journal.state, task, result, owners, office.limits.handoffs)
            journal.record(TaskMoved(task_id=task.id, owner=owner))
            return
        threshold = journal.thresholds.get(task.owner, office.limits.min_confidence)
        if result.status == "done" and result.confidence < threshold:
            raise _doubt(task, result, threshold)
        journal.record(TaskAccepted(task_id=task.id, threshold=threshold))
    except Halt as halt:
        escalate(journal, office, task, halt, list(owners))
    note_answer(journal, office.limits, task)


def _doubt(task: Task, result: Result, threshold: float) -> Halt:
    why = result.doubt or f"Its confidence is {result.confidence:.3g}, under {threshold:.3g}."
    if threshold > 1:
        why = "Reviewers' verdicts show no confidence at which it can go unchecked."
    return Halt(
        Kind.LOW_CONFIDENCE,
        f'Check the answer from {task.owner}. {why} It says: "{clip(result.answer, 300)}"',
        answer=result.answer,
        confidence=result.confidence,
        evidence=result.evidence,
        threshold=threshold,
    )


def _next_owner(
    state: State, task: Task, result: Result, owners: Collection[str], handoffs: int
) -> str | None:
    """None means that the goal never had a plan of its own, and should get one."""
    if state.route == "thread" and len(owners) > 1:
        return None  # The user has changed the subject, so the old instruction is of no use to a colleague.
    suggested = {name.casefold(): name for name in owners}.get((result.suggest or "").strip().casefold())
    refusals = [*task.handed_back, (task.owner, result.answer)]
    said = "; ".join(f'{owner} said "{clip(reason, 200)}"' for owner, reason in refusals)
    reasons = [{"owner": owner, "reason": reason} for owner, reason in refusals]
    if suggested in dict(task.handed_back) or len(refusals) > handoffs:
        raise Halt(
            Kind.PING_PONG,
            f"Choose who owns this task, as it is being passed around. {said}",
            reasons=reasons,
        )
    if suggested and suggested != task.owner:
        return suggested
    if state.route == "shortcut" and len(owners) > 1:
        return None
    raise Halt(Kind.UNROUTABLE, f"Choose who owns this task, as nobody has taken it. {said}", reasons=reasons)
