"""A held run's events. `record` checks, folds and queues one; only `commit` waits for the disk."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import orjson

from headwaiter.journal.indexing import Indexer
from headwaiter.protocol import events as ev
from headwaiter.protocol import transitions
from headwaiter.protocol.codec import decode_event, encode
from headwaiter.protocol.fold import apply
from headwaiter.protocol.state import State
from headwaiter.schemas import validator
from headwaiter.storage import index, signals
from headwaiter.storage.appends import Appender, Batch, Receipt
from headwaiter.storage.claims import Claim, Holder
from headwaiter.storage.database import Database, Work
from headwaiter.storage.threads import Thread


def now() -> datetime:
    return datetime.now(UTC)


class Superseded(Exception):
    """Another process has taken the run, or it was erased. This one must do nothing more with it."""


@dataclass(slots=True)
class Books:
    """What all the journals of one process share."""

    database: Database
    appender: Appender
    holder: Holder
    on_commit: Callable[["Journal", list[ev.Event]], None]
    on_text: Callable[["Journal"], None]


@dataclass(slots=True)
class Parcel(Batch):
    """One run's share of a group commit, and who waits for it."""

    recorded: list[ev.Event] = field(default_factory=list)
    last: ev.Event | None = None
    """The event in `closing`. It is folded only once it is known to be stored."""
    waiters: list[asyncio.Future[Receipt]] = field(default_factory=list)


class Journal:
    def __init__(self, books: Books, claim: Claim, state: State, thread: Thread) -> None:
        self.id, self.epoch, self.lane, self.crashes = claim.id, claim.epoch, claim.lane, claim.crashes
        self.state = state
        self.thread = thread
        self.thresholds: Mapping[str, float] = {}
        """The confidence that each specialist has been found to need, for as long as the run is held."""
        self.database = books.database
        self.insist = books.appender.insist
        """Write to the database now, waiting out a full disk."""
        self.text = ""
        """The answer so far. It is shown live, and stored only when the run ends."""
        self.first_text_at: datetime | None = None
        self.writing: dict[str, asyncio.Task[None]] = {}
        """The writes under way, by call. They outlive deadlines and cancellations."""
        self.writes_begun = 0
        self.leaving = False
        """The process is stopping: start no more writes."""
        self.signalled = False
        self.failure: Exception | None = None
        self._books = books
        self._indexer = Indexer(state, thread, self.lane)
        self._next, self._storing = Parcel(), Parcel()
        self._woken = asyncio.Event()
        self._signals_taken: set[str] = set()
        self._signals_heard = 0

    def record(self, event: ev.Event) -> None:
        self._stamp(event, self._next)
        apply(self.state, event)
        self._next.recorded.append(event)
        self._next.rows += self._indexer.rows(event)
        self._books.appender.soon(self)

    def also(self, work: Work[object]) -> None:
        """Write this in the same transaction as the events recorded around it."""
        self._next.rows.append(work)
        self._books.appender.soon(self)

    async def commit(self, *events: ev.Event) -> Receipt:
        """Return once these events, and all before them, are on disk."""
        if self.failure:
            raise self.failure
        for event in events:
            self.record(event)
        stored: asyncio.Future[Receipt] = asyncio.get_running_loop().create_future()
        self._next.waiters.append(stored)
        self._books.appender.now(self)
        return await stored

    async def close(self, event: ev.RunWaiting | ev.RunFinished | None) -> bool:
        """Record the event and let the run go. If a signal is pending, do neither and return False."""
        after, closing = replace(self.state), Batch()
        if event:
            self._stamp(event, closing)
            apply(after, event)
        closing.rows.append(index.run(after, release=True))
        self._next.closing, self._next.last = closing, event
        return await self.commit() is Receipt.STORED

    def abandon(self, failure: Exception) -> None:
        """Store nothing more: after a lost batch, later events would leave a gap."""
        self.failure = self.failure or failure
        for waiter in self._storing.waiters + self._next.waiters:
            if not waiter.done():
                waiter.set_exception(self.failure)
        self.wake()

    def show(self, text: str) -> None:
        self.text = text
        self.first_text_at = self.first_text_at or now()
        self._books.on_text(self)

    def _stamp(self, event: ev.Event, batch: Batch) -> None:
        transitions.check(self.state, event)
        event.run_id, event.seq, event.at = self.id, self.state.seq + 1, now()
        body = encode(event)
        if isinstance(event, ev.MessageSent) and (
            problem := validator("message").problem(orjson.loads(body)["message"])
        ):
            raise transitions.IllegalTransition(f"invalid {event.message.type} message: {problem}")
        batch.events.append((self.id, event.seq, body))

    # Writes

    def start_write(self, call_id: str, write: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def ended(_: object) -> None:
            del self.writing[call_id]
            self.wake()

        self.writes_begun += 1
        task = self.writing[call_id] = asyncio.create_task(write)
        task.add_done_callback(ended)
        return task

    async def commit_intent(self) -> bool:
        """Commit before a write. True if every signal is recorded and the run is surely still ours."""
        while True:
            lease = self._books.holder.safe_until
            await self.commit()
            while self.signalled and not self.leaving:
                await self.changed()
            if time.monotonic() < lease or self.leaving:
                return time.monotonic() < lease and not self.signalled
            await asyncio.sleep(0.1)  # The runtime is about to renew the lease.

    # Signals, and waiting for something to happen

    def signal(self) -> None:
        self.signalled = True
        self._signals_heard += 1
        self.wake()

    async def take_signals(self) -> None:
        heard = self._signals_heard
        rows = await self.database.read(lambda sql: signals.pending(sql, self.id))
        self.signalled = self._signals_heard > heard
        for row in rows:
            if row["id"] not in self._signals_taken:
                self._signals_taken.add(row["id"])
                self._next.consumed.append(row["id"])
                event = decode_event(row["body"])
                # A message that was accepted as the run was being cancelled has nowhere to go.
                if not (self.state.finished and isinstance(event, ev.UserSent)):
                    self.record(event)
        self.wake()

    async def changed(self) -> None:
        """Wait for `wake`: a task or a write has ended, money was freed, or a signal came."""
        if not self.failure:
            await self._woken.wait()
        if self.failure:
            raise self.failure

    def wake(self) -> None:
        self._woken.set()
        self._woken.clear()

    # The appender calls these two around each group commit.

    def take(self) -> Batch | None:
        self._storing, self._next = self._next, Parcel()
        return None if self.failure else self._storing

    def stored(self, receipt: Receipt | Exception) -> None:
        if receipt is Receipt.FENCED or isinstance(receipt, Exception):
            self.abandon(receipt if isinstance(receipt, Exception) else Superseded(self.id))
            return
        parcel = self._storing
        if receipt is Receipt.SIGNALLED:
            self.signal()
        elif parcel.last:
            apply(self.state, parcel.last)
            parcel.recorded.append(parcel.last)
        self._books.on_commit(self, parcel.recorded)
        for waiter in parcel.waiters:
            if not waiter.done():
                waiter.set_result(receipt)
        self._storing = Parcel()  # Or the run would hold its last batch all through a model call.
