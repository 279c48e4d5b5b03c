"""No write runs unapproved. Code decides whether a call needs a person, never a model.

It does if its tool's policy asks for one, if it repeats an earlier write, or if it has a rival in its run.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any

from headwaiter.journal.inbox import open_item
from headwaiter.protocol.inbox import Approver, Halt, Kind
from headwaiter.protocol.state import CallStatus
from headwaiter.specialists import outcomes
from headwaiter.specialists.context import Escalate, ToolError
from headwaiter.specialists.invoke import HOOK_SECONDS, decide, invoke, printable
from headwaiter.specialists.post import Post
from headwaiter.specialists.references import spell
from headwaiter.specialists.use import ToolUse
from headwaiter.storage import writes
from headwaiter.storage.index import describe_write

Write = dict[str, Any]
"""Another write, as an item shows it."""

_EARLIER = {
    "ok": "this or a like change was already made",
    "pending": "this or a like change is already on its way",
    "unknown": "this or a like change may already have been made",
}


async def holds_up(post: Post, use: ToolUse) -> bool:
    """Whether the call must wait for a person. If so, it has been put to them, or waits its turn to be."""
    if use.call.status is not CallStatus.NEW:
        return False
    by_policy = await _policy_asks(use) or (post.mind.model is None and not use.tool.read_only)
    elsewhere = await _same_in_other_runs(use)
    if not (by_policy or elsewhere or _same_in_run(use) or _rival(use)):
        return False

    approver = await _approver(use)
    if not _user_is_busy(use, approver):
        question = await _question(use, approver)
        # Other tasks went on meanwhile, so look at the run again.
        _ask(use, approver, question, by_policy, _same_in_run(use) or elsewhere, _rival(use))
    return True


def _ask(
    use: ToolUse, approver: Approver, question: str, by_policy: bool, same: Write | None, rival: Write | None
) -> None:
    desk, call, kind = use.desk, use.call, Kind.APPROVAL
    details = {
        "tool": use.tool.name,
        "arguments": use.arguments.plain,
        "schema": use.tool.signature.schema,
        "owner": desk.task.owner,
        "write": not use.tool.read_only,
        "resource": use.resource,
    }
    if rival:
        details |= {"earlier": rival, "then_ask_user": approver == "user" and bool(by_policy or same)}
        kind, approver = Kind.CONFLICT, "reviewer"
        theirs = spell(rival["tool"], rival["arguments"])
        question = f"Another task also changes {use.resource}, with {theirs}. {question}"
    elif same:
        details["earlier"] = same
        question = f"{question} Note that {_EARLIER[same['outcome']]}."
    if not _user_is_busy(use, approver):
        journal, limits = desk.journal, desk.office.limits
        open_item(journal, limits, call.task_id, kind, question, details, call_id=call.id, approver=approver)


def _user_is_busy(use: ToolUse, approver: Approver) -> bool:
    """The user confirms one thing at a time."""
    return approver == "user" and use.desk.state.confirmation is not None


async def _policy_asks(use: ToolUse) -> bool:
    tool = use.tool
    if not callable(tool.approval):
        return not tool.read_only if tool.approval is None else tool.approval
    rule = partial(tool.approval, **use.arguments.values)
    return bool(await decide(f'approval= of tool "{tool.name}"', use.desk.state.id, rule, if_broken=True))


async def _approver(use: ToolUse) -> Approver:
    tool = use.tool
    if not callable(tool.approver):
        return tool.approver
    rule = partial(tool.approver, **use.arguments.values)
    named = await decide(f'approver= of tool "{tool.name}"', use.desk.state.id, rule, if_broken="reviewer")
    return "user" if named == "user" else "reviewer"


async def _question(use: ToolUse, approver: Approver) -> str:
    """What the approver reads. To the user it is the run's answer, so the output guards see it first."""
    desk = use.desk
    question = await _wording(use) or f"Approve {spell(use.tool.name, use.arguments.plain)}?"
    if approver != "user" or not desk.office.guard_output:
        return question
    try:
        return await desk.office.guard_output(desk, question, f"a confirmation of {use.tool.name}")
    except Halt as stopped:
        raise Escalate(stopped.summary) from None


async def _wording(use: ToolUse) -> str | None:
    desk, call = use.desk, use.call
    if not use.tool.confirm:
        return None
    try:
        wording = await invoke(use.tool.confirm, HOOK_SECONDS, desk.context(call), **use.arguments.values)
    except (ToolError, Escalate):
        raise
    except Exception as error:  # noqa: BLE001 - it may be a check that failed, so the call is not made
        raise ToolError(f"The call could not be checked. {outcomes.describe(desk, call, error)}") from None
    return printable(str(wording)) if wording else None


def _first_repeated(use: ToolUse, others: Iterable[Write]) -> Write | None:
    for other in others:
        # A tool that the team no longer has may be this one, under its old name.
        same_tool = other["tool"] == use.tool.name or other["tool"] not in use.desk.office.tool_names
        same_resource = use.resource is not None and other["resource"] == use.resource
        if same_tool and (same_resource or other["arguments"] == use.arguments.plain):
            return other
    return None


def _same_in_run(use: ToolUse) -> Write | None:
    if use.tool.read_only:
        return None
    state = use.desk.state
    others = (call for call in reversed(state.writes.values()) if call is not use.call and call.may_write)
    return _first_repeated(use, (describe_write(state.id, call) for call in others))


async def _same_in_other_runs(use: ToolUse) -> Write | None:
    if use.tool.read_only:
        return None
    journal, state, forked = use.desk.journal, use.desk.state, use.desk.state.forked
    lane = forked.lanes[0] if forked else journal.lane
    alike = await journal.database.read(
        lambda sql: writes.alike(sql, lane, state.id, use.arguments.plain, use.resource)
    )
    # A fork carries its parent's writes, since the parent may be pruned before it ends.
    return _first_repeated(use, [*forked.writes, *alike] if forked else alike)


def _rival(use: ToolUse) -> Write | None:
    """A write to the same resource by a task that is neither before nor after this one."""
    if use.resource is None or use.call.conflict_cleared:
        return None
    state, mine = use.desk.state, use.desk.task
    for other in state.writes.values():
        theirs = state.tasks[other.task_id]
        if other.resource != use.resource or theirs is mine or not other.may_write:
            continue
        if not state.depends_on(mine, theirs) and not state.depends_on(theirs, mine):
            return describe_write(state.id, other)
    return None
