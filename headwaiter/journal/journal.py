"""A held run's events. `record` checks, folds and queues one; only `commit` waits for the disk."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import orjson

from headwaiter.protocol import events as ev
from headwaiter.protocol import transitions
from headwaiter.protocol.codec import decode_event
from headwaiter.protocol.fold import apply
from headwaiter.protocol.moves import patched
from headwaiter.protocol.state import Call, CallStatus, State
from headwaiter.schemas import validator
from headwaiter.storage import index, signals, threads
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
        self._books = books
        self._batch = Batch()
        self._queued: list[ev.Event] = []
        self._storing: list[ev.Event] = []
        self._waiters: list[asyncio.Future[Receipt]] = []
        self._waiting_on_disk: list[asyncio.Future[Receipt]] = []
        self._sleepers: list[asyncio.Future[None]] = []
        self._taken: set[str] = set()
        self._signals_heard = 0
        self._rested = False
        """It has been listed as waiting while still held, because a write was under way."""
        self._writes_seen = len(state.writes)
        self._open_writes: dict[Call, CallStatus] = {
            c: c.status for c in state.writes.values() if c.status is not CallStatus.DONE
        }
        self.failure: Exception | None = None
        self._closing: tuple[ev.Event | None, State] | None = None
        self._sent_closing: tuple[ev.Event | None, State] | None = None

    def record(self, event: ev.Event) -> None:
        body = self._stamp(event)
        apply(self.state, event)
        self._batch.events.append((self.id, event.seq, body))
        self._queued.append(event)
        self._index(event)
        self._books.appender.soon(self)

    def _stamp(self, event: ev.Event) -> bytes:
        transitions.check(self.state, event)
        event.run_id, event.seq, event.at = self.id, self.state.seq + 1, now()
        body = orjson.dumps(event, option=orjson.OPT_UTC_Z)
        if isinstance(event, ev.MessageSent) and (
            problem := validator("message").problem(orjson.loads(body)["message"])
        ):
            raise transitions.IllegalTransition(f"invalid {event.message.type} message: {problem}")
        return body

    def also(self, work: Work[object]) -> None:
        """Write this in the same transaction as the events recorded around it."""
        self._batch.rows.append(work)
        self._books.appender.soon(self)

    def _index(self, event: ev.Event) -> None:
        state = self.state
        match event:
            case ev.ToolFinished(state=changes) if changes:
                self.thread.state = patched(self.thread.state, changes)
                if state.started.thread:
                    self.also(index.thread_state(self.lane, self.thread.state))
            case ev.InputChecked(history=history) if history and state.started.thread:
                self.thread.before = history
                self.also(partial(threads.begin, lane=self.lane, history=history))
            case ev.InboxOpened():
                self.also(index.item(state, event.item))
            case ev.InboxWithdrawn():
                self.also(index.closed_item(event.item_id))
            case ev.UserSent():
                for item in state.items.values():
                    self.also(index.item(state, item))
            case ev.ThreadSummarised():
                self.also(index.thread_summary(self.lane, event))
            case ev.RunWaiting() | ev.RunFinished():
                self._rested = True
                self.also(index.run(state, release=False))
            case ev.RunClaimed() if self._rested:
                self.also(index.run(state, release=False))
        for call, status in list(self._open_writes.items()):
            if call.status is not status:
                self._index_write(call, event)
        if len(state.writes) > self._writes_seen:
            self._writes_seen = len(state.writes)
            self._index_write(next(reversed(state.writes.values())), event)

    def _index_write(self, call: Call, event: ev.Event) -> None:
        self.also(index.write(self.state, self.lane, call, event.at))
        self._open_writes[call] = call.status
        if call.status is CallStatus.DONE:
            del self._open_writes[call]

    async def commit(self, *events: ev.Event) -> Receipt:
        """Return once these events, and all before them, are on disk."""
        if self.failure:
            raise self.failure
        for event in events:
            self.record(event)
        stored: asyncio.Future[Receipt] = asyncio.get_running_loop().create_future()
        self._waiters.append(stored)
        self._books.appender.now(self)
        return await stored

    def start_write(self, call_id: str, write: Coroutine[Any, Any, None]) -> None:
        def ended(_: object) -> None:
            del self.writing[call_id]
            self.wake()

        self.writes_begun += 1
        self.writing[call_id] = asyncio.create_task(write)
        self.writing[call_id].add_done_callback(ended)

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

    async def close(self, event: ev.RunWaiting | ev.RunFinished | None) -> bool:
        """Record the event and let the run go. If a signal is pending, do neither and return False."""
        after, closing = replace(self.state), Batch()
        if event:
            closing.events.append((self.id, after.seq + 1, self._stamp(event)))
            apply(after, event)
        closing.rows.append(index.run(after, release=True))
        self._batch.closing, self._closing = closing, (event, after)
        return await self.commit() is Receipt.STORED

    async def take_signals(self) -> None:
        heard = self._signals_heard
        rows = await self.database.read(lambda sql: signals.pending(sql, self.id))
        self.signalled = self._signals_heard > heard
        for row in rows:
            if row["id"] not in self._taken:
                self._taken.add(row["id"])
                self._batch.consumed.append(row["id"])
                event = decode_event(row["body"])
                # A message that was accepted as the run was being cancelled has nowhere to go.
                if not (self.state.finished and isinstance(event, ev.UserSent)):
                    self.record(event)
        self.wake()

    def signal(self) -> None:
        self.signalled = True
        self._signals_heard += 1
        self.wake()

    def show(self, text: str) -> None:
        self.text = text
        self.first_text_at = self.first_text_at or now()
        self._books.on_text(self)

    async def changed(self) -> None:
        """Wait for `wake`: a task or a write has ended, money was freed, or a signal came."""
        if not self.failure:
            woken: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            self._sleepers.append(woken)
            await woken
        if self.failure:
            raise self.failure

    def wake(self, *_: object) -> None:
        sleepers, self._sleepers = self._sleepers, []
        for sleeper in sleepers:
            if not sleeper.done():
                sleeper.set_result(None)

    def abandon(self, failure: Exception) -> None:
        """Store nothing more: after a lost batch, later events would leave a gap."""
        self.failure = self.failure or failure
        for waiter in self._waiting_on_disk + self._waiters:
            if not waiter.done():
                waiter.set_exception(self.failure)
        self.wake()

    # The appender calls these two around each group commit.

    def take(self) -> Batch | None:
        batch, self._batch = self._batch, Batch()
        self._storing, self._queued = self._queued, []
        self._waiting_on_disk, self._waiters = self._waiters, []
        self._sent_closing, self._closing = self._closing, None
        return None if self.failure else batch

    def stored(self, receipt: Receipt | Exception) -> None:
        if receipt is Receipt.FENCED or isinstance(receipt, Exception):
            self.abandon(receipt if isinstance(receipt, Exception) else Superseded(self.id))
            return
        if receipt is Receipt.SIGNALLED:
            self.signal()
        elif self._sent_closing:
            last, self.state = self._sent_closing
            self._storing += [last] if last else []
        self._books.on_commit(self, self._storing)
        for waiter in self._waiting_on_disk:
            if not waiter.done():
                waiter.set_result(receipt)
