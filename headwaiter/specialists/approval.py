"""No write runs unapproved. Code decides whether a call needs a person, never a model."""

from typing import Any

import orjson

from headwaiter.journal.inbox import open_item
from headwaiter.protocol.inbox import Approver, Kind
from headwaiter.protocol.markers import clip
from headwaiter.protocol.state import Call, CallStatus, State
from headwaiter.specialists import outcomes
from headwaiter.specialists.context import Escalate, ToolError
from headwaiter.specialists.desk import Desk
from headwaiter.specialists.invoke import HOOK_SECONDS, decide, invoke, log_fault, printable
from headwaiter.specialists.post import Post
from headwaiter.specialists.signature import Arguments
from headwaiter.specialists.tools import Tool
from headwaiter.storage import writes
from headwaiter.storage.index import describe_write


async def holds_up(
    post: Post, desk: Desk, tool: Tool, call: Call, arguments: Arguments, resource: str | None
) -> bool:
    """Whether the call must wait for a person. If so, it has been put to them, or waits its turn to be."""
    if call.status is not CallStatus.NEW:
        return False
    state = desk.state
    by_policy = await _policy_asks(desk, tool, arguments) or (post.mind.model is None and not tool.read_only)
    if tool.read_only and not by_policy:
        return False
    elsewhere = None if tool.read_only else await _same_in_other_runs(desk, tool, arguments, resource)
    if not (
        by_policy
        or elsewhere
        or _same_in_run(state, call, arguments, resource)
        or _rival(state, call, resource)
    ):
        return False

    approver = await _approver(desk, tool, arguments)
    if approver == "user" and state.confirmation:
        return True
    wording = await _wording(desk, tool, call, arguments)
    # Other tasks went on meanwhile, so look at the run again.
    earlier = _same_in_run(state, call, arguments, resource) or elsewhere
    details = {
        "tool": tool.name,
        "arguments": arguments.plain,
        "schema": tool.signature.schema,
        "owner": desk.task.owner,
        "write": not tool.read_only,
        "resource": resource,
    }
    kind, summary = Kind.APPROVAL, wording or f"Approve {spell(tool.name, arguments.plain)}?"
    if rival := _rival(state, call, resource):
        details |= {"earlier": rival, "then_ask_user": approver == "user" and bool(by_policy or earlier)}
        kind, approver = Kind.CONFLICT, "reviewer"
        theirs = spell(rival["tool"], rival["arguments"])
        summary = f"Another task also changes {resource}, with {theirs}. {summary}"
    elif earlier:
        details["earlier"] = earlier
        summary = f"{summary} Note that {_EARLIER[earlier['outcome']]}."
    if not (approver == "user" and state.confirmation):
        open_item(
            desk.journal,
            desk.office.limits,
            call.task_id,
            kind,
            summary,
            details,
            call_id=call.id,
            approver=approver,
        )
    return True


_EARLIER = {
    "ok": "this or a like change was already made",
    "pending": "this or a like change is already on its way",
    "unknown": "this or a like change may already have been made",
}


def spell(tool: str, arguments: dict[str, Any]) -> str:
    values = (f"{name}={clip(orjson.dumps(value).decode(), 200)}" for name, value in arguments.items())
    return f"{tool}({', '.join(values)})"


async def _policy_asks(desk: Desk, tool: Tool, arguments: Arguments) -> bool:
    if not callable(tool.approval):
        return not tool.read_only if tool.approval is None else tool.approval
    try:
        return bool(await decide(tool.approval, **arguments.values))
    except Exception as error:  # noqa: BLE001 - a rule that fails asks a person
        log_fault(f'approval= of tool "{tool.name}"', error, desk.state.id)
        return True


async def _approver(desk: Desk, tool: Tool, arguments: Arguments) -> Approver:
    if not callable(tool.approver):
        return tool.approver
    try:
        return "user" if await decide(tool.approver, **arguments.values) == "user" else "reviewer"
    except Exception as error:  # noqa: BLE001 - a rule that fails asks a reviewer
        log_fault(f'approver= of tool "{tool.name}"', error, desk.state.id)
        return "reviewer"


async def _wording(desk: Desk, tool: Tool, call: Call, arguments: Arguments) -> str | None:
    if not tool.confirm:
        return None
    try:
        wording = await invoke(tool.confirm, HOOK_SECONDS, desk.context(call), **arguments.values)
    except (ToolError, Escalate):
        raise
    except Exception as error:  # noqa: BLE001 - it may be a check that failed, so the call is not made
        raise ToolError(f"The call could not be checked. {outcomes.describe(desk, call, error)}") from None
    return printable(str(wording)) if wording else None


def _same_in_run(
    state: State, call: Call, arguments: Arguments, resource: str | None
) -> dict[str, Any] | None:
    for other in reversed(state.writes.values()):
        alike = other.arguments == arguments.plain or (resource is not None and other.resource == resource)
        if other is not call and other.tool == call.tool and other.may_write and alike:
            return describe_write(state.id, other)
    return None


async def _same_in_other_runs(
    desk: Desk, tool: Tool, arguments: Arguments, resource: str | None
) -> dict[str, Any] | None:
    journal, state = desk.journal, desk.state
    # A fork carries its parent's writes, since the parent may be pruned before it ends.
    for made in state.forked.writes if state.forked else ():
        alike = made["arguments"] == arguments.plain or (resource and made["resource"] == resource)
        if made["tool"] == tool.name and alike:
            return made
    lane = state.forked.lanes[0] if state.forked else journal.lane
    return await journal.database.read(
        lambda sql: writes.same(sql, lane, state.id, tool.name, arguments.plain, resource)
    )


def _rival(state: State, call: Call, resource: str | None) -> dict[str, Any] | None:
    """A write to the same resource by a task that is neither before nor after this one."""
    if resource is None or call.conflict_cleared:
        return None
    mine = state.tasks[call.task_id]
    for other in state.writes.values():
        theirs = state.tasks[other.task_id]
        if other.resource != resource or theirs is mine or not other.may_write:
            continue
        if not state.depends_on(mine, theirs) and not state.depends_on(theirs, mine):
            return describe_write(state.id, other)
    return None
