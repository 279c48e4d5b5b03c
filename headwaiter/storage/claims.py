"""Who holds which run. A claim lasts as long as its process's lease, and raises the run's epoch."""

import heapq
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import accumulate

from headwaiter.storage import spending
from headwaiter.storage.database import Database, Row, Sql, Work
from headwaiter.storage.ids import new_id
from headwaiter.storage.index import statement

LEASE_SECONDS = 15.0
SUSPECT = 2
"""A run that was held through this many crashes in a row may be their cause."""
MOST_SUSPICION = 32
"""In all the runs that one process holds."""
_ANY_NUMBER = 2**30


def suspicion(crashes: int) -> int:
    """Suspects go on in small groups, since most are bystanders. After one more crash, they go singly."""
    return 0 if crashes < SUSPECT else 1 if crashes == SUSPECT else MOST_SUSPICION


@dataclass(slots=True)
class Claim:
    id: str
    tenant: str
    lane: str
    epoch: int = 1
    crashes: int = 0


class Holder:
    """This process, as the database knows it."""

    def __init__(self, database: Database, team: str) -> None:
        self.id = new_id("holder")
        self.safe_until = 0.0
        """By `time.monotonic`: until then, nobody can take this holder for dead."""
        self._database = database
        self._team = team
        self._served: dict[str, float] = {}

    async def join(self) -> None:
        await self._database.vouch_for(self.id)
        await self.renew()

    async def renew(self) -> None:
        asked = time.monotonic()
        await self._database.interject(statement("renew_lease", holder=self.id, seconds=LEASE_SECONDS))
        self.safe_until = asked + LEASE_SECONDS * 0.9

    @property
    def should_renew(self) -> bool:
        return self.safe_until - time.monotonic() < LEASE_SECONDS * 2 / 3

    async def leave(self) -> None:
        await self._database.write(statement("drop_holder", holder=self.id))

    async def free_orphans(self) -> int:
        """Put the runs of dead holders back in the queue."""
        others = await self._database.read(lambda sql: sql("other_holders", holder=self.id))
        dead = await self._database.known_dead([row["id"] for row in others]) if others else []

        async def work(sql: Sql) -> int:
            for holder in dead:
                await sql("drop_holder", holder=holder)
            await sql("drop_lapsed_holders")
            orphans = await sql("orphans")
            for row in orphans:
                await _let_go(sql, row["id"], row["epoch"], row["holder"], crashed=True)
            return len(orphans)

        return await self._database.write(work)

    async def claim(self, run_id: str) -> list[Claim]:
        return await self._database.write(lambda sql: self._claim(sql, [run_id]))

    async def claim_next(
        self, room: int, held: Mapping[str, int], *, tolerance: int, lanes: Collection[str] | None
    ) -> list[Claim]:
        """Up to `room` runs. The tenant with the fewest `held` goes first, with its most urgent run.

        Of tenants that hold as many, the one that was served least lately does.
        """
        crashes = max(count for count in (SUSPECT - 1, SUSPECT, _ANY_NUMBER) if suspicion(count) <= tolerance)

        async def choose(sql: Sql) -> list[str]:
            if lanes is None:
                lines = [{"tenant": row["tenant"]} for row in await sql("tenants_in_line", team=self._team)]
            else:
                lines = [{"lane": lane} for lane in lanes]
            turns: list[tuple[int, float, str, Row]] = []
            for line in lines:
                rows = await sql("next_in_line", team=self._team, crashes=crashes, limit=room, **line)
                for place, row in enumerate(rows):
                    tenant = row["tenant"]
                    turns.append((held.get(tenant, 0) + place, self._served.get(tenant, 0), row["id"], row))
            chosen = [row for *_, row in heapq.nsmallest(room, turns, key=lambda turn: turn[:3])]
            chosen.sort(key=lambda row: max(row["crashes"], SUSPECT - 1))
            totals = accumulate(suspicion(row["crashes"]) for row in chosen)
            return [row["id"] for row, total in zip(chosen, totals, strict=True) if total <= tolerance]

        # Looking first keeps an idle process from taking the write lock.
        ids = await self._database.read(choose)
        return await self._database.write(lambda sql: self._claim(sql, ids)) if ids else []

    async def _claim(self, sql: Sql, run_ids: list[str]) -> list[Claim]:
        rows = [row for id in run_ids for row in await sql("claim", id=id, team=self._team, holder=self.id)]
        self._served |= {row["tenant"]: time.monotonic() for row in rows}
        return [Claim(row["id"], row["tenant"], row["lane"], row["epoch"], row["crashes"]) for row in rows]

    def letting_go(self, claim: Claim) -> Work[None]:
        """Hand back a run that has more to do."""
        return lambda sql: _let_go(sql, claim.id, claim.epoch, self.id, crashed=False)

    async def signalled(self) -> list[str]:
        return [row["id"] for row in await self._database.read(lambda sql: sql("signalled", holder=self.id))]


async def _let_go(sql: Sql, run_id: str, epoch: int, holder: str, *, crashed: bool) -> None:
    if await sql("let_go", id=run_id, epoch=epoch, crashed=crashed or None):
        await sql("drop_turns", run_id=run_id, holder=holder)
        await spending.charge_in_full(sql, run_id)
