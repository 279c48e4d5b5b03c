"""Work that goes on in the background for as long as a block lasts."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any


@asynccontextmanager
async def in_background(*chores: Callable[[], Coroutine[Any, Any, None]]) -> AsyncIterator[None]:
    """Unlike in a task group, a chore that fails does not cancel the caller's block."""
    tasks = [asyncio.create_task(chore()) for chore in chores]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
