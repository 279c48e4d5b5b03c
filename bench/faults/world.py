"""What is outside Headwaiter: the model, which keeps a bill, and the tools' service, which keeps a ledger."""

import asyncio
import math
import random
import re
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

from aiohttp import web

from bench.faults.orders import USD_A_TOKEN, Order
from headwaiter.models import estimate_tokens
from headwaiter.testing import Asked, ScriptedModel, call, fail, finish, plan, task

MODEL_FAULTS = (429, 500, 503, "hang up")
TOOL_FAULTS = ("refuse", "write, then fail", "write, then hang", "write, then hang up")


@dataclass
class Write:
    at: float
    tool: str
    arguments: dict
    key: str
    until: float = math.inf
    """When the service had finished with it."""


class World:
    def __init__(self, orders: list[Order], seed: int) -> None:
        self.ledger: dict[int, list[Write]] = defaultdict(list)
        """By order, every write that took effect."""
        self.refused: Counter[tuple[int, str]] = Counter()
        self.bill: Counter[int] = Counter()
        self.daily_bill: Counter[tuple[str, object]] = Counter()
        self.model_faults: list[int | str] = []
        """What happens to the next calls."""
        self.tool_faults: list[str] = []
        self.at_next_write: list[Callable[[int], None]] = []
        """Called with the writer's process id, after the write and before its reply."""
        self._orders, self._dice = orders, random.Random(seed)
        self._model = ScriptedModel(self._think)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[dict[str, str]]:
        """The variables by which the team finds it."""
        app = web.Application()
        app.router.add_post("/", self._serve_tool)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            async with self._model.serve() as model:
                yield {
                    "FAULTS_MODEL": model.url,
                    "FAULTS_WORLD": f"http://127.0.0.1:{runner.addresses[0][1]}",
                }
        finally:
            await runner.cleanup()

    async def _think(self, asked: Asked):
        self._model.requests.clear()
        # A thread's earlier orders come first in a prompt.
        order = self._orders[int(re.findall(r"#order-(\d+)", asked.text)[-1])]
        if self.model_faults:
            if (fault := self.model_faults.pop()) == "hang up":
                raise asyncio.CancelledError  # aiohttp drops the connection.
            return fail(fault, retry_after=0.1)
        usd = estimate_tokens(asked.text) * USD_A_TOKEN
        self.bill[order.number] += usd
        self.daily_bill[order.tenant, datetime.now(UTC).date()] += usd
        await asyncio.sleep(self._dice.uniform(0, 0.1))
        return _reply(asked, order)

    async def _serve_tool(self, request: web.Request) -> web.Response:
        body = await request.json()
        tool, order = body["tool"], self._orders[body["arguments"]["order"]]
        fault = self.tool_faults.pop() if self.tool_faults else None
        if fault == "refuse":
            self.refused[order.number, tool] += 1
            raise web.HTTPServiceUnavailable
        write = Write(time.monotonic(), tool, body["arguments"], body["key"])
        if tool != "look_up" and not (tool == "ship" and self.has(order, tool, write.key)):
            self.ledger[order.number].append(write)
            if self.at_next_write:
                self.at_next_write.pop()(body["pid"])
        await asyncio.sleep(5 if fault == "write, then hang" else self._dice.uniform(0, 0.1))
        write.until = time.monotonic()
        if fault == "write, then fail":
            raise web.HTTPInternalServerError
        if fault == "write, then hang up" and request.transport:
            request.transport.abort()
        return web.Response(text=f"{tool} went well for {body['arguments']}." + " More." * 300 * order.greedy)

    def has(self, order: Order, tool: str, key: str) -> bool:
        return any((write.tool, write.key) == (tool, key) for write in self.ledger[order.number])


def _reply(asked: Asked, order: Order):
    """It asks for each write once, so a second one is Headwaiter's doing."""
    if asked.kind == "plan":
        return plan(task("pay", "billing", order.goal), task("send", "shipping", order.goal))
    if asked.kind != "specialist":
        return _slowly(f"All of order {order.number} has been dealt with.")
    if asked.specialist == "shipping":
        steps = [call("ship", order=order.number)]
    elif order.greedy:
        return call("look_up", order=order.number, page=asked.step)
    else:
        steps = [call("look_up", order=order.number, page=0), call("refund", **order.arguments)]
    return steps[asked.step] if asked.step < len(steps) else finish("That is done.")


async def _slowly(text: str) -> AsyncIterator[str]:
    for piece in re.findall(r".{1,12}", text):
        yield piece
        await asyncio.sleep(0.03)
