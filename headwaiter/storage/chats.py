"""Finds the thread that a chat client's messages belong to."""

from headwaiter.storage import runs
from headwaiter.storage.database import Row, Sql


async def take(sql: Sql, transcript: str) -> Row | None:
    """A thread whose latest turn ends this transcript. Nobody else can then continue that turn."""
    await sql("lock_lane", lane=transcript)
    return next(iter(await sql("take_chat", transcript=transcript)), None)


async def keep(sql: Sql, transcript: str, run_id: str) -> None:
    await sql("keep_chat", transcript=transcript, run_id=run_id)


async def confirmation(sql: Sql, run_id: str) -> str | None:
    """The run in this run's thread that waits for its user to confirm something."""
    lane = (await runs.find(sql, run_id, runs.Scope()))["lane"]
    return next((row["run_id"] for row in await sql("confirmation", lane=lane)), None)
