"""The operations on a run's events: as a list, as server-sent events, and on a WebSocket."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

import orjson
from aiohttp import web

from headwaiter.errors import BadInput
from headwaiter.protocol.events import Event
from headwaiter.server.fields import Limit, Name, Seq
from headwaiter.server.operation import Call, page
from headwaiter.server.streams import EVENT_STREAM, event_stream
from headwaiter.server.visibility import show_run, show_update
from headwaiter.storage.runs import find


async def events(
    call: Call, run_id: Name, after: Seq = 0, limit: Limit = 1000, through_waits: bool = True
) -> object:
    """List a run's events, or with `Accept: text/event-stream` stream them until the run has ended.

    Without `through_waits`, a stream also ends when the run waits for a person.
    """
    # Before any stream begins, and from the disk: a run that is erased stays in memory until its next step.
    await call.runtime.database.read(lambda sql: find(sql, run_id, call.scope))
    if EVENT_STREAM in call.request.headers.get("Accept", ""):
        return await _stream(call, run_id, _last_seen(call.request, after), through_waits)
    stored = await call.runtime.history(run_id, after, limit + 1, scope=call.scope)
    shown = [await show_update(call, event) for event in stored[:limit]]
    return page(filter(None, shown), str(stored[limit - 1].seq) if len(stored) > limit else None)


def _last_seen(request: web.Request, after: int) -> int:
    given = request.headers.get("Last-Event-ID") or str(after)
    if not (given.isascii() and given.isdigit() and len(given) <= 10 and int(given) < 2**31):
        raise BadInput("Last-Event-ID must be the `seq` of an event.")
    return int(given)


async def _stream(call: Call, run_id: str, after: int, through_waits: bool) -> web.StreamResponse:
    updates = call.runtime.events(run_id, after, through_waits=through_waits, scope=call.scope)
    async with event_stream(call) as response, aclosing(updates):
        async for update in updates:
            if shown := await show_update(call, update):
                id = b"id: %d\n" % update.seq if isinstance(update, Event) else b""
                await response.write(
                    b"%bevent: %b\ndata: %b\n\n" % (id, update.type.encode(), orjson.dumps(shown))
                )
    return response


async def subscribe(call: Call, run_id: Name, after: Seq = 0) -> object:
    """Every event after `after`, once and in order, until the run has ended."""
    assert call.subscriptions
    call.subscriptions.check_room(run_id)
    run = await call.runtime.get(run_id, scope=call.scope)
    call.subscriptions.begin(run_id, frames(call, run_id, after))
    return show_run(call.caller, run)


async def unsubscribe(call: Call, run_id: Name) -> object:
    assert call.subscriptions
    call.subscriptions.end(run_id)
    return {}


async def frames(call: Call, run_id: str, after: int) -> AsyncGenerator[object]:
    finished = False
    async with aclosing(call.runtime.events(run_id, after, through_waits=True, scope=call.scope)) as updates:
        async for update in updates:
            finished |= update.type == "run.finished"
            if shown := await show_update(call, update):
                yield {"event": shown}
    if not finished:
        yield {"unsubscribed": run_id}
