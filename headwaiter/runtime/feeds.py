"""Who is watching which run. A watcher is a cursor and a wake-up flag; the holder never waits for it."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice

from headwaiter.journal.journal import Journal
from headwaiter.protocol.events import Event, RunFinished, RunWaiting
from headwaiter.protocol.state import State

log = logging.getLogger("headwaiter")

Observer = Callable[[State, list[Event]], None]
"""Hears the events that this process commits. The state may be ahead of them."""


class Feed:
    """The latest committed events of a run that is held here, so that watchers need not read the disk."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.seq = journal.state.seq
        self.recent: deque[Event] = deque([journal.state.started] if self.seq == 1 else (), maxlen=128)
        self.at_rest = False
        """The last of them left the run waiting or ended."""

    def after(self, seq: int) -> list[Event] | None:
        """None if they are no longer in memory."""
        behind = self.seq - seq
        if behind <= 0:
            return []
        return (
            list(islice(self.recent, len(self.recent) - behind, None)) if behind <= len(self.recent) else None
        )


class Feeds:
    def __init__(self) -> None:
        self.live: dict[str, Feed] = {}
        self.observers: list[Observer] = []
        self.inbox_flags: set[asyncio.Event] = set()
        """Raised when the inbox may have changed."""
        self._watching: dict[str, dict[asyncio.Event, bool]] = {}

    @contextmanager
    def watch(self, run_id: str, *, closely: bool) -> Iterator[asyncio.Event]:
        """A flag that is raised when the run comes to rest or, `closely`, at every event and word."""
        flag = asyncio.Event()
        self._watching.setdefault(run_id, {})[flag] = closely
        try:
            yield flag
        finally:
            del self._watching[run_id][flag]
            if not self._watching[run_id]:
                del self._watching[run_id]

    def open(self, journal: Journal) -> None:
        self.live[journal.id] = Feed(journal)
        self.wake(journal.id)

    def close(self, journal: Journal) -> None:
        if (feed := self.live.get(journal.id)) and feed.journal is journal:
            del self.live[journal.id]
        self.wake(journal.id)

    def committed(self, journal: Journal, events: list[Event]) -> None:
        feed = self.live.get(journal.id)
        if not events or not feed or feed.journal is not journal:
            return
        feed.recent += events
        feed.seq = events[-1].seq
        feed.at_rest = isinstance(events[-1], RunWaiting | RunFinished)
        self.publish(journal.state, events)
        self.wake(journal.id, everyone=feed.at_rest)

    def publish(self, state: State, events: list[Event]) -> None:
        for observer in self.observers:
            try:
                observer(state, events)
            except Exception:
                log.exception("An observer failed; the run goes on.", extra={"run_id": state.id})
        if self.inbox_flags and any(event.type.startswith("inbox.") for event in events):
            self.inbox_changed()

    def text_changed(self, journal: Journal) -> None:
        self.wake(journal.id, everyone=False)

    def wake(self, run_id: str, *, everyone: bool = True) -> None:
        if flags := self._watching.get(run_id):
            for flag, closely in flags.items():
                if closely or everyone:
                    flag.set()

    def inbox_changed(self) -> None:
        for flag in self.inbox_flags:
            flag.set()

    def changed_elsewhere(self) -> None:
        self.inbox_changed()
        for run_id in self._watching.keys() - self.live.keys():
            self.wake(run_id)
