"""The operations on runs."""

import asyncio
from typing import Annotated, Any, Literal

from pydantic import Field

from headwaiter.errors import Forbidden
from headwaiter.protocol.state import RunStatus
from headwaiter.protocol.views import Run
from headwaiter.runtime import requests
from headwaiter.server.events import frames
from headwaiter.server.fields import Context, Cursor, Key, Limit, Name, Priority, Seq, Text, Wait, one_of
from headwaiter.server.operation import Call, page
from headwaiter.server.visibility import show_run
from headwaiter.storage.keys import Caller, Role
from headwaiter.storage.runs import Scope


async def start(
    call: Call,
    goal: Text,
    thread: Name | None = None,
    user: Name | None = None,
    context: Context | None = None,
    priority: Priority = 0,
    key: Key | None = None,
    traceparent: str | None = None,
    wait: Wait = 0,
) -> object:
    """Start a run. If its thread waits for the user to confirm something, the goal answers that."""
    if subscriptions := call.subscriptions:
        subscriptions.check_room()
    run = await begin(
        call, goal, user, context=context, priority=priority, thread=thread, key=key, traceparent=traceparent
    )
    shown = await _shown(call, run, wait)
    # The goal may have answered a confirmation in a run that this connection already follows.
    if subscriptions and run.id not in subscriptions:
        subscriptions.begin(run.id, frames(call, run.id, 0))
    return shown


async def begin(
    call: Call,
    goal: str,
    user: str | None,
    *,
    context: Context | None = None,
    priority: int = 0,
    **options: Any,
) -> Run:
    caller = call.caller
    if caller.role is Role.TOKEN:
        if context is not None or priority:
            raise Forbidden("A token sets no context or priority. Give the context when you make the token.")
        context = caller.context
    user = acting_for(caller, user)
    return await call.runtime.start(
        goal, tenant=caller.tenant, user=user, context=context, priority=priority, **options
    )


def acting_for(caller: Caller, user: str | None) -> str | None:
    if caller.user and user not in (None, caller.user):
        raise Forbidden("A token is for its own user alone. Leave `user` out.")
    return caller.user or requests.name("user", user)


async def _shown(call: Call, run: Run, wait: float = 0) -> object:
    return show_run(call.caller, await call.waited(wait, lambda: call.runtime.wait(run.id, wait), run))


async def get(call: Call, run_id: Name, wait: Wait = 0) -> object:
    """Read a run."""
    return await _shown(call, await call.runtime.get(run_id, scope=call.scope), wait)


async def runs(
    call: Call,
    thread: Name | None = None,
    status: Annotated[str, one_of(RunStatus)] | None = None,
    kind: Literal["goal", "job"] | None = None,
    user: Name | None = None,
    search: Annotated[str, Field(max_length=256, description="Words of the goal, or a run's id.")] = "",
    after: Cursor | None = None,
    limit: Limit = 50,
) -> object:
    """List runs, newest first."""
    scope = Scope(call.caller.tenant, acting_for(call.caller, user))
    found = await call.runtime.runs(
        thread=thread, status=status, kind=kind, search=search, after=after, limit=limit, scope=scope
    )
    return page((show_run(call.caller, run) for run in found), found.next)


async def cancel(call: Call, run_id: Name, key: Key | None = None) -> object:
    """Cancel a run. A write under way still finishes, and is recorded."""
    run = await call.runtime.cancel(run_id, by=call.caller.name, key=key, scope=call.scope)
    return await _shown(call, run)


async def send(call: Call, run_id: Name, text: Text, key: Key | None = None) -> object:
    """Add a message to a run under way."""
    return await _shown(call, await call.runtime.send(run_id, text, key=key, scope=call.scope))


async def feedback(
    call: Call, run_id: Name, good: bool, text: Text | None = None, key: Key | None = None
) -> object:
    """Judge a run's answer. A thumbs-down opens an `audit` item and takes the run out of memory."""
    run = await call.runtime.feedback(run_id, good, text, by=call.caller.name, key=key, scope=call.scope)
    return await _shown(call, run)


async def fork(call: Call, run_id: Name, at: Seq, key: Key | None = None, wait: Wait = 0) -> object:
    """Start a new run from event number `at` of this one. A write that it would repeat needs approval."""
    return await _shown(call, await call.runtime.fork(run_id, at, key=key, scope=call.scope), wait)


async def case(call: Call, run_id: Name) -> object:
    """A run as a case for `headwaiter eval`, as JSON and as YAML."""
    past = await call.runtime.past(run_id, scope=call.scope)

    def written() -> object:
        from headwaiter.evals.harvest import as_yaml, case_from

        made = case_from(past)
        return {"case": made, "yaml": as_yaml(made)}

    return await asyncio.to_thread(written)


async def erase(call: Call, user: Name) -> object:
    """Delete everything of one user: runs, threads, memories, tokens and rows of jobs."""
    return {"erased": await call.runtime.erase(user, call.caller.tenant)}
