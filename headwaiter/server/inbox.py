"""The operations on the inbox. For a token or a client, it holds only its users' confirmations."""

import asyncio
import time
from collections.abc import AsyncGenerator
from functools import partial
from typing import Annotated, Any

import orjson

from headwaiter.errors import Forbidden
from headwaiter.protocol.inbox import Action, Approver, Kind
from headwaiter.server.fields import Cursor, Key, Limit, Name, Text, one_of
from headwaiter.server.operation import Call, page
from headwaiter.server.visibility import is_confirmation, sees_all, show_item, show_run
from headwaiter.storage import notify, signals
from headwaiter.storage.database import Row
from headwaiter.storage.keys import Role

OVERLAP_SECONDS = 5
"""Changes are not committed in the order of their times, so a watcher looks this far back."""
PAUSE_SECONDS = 0.1


def _limited_to(call: Call) -> Approver | None:
    return None if sees_all(call.caller) else "user"


async def inbox(
    call: Call,
    kind: Annotated[str, one_of(Kind)] | None = None,
    after: Cursor | None = None,
    limit: Limit = 50,
) -> object:
    """List the open items: the most urgent first, then the oldest."""
    approver = _limited_to(call) or "reviewer"
    found = await call.runtime.inbox(kind=kind, after=after, limit=limit, approver=approver, scope=call.scope)
    return page((show_item(call.caller, item) for item in found), found.next)


async def count(call: Call) -> object:
    """How many items are `open` for reviewers."""
    return {"open": await call.runtime.database.read(lambda sql: signals.count_open(sql, call.scope))}


async def item(call: Call, item_id: Name) -> object:
    """Read an open item."""
    found = await call.runtime.item(item_id, approver=_limited_to(call), scope=call.scope)
    return show_item(call.caller, found)


async def resolve(
    call: Call,
    item_id: Name,
    action: Annotated[str, one_of(Action)],
    text: Text | None = None,
    arguments: dict[str, Any] | None = None,
    owner: Name | None = None,
    key: Key | None = None,
) -> object:
    """Decide an item. The first decision wins, and a second is a conflict.

    `answer` and `reject` take `text`, `approve` may take edited `arguments`, and `reassign` takes `owner`.
    """
    caller = call.caller
    if caller.role is Role.REVIEWER and await is_confirmation(call, item_id):
        raise Forbidden(
            "This is a confirmation, which only the run's user can give, so a reviewer cannot decide it. "
            "Wait for their reply, or cancel the run."
        )
    run = await call.runtime.resolve(
        item_id,
        action,
        text=text,
        arguments=arguments,
        owner=owner,
        by=caller.name,
        key=key,
        approver=_limited_to(call),
        scope=call.scope,
    )
    return show_run(caller, run)


async def watch_inbox(call: Call) -> object:
    """The first page of open items, and from then on each item that opens or closes, in any process."""
    assert call.subscriptions
    now = time.time()
    past = await _changes(call, now)
    first_page = await inbox(call)
    call.subscriptions.begin("inbox", _frames(call, now, past))
    return first_page


async def _frames(call: Call, looked_at: float, seen: dict[str, float]) -> AsyncGenerator[object]:
    flag, runtime = asyncio.Event(), call.runtime
    runtime.feeds.inbox_flags.add(flag)
    try:
        while True:
            flag.clear()
            now, changes = time.time(), await _changes(call, looked_at)
            for id in [id for id, at in changes.items() if at != seen.get(id)]:
                if row := await runtime.database.read(partial(notify.changed_item, item_id=id)):
                    yield {"event": _event(id, row)}
            looked_at, seen = now, changes
            await asyncio.sleep(PAUSE_SECONDS)
            await flag.wait()
    finally:
        runtime.feeds.inbox_flags.discard(flag)


async def _changes(call: Call, since: float) -> dict[str, float]:
    """When each item last changed, by its id."""
    read = call.runtime.database.read
    return await read(lambda sql: notify.changes(sql, call.scope, since - OVERLAP_SECONDS))


def _event(item_id: str, row: Row) -> dict[str, Any]:
    about = {"run_id": row["run_id"], "item_id": item_id}
    if row["is_open"]:
        return {"type": "inbox.opened", **about, "item": orjson.loads(row["body"])}
    if row["decision"] is None:
        return {"type": "inbox.withdrawn", **about}
    decision = orjson.loads(row["decision"])
    return {"type": "inbox.resolved", **about, "action": decision["action"], "by": decision["by"]}
