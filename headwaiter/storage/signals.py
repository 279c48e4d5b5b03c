"""Decisions, cancellations and messages. Any process may store one; the run's holder records it."""

import time

import orjson

from headwaiter.errors import Conflict, NotFound
from headwaiter.protocol.codec import decode, decode_event
from headwaiter.protocol.events import Event, FeedbackGiven, InboxOpened, InboxResolved, RunStopped, UserSent
from headwaiter.protocol.inbox import Action, Item
from headwaiter.storage.database import Row, Sql
from headwaiter.storage.ids import new_id
from headwaiter.storage.runs import Scope, storable


async def send(sql: Sql, run_id: str, event: Event, *, live: bool = False) -> None:
    """With `live`, a run that has ended refuses it."""
    forget = isinstance(event, FeedbackGiven) and not event.good
    if not await sql("wake_run", id=run_id, live=live or None, forget=forget or None):
        raise Conflict(f"Run {run_id} has already ended. Start a new one.")
    if forget:
        await sql("forget_lesson", run_id=run_id)
    await sql("insert_signal", run_id=run_id, id=new_id("signal"), body=orjson.dumps(event))


async def pending(sql: Sql, run_id: str) -> list[Row]:
    return await sql("signals", run_id=run_id)


async def unrecorded(sql: Sql, run_id: str) -> list[Event]:
    return [decode_event(row["body"]) for row in await pending(sql, run_id)]


async def messages(sql: Sql, run_id: str) -> list[str]:
    """Those that no holder has recorded yet."""
    return [event.text for event in await unrecorded(sql, run_id) if isinstance(event, UserSent)]


async def has_feedback_item(sql: Sql, run_id: str) -> bool:
    """Whether an item about a thumbs-down is open, or waits for the run's holder to open it."""
    items = [event.item for event in await unrecorded(sql, run_id) if isinstance(event, InboxOpened)]
    items += [decode(Item, row["body"]) for row in await items_of(sql, run_id)]
    return any(item.details.get("reason") == "feedback" for item in items)


async def start_no_work(sql: Sql, run_id: str) -> bool:
    """Whether signals are pending that stop the run, or that have come after its end."""
    for row in await sql("signals_with_end", run_id=run_id):
        match decode_event(row["body"]):
            case RunStopped() | InboxResolved(action=Action.CANCEL):
                return True
            case _ if row["finished_at"]:
                return True
    return False


async def decide(sql: Sql, run_id: str, decision: InboxResolved) -> None:
    """The first decision wins."""
    await send(sql, run_id, decision)
    if not await sql("close_item", id=decision.item_id, decision=orjson.dumps(decision), now=time.time()):
        raise already_closed(await find_item(sql, decision.item_id, Scope()))


def already_closed(item: Row) -> Conflict:
    if item["decision"] is None:
        return Conflict("This item no longer needs a decision: its run has moved on.")
    first = orjson.loads(item["decision"])
    return Conflict(f"This item was already decided: {first['by']} chose {first['action']}.")


async def expire(sql: Sql, item: Row, stop: RunStopped) -> None:
    if await sql("expire_item", id=item["id"]):
        await send(sql, item["run_id"], stop)


async def find_item(sql: Sql, item_id: str, scope: Scope, approver: str | None = None) -> Row:
    for row in await sql("item", id=storable(item_id), approver=approver, **scope.filters):
        return row
    raise NotFound(f"There is no inbox item {item_id[:80]!r}. `headwaiter inbox list` shows the ids.")


async def open_items(
    sql: Sql, scope: Scope, approver: str, kind: str | None, after: str, limit: int
) -> list[Row]:
    return await sql(
        "items", approver=approver, kind=kind, after=storable(after), limit=limit, **scope.filters
    )


async def later_goals(sql: Sql, run_id: str, limit: int) -> list[str]:
    """The last of those that the run's thread was given after it, oldest first."""
    rows = await sql("later_goals", run_id=run_id, limit=limit)
    return [orjson.loads(row["snapshot"])["goal"] for row in reversed(rows)]


async def count_open(sql: Sql, scope: Scope) -> int:
    """The items that wait for a reviewer."""
    return int((await sql("count_items", **scope.filters))[0]["open"])


async def items_of(sql: Sql, run_id: str) -> list[Row]:
    return await sql("open_items_of_run", run_id=run_id)


async def confirmation(sql: Sql, lane: str) -> Row | None:
    """What the thread's user was last asked to confirm, unless a yes could be meant for something later."""
    await sql("lock_lane", lane=lane)
    return next(iter(await sql("confirmation", lane=lane)), None)


async def due(
    sql: Sql, team: str, now: float, retry_by: float, opened_by: float
) -> tuple[list[Row], list[Row]]:
    """The items to retry, and those whose wait has run out."""
    retry = await sql("items_to_retry", team=team, now=retry_by, opened_by=opened_by, limit=500)
    return retry, await sql("items_to_expire", team=team, now=now, limit=500)
