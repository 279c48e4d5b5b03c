"""The audit log: each attempt at a write, and each decision, as the journals have them."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, Literal

from headwaiter.protocol import events as ev
from headwaiter.protocol.codec import decode_event
from headwaiter.protocol.inbox import Item
from headwaiter.storage import health, runs
from headwaiter.storage.database import Database, Row
from headwaiter.storage.runs import Page, Scope

RUNS_AT_ONCE = 50


@dataclass(slots=True, kw_only=True)
class Entry:
    at: datetime
    run_id: str
    seq: int
    tenant: str
    user: str | None
    type: Literal["write", "decision"]
    tool: str | None = None
    arguments: dict[str, Any] | None = None
    """For a decision, as the person left them."""
    outcome: str | None = None
    """A write's: as in `tool.finished`, or else `pending`."""
    kind: str | None = None
    summary: str | None = None
    action: str | None = None
    by: str | None = None
    """Who decided, or who approved the write."""
    text: str | None = None


async def by_run(
    database: Database, scope: Scope, since: float, after: str | None = None
) -> AsyncIterator[list[Entry]]:
    """The entries since that time of each run that has any, newest run first."""
    while found := await database.read(
        partial(health.audited, scope=scope, since=since, before=after, limit=RUNS_AT_ONCE)
    ):
        for run in found:
            bodies = await database.read(partial(runs.bodies, run_id=run["id"]))
            entries = await asyncio.to_thread(_entries, run, map(decode_event, bodies))
            if entries := [entry for entry in entries if entry.at.timestamp() >= since]:
                yield entries
        after = found[-1]["id"]


async def page(database: Database, scope: Scope, since: float, after: str | None, limit: int) -> Page[Entry]:
    """A run's entries stay together, so a page may run a little past `limit`."""
    found: list[Entry] = []
    async for entries in by_run(database, scope, since, after):
        if len(found) >= limit:
            return Page(found, found[-1].run_id)
        found += entries
    return Page(found, None)


def _entries(run: Row, events: Iterable[ev.Event]) -> list[Entry]:
    entries: list[Entry] = []
    items: dict[str, Item] = {}
    approvers: dict[str | None, str] = {}
    writes: dict[str, Entry] = {}
    entry = partial(Entry, run_id=run["id"], tenant=run["tenant"], user=run["user_id"] or None)
    for event in events:
        match event:
            case ev.RunForked():  # What came before happened in the parent.
                entries, approvers, writes = [], {}, {}
            case ev.InboxOpened():
                items[event.item.id] = event.item
            case ev.InboxResolved():
                item = items[event.item_id]
                if event.action == "approve":
                    approvers[item.call_id] = event.by
                entries.append(entry(seq=event.seq, **_decision(item, event)))
            case ev.RunStopped(status="cancelled", by=by):
                entries.append(entry(at=event.at, seq=event.seq, type="decision", action="cancel", by=by))
            case ev.ToolStarted(write=True):
                write = writes[event.call_id] = entry(at=event.at, seq=event.seq, type="write")
                write.tool, write.arguments, write.outcome = event.tool, event.arguments, "pending"
                write.by = approvers.get(event.call_id)
                entries.append(write)
            case ev.ToolFinished() if event.call_id in writes:
                writes.pop(event.call_id).outcome = event.outcome.value
    return entries


def _decision(item: Item, event: ev.InboxResolved) -> dict[str, Any]:
    return {
        "at": event.decided_at,
        "type": "decision",
        "tool": item.details.get("tool"),
        "arguments": item.details.get("arguments") if event.arguments is None else event.arguments,
        "kind": item.kind.value,
        "summary": item.summary,
        "action": event.action.value,
        "by": event.by,
        "text": event.text or event.owner,
    }
