"""Calling a tool's function: its breaker, retries of passing faults, then its fallback."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from headwaiter.models import backoff
from headwaiter.protocol.state import Call, TaskStatus
from headwaiter.specialists import outcomes
from headwaiter.specialists.context import ToolError
from headwaiter.specialists.desk import Desk
from headwaiter.specialists.invoke import TimedOut, invoke, plain
from headwaiter.specialists.signature import Arguments, context_parameter
from headwaiter.specialists.tools import Tool

# By name, so that neither aiohttp's nor httpx's need be imported.
_PASSING = {
    "ConnectionError",
    "TimeoutError",
    "ClientConnectionError",
    "ClientPayloadError",
    "TransportError",
}
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)


class Attempts:
    def __init__(self, desk: Desk, tool: Tool, call: Call, arguments: Arguments) -> None:
        self.changes: outcomes.Changes = None
        """What the last attempt did to `ctx.state`."""
        self._desk, self._tool, self._call, self._arguments = desk, tool, call, arguments
        self._key = desk.state.id, call.id

    async def result(self, before_each: Callable[[], Awaitable[None]] | None = None) -> Any:
        desk, tool = self._desk, self._tool
        if (overrun := desk.office.overruns.get(self._key)) and await self._came_good(overrun):
            return plain(overrun.result())
        breaker = desk.office.breakers[tool]
        failure: Exception = ToolError(
            f"{tool.name} keeps failing, and is paused.", "Do without it.", "retry"
        )
        if breaker.allows():
            for number in range(tool.retries + 1):
                try:
                    result = await self._attempt(tool.function, tool.context_parameter, before_each)
                except Exception as error:
                    if not self._is_passing(error):
                        raise
                    failure = error
                else:
                    breaker.succeeded()
                    return result
                if number == tool.retries or not await self._pause(backoff(number), failure):
                    break
            breaker.failed()
        else:
            desk.brake("breaker", f"{tool.name} has failed too often to be called just now.")
        if tool.fallback is None or self._call.unknowns:
            raise failure
        desk.brake("fallback", f"{tool.name} is failing, so its fallback is called.")
        return await self._attempt(tool.fallback, context_parameter(tool.fallback), before_each)

    async def _attempt(
        self, function: Callable[..., Any], context: str | None, before: Callable[[], Awaitable[None]] | None
    ) -> Any:
        desk, values = self._desk, self._arguments.values
        if before:
            await before()
        with desk.office.around_tool(desk.state, self._call):
            if context is None:
                return await self._invoke(function, values)
            shared, ctx = desk.journal.thread.state, desk.context(self._call)
            try:
                return await self._invoke(function, values | {context: ctx})
            finally:
                self.changes = outcomes.changes(shared, dict(ctx.state))

    async def _invoke(self, function: Callable[..., Any], values: dict[str, Any]) -> Any:
        try:
            return plain(await invoke(function, self._tool.timeout, **values))
        except TimedOut as late:
            if self._call.write:
                self._desk.office.overruns[self._key] = late.running
                late.running.add_done_callback(self._forget_if_failed)
            raise

    def _forget_if_failed(self, overrun: asyncio.Task[Any]) -> None:
        if overrun.cancelled() or overrun.exception():
            del self._desk.office.overruns[self._key]

    async def _came_good(self, overrun: asyncio.Task[Any]) -> bool:
        """Whoever asks for a retry cannot see into this process, where the write may yet have happened."""
        await asyncio.wait([overrun], timeout=self._tool.timeout)
        if not overrun.done():
            raise TimeoutError("the earlier attempt is still running")
        return self._desk.office.overruns.pop(self._key, None) is not None

    def _is_passing(self, error: Exception) -> bool:
        if isinstance(error, ToolError):
            return error.kind == "retry"
        if not self._tool.read_only:
            return False
        status = getattr(error, "status", None) or getattr(
            getattr(error, "response", None), "status_code", None
        )
        by_class = any(kind.__name__ in _PASSING for kind in type(error).__mro__)
        return by_class or isinstance(error, TimedOut) or status in _PASSING_STATUSES

    async def _pause(self, seconds: float, error: Exception) -> bool:
        desk = self._desk
        if seconds >= desk.clock.seconds_left or desk.task.status is not TaskStatus.RUNNING:
            return False
        desk.brake("retry", f"{self._tool.name} met a passing fault ({type(error).__name__}).")
        await asyncio.sleep(seconds)
        return True
