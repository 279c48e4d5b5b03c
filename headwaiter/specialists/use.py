"""One use of a tool: a call whose arguments have been validated."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from headwaiter.protocol.events import ToolStarted
from headwaiter.protocol.state import Call
from headwaiter.specialists.context import ToolError
from headwaiter.specialists.desk import Desk
from headwaiter.specialists.outcomes import Changes
from headwaiter.specialists.references import as_json
from headwaiter.specialists.signature import Arguments
from headwaiter.specialists.tools import Tool


@dataclass(slots=True)
class ToolUse:
    desk: Desk
    tool: Tool
    call: Call
    arguments: Arguments
    resource: str | None
    """What a write changes, if its tool says."""
    changes: Changes = None
    """What the last attempt did to `ctx.state`."""

    @classmethod
    def validated(cls, desk: Desk, tool: Tool, call: Call) -> Self:
        arguments = _arguments(tool, call)
        return cls(desk, tool, call, arguments, None if tool.read_only else _resource(tool, arguments))

    def intent(self) -> ToolStarted:
        return ToolStarted(
            task_id=self.call.task_id,
            call_id=self.call.id,
            tool=self.tool.name,
            arguments=self.arguments.plain,
            write=not self.tool.read_only,
            resource=self.resource,
        )


def _arguments(tool: Tool, call: Call) -> Arguments:
    """Once a call has been approved or started, it runs with exactly the stored arguments."""
    if call.arguments is None:
        return tool.signature.parse(call.asked.arguments)
    if not call.write and not tool.read_only:  # It was let through as a read, under an earlier team.
        raise _changed()
    # The model's own text comes first, so that a validator that converts a value does so only once.
    with suppress(ToolError):
        if (asked := tool.signature.parse(call.asked.arguments)).plain == call.arguments:
            return asked
    stored = tool.signature.parse(as_json(call.arguments))
    if not call.edited and stored.plain != call.arguments:
        raise _changed()
    return stored


def _changed() -> ToolError:
    return ToolError(
        "The tool has changed since you asked for this call, so it was not run.", "Call it again."
    )


def _resource(tool: Tool, arguments: Arguments) -> str | None:
    try:
        return tool.resource and tool.resource.format(**arguments.values)
    except (LookupError, AttributeError, TypeError, ValueError) as error:
        raise ToolError(f"These arguments do not name the resource {tool.resource} ({error}).") from None
