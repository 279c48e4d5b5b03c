"""Opens inbox items."""

from datetime import timedelta
from typing import Any

from headwaiter.journal.journal import Journal, now
from headwaiter.protocol.events import InboxOpened
from headwaiter.protocol.inbox import ACTIONS, Approver, Item, Kind
from headwaiter.protocol.limits import Limits
from headwaiter.protocol.markers import clip
from headwaiter.storage.ids import new_id

FIRST_RETRY_SECONDS = 5
LONGEST_RETRY_SECONDS = 300


def new_item(run_id: str, task_id: str | None, kind: Kind, summary: str, details: dict[str, Any]) -> Item:
    return Item(
        id=new_id("item"),
        run_id=run_id,
        task_id=task_id,
        kind=kind,
        summary=clip(summary, 2000),
        details=details,
        actions=list(ACTIONS[kind]),
        opened_at=now(),
    )


def open_item(
    journal: Journal,
    limits: Limits,
    task_id: str | None,
    kind: Kind,
    summary: str,
    details: dict[str, Any],
    *,
    call_id: str | None = None,
    approver: Approver = "reviewer",
) -> None:
    item = new_item(journal.id, task_id, kind, summary, details)
    item.call_id, item.approver = call_id, approver
    waited = 0
    if kind is Kind.MODEL_UNAVAILABLE and task_id:
        retries = details["retries"] = journal.state.tasks[task_id].auto_retries
        pauses = [
            min(FIRST_RETRY_SECONDS * 2 ** min(n, 10), LONGEST_RETRY_SECONDS) for n in range(retries + 1)
        ]
        item.retry_at, waited = item.opened_at + timedelta(seconds=pauses[-1]), sum(pauses[:-1])
    if limits.wait is not None and kind is not Kind.AUDIT and not journal.state.finished:
        item.expires_at = item.opened_at + timedelta(seconds=max(0, limits.wait - waited))
    journal.record(InboxOpened(item=item))
