"""Acts on items whose time has come: retries after a model's outage, and waits that have run out."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from headwaiter.errors import Conflict, NotFound, Unavailable
from headwaiter.journal.inbox import LONGEST_RETRY_SECONDS
from headwaiter.journal.journal import now
from headwaiter.protocol.events import InboxResolved, RunStopped
from headwaiter.protocol.inbox import SYSTEM, Action
from headwaiter.storage import signals
from headwaiter.storage.database import Database, Work

TICK_SECONDS = 0.5
_SETTLE_SECONDS = 2
"""A run that fails while others succeed is not retried at each of their successes."""


class Sweeper:
    def __init__(
        self, database: Database, team: str, signal: Callable[[str, Work[None]], Awaitable[object]]
    ) -> None:
        self._database, self._team, self._signal = database, team, signal
        self._recovered_at = 0.0

    def model_recovered(self) -> None:
        self._recovered_at = time.time()

    async def keep_sweeping(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            with suppress(Unavailable):
                await self.sweep()

    async def sweep(self, *, retry_all: bool = False) -> None:
        moment = time.time()
        due = partial(signals.due, team=self._team, now=moment)
        retry, expired = await self._database.read(partial(due, retry_by=moment, opened_by=moment))
        if retry_all or moment - self._recovered_at < 2 * _SETTLE_SECONDS:
            opened_by = moment if retry_all else min(self._recovered_at, moment - _SETTLE_SECONDS)
            early = partial(due, retry_by=moment + LONGEST_RETRY_SECONDS, opened_by=opened_by)
            retry += (await self._database.read(early))[0]
        stop = RunStopped(status="failed", reason="Nobody answered within Limits.wait.", by=SYSTEM)
        work = {
            row["id"]: (row, partial(signals.decide, run_id=row["run_id"], decision=_retry(row["id"])))
            for row in retry
        }
        work |= {row["id"]: (row, partial(signals.expire, item=row, stop=stop)) for row in expired}
        await asyncio.gather(*(self._try(row["run_id"], signal) for row, signal in work.values()))

    async def _try(self, run_id: str, work: Work[None]) -> None:
        with suppress(Conflict, NotFound):  # A person or another process got there first, or erased it.
            await self._signal(run_id, work)


def _retry(item_id: str) -> InboxResolved:
    return InboxResolved(item_id=item_id, action=Action.RETRY, by=SYSTEM, decided_at=now())
