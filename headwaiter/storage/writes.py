"""What runs must know of each other's writes: which were made already, and whose turn it is."""

from typing import Any

import orjson

from headwaiter.storage.database import Sql
from headwaiter.storage.ids import digest


async def alike(
    sql: Sql, lane: str, run_id: str, arguments: dict[str, Any], resource: str | None
) -> list[dict[str, Any]]:
    """Other runs' writes, in the lane or its forks, with the same arguments or resource. Latest first."""
    like = {"arguments": digest(arguments), "resource": resource and digest(resource)}
    return [orjson.loads(row["body"]) for row in await sql("alike_writes", lane=lane, run_id=run_id, **like)]


async def take_turn(sql: Sql, resource: str, run_id: str, call_id: str, epoch: int) -> bool:
    return bool(await sql("take_turn", resource=resource, run_id=run_id, call_id=call_id, epoch=epoch))


async def end_turn(sql: Sql, resource: str, run_id: str, call_id: str) -> None:
    await sql("end_turn", resource=resource, run_id=run_id, call_id=call_id)
