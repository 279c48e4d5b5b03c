"""One claim, from loading the run to letting it go. Whatever goes wrong stays with that run."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from headwaiter.errors import Unavailable, unwrap
from headwaiter.journal import restore
from headwaiter.journal.journal import Books, Journal, Superseded
from headwaiter.protocol.events import RunStopped
from headwaiter.protocol.state import State
from headwaiter.runtime.feeds import Feeds
from headwaiter.specialists.invoke import log_fault
from headwaiter.storage import runs, signals, threads
from headwaiter.storage.claims import Claim
from headwaiter.storage.database import Sql
from headwaiter.storage.threads import Thread

log = logging.getLogger("headwaiter")

Advance = Callable[[Journal], Awaitable[None]]
OUTAGE_SECONDS = 1
FAULT_SECONDS = 20
"""How long a run is set aside after each."""
LAST_COMMIT_SECONDS = 10


class Holding:
    def __init__(self, books: Books, feeds: Feeds, claim: Claim, fresh: State | None) -> None:
        self.claim = claim
        self.journal: Journal | None = None
        self._books, self._feeds = books, feeds
        self._signalled = False
        if fresh:
            self._open(fresh, Thread())

    def signal(self) -> None:
        self._signalled = True
        if self.journal:
            self.journal.signal()

    async def keep(self, advance: Advance) -> None:
        try:
            await self._advance(advance, self.journal or await self._load())
        except* Superseded:
            log.warning(
                "Another process has taken this run, or it was erased.", extra={"run_id": self.claim.id}
            )
        except* Unavailable as trouble:
            log.error("This run is set aside for now. %s", unwrap(trouble), extra={"run_id": self.claim.id})
            await self._set_aside(OUTAGE_SECONDS)
        except* asyncio.CancelledError:
            await self._let_go(within=LAST_COMMIT_SECONDS)
        except* Exception as faults:  # noqa: BLE001 - one run's fault never reaches another
            log_fault("Holding a run", unwrap(faults), self.claim.id)
            await self._set_aside(FAULT_SECONDS)
        finally:
            if self.journal:
                self.journal.abandon(Superseded(self.claim.id))
                self._feeds.close(self.journal)

    async def _advance(self, advance: Advance, journal: Journal) -> None:
        try:
            await advance(journal)
        except Exception as error:
            fault = unwrap(error)
            if isinstance(fault, Superseded | Unavailable):
                raise
            log_fault("Advancing a run", fault, journal.id)
            await journal.commit(
                RunStopped(status="failed", reason=f"Internal error: {type(fault).__name__}.")
            )
            await advance(journal)

    async def _load(self) -> Journal:
        claim = self.claim

        async def read(sql: Sql) -> tuple[list[bytes], Thread, bool]:
            thread = await threads.load(sql, claim.lane, claim.id) if claim.lane != claim.id else Thread()
            return await runs.bodies(sql, claim.id), thread, bool(await signals.pending(sql, claim.id))

        bodies, thread, signalled = await self._books.database.read(read)
        if not bodies:
            raise Superseded(claim.id)
        self._signalled |= signalled
        return self._open(await restore(bodies), thread)

    def _open(self, state: State, thread: Thread) -> Journal:
        if state.started.thread is None:
            thread.state, thread.before = state.shared, state.started.history
        self.journal = Journal(self._books, self.claim, state, thread)
        self.journal.signalled = self._signalled
        self._feeds.open(self.journal)
        return self.journal

    async def _set_aside(self, seconds: float) -> None:
        """It waits out any outage: this process keeps its lease, so nobody else would ever free the run."""
        try:
            await self._let_go(after=seconds, within=None)
        except asyncio.CancelledError:
            await self._let_go(within=LAST_COMMIT_SECONDS)

    async def _let_go(self, *, after: float = 0, within: float | None) -> None:
        """Writes under way finish first. A process that is stopping may give up, since its lease lapses."""
        if journal := self.journal:
            journal.leaving = True
            journal.wake()
        await asyncio.sleep(after)
        if journal and journal.writing:
            await asyncio.wait(journal.writing.values())
        with suppress(TimeoutError, Unavailable):
            async with asyncio.timeout(within):
                if journal and not journal.failure:
                    with suppress(Superseded):
                        await journal.commit()
                await self._books.appender.insist(self._books.holder.letting_go(self.claim))
