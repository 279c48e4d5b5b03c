"""Real servers for tests: on this loop (`served`), or as a `headwaiter serve` process (`Process`)."""

import asyncio
import itertools
import json
import os
import re
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp
import pytest
import websockets

from headwaiter.runtime.runtime import Runtime
from headwaiter.server.app import serving
from headwaiter.storage import keys

ADMIN = "test-admin-key-0123456789"
ROOT = Path(__file__).parents[2]
on_every_database = pytest.mark.parametrize("db", ["sqlite", "postgres"], indirect=True)


@dataclass
class Reply:
    status: int
    headers: dict
    text: str

    @property
    def json(self):
        return json.loads(self.text)


@dataclass
class Server:
    url: str
    runtime: Runtime | None = None

    @property
    def port(self):
        return int(self.url.rpartition(":")[2] or 0)

    async def call(self, route, body=None, *, key=ADMIN, headers=(), **options):
        """`await server.call("POST /v1/runs?wait=5", {"goal": "..."})`"""
        method, path = route.split()
        headers = ({"Authorization": f"Bearer {key}"} if key else {}) | dict(headers)
        async with aiohttp.request(method, self.url + path, json=body, headers=headers, **options) as reply:
            return Reply(reply.status, reply.headers, (await reply.read()).decode(errors="replace"))

    async def ok(self, route, body=None, **options):
        reply = await self.call(route, body, **options)
        assert reply.status < 300, reply.text
        return reply.json

    async def run(self, goal, *, key=ADMIN, **fields):
        return await self.ok("POST /v1/runs?wait=60", {"goal": goal, **fields}, key=key)

    async def key(self, role, tenant="default", name=None):
        write = self.runtime.database.write
        return (await write(lambda sql: keys.create(sql, tenant, keys.Role(role), name)))[1]

    async def token(self, user, *, key=ADMIN, **fields):
        return (await self.ok("POST /v1/tokens", {"user": user, **fields}, key=key))["token"]

    @asynccontextmanager
    async def socket(self, key=ADMIN, **options):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        address = self.url.replace("http", "ws") + "/v1/ws"
        options = {"proxy": None, "max_size": None, "close_timeout": 0.2} | options
        async with websockets.connect(address, additional_headers=headers, **options) as raw:
            yield Socket(raw)


@dataclass
class Socket:
    raw: websockets.ClientConnection
    unread: list = field(default_factory=list)
    ids: itertools.count = field(default_factory=lambda: itertools.count(1))

    async def frame(self):
        return self.unread.pop(0) if self.unread else await self._receive()

    async def ask(self, op, **fields):
        """The whole frame that answers it."""
        await self.raw.send(json.dumps({"id": (id := next(self.ids)), "op": op, **fields}))
        while (frame := await self._receive()).get("id") != id:
            self.unread.append(frame)
        return frame

    async def ok(self, op, **fields):
        frame = await self.ask(op, **fields)
        assert "result" in frame, frame
        return frame["result"]

    async def until(self, *types):
        """The events up to and including the next of one of these types."""
        events = [(await self.frame())["event"]]
        while events[-1]["type"] not in types:
            events.append((await self.frame())["event"])
        return events

    async def _receive(self):
        async with asyncio.timeout(60):
            return json.loads(await self.raw.recv())


@asynccontextmanager
async def served(team, db, *, concurrency=1000, queue=10_000, **options):
    async with (
        Runtime(team, db, concurrency=concurrency, queue=queue) as runtime,
        serving(runtime, admin_key=ADMIN, **options) as url,
    ):
        yield Server(url, runtime)


class Process(Server):
    """`with Process("tests.server.teams:team", db, tmp_path) as server`. It can start again once killed."""

    def __init__(self, team, db, folder, *arguments, env=(), **popen):
        super().__init__("")
        self.out, self.log = Path(folder, "serve.out"), Path(folder, "serve.log")
        self._command = [
            str(Path(sys.executable).with_name("headwaiter")),
            "serve",
            team,
            "--db",
            db,
            *arguments,
        ]
        self.env = os.environ | {"HEADWAITER_API_KEY": ADMIN} | dict(env)
        self._options = {"env": self.env, "cwd": ROOT} | popen

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        """On the port that it had before, if any."""
        with self.out.open("w") as out, self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*self._command, "--port", str(self.port)], stdout=out, stderr=log, **self._options
            )
        while not (found := re.search(r" at (http\S+)\n(?s:.*)Console.*\n", self.out.read_text())):
            assert self.process.poll() is None, self.log.read_text()
            time.sleep(0.02)
        self.url = found[1]

    def kill(self):
        self.process.kill()
        self.process.wait()


def text_of(events):
    text = ""
    for event in events:
        if event["type"] == "text.reset":
            text = ""
        elif event["type"] == "text.delta":
            text = text[: event["offset"]] + event["text"]
    return text


def seqs(events):
    return [event["seq"] for event in events if "seq" in event]


async def eventually(check):
    """For what no event announces, such as a line in another process's log."""
    async with asyncio.timeout(60):
        while True:
            found = check()
            if found := await found if asyncio.iscoroutine(found) else found:
                return found
            await asyncio.sleep(0.02)
