"""Which inbox items people have yet to hear of."""

import time

from headwaiter.storage.database import Row, Sql
from headwaiter.storage.runs import Scope


async def any_due(sql: Sql, team: str, now: float) -> bool:
    return bool(await sql("any_to_notify", team=team, now=now))


async def lease(sql: Sql, team: str, now: float, seconds: float, limit: int) -> list[Row]:
    """They fall due again when the lease ends, so a sender that dies loses nothing."""
    return await sql("lease_notifications", team=team, now=now, until=time.time() + seconds, limit=limit)


async def note(sql: Sql, item_id: str, notified: int, again_at: float | None) -> None:
    await sql("note_notified", id=item_id, notified=notified, again_at=again_at)


async def changes(sql: Sql, scope: Scope, since: float) -> dict[str, float]:
    """When each reviewers' item last changed, for those that have since then."""
    rows = await sql("inbox_changes", tenant=scope.tenant, team=scope.team, since=since)
    return {row["id"]: row["changed_at"] for row in rows}


async def changed_item(sql: Sql, item_id: str) -> Row | None:
    """Of one that has been erased, only the `run_id` is left."""
    return next(iter(await sql("item", id=item_id) or await sql("erased_item", id=item_id)), None)
