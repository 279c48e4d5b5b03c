"""Turns a WebSocket's frames into operations, many at once, and their results into frames."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import orjson
from aiohttp import WSCloseCode, WSMessage, WSMsgType, web

from headwaiter.errors import BadInput, Busy, HeadwaiterError, Unauthorized
from headwaiter.runtime.runtime import Runtime
from headwaiter.server import problems
from headwaiter.server.gate import Gate
from headwaiter.server.http import Respond, bearer
from headwaiter.server.operation import Call, Operation
from headwaiter.server.subscriptions import Subscriptions
from headwaiter.storage.keys import Caller

AUTH_SECONDS = 5
HEARTBEAT_SECONDS = 30
MOST_WAITS = 1000
REQUESTS_AT_ONCE = 64
CLOSE_SECONDS = 2
CLOSE_CODES = {
    "unauthorized": WSCloseCode.POLICY_VIOLATION,
    "busy": WSCloseCode.TRY_AGAIN_LATER,
    "unavailable": WSCloseCode.SERVICE_RESTART,
}
IN_ORDER = ("subscribe", "unsubscribe", "watch_inbox")
"""Each is answered before the next frame is read, so that the last one sent is the one that holds."""


def responder(operations: Mapping[str, Operation], runtime: Runtime, gate: Gate) -> Respond:
    async def respond(request: web.Request) -> web.StreamResponse:
        caller = await gate.identify(bearer(request)) if "Authorization" in request.headers else None
        # Compression would cost each idle socket hundreds of kilobytes.
        socket = web.WebSocketResponse(
            timeout=CLOSE_SECONDS,
            heartbeat=HEARTBEAT_SECONDS,
            compress=False,
            max_msg_size=problems.LARGEST_BODY + 1,
        )
        if not socket.can_prepare(request):
            raise problems.Malformed("This route takes only WebSocket connections.")
        await socket.prepare(request)
        try:
            caller = caller or await _authenticate(socket, gate)
            async with gate.stay(caller):
                call = Call(runtime, gate, caller, request, Subscriptions(partial(_send, socket)))
                await Connection(socket, call, operations).serve()
        except HeadwaiterError as error:
            await _close(socket, error)
        finally:
            # Closing waits for what is buffered, which a reader that has stalled would never take.
            if request.transport and request.transport.get_write_buffer_size():
                request.transport.abort()
        return socket

    return respond


async def _authenticate(socket: web.WebSocketResponse, gate: Gate) -> Caller:
    frame: dict[str, Any] = {}
    with suppress(TimeoutError, BadInput):
        async with asyncio.timeout(AUTH_SECONDS):
            frame = _read(await socket.receive())
    if frame.get("op") != "auth" or not isinstance(frame.get("key"), str):
        raise Unauthorized(f'Send {{"op": "auth", "key": KEY}} first, within {AUTH_SECONDS} seconds.')
    try:
        caller = await gate.identify(frame["key"])
    except HeadwaiterError as error:
        await _send(socket, {"id": frame.get("id"), "error": problems.describe(error)})
        raise
    who = {"role": caller.role, "tenant": caller.tenant, "user": caller.user}
    await _send(socket, {"id": frame.get("id"), "result": who})
    return caller


def _read(message: WSMessage) -> dict[str, Any]:
    if message.type is not WSMsgType.TEXT:
        raise problems.Malformed("Send JSON in text frames.")
    frame = problems.parse(message.data)
    problems.check_limits({"id": frame.get("id")})  # It is sent back, even with a refusal of the rest.
    return frame


async def _close(socket: web.WebSocketResponse, error: HeadwaiterError) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(CLOSE_SECONDS):
            await socket.close(code=CLOSE_CODES[error.code], message=str(error).encode()[:120])


async def _send(socket: web.WebSocketResponse, frame: object) -> None:
    """If the socket has closed, its reading loop is about to end whatever is writing to it."""
    try:
        await socket.send_frame(orjson.dumps(frame), WSMsgType.TEXT)
    except ConnectionError:
        await asyncio.sleep(0)


class Connection:
    def __init__(
        self, socket: web.WebSocketResponse, call: Call, operations: Mapping[str, Operation]
    ) -> None:
        self._socket, self._call, self._operations = socket, call, operations
        self._requests: set[asyncio.Task[None]] = set()
        self._waits: set[asyncio.Task[None]] = set()
        """Requests with a `wait`. They may take an hour, so the socket is still read while they do."""

    async def serve(self) -> None:
        assert self._call.subscriptions
        try:
            async for message in self._socket:
                await self._take(message)
        finally:
            self._call.subscriptions.end_all()
            for task in (*self._requests, *self._waits):
                task.cancel()

    async def _take(self, message: WSMessage) -> None:
        frame: dict[str, Any] = {}
        try:
            frame = _read(message)
            self._call.gate.count_request(self._call.caller)
            name = frame.get("op")
            if not isinstance(name, str) or name not in self._operations:
                raise BadInput(f"`op` must be one of: {', '.join(self._operations)}.")
            if frame.get("wait") and len(self._waits) >= MOST_WAITS:
                raise Busy(f"A connection may have {MOST_WAITS:,} requests that wait. Subscribe instead.")
        except HeadwaiterError as error:
            await _send(self._socket, {"id": frame.get("id"), "error": problems.describe(error)})
            return
        under_way = self._waits if frame.get("wait") else self._requests
        answering = self._answer(frame.pop("id", None), self._operations[frame.pop("op")], frame)
        if name in IN_ORDER:
            await answering
            return
        under_way.add(task := asyncio.create_task(answering))
        task.add_done_callback(under_way.discard)
        if len(self._requests) >= REQUESTS_AT_ONCE:
            await asyncio.wait(self._requests, return_when=asyncio.FIRST_COMPLETED)

    async def _answer(self, id: object, operation: Operation, fields: dict[str, Any]) -> None:
        try:
            result = await operation(self._call, fields)
        except Exception as error:  # noqa: BLE001 - `describe` logs what is not the caller's fault
            await _send(self._socket, {"id": id, "error": problems.describe(error)})
        else:
            await _send(self._socket, {"id": id, "result": result})
