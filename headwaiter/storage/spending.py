"""What each tenant has spent and reserved today, across every process."""

from dataclasses import dataclass

from headwaiter.storage.database import Sql


@dataclass(slots=True)
class Standing:
    granted: bool
    spent: float


async def reserve(
    sql: Sql, run_id: str, epoch: int, id: str, tenant: str, day: str, usd: float, limit: float
) -> Standing:
    spent = (await sql("spend", tenant=tenant, day=day, usd=0.0))[0]["usd"]
    reserved = (await sql("reserved", tenant=tenant, day=day))[0]["usd"]
    if granted := spent + reserved + usd <= limit:
        await sql("insert_reservation", run_id=run_id, epoch=epoch, id=id, day=day, usd=usd)
    return Standing(granted, spent)


async def settle(sql: Sql, run_id: str, id: str, usd: float) -> None:
    for row in await sql("drop_reservations", run_id=run_id, id=id):
        await sql("spend", tenant=row["tenant"], day=row["day"], usd=usd)


async def charge_in_full(sql: Sql, run_id: str) -> None:
    """For calls whose end nobody saw."""
    for row in await sql("drop_reservations", run_id=run_id):
        await sql("spend", tenant=row["tenant"], day=row["day"], usd=row["usd"])
