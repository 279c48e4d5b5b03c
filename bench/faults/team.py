"""The team that is served. Its model and its tools are calls to the campaign's `World`."""

import os
from contextlib import asynccontextmanager

import aiohttp

from bench.faults.orders import APPROVAL_ABOVE, RUN_USD, USD_A_TOKEN
from headwaiter import Limits, Model, Specialist, Team, ToolContext, tool
from headwaiter.storage import claims

claims.LEASE_SECONDS = float(os.environ["FAULTS_LEASE"])


@asynccontextmanager
async def connect():
    async with aiohttp.ClientSession(os.environ["FAULTS_WORLD"], raise_for_status=True) as session:
        yield session


async def ask(ctx: ToolContext, name: str, **arguments) -> str:
    body = {"tool": name, "arguments": arguments, "key": ctx.idempotency_key, "pid": os.getpid()}
    async with ctx.deps.post("/", json=body) as reply:
        return await reply.text()


@tool(read_only=True, timeout=3)
async def look_up(ctx: ToolContext, order: int, page: int) -> str:
    """Read a page of an order's history."""
    return await ask(ctx, "look_up", order=order, page=page)


@tool(approval=lambda amount, **_: amount > APPROVAL_ABOVE, resource="account:{account}", timeout=3)
async def refund(ctx: ToolContext, order: int, account: int, amount: int) -> str:
    """Pay money back. Each call pays again."""
    return await ask(ctx, "refund", order=order, account=account, amount=amount)


@tool(idempotent=True, approval=False, timeout=3)
async def ship(ctx: ToolContext, order: int) -> str:
    """Send a replacement, once for each idempotency key."""
    return await ask(ctx, "ship", order=order)


team = Team(
    "faults",
    [
        Specialist("billing", "Refunds", tools=[look_up, refund]),
        Specialist("shipping", "Replacements", tools=[ship]),
    ],
    Model(
        "scripted",
        base_url=os.environ["FAULTS_MODEL"],
        api_key="none",
        price=(USD_A_TOKEN * 1e6, 0),
        context_window=128_000,
    ),
    limits=Limits(steps=100, cost_usd=RUN_USD, tenant_usd_per_day=float(os.environ["FAULTS_TENANT_USD"])),
    lifespan=connect,
)
