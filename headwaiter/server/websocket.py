"""Many runs on one connection.

Each subscription is a task that reads from its own cursor and waits for the socket to drain. So a slow
reader holds up only itself, and nothing queues for it.
"""

import asyncio
from collections.abc import AsyncGenerator, Coroutine, Mapping
from contextlib import aclosing, suppress
from typing import Any

import orjson
from aiohttp import WSCloseCode, WSMsgType, web

from headwaiter.errors import BadInput, Busy, HeadwaiterError, Unauthorized
from headwaiter.runtime.runtime import Runtime
from headwaiter.server import inbox, problems, runs
from headwaiter.server.gate import Gate
from headwaiter.server.http import Respond, bearer
from headwaiter.server.operation import REQUESTS, Call, Operation
from headwaiter.server.visibility import show_run, show_update
from headwaiter.storage.keys import Caller, Role

AUTH_SECONDS = 5
HEARTBEAT_SECONDS = 30
MOST_SUBSCRIPTIONS = 1000
MOST_WAITS = 1000
REQUESTS_AT_ONCE = 64
CLOSE_SECONDS = 2
CLOSE_CODES = {
    "unauthorized": WSCloseCode.POLICY_VIOLATION,
    "busy": WSCloseCode.TRY_AGAIN_LATER,
    "unavailable": WSCloseCode.SERVICE_RESTART,
}
_INBOX = "inbox"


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
                await Connection(socket, Call(runtime, gate, caller, request), operations).serve()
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
            if (message := await socket.receive()).type is WSMsgType.TEXT:
                frame = problems.parse(message.data)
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
        self._subscriptions: dict[str, asyncio.Task[None]] = {}

    async def serve(self) -> None:
        try:
            async for message in self._socket:
                await self._take(message.data if message.type is WSMsgType.TEXT else None)
        finally:
            for task in (*self._requests, *self._waits, *self._subscriptions.values()):
                task.cancel()

    async def _take(self, text: str | None) -> None:
        frame: dict[str, Any] = {}
        try:
            if text is None:
                raise problems.Malformed("Send JSON in text frames.")
            frame = problems.parse(text)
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
        if name in _IN_ORDER:
            await answering
            return
        under_way.add(task := asyncio.create_task(answering))
        task.add_done_callback(under_way.discard)
        if len(self._requests) >= REQUESTS_AT_ONCE:
            await asyncio.wait(self._requests, return_when=asyncio.FIRST_COMPLETED)

    async def _answer(self, id: object, operation: Operation, fields: dict[str, Any]) -> None:
        try:
            result = await operation(self._call, fields, *([self] if operation.route is None else []))
        except Exception as error:  # noqa: BLE001 - `describe` logs what is not the caller's fault
            await _send(self._socket, {"id": id, "error": problems.describe(error)})
        else:
            # A subscription that this began has not run yet, so the result goes out ahead of its events.
            await _send(self._socket, {"id": id, "result": result})

    def check_room(self, name: str | None = None) -> None:
        if len(self._subscriptions) >= MOST_SUBSCRIPTIONS and name not in self._subscriptions:
            raise Busy(
                f"A connection may have {MOST_SUBSCRIPTIONS:,} subscriptions. End one, or open another."
            )

    def follows(self, name: str) -> bool:
        return name in self._subscriptions

    def follow_run(self, run_id: str, after: int) -> None:
        self._subscribe(run_id, self._relay_run(run_id, after))

    def follow_inbox(self, events: AsyncGenerator[object]) -> None:
        self._subscribe(_INBOX, self._relay_inbox(events))

    def unsubscribe(self, name: str) -> None:
        if task := self._subscriptions.pop(name, None):
            task.cancel()

    def _subscribe(self, name: str, relay: Coroutine[Any, Any, None]) -> None:
        self.unsubscribe(name)
        self._subscriptions[name] = task = asyncio.create_task(relay)
        task.add_done_callback(
            lambda _: self._subscriptions.get(name) is task and self._subscriptions.pop(name)
        )

    async def _relay_run(self, run_id: str, after: int) -> None:
        call, finished = self._call, False
        try:
            updates = call.runtime.events(run_id, after, through_waits=True, scope=call.caller.scope)
            async with aclosing(updates):
                async for update in updates:
                    finished |= update.type == "run.finished"
                    if shown := await show_update(call, update):
                        await _send(self._socket, {"event": shown})
        except Exception as error:  # noqa: BLE001 - `describe` logs what is not the caller's fault
            await _send(self._socket, {"unsubscribed": run_id, "error": problems.describe(error)})
        else:
            if not finished:
                await _send(self._socket, {"unsubscribed": run_id})

    async def _relay_inbox(self, events: AsyncGenerator[object]) -> None:
        try:
            async with aclosing(events):
                async for event in events:
                    await _send(self._socket, {"event": event})
        except Exception as error:  # noqa: BLE001 - `describe` logs what is not the caller's fault
            await _send(self._socket, {"unsubscribed": _INBOX, "error": problems.describe(error)})


async def start(call: Call, connection: Connection, wait: float = 0, **fields: Any) -> object:
    """Start a run and subscribe to it."""
    connection.check_room()
    run = await runs.waited(call, await runs.begin(call, **fields), wait)
    # The goal may have answered a confirmation in a run that this connection already follows.
    if not connection.follows(run.id):
        connection.follow_run(run.id, 0)
    return show_run(call.caller, run)


async def subscribe(call: Call, connection: Connection, run_id: str, after: int = 0) -> object:
    """Every event after `after`, once and in order, until the run has ended."""
    connection.check_room(run_id)
    run = await runs.get(call, run_id)
    connection.follow_run(run_id, after)
    return run


async def unsubscribe(call: Call, connection: Connection, run_id: str) -> object:
    connection.unsubscribe(run_id)
    return {}


async def watch_inbox(call: Call, connection: Connection) -> object:
    """The first page of open items, and from then on each item that opens or closes."""
    watch = inbox.Watch(call)
    await watch.skip_the_past()
    first_page = await inbox.inbox(call)
    connection.follow_inbox(watch.events())
    return first_page


async def auth(call: Call, connection: Connection, key: str) -> object:
    raise BadInput("This connection is already authenticated. Open another to use another key.")


OPERATIONS = [
    Operation(auth, None, REQUESTS["auth"], Role.TOKEN, op="auth"),
    Operation(start, None, REQUESTS["start"], Role.TOKEN, op="start"),
    Operation(subscribe, None, REQUESTS["subscribe"], Role.TOKEN, op="subscribe"),
    Operation(unsubscribe, None, REQUESTS["run"], Role.TOKEN, op="unsubscribe"),
    Operation(watch_inbox, None, REQUESTS["nothing"], Role.REVIEWER, op="watch_inbox"),
]
"""Those with no route are given the connection too."""
_IN_ORDER = ("subscribe", "unsubscribe", "watch_inbox")
