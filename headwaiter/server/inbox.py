"""The operations on the inbox. For a token or a client, it holds only its users' confirmations."""

import asyncio
import time
from collections.abc import AsyncGenerator
from functools import partial
from typing import Any

import orjson

from headwaiter.errors import Forbidden
from headwaiter.protocol.inbox import Approver
from headwaiter.server.operation import REQUESTS, Call, Operation, page
from headwaiter.server.visibility import sees_all, show_item, show_run
from headwaiter.storage import notify
from headwaiter.storage.database import Row, Sql
from headwaiter.storage.keys import Role

OVERLAP_SECONDS = 5
"""Changes are not committed in the order of their times, so a watcher looks this far back."""
PAUSE_SECONDS = 0.1


def _limited_to(call: Call) -> Approver | None:
    return None if sees_all(call.caller) else "user"


async def inbox(call: Call, limit: int = 50, **filters: Any) -> object:
    """List the open items: the most urgent first, then the oldest."""
    approver = _limited_to(call) or "reviewer"
    found = await call.runtime.inbox(**filters, limit=limit, approver=approver, scope=call.caller.scope)
    return page((show_item(call.caller, item) for item in found), found.next)


async def item(call: Call, item_id: str) -> object:
    """Read an open item."""
    found = await call.runtime.item(item_id, approver=_limited_to(call), scope=call.caller.scope)
    return show_item(call.caller, found)


async def resolve(call: Call, item_id: str, action: str, **decision: Any) -> object:
    """Decide an item. The first decision wins, and a second is a conflict."""
    caller, runtime = call.caller, call.runtime
    if caller.role is Role.REVIEWER and (await runtime.item(item_id, scope=caller.scope)).approver == "user":
        raise Forbidden("This confirmation is for the run's user, not for a reviewer.")
    run = await runtime.resolve(
        item_id, action, **decision, by=caller.name, approver=_limited_to(call), scope=caller.scope
    )
    return show_run(caller, run)


class Watch:
    """Reviewers' items as they open and close, in this process or any other."""

    def __init__(self, call: Call) -> None:
        self._runtime = call.runtime
        self._scope = call.scope
        self._seen: dict[str, float] = {}
        self._looked_at = time.time()

    async def skip_the_past(self) -> None:
        self._seen = await self._runtime.database.read(self._changes)

    async def events(self) -> AsyncGenerator[dict[str, Any]]:
        flag, read = asyncio.Event(), self._runtime.database.read
        self._runtime.feeds.inbox_flags.add(flag)
        try:
            while True:
                flag.clear()
                now, changes = time.time(), await read(self._changes)
                for id in [id for id, at in changes.items() if at != self._seen.get(id)]:
                    if row := await read(partial(notify.changed_item, item_id=id)):
                        yield _event(id, row)
                self._looked_at, self._seen = now, changes
                await asyncio.sleep(PAUSE_SECONDS)
                await flag.wait()
        finally:
            self._runtime.feeds.inbox_flags.discard(flag)

    async def _changes(self, sql: Sql) -> dict[str, float]:
        return await notify.changes(sql, self._scope, self._looked_at - OVERLAP_SECONDS)


def _event(item_id: str, row: Row) -> dict[str, Any]:
    about = {"run_id": row["run_id"], "item_id": item_id}
    if row["is_open"]:
        return {"type": "inbox.opened", **about, "item": orjson.loads(row["body"])}
    if row["decision"] is None:
        return {"type": "inbox.withdrawn", **about}
    decision = orjson.loads(row["decision"])
    return {"type": "inbox.resolved", **about, "action": decision["action"], "by": decision["by"]}


_ITEM = "/v1/inbox/{item_id}"
OPERATIONS = [
    Operation(inbox, "GET /v1/inbox", REQUESTS["inbox"], Role.TOKEN, op="inbox", returns="[inbox-item]"),
    Operation(item, f"GET {_ITEM}", REQUESTS["item"], Role.TOKEN, op="item", returns="inbox-item"),
    Operation(resolve, f"POST {_ITEM}", REQUESTS["resolve"], Role.TOKEN, op="resolve", returns="run"),
]
