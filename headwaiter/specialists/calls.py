"""One tool call, from the model's request to its recorded outcome."""

import asyncio

import orjson

from headwaiter.protocol.events import Outcome
from headwaiter.protocol.state import Call, CallStatus
from headwaiter.specialists import approval, outcomes, reads, writes
from headwaiter.specialists.context import Escalate, ToolError
from headwaiter.specialists.desk import Desk
from headwaiter.specialists.post import Post, allows
from headwaiter.specialists.references import read_context
from headwaiter.specialists.signature import Arguments, read_object
from headwaiter.specialists.tools import Tool


async def make_call(post: Post, desk: Desk, call: Call) -> None:
    if call.status is CallStatus.DONE:  # A write that outlasted a deadline may end at any time.
        return
    if writing := desk.journal.writing.get(call.id):
        await asyncio.shield(writing)
    elif call.status is CallStatus.UNKNOWN and not await writes.may_repeat(
        post.tools.get(call.tool), desk, call
    ):
        writes.report_unknown(desk.journal, desk.office.limits, call)
    else:
        try:
            await _check_and_call(post, desk, call)
        except (ToolError, Escalate) as refusal:
            outcomes.failed(desk, call, refusal)


async def _check_and_call(post: Post, desk: Desk, call: Call) -> None:
    refuse_if_cut_off(desk, call)
    if call.tool == "read_context":
        text = read_context(desk.state, desk.task, post.window(desk), read_object(call.asked.arguments))
        outcomes.record(desk, call, Outcome.OK, text)
        return
    tool = post.tools.get(call.tool)
    if tool is None or not await allows(tool, desk):
        names = ", ".join([tool.name for tool in await post.offered(desk)] + ["finish"])
        raise ToolError(f'There is no tool named "{call.tool}".', hint=f"Your tools are: {names}.")
    arguments = _arguments(tool, call)
    if tool.read_only:
        if not await approval.holds_up(post, desk, tool, call, arguments, None):
            await reads.read(desk, tool, call, arguments)
    else:
        await writes.write(post, desk, tool, call, arguments)


def refuse_if_cut_off(desk: Desk, call: Call) -> None:
    step = desk.task.steps[-1]
    if step.reply.cut_off and call is step.calls[-1]:
        raise ToolError("Your reply hit its length limit, so this call was not run.", hint="Make it shorter.")


def _arguments(tool: Tool, call: Call) -> Arguments:
    """Once a call has been approved or started, it runs with exactly the stored arguments."""
    if call.arguments is None:
        return tool.signature.parse(call.asked.arguments)
    # The model's own text comes first, so that a validator that converts a value does so only once.
    try:
        if (asked := tool.signature.parse(call.asked.arguments)).plain == call.arguments:
            return asked
    except ToolError:
        pass
    stored = tool.signature.parse(orjson.dumps(call.arguments).decode())
    if not call.edited and stored.plain != call.arguments:
        raise ToolError(
            "The tool has changed since this call was approved, so it was not run.", hint="Call it again."
        )
    return stored
