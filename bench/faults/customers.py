"""One order's customer and reviewer. They use any server that answers, and note all that they are told."""

import asyncio
import random
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress

import aiohttp
import orjson

from bench.faults.orders import Order
from bench.faults.world import World

OUT_OF_REACH = (aiohttp.ClientError, OSError)
PATIENCE = aiohttp.ClientTimeout(sock_connect=10, sock_read=10)
"""Then they try again, perhaps elsewhere: the server may be frozen."""
ANSWERS = {"low_confidence": "approve", "stuck": "retry", "timeout": "retry"}


class Customer:
    def __init__(
        self, order: Order, world: World, session: aiohttp.ClientSession, urls: list[str], key: str
    ) -> None:
        self._order, self._world, self._session, self._urls = order, world, session, urls
        self._headers = {"Authorization": f"Bearer {key}"}
        self._dice = random.Random(order.number)
        self._retries = {"refund": 0, "ship": 0}

    async def be_served(self) -> None:
        order = self._order
        body = {"goal": order.goal} | ({"thread": order.thread, "user": "sample"} if order.thread else {})
        order.run_id = (await self._ask("POST", "/v1/runs", body, key=f"order-{order.number}"))["id"]
        while not order.served:
            with suppress(*OUT_OF_REACH):
                await self._follow()
            if not order.served:
                await asyncio.sleep(self._dice.random())

    async def _follow(self) -> None:
        order, text = self._order, ""
        async with aclosing(self._by_sse() if order.transport == "sse" else self._by_websocket()) as events:
            async for event in events:
                if event["type"] == "text.reset":
                    text = ""
                elif event["type"] == "text.delta":
                    if event["offset"] != len(text):
                        order.complaints.append(f"text came for offset {event['offset']} after {text!r}")
                    text += event["text"]
                else:
                    order.events.append((event["seq"], event["type"], event["at"]))
                    await self._react(event, text)
                    if order.served:
                        return

    async def _react(self, event: dict, text: str) -> None:
        order = self._order
        if event["seq"] == order.cancel_at:
            order.cancel_sent = True
            order.cancelled = bool(
                await self._ask("POST", f"/v1/runs/{order.run_id}/cancel", {}, key="cancel")
            )
        if event["type"] == "run.finished":
            order.served = True
            if text != (event["answer"] or ""):
                order.complaints.append(f"the text streamed as {text!r}, not {event['answer']!r}")
        if event["type"] == "run.waiting":
            run = await self._ask("GET", f"/v1/runs/{order.run_id}")
            for item in run["inbox"]:
                await self._decide(item)
            # A spent budget is left as it is, so that the limit stands.
            order.served = run["status"] == "waiting" and {item["kind"] for item in run["inbox"]} == {
                "budget"
            }

    async def _decide(self, item: dict) -> None:
        if item["kind"] in ("budget", "model_unavailable"):
            return
        rule = {"approval": self._review, "unknown_outcome": self._find_out}.get(item["kind"])
        decision = rule(item["details"]) if rule else {"action": ANSWERS.get(item["kind"], "cancel")}
        if await self._ask("POST", f"/v1/inbox/{item['id']}", decision, key="decision"):
            self._order.decided.append(item["id"])

    def _review(self, details: dict) -> dict:
        order, arguments = self._order, details["arguments"]
        if order.verdict == "reject":
            return {"action": "reject", "text": "No."}
        edits = {"arguments": arguments | {"amount": 1}} if order.verdict == "edit" else {}
        order.approved.append((time.monotonic(), edits.get("arguments", arguments)))
        return {"action": "approve", **edits}

    def _find_out(self, details: dict) -> dict:
        """A write that is not in the ledger may yet come from a frozen process, unless it was refused."""
        order, tool = self._order, details["tool"]
        if self._world.has(order, tool, details["idempotency_key"]):
            return {"action": "answer", "text": "It went through."}
        if self._world.refused[order.number, tool] > self._retries[tool]:
            self._retries[tool] += 1
            return {"action": "retry"}
        return {"action": "answer", "text": "We will see to it by hand."}

    async def _ask(self, method: str, path: str, body: dict | None = None, key: str | None = None) -> dict:
        """Until some server answers. Empty for a conflict: the run has ended, or the item is closed."""
        headers = self._headers | ({"Idempotency-Key": key} if key else {})
        while True:
            with suppress(*OUT_OF_REACH):
                url = self._dice.choice(self._urls) + path
                async with self._session.request(method, url, json=body, headers=headers) as reply:
                    if reply.ok or reply.status == 409:
                        return await reply.json() if reply.ok else {}
                    if reply.status not in (429, 503) and not self._order.complaints:
                        self._order.complaints.append(f"{method} {path}: {await reply.text()}")
            await asyncio.sleep(self._dice.random())

    @property
    def _last_seen(self) -> int:
        return self._order.events[-1][0] if self._order.events else 0

    async def _by_sse(self) -> AsyncIterator[dict]:
        url = f"{self._dice.choice(self._urls)}/v1/runs/{self._order.run_id}/events"
        headers = self._headers | {"Accept": "text/event-stream", "Last-Event-ID": str(self._last_seen)}
        async with self._session.get(url, headers=headers, raise_for_status=True) as reply:
            async for line in reply.content:
                if line.startswith(b"data: ") and line.endswith(b"\n"):
                    yield orjson.loads(line[6:])

    async def _by_websocket(self) -> AsyncIterator[dict]:
        url, timeout = f"{self._dice.choice(self._urls)}/v1/ws", aiohttp.ClientWSTimeout(10, 0.1)
        async with self._session.ws_connect(url, timeout=timeout, headers=self._headers) as socket:
            await socket.send_json(
                {"op": "subscribe", "run_id": self._order.run_id, "after": self._last_seen}
            )
            async for message in socket:
                if message.type is not aiohttp.WSMsgType.TEXT or "error" in (frame := message.json()):
                    return
                if "event" in frame:
                    yield frame["event"]
