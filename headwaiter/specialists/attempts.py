"""Calling a tool's function: its breaker, retries of passing faults, then its fallback."""

import asyncio
from collections.abc import Callable
from typing import Any

from headwaiter.models import backoff
from headwaiter.protocol.state import TaskStatus
from headwaiter.specialists import outcomes, writes
from headwaiter.specialists.context import ToolError
from headwaiter.specialists.invoke import TimedOut, invoke
from headwaiter.specialists.signature import context_parameter
from headwaiter.specialists.tools import Tool
from headwaiter.specialists.use import ToolUse

# By name, so that neither aiohttp's nor httpx's need be imported.
_PASSING = {
    "ConnectionError",
    "TimeoutError",
    "ClientConnectionError",
    "ClientPayloadError",
    "TransportError",
}
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)


async def result(use: ToolUse) -> Any:
    desk, tool = use.desk, use.tool
    breaker = desk.office.breakers[tool]
    failure: Exception
    if breaker.allows():
        for number in range(tool.retries + 1):
            try:
                value = await _attempt(use, tool.function, tool.context_parameter)
            except Exception as error:
                if not _is_passing(tool, error):
                    raise
                failure = error
            else:
                breaker.succeeded()
                return value
            if number == tool.retries or not await _pause(use, backoff(number), failure):
                break
        breaker.failed()
    else:
        desk.brake("breaker", f"{tool.name} has failed too often to be called just now.")
        failure = ToolError(f"{tool.name} keeps failing, and is paused.", "Do without it.", "retry")
    if tool.fallback is None or use.call.unknowns:
        raise failure
    desk.brake("fallback", f"{tool.name} is failing, so its fallback is called.")
    return await _attempt(use, tool.fallback, context_parameter(tool.fallback))


async def _attempt(use: ToolUse, function: Callable[..., Any], context_name: str | None) -> Any:
    desk, call, is_write = use.desk, use.call, not use.tool.read_only
    if is_write:
        await writes.commit_intent(desk)
    before = desk.journal.thread.state
    context = {context_name: desk.context(call)} if context_name else {}

    def changes() -> outcomes.Changes:
        return outcomes.changes(before, dict(context[context_name].state)) if context_name else None

    try:
        with desk.office.around_tool(desk.state, call):
            value = outcomes.plain(
                await invoke(function, use.tool.timeout, **use.arguments.values, **context)
            )
    except Exception as error:  # Not `finally`: state that is refused would take a cancellation's place.
        if is_write and isinstance(error, TimedOut):
            writes.note_overrun(use, error, changes)
        use.changes = changes()
        raise
    use.changes = changes()
    return value


def _is_passing(tool: Tool, error: Exception) -> bool:
    if isinstance(error, ToolError):
        return error.kind == "retry"
    if not tool.read_only:  # It may have written before it failed.
        return False
    status = getattr(error, "status", None) or getattr(getattr(error, "response", None), "status_code", None)
    by_class = any(kind.__name__ in _PASSING for kind in type(error).__mro__)
    return by_class or isinstance(error, TimedOut) or status in _PASSING_STATUSES


async def _pause(use: ToolUse, seconds: float, error: Exception) -> bool:
    """False if there is no time, or no task, left for another attempt."""
    desk = use.desk
    if seconds >= desk.clock.seconds_left or desk.task.status is not TaskStatus.RUNNING:
        return False
    desk.brake("retry", f"{use.tool.name} met a passing fault ({type(error).__name__}).")
    await asyncio.sleep(seconds)
    return True
