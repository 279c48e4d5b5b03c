"""Group commit: whatever all the held runs have recorded goes to disk in one transaction."""

import asyncio
import logging
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from itertools import islice
from typing import Protocol

import orjson

from headwaiter.errors import Unavailable
from headwaiter.storage import runs
from headwaiter.storage.database import Database, Sql, T, Work

log = logging.getLogger("headwaiter")

EventRow = tuple[str, int, bytes]
LARGEST_GROUP = 64
"""In a burst, the first runs then get their calls out while the rest commit, and do not all move in step."""
_LINGER_SECONDS = 0.02
"""How long an event that nobody waits for may wait for company."""


@dataclass(slots=True)
class Batch:
    events: list[EventRow] = field(default_factory=list)
    rows: list[Work[object]] = field(default_factory=list)
    consumed: list[str] = field(default_factory=list)
    """The signals that these events record."""
    closing: "Batch | None" = None
    """Stored too, but only if no signal is pending."""


class Receipt(Enum):
    STORED = "stored"
    SIGNALLED = "stored, and a signal is pending"
    FENCED = "refused: the run has another holder, or was erased"


class Source(Protocol):
    id: str
    epoch: int

    def take(self) -> Batch | None: ...

    def stored(self, receipt: Receipt | Exception) -> None: ...


class Appender:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._sources: dict[Source, None] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._flushing: asyncio.Task[None] | None = None
        self._wanted = False
        self.trouble: str | None = None
        """Why commits are failing, if they are."""

    def soon(self, source: Source) -> None:
        self._sources[source] = None
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._flush)

    def now(self, source: Source) -> None:
        self._sources[source] = None
        self._flush()

    def _flush(self) -> None:
        self._wanted = True
        self._flushing = self._flushing or asyncio.create_task(self._commit_groups())

    async def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._flushing:
            self._flushing.cancel()
            await asyncio.wait([self._flushing])

    async def _commit_groups(self) -> None:
        while self._wanted:
            if self._timer:
                self._timer.cancel()
            sources = list(islice(self._sources, LARGEST_GROUP))
            for source in sources:
                del self._sources[source]
            self._wanted, self._timer = bool(self._sources), None
            if group := [(source, batch) for source in sources if (batch := source.take())]:
                await self._commit(group)
        self._flushing = None

    async def _commit(self, group: list[tuple[Source, Batch]]) -> None:
        try:
            receipts = await self.insist(partial(_append, group))
        except Exception as error:  # noqa: BLE001 - it fails the run that caused it, and no other
            if len(group) == 1:
                group[0][0].stored(error)
                return
            for one in group:
                await self._commit([one])
        else:
            for source, _ in group:
                source.stored(receipts.get(source.id, Receipt.STORED))

    async def insist(self, work: Work[T]) -> T:
        """No write is ever skipped: a full disk holds the runs up until there is room."""
        while True:
            try:
                result = await self._database.write(work)
            except Unavailable as error:
                if not self.trouble:
                    log.error("%s Runs are paused, and the same commit will be tried again.", error)
                self.trouble = str(error)
                await asyncio.sleep(0.25)
            else:
                self.trouble = None
                return result


async def _append(group: list[tuple[Source, Batch]], sql: Sql) -> dict[str, Receipt]:
    held = orjson.dumps({source.id: source.epoch for source, _ in group}).decode()
    receipts = {
        row["id"]: Receipt.SIGNALLED if row["still_held"] else Receipt.FENCED
        for row in await sql("fence", held=held)
    }
    events: list[EventRow] = []
    for source, batch in group:
        if receipts.get(source.id) is Receipt.FENCED:
            continue
        if batch.consumed:
            for signal in batch.consumed:
                await sql("drop_signal", run_id=source.id, id=signal)
            await sql("note_signals", id=source.id)
            if not await sql("signals", run_id=source.id):
                receipts.pop(source.id, None)
        for part in (batch, batch.closing if source.id not in receipts else None):
            if part:
                events += part.events
                for row in part.rows:
                    await row(sql)
    await runs.append(sql, events)
    return receipts
