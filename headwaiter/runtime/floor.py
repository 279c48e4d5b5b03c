"""Admission: which runs this process holds. New work and recovered work wait in the same queue."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from typing import Any

from headwaiter.errors import Unavailable
from headwaiter.journal.journal import Books, Superseded
from headwaiter.protocol.state import State
from headwaiter.runtime.chores import in_background
from headwaiter.runtime.feeds import Feeds
from headwaiter.runtime.holding import Advance, Holding
from headwaiter.storage import signals
from headwaiter.storage.appends import Appender
from headwaiter.storage.claims import MOST_SUSPICION, SUSPECT, Claim, Holder, suspicion
from headwaiter.storage.database import Database, T
from headwaiter.storage.index import lane_of

log = logging.getLogger("headwaiter")

TICK_SECONDS = 0.5
CLAIMS_AT_ONCE = 64


class Floor:
    def __init__(self, database: Database, feeds: Feeds, team: str, advance: Advance, capacity: int) -> None:
        self.holder = Holder(database, team)
        self.appender = Appender(database)
        self.held: dict[str, tuple[Holding, asyncio.Task[None]]] = {}
        self.lanes: set[str] | None = None
        """If set, only runs in these lanes are claimed."""
        self.on_claim: Callable[[str], object] = lambda run_id: None
        self._books = Books(database, self.appender, self.holder, feeds.committed, feeds.text_changed)
        self._feeds, self._advance, self._capacity = feeds, advance, capacity
        self._promised = 0
        self._backlog = False
        self._changed_elsewhere = False
        self._look = asyncio.Event()
        self._idle = asyncio.Event()
        self._errands: set[asyncio.Task[Any]] = set()
        self._open = False

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        await self.holder.join()
        await self.holder.free_orphans()
        # Undone from the bottom up, so the lease is kept until the last run has been let go.
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._leave)
            await stack.enter_async_context(in_background(self._keep_lease))
            stack.push_async_callback(self._let_all_go)
            await stack.enter_async_context(in_background(self._admit, self._adopt))
            self._open = True
            self.look()
            try:
                yield
            finally:
                self._open = False

    async def _let_all_go(self) -> None:
        if self._errands:
            await asyncio.wait(self._errands)
        await asyncio.sleep(0)  # A task that is cancelled before its first step would not let go.
        if tasks := [task for _, task in self.held.values()]:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _leave(self) -> None:
        await self.appender.close()
        with suppress(Unavailable):
            await self.holder.leave()

    @property
    def room(self) -> int:
        return (
            self._capacity - len(self.held) - self._promised
            if self._open and not self.appender.trouble
            else 0
        )

    def errand(self, work: Coroutine[Any, Any, T]) -> Awaitable[T]:
        """Work that claims runs must go on to hold them, even if whoever asked has gone."""
        task = asyncio.create_task(work)
        self._errands.add(task)
        task.add_done_callback(self._errands.discard)
        task.add_done_callback(lambda _: task.cancelled() or task.exception())  # Its asker may have gone.
        return asyncio.shield(task)

    @contextmanager
    def place_for(self, state: State) -> Iterator[str | None]:
        """While a new run is stored: its holder, if there is room and nobody is ahead, or else None."""
        at_once = self.room > 0 and not self._backlog and state.started.thread is None
        self._backlog |= self.room <= 0
        with self._promising(int(at_once)):
            yield self.holder.id if at_once else None

    @contextmanager
    def _promising(self, places: int) -> Iterator[None]:
        self._promised += places
        try:
            yield
        finally:
            self._promised -= places

    def seat(self, state: State, holder: str | None) -> None:
        """A new run has been stored, with the holder that `place_for` gave."""
        lane = lane_of(state.started)
        self.welcome(lane)
        self._feeds.publish(state, [state.started])
        if holder:
            self._hold(Claim(state.id, state.started.tenant, lane), state)
        else:
            self.look()

    async def claim(self, run_id: str) -> asyncio.Task[None] | None:
        """Take up this run now, if it can go on, whether or not there is room."""
        for claim in await self.holder.claim(run_id) if self._open else ():
            self._hold(claim)
        return self.held[run_id][1] if run_id in self.held else None

    def welcome(self, lane: str) -> None:
        if self.lanes is not None:
            self.lanes.add(lane)

    async def signal(self, run_id: str, lane: str) -> None:
        """A signal has been stored. One that starts no work, such as a cancellation, waits for no room."""
        self.welcome(lane)
        self.look()
        if run_id in self.held:
            self.held[run_id][0].signal()
        elif self._capacity:
            with suppress(Unavailable):  # Then it takes its turn in the queue.
                if await self._books.database.read(lambda sql: signals.start_no_work(sql, run_id)):
                    await self.claim(run_id)

    def changed_elsewhere(self) -> None:
        self._changed_elsewhere = True
        self.look()

    def look(self) -> None:
        """There may be something in the queue."""
        self._idle.clear()
        self._look.set()

    async def idle(self) -> None:
        """Wait until nothing is held and nothing can be claimed."""
        await self._idle.wait()

    async def _admit(self) -> None:
        while True:
            await self._look.wait()
            self._look.clear()
            try:
                await self._pass_on_signals()
                await self.errand(self._claim_next())
            except Unavailable:
                await asyncio.sleep(TICK_SECONDS)
                self.look()
            self._note_if_idle()

    async def _pass_on_signals(self) -> None:
        if self._changed_elsewhere and self.held:
            self._changed_elsewhere = False
            for run_id in self.held.keys() & await self.holder.signalled():
                self.held[run_id][0].signal()

    async def _claim_next(self) -> None:
        room = min(self.room, CLAIMS_AT_ONCE)
        if room <= 0:
            self._backlog = True
            return
        claims = [holding.claim for holding, _ in self.held.values()]
        tolerance = max(0, MOST_SUSPICION - sum(suspicion(claim.crashes) for claim in claims))
        by_tenant = Counter(claim.tenant for claim in claims)
        lanes = None if self.lanes is None else list(self.lanes)
        with self._promising(room):
            claims = await self.holder.claim_next(room, by_tenant, tolerance=tolerance, lanes=lanes)
        for claim in claims:
            self._hold(claim)
        self._backlog = len(claims) == room
        if claims and (self._backlog or any(claim.crashes >= SUSPECT for claim in claims)):
            self.look()

    def _hold(self, claim: Claim, fresh: State | None = None) -> None:
        if earlier := self.held.get(claim.id):
            # Our own lease lapsed, and we have claimed the run again.
            if earlier[0].journal:
                earlier[0].journal.abandon(Superseded(claim.id))
            self._errands.add(earlier[1])
            earlier[1].add_done_callback(self._errands.discard)
        holding = Holding(self._books, self._feeds, claim, fresh)
        task = asyncio.create_task(holding.keep(self._advance))
        self.held[claim.id] = holding, task
        task.add_done_callback(lambda _: self._released(holding))
        self._idle.clear()
        self.on_claim(claim.id)

    def _released(self, holding: Holding) -> None:
        claim, journal = holding.claim, holding.journal
        if self.held.get(claim.id, (None,))[0] is holding:
            del self.held[claim.id]
        if self._backlog or claim.lane != claim.id or claim.crashes or not journal or journal.leaving:
            self.look()
        self._note_if_idle()

    def _note_if_idle(self) -> None:
        if not self.held and not self._promised and not self._look.is_set():
            self._idle.set()

    async def _keep_lease(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            try:
                if self.holder.should_renew:
                    await self.holder.renew()
            except Unavailable as error:
                log.debug("The lease could not be renewed. %s", error)

    async def _adopt(self) -> None:
        """Apart from `_keep_lease`, which must never wait for a write."""
        while True:
            await asyncio.sleep(TICK_SECONDS)
            with suppress(Unavailable):
                if await self.holder.free_orphans() or (self._backlog and self.room > 0):
                    self.look()
