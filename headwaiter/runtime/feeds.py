"""Who is watching which run. A watcher is a cursor and a wake-up flag; the holder never waits for it."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import islice

from headwaiter.journal.journal import Journal
from headwaiter.protocol.events import Event, RunFinished, RunWaiting
from headwaiter.protocol.state import State

log = logging.getLogger("headwaiter")

Observer = Callable[[State, list[Event]], None]
"""Hears the events that this process commits. The state may be ahead of them."""
_CHANGE_ITEMS = ("inbox.", "user.sent")
"""A user's message joins the run's open items."""


class Flag(asyncio.Event):
    only_text = True
    """Since it was last cleared, nothing has changed but the text of a run that is held elsewhere."""

    def clear(self) -> None:
        self.only_text = True
        super().clear()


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
        self.texts: dict[str, str] = {}
        """The answers that other processes are writing."""
        self._watching: dict[str, dict[Flag, bool]] = {}

    @contextmanager
    def watch(self, run_id: str, *, closely: bool) -> Iterator[Flag]:
        """A flag that is raised when the run comes to rest or, `closely`, at every event and word."""
        flag = Flag()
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
            journal.database.share_text(journal.id, None)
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
        if self.inbox_flags and any(event.type.startswith(_CHANGE_ITEMS) for event in events):
            self.inbox_changed()

    def text_changed(self, journal: Journal) -> None:
        self.wake(journal.id, everyone=False)
        journal.database.share_text(journal.id, journal.text)

    def text_elsewhere(self, run_id: str, text: str | None) -> None:
        if text is None:
            self.texts.pop(run_id, None)
            return
        self.texts[run_id] = text
        for flag, closely in self._watching.get(run_id, {}).items():
            if closely:
                flag.set()

    def wake(self, run_id: str, *, everyone: bool = True) -> None:
        if flags := self._watching.get(run_id):
            for flag, closely in flags.items():
                if closely or everyone:
                    flag.only_text = False
                    flag.set()

    def inbox_changed(self) -> None:
        for flag in self.inbox_flags:
            flag.set()

    def changed_elsewhere(self, run_ids: Collection[str] | None) -> None:
        self.inbox_changed()
        watched = self._watching.keys() if run_ids is None else self._watching.keys() & run_ids
        for run_id in watched - self.live.keys():
            self.wake(run_id)
