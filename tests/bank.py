"""A small team whose tools keep a ledger of what they really did."""

import asyncio
from contextlib import aclosing

from headwaiter import Specialist, Team, ToolContext, tool
from headwaiter.testing import call, finish

LOOK_UP = [call("get_order", order_id="A1"), finish("It has shipped.")]
PAY = [call("refund", order_id="A1", amount=80), finish("Refunded.")]


class Bank:
    def __init__(self):
        self.paid = []
        self.keys = []
        self.looked_up = []

    def get_order(self, **options):
        @tool(read_only=True, **options)
        async def get_order(order_id: str) -> dict | None:
            """Look up an order."""
            self.looked_up.append(order_id)
            return {"order_id": order_id, "status": "shipped", "total": 80.0} if order_id[0] == "A" else None

        return get_order

    def refund(self, then=None, **options):
        @tool(**options)
        async def refund(ctx: ToolContext, order_id: str, amount: float, reason: str = "none") -> str:
            """Pay money back."""
            self.paid.append((order_id, amount))
            self.keys.append(ctx.idempotency_key)
            if then:
                await then()
            return f"Paid {amount:g} for {order_id}"

        return refund

    def team(self, model, refund=None, **options):
        specialists = [
            Specialist("orders", "Order status", tools=[self.get_order()]),
            Specialist("billing", "Refunds", tools=[refund or self.refund()]),
        ]
        return Team("bank", specialists, model, **options)


def solo(model, *tools, own=None, **options):
    """A team of one, which needs no plan."""
    return Team(
        "solo", [Specialist("clerk", "Does everything", tools=list(tools), **own or {})], model, **options
    )


async def forever(*_):
    await asyncio.Event().wait()


async def decide(runtime, item, action, **fields):
    await runtime.resolve(item.id, action, **fields)
    return await runtime.wait(item.run_id)


async def until(runtime, run_id, type):
    async with aclosing(runtime.events(run_id, through_waits=True)) as events:
        async for event in events:
            if event.type == type:
                return event
    raise AssertionError(f"the run ended with no {type}")


async def events_of(runtime, run, type):
    return [event for event in await runtime.history(run.id) if event.type == type]


def kinds(run):
    return [item.kind for item in run.inbox]


def asked(model, who):
    return [request for request in model.requests if who in (request.specialist, request.kind)]
