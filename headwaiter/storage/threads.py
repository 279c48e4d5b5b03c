"""What a run knows of the runs before it: its thread, and its user's memories."""

from dataclasses import dataclass, field
from typing import Any

import orjson

from headwaiter.protocol.events import Exchange, RunStarted
from headwaiter.storage.database import Row, Sql

MOST_TURNS = 40
MOST_MEMORIES = 200


@dataclass(slots=True)
class Thread:
    state: dict[str, Any] = field(default_factory=dict)
    summary: str = ""
    turns: list[tuple[str, Exchange]] = field(default_factory=list)
    """Those that the summary does not cover, oldest first, each with its run's id."""
    before: list[Exchange] = field(default_factory=list)
    """Turns that a chat client sent along when the thread began, until the summary covers them."""
    question: str | None = None
    """The run before this one, if it ended by asking the user something."""


async def load(sql: Sql, lane: str, run_id: str) -> Thread:
    thread, through = Thread(), ""
    for row in await sql("thread", lane=lane):
        thread.state = orjson.loads(row["state"] or b"{}")
        thread.before = [Exchange(**turn) for turn in orjson.loads(row["history"] or b"[]")]
        thread.summary, through = (row["summary"] or b"").decode(), row["summary_through"]
    rows = await sql("turns_of_thread", lane=lane, after=through, before=run_id, limit=MOST_TURNS)
    thread.turns = _turns(rows)
    if rows and rows[0]["needs_input"]:
        thread.question = rows[0]["id"]
    return thread


async def turns(sql: Sql, lane: str, run_id: str) -> list[tuple[str, Exchange]]:
    """The latest before this run, whether or not a summary covers them now."""
    return _turns(await sql("turns_of_thread", lane=lane, after="", before=run_id, limit=MOST_TURNS))


def _turns(rows: list[Row]) -> list[tuple[str, Exchange]]:
    return [(row["id"], Exchange(**orjson.loads(row["turn"]))) for row in reversed(rows)]


async def begin(sql: Sql, lane: str, history: list[Exchange]) -> None:
    await sql("begin_thread", lane=lane, history=orjson.dumps(history))


async def memories(sql: Sql, started: RunStarted, lane: str) -> list[Exchange]:
    """This user's latest runs that ended well, outside this thread."""
    rows = await sql(
        "memories",
        tenant=started.tenant,
        team=started.team,
        user=started.user,
        lane=lane,
        limit=MOST_MEMORIES,
    )
    return [Exchange(**orjson.loads(row["turn"])) for row in rows]


async def cached_read(sql: Sql, lane: str, call: str, now: float) -> list[Any]:
    return [orjson.loads(row["result"]) for row in await sql("cached_read", lane=lane, call=call, now=now)]


async def cache_read(sql: Sql, lane: str, call: str, result: Any, expires_at: float) -> None:
    await sql("cache_read", lane=lane, call=call, result=orjson.dumps(result), expires_at=expires_at)
