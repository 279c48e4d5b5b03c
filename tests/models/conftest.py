"""A loopback server that sends exactly what a test gives it, and a way to ask it over either transport."""

import asyncio
import inspect
import json
from contextlib import contextmanager

import openai
import pytest
from aiohttp import web

from headwaiter.models import Gateway, Model, breaker


class Ledger:
    """A meter that keeps what it is told, and a listener that keeps what it hears."""

    def __init__(self):
        self.reserved, self.settled, self.failed, self.ended = [], [], [], []
        self.waits = self.resets = 0
        self.heard = ""
        self.heard_arguments = {}
        self.spoke = asyncio.Event()

    async def reserve(self, model, most):
        self.reserved.append(most)
        return len(self.reserved) - 1

    def settle(self, attempt, reply, charge):
        self.ended.append(attempt)
        self.settled.append(charge)

    def fail(self, attempt, error, detail, *, charged):
        self.ended.append(attempt)
        self.failed.append((error, detail, charged))

    @contextmanager
    def waiting(self):
        self.waits += 1
        yield

    def text(self, delta):
        self.heard += delta
        self.spoke.set()

    def arguments(self, index, name, delta):
        self.heard_arguments[index, name] = self.heard_arguments.get((index, name), "") + delta

    def reset(self):
        self.resets += 1
        self.heard, self.heard_arguments = "", {}


class Provider:
    """Answers each request with the next of `replies`, and repeats the last.

    A reply is a list of stream events, a dict (one JSON body), bytes, `(status, body[, headers])`,
    a function of the request's JSON that returns one of those, or an aiohttp handler.
    """

    def __init__(self):
        self.replies, self.bodies, self.requests = [], [], []
        self.loaded = None
        """What Ollama would say of its models."""

    async def list_loaded(self, request):
        return web.json_response({"models": self.loaded}, status=200 if self.loaded else 404)

    def says(self, *replies):
        self.replies = list(replies)

    async def respond(self, request):
        body = await request.json()
        self.bodies.append(body)
        self.requests.append(request)
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        if inspect.iscoroutinefunction(reply):
            return await reply(request)
        reply = reply(body) if callable(reply) else reply
        if isinstance(reply, tuple):
            status, error, *headers = reply
            text = error if isinstance(error, str) else json.dumps(error)
            return web.Response(status=status, text=text, headers=headers[0] if headers else None)
        if isinstance(reply, dict):
            return web.json_response(reply)
        if isinstance(reply, list):
            reply = (
                "".join(f"data: {json.dumps(event)}\n\n" for event in reply).encode() + b"data: [DONE]\n\n"
            )
        return web.Response(body=reply, content_type="text/event-stream")


@pytest.fixture(autouse=True)
def quick_retries_and_no_settings(monkeypatch):
    monkeypatch.setattr(breaker, "FIRST_WAIT", 1e-6)
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.lower(), raising=False)


@pytest.fixture
async def provider():
    provider = Provider()
    app = web.Application()
    app.router.add_post("/{path:.*}", provider.respond)
    app.router.add_get("/api/ps", provider.list_loaded)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    provider.url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    yield provider
    await runner.cleanup()


@pytest.fixture(params=["direct", "client"])
async def model(request, provider):
    """Makes models that reach the provider, over each transport in turn."""
    reach = {"base_url": provider.url, "api_key": "key-for-these-tests"}
    if request.param == "client":
        reach = {"client": await asyncio.to_thread(openai.AsyncOpenAI, **reach)}
    yield lambda name="m", **options: Model(name, **{"price": (1, 2), **reach, **options})
    if "client" in reach:
        await reach["client"].close()


@pytest.fixture
def ledger():
    ledger = Ledger()
    yield ledger
    assert sorted(ledger.ended) == list(range(len(ledger.reserved))), "each reservation ends exactly once"


@pytest.fixture
async def gateway():
    async with Gateway() as gateway:
        yield gateway


@pytest.fixture
def ask(gateway, ledger):
    return lambda model, request: gateway.ask(model, request, ledger, ledger)
