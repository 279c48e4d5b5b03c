"""A read with `cache=` may be answered from its thread's cache, which any write clears."""

import time
from collections.abc import Awaitable, Callable
from functools import partial

from headwaiter.protocol.state import SUCCEEDED
from headwaiter.specialists import outcomes
from headwaiter.specialists.use import ToolUse
from headwaiter.storage import threads
from headwaiter.storage.ids import digest


async def read_through(use: ToolUse, read: Callable[[ToolUse], Awaitable[None]]) -> None:
    desk, tool, call, journal = use.desk, use.tool, use.call, use.desk.journal
    if journal.writing:
        await read(use)
        return
    writes_before = journal.writes_begun
    # What a tool returns may depend on who has signed in, so that is part of the key.
    asker = desk.state.started.context, journal.thread.state
    key = digest(desk.task.owner, tool.name, use.arguments.plain, *asker)
    await journal.commit()  # Or a write's clearing of the cache might still be queued.
    for result in await journal.database.read(
        lambda sql: threads.cached_read(sql, journal.lane, key, time.time())
    ):
        outcomes.succeeded(desk, call, result)
        return
    await read(use)
    if call.outcome in SUCCEEDED and not use.changes and journal.writes_begun == writes_before:
        until = time.time() + tool.cache
        journal.also(
            partial(threads.cache_read, lane=journal.lane, call=key, result=call.result, expires_at=until)
        )
