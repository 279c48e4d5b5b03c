"""The operations on runs."""

from contextlib import aclosing, suppress
from typing import Any

import orjson
from aiohttp import web

from headwaiter.errors import BadInput, Busy, Forbidden, Unavailable
from headwaiter.protocol.events import Event
from headwaiter.protocol.views import Run
from headwaiter.runtime import requests
from headwaiter.server import sse
from headwaiter.server.operation import REQUESTS, Call, Operation, page
from headwaiter.server.visibility import show_run, show_update
from headwaiter.storage.keys import Caller, Role
from headwaiter.storage.runs import Scope, find


async def start(call: Call, wait: float = 0, **fields: Any) -> object:
    """Start a run. If its thread waits for the user to confirm something, the goal answers that."""
    return show_run(call.caller, await waited(call, await begin(call, **fields), wait))


async def begin(call: Call, goal: str, user: str | None = None, **options: Any) -> Run:
    caller = call.caller
    if caller.role is Role.TOKEN:
        if options.keys() & {"context", "priority"}:
            raise Forbidden("A token sets no context or priority. Give the context when you make the token.")
        options["context"] = caller.context
    return await call.runtime.start(goal, tenant=caller.tenant, user=acting_for(caller, user), **options)


def acting_for(caller: Caller, user: str | None) -> str | None:
    if caller.user and user not in (None, caller.user):
        raise Forbidden("A token is for its own user alone. Leave `user` out.")
    return caller.user or requests.name("user", user)


async def get(call: Call, run_id: str, wait: float = 0) -> object:
    """Read a run."""
    run = await call.runtime.get(run_id, scope=call.caller.scope)
    return show_run(call.caller, await waited(call, run, wait))


async def waited(call: Call, run: Run, seconds: float) -> Run:
    """A wait that is cut short is no error: the caller must still learn that its run was accepted."""
    if seconds:
        with suppress(Unavailable, Busy):
            async with call.gate.stay(call.caller):
                run = await call.runtime.wait(run.id, seconds)
    return run


async def runs(call: Call, user: str | None = None, **filters: Any) -> object:
    """List runs, newest first."""
    found = await call.runtime.runs(**filters, scope=Scope(call.caller.tenant, acting_for(call.caller, user)))
    return page((show_run(call.caller, run) for run in found), found.next)


async def events(
    call: Call, run_id: str, after: int = 0, limit: int = 1000, through_waits: bool = True
) -> object:
    """List a run's events. With `Accept: text/event-stream`, stream them until the run has ended."""
    # Before any stream begins, and from the disk: a run that is erased stays in memory until its next step.
    await call.runtime.database.read(lambda sql: find(sql, run_id, call.scope))
    if sse.is_wanted(call.request):
        return await _stream(call, run_id, _last_seen(call.request, after), through_waits)
    stored = await call.runtime.history(run_id, after, limit + 1, scope=call.caller.scope)
    shown = [await show_update(call, event) for event in stored[:limit]]
    return page(filter(None, shown), str(stored[limit - 1].seq) if len(stored) > limit else None)


def _last_seen(request: web.Request, after: int) -> int:
    given = request.headers.get("Last-Event-ID") or str(after)
    if not (given.isascii() and given.isdigit() and len(given) <= 10 and int(given) < 2**31):
        raise BadInput("Last-Event-ID must be the `seq` of an event.")
    return int(given)


async def _stream(call: Call, run_id: str, after: int, through_waits: bool) -> web.StreamResponse:
    updates = call.runtime.events(run_id, after, through_waits=through_waits, scope=call.caller.scope)
    async with sse.stream(call) as response, aclosing(updates):
        async for update in updates:
            if shown := await show_update(call, update):
                id = b"id: %d\n" % update.seq if isinstance(update, Event) else b""
                await response.write(
                    b"%bevent: %b\ndata: %b\n\n" % (id, update.type.encode(), orjson.dumps(shown))
                )
    return response


async def cancel(call: Call, run_id: str) -> object:
    """Cancel a run. A write under way still finishes, and is recorded."""
    caller = call.caller
    return show_run(caller, await call.runtime.cancel(run_id, by=caller.name, scope=caller.scope))


async def send(call: Call, run_id: str, text: str) -> object:
    """Add a message to a run under way."""
    return show_run(call.caller, await call.runtime.send(run_id, text, scope=call.caller.scope))


async def feedback(call: Call, run_id: str, good: bool, text: str | None = None) -> object:
    """Judge a run's answer. A thumbs-down opens an `audit` item and takes the run out of memory."""
    caller = call.caller
    return show_run(
        caller, await call.runtime.feedback(run_id, good, text, by=caller.name, scope=caller.scope)
    )


async def erase(call: Call, user: str) -> object:
    """Delete everything of one user: runs, threads, memories and tokens."""
    return {"erased": await call.runtime.erase(user, call.caller.tenant)}


_RUN = "/v1/runs/{run_id}"
OPERATIONS = [
    Operation(start, "POST /v1/runs", REQUESTS["start"], Role.TOKEN, returns="run", status=202),
    Operation(runs, "GET /v1/runs", REQUESTS["runs"], Role.TOKEN, op="runs", returns="[run]"),
    Operation(get, f"GET {_RUN}", REQUESTS["get"], Role.TOKEN, op="get", returns="run"),
    Operation(events, f"GET {_RUN}/events", REQUESTS["events"], Role.TOKEN, returns="[event]"),
    Operation(cancel, f"POST {_RUN}/cancel", REQUESTS["run"], Role.TOKEN, op="cancel", returns="run"),
    Operation(send, f"POST {_RUN}/messages", REQUESTS["send"], Role.TOKEN, op="send", returns="run"),
    Operation(
        feedback, f"POST {_RUN}/feedback", REQUESTS["feedback"], Role.TOKEN, op="feedback", returns="run"
    ),
    Operation(erase, "POST /v1/erase", REQUESTS["erase"], Role.ADMIN, op="erase"),
]
