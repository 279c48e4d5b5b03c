"""Follows the runs that this process holds, and exports each span once, whichever process began it.

The database keeps a mark for each unfinished run: how far its spans have left a process. Whoever takes the
run up next reads the journal, and exports what lies past the mark.
"""

import asyncio
from collections.abc import Collection
from contextlib import AbstractContextManager, suppress
from functools import partial

from opentelemetry.sdk.trace import SpanLimits, Tracer
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from headwaiter.errors import Unavailable
from headwaiter.protocol.codec import decode_event
from headwaiter.protocol.events import Event, RunFinished, RunStarted, RunWaiting
from headwaiter.protocol.redaction import Redactor
from headwaiter.protocol.state import Call, State
from headwaiter.storage import health
from headwaiter.storage.database import Database
from headwaiter.telemetry import content
from headwaiter.telemetry.export import Export
from headwaiter.telemetry.holding import forget_unheld
from headwaiter.telemetry.providers import PATIENCE_SECONDS, Flusher
from headwaiter.telemetry.trail import Trail


class Tracing:
    def __init__(
        self, tracer: Tracer, flusher: Flusher, database: Database, held: Collection[str], redact: Redactor
    ) -> None:
        self._export, self._flusher, self._database, self._held = Export(tracer), flusher, database, held
        longest = SpanLimits().max_span_attribute_length or content.LONGEST
        self._content = partial(content.of, redact, longest) if content.is_wanted() else None
        self._trails: dict[str, Trail] = {}
        self._waiting: dict[str, list[Event]] = {}
        """The events of runs whose earlier ones are still being read."""
        self._marks: dict[str, int] = {}
        """Those that are not in the database yet."""
        self._readers: set[asyncio.Task[None]] = set()
        self._marker: asyncio.Task[None] | None = None

    def around_tool(self, state: State, call: Call) -> AbstractContextManager[object]:
        return self._export.inside(state.started, call.started)

    def traceparent(self) -> str | None:
        headers: dict[str, str] = {}
        TraceContextTextMapPropagator().inject(headers)
        return headers.get("traceparent")

    def observe(self, state: State, events: list[Event]) -> None:
        started, first = state.started, events[0].seq
        trail = self._trails.get(started.run_id)
        if trail and trail.seq + 1 == first:
            self._follow(trail, events)
        elif started.run_id in self._waiting:
            self._waiting[started.run_id] += events
        elif first > 1 and self._export.is_sampled(started):
            forget_unheld(self._trails, self._held)
            if first == 2:
                self._follow(Trail(started, self._content), events)
            else:
                self._waiting[started.run_id] = list(events)
                mark = self._marks.get(started.run_id, 0)
                reader = asyncio.create_task(self._catch_up(started, first, mark))
                self._readers.add(reader)
                reader.add_done_callback(self._readers.discard)

    def _follow(self, trail: Trail, events: list[Event]) -> None:
        self._trails[trail.started.run_id] = trail
        for event in events:
            trail.see(event)
        if isinstance(events[-1], RunWaiting | RunFinished) or trail.finished:
            del self._trails[trail.started.run_id]
        self._send(trail)

    def _send(self, trail: Trail) -> None:
        if spans := trail.take():
            self._export.send(trail.started, spans)
            if not trail.finished:
                if not self._marks:
                    self._marker = asyncio.create_task(self._store_marks())
                self._marks[trail.started.run_id] = trail.released_through

    async def _catch_up(self, started: RunStarted, before: int, mark: int) -> None:
        try:
            bodies, stored = await self._database.read(lambda sql: health.trail(sql, started.run_id, before))
            trail = await asyncio.to_thread(self._replay, started, bodies, max(mark, stored))
        except Unavailable:
            return  # The run's next commit tries again.
        finally:
            events = self._waiting.pop(started.run_id)
        if trail.seq + 1 == before:  # Otherwise it has been erased.
            self._follow(trail, events)

    def _replay(self, started: RunStarted, bodies: list[bytes], mark: int) -> Trail:
        trail = Trail(started, self._content)
        for event in map(decode_event, bodies):
            trail.see(event)
            if event.seq == mark or trail.finished:
                trail.interrupt()
                trail.take()
        return trail

    async def _store_marks(self, patience: float | None = None) -> None:
        while marks := dict(self._marks):
            await asyncio.wait_for(asyncio.wrap_future(self._flusher.flush()), patience)
            with suppress(Unavailable):  # At worst, these spans are exported twice.
                await self._database.write(partial(health.mark_traced, marks=marks))
            self._marks = dict(self._marks.items() - marks.items())

    async def close(self) -> None:
        """The runs have been let go. Nobody may take them up, so what they did is exported now."""
        if self._readers:
            await asyncio.wait(self._readers)
        for trail in self._trails.values():
            trail.interrupt()
            self._send(trail)
        if self._marker:
            self._marker.cancel()
            try:
                await self._store_marks(PATIENCE_SECONDS)
            except TimeoutError:
                self._flusher.overdue = True
