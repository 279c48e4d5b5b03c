"""Temporal decides which worker takes up a run, and nothing else: the journal stays the only record.

A server's relay starts a workflow for each run that can go on, and a worker's activity advances it.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from importlib.util import find_spec

from headwaiter.errors import missing_extra
from headwaiter.runtime.chores import in_background
from headwaiter.runtime.runtime import Runtime


@asynccontextmanager
async def relaying(runtime: Runtime, address: str) -> AsyncIterator[None]:
    """Hand the team's runs to the workers. Give it a `Runtime(concurrency=0)`, which holds none itself."""
    await asyncio.to_thread(_import_sdk)
    from headwaiter.runtime.temporal.relay import Relay, connect

    async with in_background(Relay(runtime, await connect(address)).keep_relaying):
        yield


@asynccontextmanager
async def working(runtime: Runtime, address: str, concurrency: int) -> AsyncIterator[None]:
    """Advance up to `concurrency` runs at once. A `Runtime(concurrency=0)` claims no others."""
    await asyncio.to_thread(_import_sdk)
    from headwaiter.runtime.temporal.relay import connect
    from headwaiter.runtime.temporal.worker import make_worker

    async with make_worker(runtime, await connect(address), concurrency):
        yield


def _import_sdk() -> None:
    if not find_spec("temporalio"):
        raise missing_extra("Temporal", "temporal")
    import_module("headwaiter.runtime.temporal.relay")
