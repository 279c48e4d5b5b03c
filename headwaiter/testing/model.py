"""A model that says what a test tells it to."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, fields
from http.client import responses as status_names
from typing import Any

import orjson
from aiohttp import web

from headwaiter.models import Model, chat, responses
from headwaiter.models.failures import refused
from headwaiter.models.transport import Feed, Pool, Transport
from headwaiter.testing.asked import Asked
from headwaiter.testing.replies import Fail
from headwaiter.testing.wire import speak

MODEL_OPTIONS = {field.name for field in fields(Model)}
KINDS = ("plan", "write_up", "review", "labels", "actions", "summary")


class ScriptedModel(Model):
    """Replies from a script. Requests are built, and replies parsed, as for a real model.

    A keyword is a kind of request (`plan`, `write_up`, `review`, `labels`, `actions`, `summary`), an option
    of Model, or else a specialist's name. A specialist whose name is taken goes in `specialists`. An entry
    is a reply, a list with a reply for each turn, or a function of Asked. `script` answers all the rest.
    """

    def __init__(
        self, script: Any = None, /, *, specialists: Mapping[str, Any] | None = None, **entries: Any
    ) -> None:
        options = {name: entries.pop(name) for name in MODEL_OPTIONS & entries.keys()}
        defaults = {"name": "scripted", "price": (1.0, 2.0), "context_window": 128_000}
        # The address is never used. It keeps the environment's OpenAI settings out of tests.
        super().__init__(**{**defaults, "base_url": "http://127.0.0.1/v1", "api_key": "", **options})
        self.requests: list[Asked] = []
        """Every request so far, in order."""
        self._script = script
        self._kinds = {kind: entries.pop(kind) for kind in KINDS if kind in entries}
        self._named = {**entries, **(specialists or {})}
        self._failed: set[tuple[str, int]] = set()

    def connect(self, pool: Pool) -> Transport:
        return self

    async def send(self, path: str, body: bytes, feed: Feed) -> None:
        # A real call lets other tasks run, and a test should not come to depend on one that does not.
        await asyncio.sleep(0)
        asked, reply = await self._answer(body)
        if isinstance(reply, Fail):
            raise refused(reply.status, *_error(reply))
        async for chunk in speak(asked, reply):
            feed(chunk)

    @asynccontextmanager
    async def serve(self, port: int = 0) -> AsyncIterator["ScriptedServer"]:
        """Answer Chat Completions and Responses requests on loopback, by default on a free port."""
        app = web.Application(client_max_size=2**28)
        app.add_routes([web.post(f"/v1{api.PATH}", self._respond) for api in (chat, responses)])
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", port, backlog=4096).start()
            yield ScriptedServer(f"http://127.0.0.1:{runner.addresses[0][1]}/v1", self)
        finally:
            await runner.cleanup()

    async def _respond(self, request: web.Request) -> web.StreamResponse:
        asked, reply = await self._answer(await request.read())
        if isinstance(reply, Fail):
            headers, body = _error(reply)
            return web.Response(
                status=reply.status, headers=headers, body=body, content_type="application/json"
            )
        response = web.StreamResponse()
        response.content_type = "text/event-stream" if asked.body.get("stream") else "application/json"
        # A caller may hang up at any point, as a cancelled run does.
        with suppress(ConnectionResetError):
            await response.prepare(request)
            async for chunk in speak(asked, reply):
                await response.write(chunk)
        return response

    async def _answer(self, body: bytes) -> tuple[Asked, Any]:
        asked = Asked(orjson.loads(body))
        self.requests.append(asked)
        name = asked.specialist or asked.kind
        entries = self._kinds if not asked.specialist and name in KINDS else self._named
        reply = entries.get(name, self._script)
        while isinstance(reply, list) or callable(reply) or inspect.isawaitable(reply):
            if isinstance(reply, list):
                reply = self._pick(reply, name, asked.step)
            else:
                reply = reply(asked) if callable(reply) else await reply
        if reply is None:
            reply = Fail(400, f"The script has no reply for {name}: pass ScriptedModel({name}=...)", None)
        return asked, reply

    def _pick(self, replies: list[Any], name: str, step: int) -> Any:
        """The reply for a step. A failure is no turn: it happens once, unless the list ends with it."""
        turn = 0
        for position, reply in enumerate(replies):
            if not isinstance(reply, Fail):
                if turn == step:
                    return reply
                turn += 1
            elif turn == step and (name, position) not in self._failed:
                self._failed.add((name, position))
                return reply
        return replies[-1] if replies else None


@dataclass(frozen=True)
class ScriptedServer:
    url: str
    """The base URL, ending in /v1."""
    scripted: ScriptedModel

    def model(self, **options: Any) -> Model:
        """A Model that calls this server, with the scripted one's options unless others are given."""
        inherited = {name: getattr(self.scripted, name) for name in MODEL_OPTIONS}
        address = {"base_url": None} if options.get("client") else {"base_url": self.url}
        return Model(**{**inherited, **address, **options})


def _error(failure: Fail) -> tuple[dict[str, str], bytes]:
    headers = {} if failure.retry_after is None else {"retry-after": f"{failure.retry_after:g}"}
    message = failure.message or status_names.get(failure.status, "Error")
    return headers, orjson.dumps({"error": {"message": message}})
