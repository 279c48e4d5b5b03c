"""A run's events in order, each once, from memory where it is held here and from the database otherwise."""

from collections.abc import AsyncGenerator, Iterator

from headwaiter.protocol.codec import decode_event
from headwaiter.protocol.events import Event, RunFinished, RunWaiting, TextDelta, TextReset, Update
from headwaiter.protocol.state import ENDED, RunStatus
from headwaiter.runtime.feeds import Feeds
from headwaiter.storage import runs
from headwaiter.storage.database import Database, Row, Sql

PAGE = 256


async def follow(
    database: Database, feeds: Feeds, run_id: str, after: int, *, through_waits: bool
) -> AsyncGenerator[Update]:
    """Ends when the run has ended or, unless `through_waits`, when it only waits for a person."""
    text = _Text(run_id)
    stop_at = ENDED if through_waits else (*ENDED, RunStatus.WAITING)
    feed = None
    with feeds.watch(run_id, closely=True) as flag:
        while True:
            flag.clear()
            held = feeds.live.get(run_id)
            feed = held or (feed if feed and feed.seq > after else None)
            events = feed.after(after) if feed else None
            if feed and events is not None and (events or not feed.at_rest):
                done = feed.at_rest and bool(events) and isinstance(events[-1], RunFinished)
            else:
                events, row = await _read(database, run_id, after)
                done = not events and row["status"] in stop_at and not (row["runnable"] or row["signalled"])
            for event in events:
                if isinstance(event, RunFinished | RunWaiting):
                    for update in text.become((event.answer or "") if isinstance(event, RunFinished) else ""):
                        yield update
                yield event
                after = event.seq
            if done:
                return
            if held and not held.at_rest and held.seq <= after:
                for update in text.become(held.journal.text):
                    yield update
            while not events and flag.only_text:
                flag.clear()
                if not held and run_id in feeds.texts and row["status"] == RunStatus.RUNNING:
                    for update in text.become(feeds.texts[run_id]):
                        yield update
                await flag.wait()


async def _read(database: Database, run_id: str, after: int) -> tuple[list[Event], Row]:
    async def work(sql: Sql) -> tuple[Row, list[bytes]]:
        # The row first: if it says that the run has ended, the events that follow are all there are.
        return await runs.find(sql, run_id, runs.Scope()), await runs.bodies(sql, run_id, after, PAGE)

    row, bodies = await database.read(work)
    return [decode_event(body) for body in bodies], row


class _Text:
    """The answer as one watcher has it. However far behind it falls, one delta brings it up to date."""

    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._sent = ""

    def become(self, text: str) -> Iterator[Update]:
        if not text.startswith(self._sent):
            self._sent = ""
            yield TextReset(run_id=self._run_id)
        if len(text) > (offset := len(self._sent)):
            self._sent = text
            yield TextDelta(run_id=self._run_id, text=text[offset:], offset=offset)
