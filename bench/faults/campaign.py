"""One campaign on one set-up. The seed fixes the work and the deck of faults, but not their timing."""

import asyncio
import logging
import random
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from bench.faults import orders
from bench.faults.checks import Findings, check
from bench.faults.customers import PATIENCE, Customer
from bench.faults.fleet import Fleet, fleet
from bench.faults.havoc import Havoc
from bench.faults.world import World
from headwaiter.runtime.records import Records
from headwaiter.storage import keys
from headwaiter.storage.claims import LEASE_SECONDS
from headwaiter.storage.connect import connect

log = logging.getLogger(__name__)

AT_ONCE = 150
SPARE = 4
"""The faults end a little before the runs do, so that those which lie in wait are set off."""
SETTLE_SECONDS = 240
"""With no customer served for this long, the campaign stops, and the checker says who was left waiting."""


@dataclass
class Outcome:
    struck: Counter[str]
    findings: Findings
    seconds: float


async def campaign(
    setup: str, runs: int, faults: int, seed: int, folder: Path, lease: float = LEASE_SECONDS
) -> Outcome:
    work, began = orders.draw(runs, seed), time.monotonic()
    world = World(work, seed)
    env = {"FAULTS_LEASE": str(lease), "FAULTS_TENANT_USD": str(orders.tenant_usd(runs))}
    async with (
        world.open() as addresses,
        fleet(setup, "bench.faults.team:team", env | addresses, folder) as cluster,
        aiohttp.ClientSession(timeout=PATIENCE, connector=aiohttp.TCPConnector(limit=0)) as session,
    ):
        secrets = await _make_keys(cluster)
        customers = [Customer(order, world, session, cluster.urls, secrets[order.tenant]) for order in work]
        async with asyncio.TaskGroup() as group:
            havoc = Havoc(cluster, world, group, seed, lease)
            await _serve(customers, havoc, faults, random.Random(seed))
            struck = havoc.struck - havoc.unspent()
        await _settle(cluster)
        findings = await check(cluster.db, work, world)
    return Outcome(struck, findings, time.monotonic() - began)


async def _make_keys(cluster: Fleet) -> dict[str, str]:
    async def create(sql):
        return {tenant: (await keys.create(sql, tenant, keys.Role.ADMIN))[1] for tenant in orders.TENANTS}

    async with connect(cluster.db) as database:
        return await database.write(create)


async def _serve(customers: list[Customer], havoc: Havoc, faults: int, dice: random.Random) -> None:
    """Customers and faults come in step, so that every fault meets runs under way."""
    waiting: set[asyncio.Task[None]] = set()

    async def thin_out(to: int) -> None:
        while len(waiting) > to:
            served, _ = await asyncio.wait(waiting, timeout=SETTLE_SECONDS, return_when="FIRST_COMPLETED")
            if not served:
                raise TimeoutError
            waiting.difference_update(served)
            await asyncio.gather(*served)

    try:
        for number, customer in enumerate(customers, 1):
            await thin_out(AT_ONCE - 1)
            waiting.add(asyncio.create_task(customer.be_served()))
            while havoc.struck.total() < min(faults, number * (faults + SPARE) // len(customers)):
                await asyncio.sleep(dice.uniform(0.05, 0.6))
                havoc.strike()
                if havoc.needs_work:
                    break
            if number % 100 == 0:
                log.info("%d runs begun, %d under way, %d faults", number, len(waiting), havoc.struck.total())
        await thin_out(0)
    except TimeoutError:
        pass
    finally:
        for task in waiting:
            task.cancel()


async def _settle(cluster: Fleet) -> None:
    """A cancelled run's customer has gone before its last write is recorded, perhaps by another holder.

    What is still under way after a minute is left for the checker to report.
    """
    async with Records(cluster.db) as records:
        with suppress(TimeoutError):
            async with asyncio.timeout(60):
                for run in await records.runs(limit=10**6):
                    while await _is_under_way(records, run.id):
                        await asyncio.sleep(0.2)


async def _is_under_way(records: Records, run_id: str) -> bool:
    [row] = await records.database.read(lambda sql: sql("run", id=run_id))
    return bool(row["holder"] or row["runnable"])
