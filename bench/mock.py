"""A scripted Chat Completions server that plays the model's part in the standard run.

    with running_mock(delay=1.0) as mock:
        team = make_team(mock.url)
        ...
        assert mock.counts() == expected_calls(runs)

It has a process of its own, so its CPU is never charged to the system under test.
"""

import asyncio
import random
import re
import socket
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from zlib import crc32

import orjson
import uvloop
from aiohttp import web

from bench.measure import allow_many_sockets, settle_collector
from bench.peers import workload

Json = dict[str, Any]
HOST = "127.0.0.1"
ENVELOPE = {"id": "chatcmpl-mock", "created": 1_700_000_000, "model": workload.MODEL}


@dataclass(frozen=True)
class Script:
    delay: float = 0.0
    """Seconds before each reply."""
    fail_rate: float = 0.0
    """The share of calls that get a 503, drawn from a fixed seed."""
    answer_tokens: int = workload.ANSWER_TOKENS
    fan_out: int = workload.FAN_OUT
    token_gap: float = 0.0
    """Seconds between the write-up's tokens, which must then be streamed. Other streams come whole."""


def expected_calls(runs: int, fan_out: int = workload.FAN_OUT) -> dict[str, int]:
    """The counts after so many standard runs."""
    return {"plan": runs, "tool_call": runs * fan_out, "finish": runs * fan_out, "write_up": runs}


@dataclass(frozen=True)
class Mock:
    """The handle on a running mock. Its methods block for a moment."""

    port: int
    pid: int

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}/v1"

    def counts(self) -> dict[str, int]:
        """Calls by kind: those of `expected_calls`, and `failed` or `off_script` if there were any."""
        return self._ask("GET", "/counts")

    def reset(self, **script: float) -> None:
        """Count from zero, and follow a new `Script` with these fields."""
        self._ask("PUT", "/script", orjson.dumps(Script(**script)))

    def _ask(self, method: str, path: str, body: bytes | None = None) -> Json:
        connection = HTTPConnection(HOST, self.port, timeout=60)
        try:
            connection.request(method, path, body)
            return orjson.loads(connection.getresponse().read())
        finally:
            connection.close()


@contextmanager
def running_mock(**script: float) -> Iterator[Mock]:
    """Start the mock on a free loopback port. Takes the fields of `Script`."""
    command = [sys.executable, "-m", "bench.mock"]
    root = Path(__file__).parent.parent
    with subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            mock = Mock(int(process.stdout.readline()), process.pid)
            mock.reset(**script)
            yield mock
        finally:
            process.kill()


class OffScript(Exception):
    """The request is not one that a system doing all of the standard run's work would send."""


@dataclass(frozen=True)
class Line:
    """One reply: text, or a call of `tool` with `text` as its arguments."""

    kind: str
    text: str
    tool: str | None = None

    @property
    def words(self) -> list[str]:
        return re.findall(r"\s*\S+", self.text)

    @property
    def usage(self) -> Json:
        written = len(self.words)
        return {"prompt_tokens": 400, "completion_tokens": written, "total_tokens": 400 + written}

    @property
    def finish_reason(self) -> str:
        return "tool_calls" if self.tool else "stop"

    def call(self, arguments: str) -> Json:
        function = {"name": self.tool, "arguments": arguments}
        unique_in_a_run = crc32(f"{self.tool}{self.text}".encode())
        return {"id": f"call_{unique_in_a_run}", "type": "function", "function": function}


def next_line(request: Json, script: Script) -> Line:
    if "response_format" in request:
        return plan(script.fan_out)
    if request.get("tools"):
        return specialist_line(request)
    prompt = orjson.dumps(request["messages"]).decode()
    if not all(workload.finding(desk) in prompt for desk in workload.desks(script.fan_out)):
        raise OffScript("The write-up's prompt lacks a specialist's finding.")
    if script.token_gap and not request.get("stream"):
        raise OffScript("The write-up must be asked for as a stream.")
    return write_up(script.answer_tokens)


def specialist_line(request: Json) -> Line:
    offered = [tool["function"]["name"] for tool in request["tools"]]
    desk = next((name.removeprefix("look_up_") for name in offered if name.startswith("look_up_")), None)
    if desk is None or sum(name.endswith(desk) for name in offered) < 5:
        raise OffScript(f"A specialist must offer its five tools, not {offered}.")
    results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
    if not results:
        return Line("tool_call", to_text({"order_id": workload.ORDER_ID}), f"look_up_{desk}")
    found = workload.finding(desk)
    if found not in str(results[0]):
        raise OffScript(f"The tool did not run; its result was {results[0]!r}.")
    if "finish" not in offered:  # A peer's agent ends its turn with plain text.
        return Line("finish", found)
    result = {"status": "done", "suggest": None, "confidence": 0.95, "evidence": [found], "answer": found}
    return Line("finish", to_text(result), "finish")


