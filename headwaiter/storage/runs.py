"""Storing, finding and deleting runs."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import orjson

from headwaiter.errors import BadInput, NotFound
from headwaiter.protocol.events import Event, RunStarted
from headwaiter.storage.database import Row, Sql, Work
from headwaiter.storage.ids import first_id
from headwaiter.storage.index import searchable

T = TypeVar("T")
ERASURE_SECONDS = 86_400
"""How long the ids of what was erased are remembered. No token lasts longer."""


@dataclass(frozen=True, slots=True)
class Scope:
    """Whose runs a caller may see. None is anyone's. What is outside it does not exist for that caller."""

    tenant: str | None = None
    user: str | None = None
    team: str | None = None

    @property
    def filters(self) -> dict[str, str | None]:
        return {"tenant": self.tenant, "user": self.user, "team": self.team}

    def covers(self, run: RunStarted) -> bool:
        return (
            self.tenant in (None, run.tenant)
            and self.user in (None, run.user)
            and self.team in (None, run.team)
        )


class Page(list[T]):
    """Part of a list. Pass `next` as `after` for the rest."""

    def __init__(self, items: Iterable[T], next: str | None) -> None:
        super().__init__(items)
        self.next = next


def storable(text: str) -> str:
    """No id has a NUL or a lone surrogate, and a database would refuse to look for one."""
    return text if text.isprintable() else "?"


async def insert(sql: Sql, row: dict[str, Any], events: Sequence[Event]) -> None:
    await sql("insert_run", **row)
    await append(sql, [(event.run_id, event.seq, orjson.dumps(event)) for event in events])


async def append(sql: Sql, events: Sequence[tuple[str, int, bytes]]) -> None:
    """The body is stored without its first two fields, which are the row's key."""
    rows = [(run_id, seq, b"{" + body[body.index(b'"at":') :]) for run_id, seq, body in events]
    await sql.insert("insert_events", rows)


async def find(sql: Sql, run_id: str, scope: Scope) -> Row:
    for row in await sql("run", id=storable(run_id), **scope.filters):
        return row
    raise no_such_run(run_id)


def no_such_run(run_id: str) -> NotFound:
    return NotFound(f"There is no run {run_id[:80]!r}. `headwaiter runs list` shows the ids.")


async def newest(
    sql: Sql, scope: Scope, before: str | None, limit: int, text: str | None, **equal: str | None
) -> list[Row]:
    pattern = text and searchable(text).replace("!", "!!").replace("%", "!%").replace("_", "!_")
    return await sql(
        "runs",
        before=storable(before or "z"),
        limit=limit,
        text=text and storable(text),
        pattern=f"%{pattern}%",
        not_done=equal.get("status") not in (None, "done") or None,
        **scope.filters,
        **{name: value and storable(value) for name, value in equal.items()},
    )


async def bodies(sql: Sql, run_id: str, after: int = 0, limit: int = 2**31 - 1) -> list[bytes]:
    rows, run = await sql("events", run_id=run_id, after=after, limit=limit), orjson.dumps(run_id)
    return [b'{"run_id":%b,"seq":%d,%b' % (run, row["seq"], row["body"][1:]) for row in rows]


class Key(NamedTuple):
    """An idempotency key with its owner, and the request that it came with. Both are hashed."""

    id: str
    request: str


async def once(sql: Sql, key: Key | None, work: Work[str]) -> str:
    """Do work that returns a run's id, unless it was done under this key before."""
    if key and (earlier := await recall_key(sql, key)):
        return earlier
    run_id = await work(sql)
    if key:
        await sql("insert_idempotency_key", id=key.id, request=key.request, run_id=run_id)
    return run_id


async def recall_key(sql: Sql, key: Key) -> str | None:
    """The run that this idempotency key already started or signalled."""
    await sql("lock_lane", lane=key.id)
    for row in await sql("idempotency_key", id=key.id):
        if row["request"] != key.request:
            raise BadInput("This idempotency key was used for another request. Use a new key for each one.")
        return str(row["run_id"])
    return None


async def queue_length(sql: Sql, team: str, tenant: str) -> int:
    return int((await sql("queue_length", team=team, tenant=tenant))[0]["length"])


async def prune(sql: Sql, scope: Scope, before: float, limit: int) -> int:
    rows = await sql(
        "prune_runs", before=before, before_id=first_id("run", before), limit=limit, **scope.filters
    )
    return await _drop_lanes(sql, rows)


async def erase(sql: Sql, scope: Scope) -> int:
    now = time.time()
    await sql("drop_old_erasures", before=now - ERASURE_SECONDS)
    await sql("note_erased_items", now=now, **scope.filters)
    await sql("note_erased_tokens", now=now, tenant=scope.tenant, user=scope.user)
    await sql("erase_tokens", tenant=scope.tenant, user=scope.user)
    return await _drop_lanes(sql, await sql("erase_runs", **scope.filters))


async def _drop_lanes(sql: Sql, deleted: list[Row]) -> int:
    for lane in {row["lane"] for row in deleted}:
        await sql("drop_thread", lane=lane)
        await sql("clear_cached_reads", lane=lane)
    return len(deleted)
