"""The connection to one MCP server: made again when it is lost, and exact about what may have been sent."""

import asyncio
import contextvars
import math
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import TYPE_CHECKING, Any

import anyio
import httpx2
import orjson
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client

from headwaiter.errors import Unavailable
from headwaiter.specialists.context import ToolError
from headwaiter.specialists.outcomes import LARGEST_RESULT
from headwaiter.specialists.tools import Tool

if TYPE_CHECKING:
    from headwaiter.specialists.mcp import McpServer

START_SECONDS = 60
MOST_PAGES = 100
KEY = "headwaiter/idempotency-key"
#: With these errors a server says that it did not run the tool.
_REFUSALS = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)


class ServerError(Exception):
    """A write failed, and the server does not say whether anything was written."""


class Link:
    def __init__(self, server: "McpServer") -> None:
        self._server = server
        self._connections = [_Connection(server)]
        """The one in use is last. The others are lost, and closing."""
        self._doubted = False

    async def tools(self) -> list[types.Tool]:
        tools: list[types.Tool] = []
        client, cursor = await self._connections[-1].ready(), None
        try:
            async with asyncio.timeout(START_SECONDS):
                for _ in range(MOST_PAGES):
                    page = await client.list_tools(cursor=cursor)
                    tools += page.tools
                    if not (cursor := page.next_cursor):
                        break
        except (MCPError, TimeoutError, ValueError) as error:
            raise _unavailable(self._server, "did not list its tools", error) from None
        return tools

    async def call(self, tool: Tool, name: str, arguments: dict[str, Any], key: str) -> Any:
        """A `ToolError` from a write says that nothing was written. Any other error leaves that unknown."""
        try:
            # Well inside the tool's timeout, which would make an unknown outcome of a call never sent.
            async with asyncio.timeout(tool.timeout / 2):
                connection = await self._connection(check=self._doubted or not tool.read_only)
                client = await connection.ready()
        except (Unavailable, TimeoutError) as error:
            raise ToolError(str(error) or f"{self._server} does not answer.", kind="retry") from None
        try:
            with connection.in_use():
                meta: Any = {KEY: key}
                result = await client.call_tool(name, arguments, meta=meta)
        except MCPError as error:
            if error.code in _REFUSALS:
                raise ToolError(error.message) from None
            self._doubted = True
            if tool.read_only:
                raise ToolError(f"{self._server} failed: {error}", kind="retry") from None
            raise
        if not result.is_error:
            return _value(result)
        said = "\n".join(map(_text, result.content)) or "The tool failed, and gave no reason."
        # MCP reports a refusal and a crash halfway through a write in the same way.
        raise ToolError(said) if tool.read_only or self._server.trust_errors else ServerError(said)

    async def _connection(self, check: bool) -> "_Connection":
        """A loss shows only when something is sent, so a harmless request goes ahead of each write."""
        connection = self._connections[-1]
        if check and connection.client and not connection.retired:
            try:
                with connection.in_use():
                    await connection.client.list_tools()
            except MCPError:
                connection.retire()
            self._doubted = False
        if self._connections[-1].retired:
            closing = [old for old in self._connections if not old.task.done()]
            self._connections = [*closing, _Connection(self._server)]
        return self._connections[-1]

    async def aclose(self) -> None:
        for connection in self._connections:
            connection.close()
        await asyncio.wait([connection.task for connection in self._connections])


class _Connection:
    """It lives in a task of its own: the SDK cancels the task that opened it when its transport fails."""

    def __init__(self, server: "McpServer") -> None:
        self.client: Client | None = None
        self.retired = False
        self._server, self._calls = server, 0
        self._failure: Exception = ConnectionError("the connection was closed")
        self._status: str | None = None
        self._settled, self._unwanted = asyncio.Event(), asyncio.Event()
        # The SDK shields the ending of its subprocess from anyio's cancellation, but not from asyncio's.
        self._starting = anyio.CancelScope(deadline=anyio.current_time() + START_SECONDS)
        self.task = asyncio.create_task(self._hold(), context=contextvars.Context())

    async def ready(self) -> Client:
        await self._settled.wait()
        if self.client is None:
            raise _unavailable(self._server, "did not connect", self._status or self._failure)
        return self.client

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._calls += 1
        try:
            yield
        finally:
            self._calls -= 1
            if self.retired:
                self.retire()

    def retire(self) -> None:
        """Take no more calls. Those under way may yet be answered, so the last of them closes it."""
        self.retired = True
        if not self._calls:
            self._unwanted.set()

    def close(self) -> None:
        self._unwanted.set()
        if not self._settled.is_set():
            self._starting.cancel()

    async def _hold(self) -> None:
        try:
            with self._starting:
                # A result that misses its own output schema is still the result of a write that happened.
                async with Client(self._transport(), cache=None, validate_tool_results=False) as self.client:
                    self._starting.deadline = math.inf
                    self._settled.set()
                    await self._unwanted.wait()
            if self._starting.cancelled_caught and not self._unwanted.is_set():
                self._failure = TimeoutError()
        except Exception as error:  # noqa: BLE001 - each transport has its own, and `ready` reports it
            self._failure = error
        finally:
            self.client, self.retired = None, True
            self._settled.set()

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        server = self._server
        if server.url is None:
            program, *arguments = map(str, server.command)
            parameters = StdioServerParameters(command=program, args=arguments, env=dict(server.env))
            # A subprocess needs a real file, which a notebook's `sys.stderr` is not.
            async with stdio_client(parameters, sys.__stderr__ or sys.stderr) as streams:
                yield streams
            return
        http = await asyncio.to_thread(
            httpx2.AsyncClient,
            headers=server.headers,
            timeout=httpx2.Timeout(10, read=None, pool=None),  # Each tool has its own for the answer.
            event_hooks={"response": [self._note_status]},
        )
        largest = 3 * LARGEST_RESULT  # A result often comes twice: as text and as JSON.
        transport = streamable_http_client(
            server.url, http_client=http, max_sse_event_size=largest, keep_open_on_network_error=True
        )
        async with http, transport as streams:
            yield streams

    async def _note_status(self, response: httpx2.Response) -> None:
        """The SDK's errors do not tell a wrong token from a wrong address."""
        self._status = f"HTTP {response.status_code} {response.reason_phrase}" if response.is_error else None


def _unavailable(server: "McpServer", what: str, error: BaseException | str) -> Unavailable:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    cause = f"no answer within {START_SECONDS} s" if isinstance(error, TimeoutError) else str(error)
    way_out = "Check its url and headers" if server.url else "Try its command in a terminal, and check env="
    return Unavailable(f"{server} {what} ({' '.join(cause.split())[:300]}). {way_out}.")


def _value(result: types.CallToolResult) -> Any:
    if (value := result.structured_content) is not None:
        # Servers wrap whatever is not an object in this way.
        return value["result"] if isinstance(value, dict) and value.keys() == {"result"} else value
    values = [_json_or_text(_text(block)) for block in result.content]
    return values[0] if len(values) == 1 else values or None


def _text(block: types.ContentBlock) -> str:
    match block:
        case (
            types.TextContent(text=text)
            | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
        ):
            return text
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
    return f"[{block.type} content, which is not shown]"


def _json_or_text(text: str) -> Any:
    if text.startswith(("{", "[")):
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(text)
    return text