@cache
def plan(fan_out: int) -> Line:
    tasks = [
        {"id": f"t{number}", "owner": desk, "instruction": f"Look up {workload.ORDER_ID}.", "after": []}
        for number, desk in enumerate(workload.desks(fan_out), 1)
    ]
    return Line("plan", to_text({"decision": "delegate", "tasks": tasks, "text": ""}))


@cache
def write_up(tokens: int) -> Line:
    return Line("write_up", workload.answer(tokens))


def to_text(value: Json) -> str:
    return orjson.dumps(value).decode()


@cache
def as_json(line: Line) -> bytes:
    said = {"content": None, "tool_calls": [line.call(line.text)]} if line.tool else {"content": line.text}
    choice = {"index": 0, "message": {"role": "assistant", **said}, "finish_reason": line.finish_reason}
    return orjson.dumps({**ENVELOPE, "object": "chat.completion", "choices": [choice], "usage": line.usage})


@cache
def as_events(line: Line) -> list[bytes]:
    """Server-sent events: an opening, one for each word, the finish reason, the usage and the end."""
    if line.tool:
        opening = {"tool_calls": [{"index": 0, **line.call("")}]}
        deltas = [{"tool_calls": [{"index": 0, "function": {"arguments": word}}]} for word in line.words]
    else:
        opening, deltas = {"content": ""}, [{"content": word} for word in line.words]
    return [
        *(
            event(choices=[{"index": 0, "delta": delta, "finish_reason": None}])
            for delta in ({"role": "assistant", **opening}, *deltas)
        ),
        event(choices=[{"index": 0, "delta": {}, "finish_reason": line.finish_reason}]),
        event(choices=[], usage=line.usage),
        b"data: [DONE]\n\n",
    ]


def event(**fields: Any) -> bytes:
    return b"data: %b\n\n" % orjson.dumps({**ENVELOPE, "object": "chat.completion.chunk", **fields})


class Stage:
    """The server's side: the script in force, and the calls made under it."""

    def __init__(self) -> None:
        self.begin(Script())

    def begin(self, script: Script) -> None:
        self.script, self.counts, self.dice = script, Counter[str](), random.Random(0)

    async def reset(self, request: web.Request) -> web.Response:
        self.begin(Script(**await request.json()))
        return web.json_response({})

    async def count(self, _: web.Request) -> web.Response:
        return web.json_response(self.counts)

    async def complete(self, request: web.Request) -> web.StreamResponse:
        script, body = self.script, orjson.loads(await request.read())
        if script.delay:
            await asyncio.sleep(script.delay)
        if self.dice.random() < script.fail_rate:
            return self.refuse("failed", 503, "The mock is overloaded, as scripted.")
        try:
            line = next_line(body, script)
        except OffScript as error:
            return self.refuse("off_script", 400, str(error))
        self.counts[line.kind] += 1
        if not body.get("stream"):
            return web.Response(body=as_json(line), content_type="application/json")
        if script.token_gap and line.kind == "write_up":
            return await drip(request, as_events(line), script.token_gap)
        return web.Response(body=b"".join(as_events(line)), content_type="text/event-stream")

    def refuse(self, kind: str, status: int, message: str) -> web.Response:
        self.counts[kind] += 1
        return web.json_response({"error": {"message": message, "type": kind}}, status=status)


async def drip(request: web.Request, events: list[bytes], gap: float) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    for each in events[:-1]:
        await response.write(each)
        await asyncio.sleep(gap)
    await response.write_eof(events[-1])
    return response


async def serve() -> None:
    """Print the port, then serve until standard input closes, so that it cannot outlive its parent."""
    stage, app = Stage(), web.Application(client_max_size=64 << 20)
    app.router.add_post("/v1/chat/completions", stage.complete)
    app.router.add_put("/script", stage.reset)
    app.router.add_get("/counts", stage.count)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
    await runner.setup()
    listener = socket.create_server((HOST, 0))
    await web.SockSite(runner, listener, backlog=4096).start()
    settle_collector()
    print(listener.getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    allow_many_sockets()
    uvloop.run(serve())
