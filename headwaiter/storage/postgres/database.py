"""In each process, one connection writes and a few read. A commit is never lost or made twice."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import Any, Self

import asyncpg

from headwaiter.errors import Unavailable
from headwaiter.storage.commits import Commits
from headwaiter.storage.database import OnChange, T, Work
from headwaiter.storage.ids import new_id
from headwaiter.storage.postgres.link import OUT_OF_REACH, Link, cause, dial
from headwaiter.storage.postgres.news import News
from headwaiter.storage.postgres.setup import migrate, setting_up

READERS = 4
_LARGEST_GROUP = 64
_ATTEMPTS = 5
_RETRY_SECONDS = 0.25
_RACES = (asyncpg.DeadlockDetectedError, asyncpg.UniqueViolationError)
"""Another process got there first, as when both claim a run of one thread. A second attempt sees that."""


class Postgres:
    def __init__(self, url: str) -> None:
        self.on_change: OnChange = lambda run_ids: None
        self.on_text: Callable[[str, str | None], None] = lambda run_id, text: None
        self._url = url
        self._news = News(url, lambda ids: self.on_change(ids), lambda id, text: self.on_text(id, text))
        self.share_text = self._news.share_text
        self._free: list[Link] = []
        self._reading = asyncio.Semaphore(READERS)
        self._writer: Link | None = None
        self._commits = Commits(self._transact, _LARGEST_GROUP)
        self._name, self._numbers = new_id("writer"), count(1)

    async def __aenter__(self) -> Self:
        async with setting_up(self._url) as link:
            await self._news.open(await migrate(link, self._url))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._commits.close()
        await self._news.close()
        for link in filter(None, [self._writer, *self._free]):
            link.raw.terminate()

    async def read(self, work: Work[T]) -> T:
        self._commits.refuse_if_closed()
        async with self._reading:
            return await self._run_alone(work, "read")

    async def interject(self, work: Work[T]) -> T:
        return await self._run_alone(work, "written")

    async def _run_alone(self, work: Work[T], verb: str) -> T:
        """Outside any transaction, on a connection that is free."""
        try:
            try:
                return await self._borrow(work)
            except OUT_OF_REACH:  # It may have been only that connection, or those opened before now.
                while self._free:
                    self._free.pop().raw.terminate()
                return await self._borrow(work)
        except OUT_OF_REACH as error:
            raise _refusal(error, verb) from error

    async def _borrow(self, work: Work[T]) -> T:
        link = self._free.pop() if self._free else await dial(self._url)
        try:
            return await work(link)
        except (asyncio.CancelledError, *OUT_OF_REACH):
            link.raw.terminate()
            raise
        finally:
            link.touched.clear()
            if self._commits.closed:
                link.raw.terminate()
            elif not link.raw.is_closed():
                self._free.append(link)

    async def write(self, work: Work[T]) -> T:
        return await self._commits.write(work)

    async def _transact(self, works: list[Work[Any]], attempt: int = 1) -> list[Any]:
        try:
            return await self._commit(works)
        except OUT_OF_REACH as error:
            # Closing gives up on a commit that is in doubt.
            if attempt == 1 and not self._commits.closed:
                return await self._transact(works, attempt + 1)
            return [_refusal(error) for _ in works]
        except Exception as error:  # noqa: BLE001 - handed to the caller whose work raised it
            if len(works) > 1:
                return [(await self._transact([work]))[0] for work in works]
            if isinstance(error, _RACES) and attempt < _ATTEMPTS:
                return await self._transact(works, attempt + 1)
            return [_refusal(error) if isinstance(error, asyncpg.DeadlockDetectedError) else error]

    async def _commit(self, works: list[Work[Any]]) -> list[Any]:
        """If this raises before closing has begun, nothing was stored."""
        link, number = await self._link(), next(self._numbers)
        try:
            await link.raw.execute("BEGIN")
            try:
                results = [await work(link) for work in works]
                await link("mark_commit", writer=self._name, number=number)
            except Exception as error:
                if not isinstance(error, OUT_OF_REACH):
                    await link.raw.execute("ROLLBACK")
                raise
        except OUT_OF_REACH:
            link.raw.terminate()
            raise
        try:
            await link.raw.execute("COMMIT")
        except OUT_OF_REACH:
            link.raw.terminate()
            if not await self._went_through(number):
                raise
        self._news.share_change(link.touched)
        link.touched.clear()
        return results

    async def _went_through(self, number: int) -> bool:
        """The connection broke during a commit. To guess would lose the work or repeat it, so ask."""
        while True:
            try:
                link = await self._link()
                return bool((await link("mark_commit", writer=self._name, number=0))[0]["number"] == number)
            except OUT_OF_REACH as error:
                if self._commits.closed:
                    raise
                if self._writer:
                    self._writer.raw.terminate()
                self._commits.turn_away(partial(_refusal, error))
                await asyncio.sleep(_RETRY_SECONDS)

    async def _link(self) -> Link:
        if not self._writer or self._writer.raw.is_closed():
            self._writer = await dial(self._url)
        return self._writer

    async def vouch_for(self, holder: str) -> None:
        """Its lease is all the proof that there is."""

    async def known_dead(self, holders: Sequence[str]) -> list[str]:
        """None: a process whose connection has dropped may still be in the middle of a write."""
        return []

    async def scrub(self) -> None:
        """Autovacuum does that."""


def _refusal(error: Exception, verb: str = "written") -> Unavailable:
    return Unavailable(f"The database cannot be {verb}: {cause(error)}.")
