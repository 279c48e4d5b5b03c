"""How the processes on one PostgreSQL hear of each other's commits and of answers being written.

It is only a hint, sent after the commit: NOTIFY inside a transaction would make all commits take turns.
What is missed, as when a process dies in between, is found by looking every few seconds.
"""

import asyncio
import json
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from headwaiter.storage.database import OnChange
from headwaiter.storage.postgres.link import OUT_OF_REACH, Link, dial

LOOK_SECONDS = 3.0
FROZEN_SECONDS = 4.0
"""A transaction whose process says nothing for this long is ended, so that its locks are freed."""
_GATHER_SECONDS = 0.02
_RETRY_SECONDS = 0.25
_PART = 7900
"""NOTIFY carries under 8,000 bytes."""
_MOST_TEXTS = 20_000
"""A holder that dies never says that its texts have ended."""


class News:
    def __init__(self, url: str, on_change: OnChange, on_text: Callable[[str, str | None], None]) -> None:
        self._url, self._on_change, self._on_text = url, on_change, on_text
        self._changed: set[str] | None = None
        self._texts: dict[str, str | None] = {}
        self._texts_sent: dict[str, str] = {}
        self._changed_elsewhere: set[str] | None = None
        self._texts_heard: dict[str, str] = {}
        self._parts: list[str] = []
        self._due = asyncio.Event()

    def share_change(self, ids: Iterable[object]) -> None:
        self._changed = self._changed or set()
        self._changed.update([id for id in ids if isinstance(id, str) and id.startswith("run_")])
        self._due.set()

    def share_text(self, run_id: str, text: str | None) -> None:
        self._texts[run_id] = text
        self._due.set()

    async def open(self, channel: str) -> None:
        self._channel = channel
        await self._listen()
        self._talking = asyncio.create_task(self._talk())

    async def close(self) -> None:
        self._talking.cancel()
        await asyncio.wait([self._talking])
        # A command that stores a decision exits at once, and a server should hear of it.
        with suppress(*OUT_OF_REACH):
            async with asyncio.timeout(1):
                await self._send()
        self._link.raw.terminate()

    async def _listen(self) -> None:
        self._link: Link = await dial(self._url)
        self._pid: int = self._link.raw.get_server_pid()
        self._parts.clear()
        self._texts_sent.clear()
        await self._link.raw.add_listener(self._channel, self._hear)
        self._link.raw.add_termination_listener(lambda _: self._due.set())

    async def _talk(self) -> None:
        look_at = time.monotonic() + LOOK_SECONDS
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(look_at - time.monotonic()):
                    await self._due.wait()
            self._due.clear()
            if self._changed_elsewhere is not None:
                run_ids, self._changed_elsewhere = self._changed_elsewhere, None
                self._on_change(run_ids)
            try:
                if self._link.raw.is_closed():
                    look_at = 0
                    await self._listen()
                await self._send()
                if look_at <= time.monotonic():
                    await self._link("end_frozen_transactions", seconds=FROZEN_SECONDS)
                    self._on_change(None)
                    look_at = time.monotonic() + LOOK_SECONDS
            except OUT_OF_REACH:
                self._link.raw.terminate()
                await asyncio.sleep(_RETRY_SECONDS)
            await asyncio.sleep(_GATHER_SECONDS)

    async def _send(self) -> None:
        texts, self._texts = self._texts, {}
        changed = None if self._changed is None else list(self._changed)
        if changed is None and not texts:
            return
        # ASCII, so that it can be cut anywhere and holds no NUL.
        body = json.dumps([changed, [self._delta(run_id, text) for run_id, text in texts.items()]])
        starts = range(0, len(body), _PART)
        parts = [f"{len(starts) - n} {body[start : start + _PART]}" for n, start in enumerate(starts)]
        self._changed = None
        await self._link.raw.execute("SELECT pg_notify($1, unnest($2::text[]))", self._channel, parts)

    def _delta(self, run_id: str, text: str | None) -> tuple[str, int, str | None]:
        sent = self._texts_sent.pop(run_id, "")
        if text is None:
            return run_id, 0, None
        self._texts_sent[run_id] = text
        offset = len(sent) if text.startswith(sent) else 0
        return run_id, offset, text[offset:]

    def _hear(self, connection: Any, sender: int, channel: str, payload: str) -> None:
        """One statement's parts arrive together and in order, numbered down to 1."""
        if sender == self._pid:
            return
        number, _, part = payload.partition(" ")
        self._parts.append(part)
        if number != "1":
            return
        parts, self._parts = self._parts, []
        changed, deltas = json.loads("".join(parts))
        for delta in deltas:
            self._hear_text(*delta)
        if changed is not None:
            self._changed_elsewhere = (self._changed_elsewhere or set()).union(changed)
            self._due.set()

    def _hear_text(self, run_id: str, offset: int, delta: str | None) -> None:
        before = self._texts_heard.pop(run_id, "")
        if delta is None or offset > len(before):  # After a gap, the whole answer comes with the run's end.
            self._on_text(run_id, None)
            return
        text = self._texts_heard[run_id] = before[:offset] + delta
        self._on_text(run_id, text)
        if len(self._texts_heard) > _MOST_TEXTS:
            self._hear_text(next(iter(self._texts_heard)), 0, None)
