"""What the health figures, the gauges, the audit log and tracing ask of the database."""

from collections.abc import Mapping
from typing import NamedTuple

from headwaiter.storage import runs
from headwaiter.storage.database import Row, Sql
from headwaiter.storage.ids import first_id
from headwaiter.storage.runs import Scope, storable


class Backlog(NamedTuple):
    queued: int
    inbox: dict[str, tuple[int, float]]
    """By kind: how many items are open, and since when the oldest has been."""


async def tally(sql: Sql, scope: Scope, since: float, step: int) -> list[Row]:
    """Totals of the runs at rest, by team, version and stretch of `step` seconds. The oldest come first."""
    return await sql("tally_runs", first_id=first_id("run", since), step=step, **scope.filters)


async def backlog(sql: Sql, team: str, tenant: str | None = None) -> Backlog:
    kinds = await sql("inbox_backlog", team=team, tenant=tenant)
    [queue] = await sql("queue_backlog", team=team, tenant=tenant)
    return Backlog(queue["depth"], {row["kind"]: (row["depth"], row["oldest"]) for row in kinds})


async def audited(sql: Sql, scope: Scope, since: float, before: str | None, limit: int) -> list[Row]:
    """The runs that may have a write or a decision since then, newest first."""
    return await sql(
        "audited_runs", since=since, before=storable(before or "z"), limit=limit, **scope.filters
    )


async def raise_alarm(sql: Sql, team: str, version: str, figure: str, now: float, quiet: float) -> bool:
    """False if any process has raised it in the last `quiet` seconds."""
    alarm = {"team": team, "version": version, "figure": figure}
    return bool(await sql("raise_alarm", **alarm, now=now, quiet_since=now - quiet))


async def trail(sql: Sql, run_id: str, before: int) -> tuple[list[bytes], int]:
    """A run's events after its first and before that one, and how far their spans have been exported."""
    marks = await sql("traced", run_id=run_id)
    return await runs.bodies(sql, run_id, 1, before - 2), marks[0]["seq"] if marks else 0


async def mark_traced(sql: Sql, marks: Mapping[str, int]) -> None:
    for run_id, seq in marks.items():
        await sql("mark_traced", run_id=run_id, seq=seq)
