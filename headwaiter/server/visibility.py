"""What tokens and clients see: progress, their own confirmations and the answer.

These are allow-lists. An event type or a field that is not named here is hidden.
"""

from typing import Any

from headwaiter.errors import NotFound
from headwaiter.protocol import events
from headwaiter.protocol.inbox import Item
from headwaiter.protocol.views import Run, TaskView
from headwaiter.server.operation import Call
from headwaiter.storage import signals
from headwaiter.storage.keys import Caller, Role

STAMP = ("run_id", "seq", "at", "type")
EVENT_FIELDS = {
    "run.started": ("goal", "team", "tenant", "user", "thread", "trace_id"),
    "run.waiting": ("answer",),
    "run.finished": ("status", "answer", "output", "confidence", "needs_input", "error"),
    "user.sent": ("text",),
    "feedback": ("good",),
    "stage.started": ("task_id", "stage", "deadline"),
    "plan.made": ("task_id", "route"),
    "task.accepted": ("task_id",),
    "task.moved": ("task_id", "owner"),
    "job.progressed": ("progress",),
    # These three only when the item is the user's own confirmation.
    "inbox.opened": (),
    "inbox.resolved": ("item_id", "action", "by", "decided_at", "text"),
    "inbox.withdrawn": ("item_id",),
}
RUN_FIELDS = (
    *("id", "kind", "status", "goal", "team", "tenant", "user", "thread", "answer", "output", "needs_input"),
    *("confidence", "error", "usage", "trace_id", "version", "parent", "started_at", "finished_at"),
)
ITEM_FIELDS = ("id", "run_id", "task_id", "kind", "summary", "actions", "opened_at", "approver", "expires_at")
ITEM_DETAILS = ("tool", "arguments")


def sees_all(caller: Caller) -> bool:
    return caller.is_at_least(Role.REVIEWER)


def show_run(caller: Caller, run: Run) -> object:
    if sees_all(caller):
        return run
    tasks = [TaskView(id=t.id, owner=t.owner, status=t.status, after=t.after) for t in run.tasks]
    inbox = [show_item(caller, item) for item in run.inbox if item.approver == "user"]
    return _only(run, RUN_FIELDS) | {"tasks": tasks, "inbox": inbox}


def show_item(caller: Caller, item: Item) -> object:
    if sees_all(caller):
        return item
    details = {name: item.details[name] for name in ITEM_DETAILS if name in item.details}
    return _only(item, ITEM_FIELDS) | {"details": details}


async def show_update(call: Call, update: events.Update) -> object:
    """None if it is hidden."""
    if not isinstance(update, events.Event) or sees_all(call.caller):
        return update
    if update.type not in EVENT_FIELDS:
        return None
    shown = _only(update, STAMP + EVENT_FIELDS[update.type])
    match update:
        case events.PlanMade(tasks=tasks):
            shown["tasks"] = [
                {"id": t.id, "owner": t.owner, "instruction": "", "after": t.after} for t in tasks
            ]
        case events.FeedbackGiven(by=by) if by != call.caller.name:
            return None  # What the staff think of an answer is theirs.
        case events.InboxOpened(item=item):
            return shown | {"item": show_item(call.caller, item)} if item.approver == "user" else None
        case events.InboxResolved(item_id=id) | events.InboxWithdrawn(item_id=id):
            return shown if await is_confirmation(call, id) else None
    return shown


async def is_confirmation(call: Call, item_id: str) -> bool:
    try:
        await call.runtime.database.read(lambda sql: signals.find_item(sql, item_id, call.scope, "user"))
    except NotFound:
        return False
    return True


def _only(whole: object, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(whole, name) for name in names}
