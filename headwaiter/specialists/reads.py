"""A read is safe to repeat, so it waits for no disk, and may be answered from its thread's cache."""

import time
from functools import partial

from headwaiter.protocol.events import ToolStarted
from headwaiter.protocol.state import Call
from headwaiter.specialists import outcomes
from headwaiter.specialists.attempts import Attempts
from headwaiter.specialists.desk import Desk
from headwaiter.specialists.signature import Arguments
from headwaiter.specialists.tools import Tool
from headwaiter.storage import threads
from headwaiter.storage.ids import digest


async def read(desk: Desk, tool: Tool, call: Call, arguments: Arguments) -> None:
    journal, state = desk.journal, desk.state
    journal.record(
        ToolStarted(task_id=call.task_id, call_id=call.id, tool=tool.name, arguments=arguments.plain)
    )
    key, writes_before = None, journal.writes_begun
    if tool.cache and not journal.writing:
        # What a tool returns may depend on who has signed in, so that is part of the key.
        key = digest(desk.task.owner, tool.name, arguments.plain, state.started.context, journal.thread.state)
        await journal.commit()
        for result in await journal.database.read(
            lambda sql: threads.cached_read(sql, journal.lane, key, time.time())
        ):
            outcomes.succeeded(desk, call, result)
            return
    attempts = Attempts(desk, tool, call, arguments)
    try:
        result = await attempts.result()
    except Exception as error:  # noqa: BLE001 - whatever a tool raises, the model is told
        outcomes.failed(desk, call, error, attempts.changes)
        return
    outcomes.succeeded(desk, call, result, attempts.changes)
    if key and not attempts.changes and journal.writes_begun == writes_before:
        until = time.time() + tool.cache
        journal.also(
            partial(threads.cache_read, lane=journal.lane, call=key, result=result, expires_at=until)
        )
