"""What each tenant has spent and reserved today, across every process."""

from headwaiter.storage.database import Sql


async def reserve(sql: Sql, run_id: str, epoch: int, id: str, day: str, usd: float) -> None:
    """Commit it, then look at `standing`: of two that do so at once, at least one sees the other."""
    await sql("insert_reservation", run_id=run_id, epoch=epoch, id=id, day=day, usd=usd)


async def standing(sql: Sql, tenant: str, day: str) -> tuple[float, float]:
    """What is spent, and what is reserved."""
    [row] = await sql("standing", tenant=tenant, day=day)
    return row["spent"], row["reserved"]


async def settle(sql: Sql, run_id: str, id: str, usd: float) -> None:
    for row in await sql("drop_reservations", run_id=run_id, id=id):
        await sql("spend", tenant=row["tenant"], day=row["day"], usd=usd)


async def charge_in_full(sql: Sql, run_id: str) -> None:
    """For calls whose end nobody saw."""
    for row in await sql("drop_reservations", run_id=run_id):
        await sql("spend", tenant=row["tenant"], day=row["day"], usd=row["usd"])
