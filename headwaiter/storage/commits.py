"""One transaction at a time, in the order of asking. Whatever arrives during one shares the next."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from headwaiter.errors import BadInput
from headwaiter.storage.database import T, Work

Transact = Callable[[list[Work[Any]]], Awaitable[list[Any]]]
"""Commits them together, and returns the result or the exception of each."""
_Asked = tuple[Work[Any], asyncio.Future[Any]]


class Commits:
    def __init__(self, transact: Transact, largest: int | None = None) -> None:
        self.closed = False
        self._transact, self._largest = transact, largest
        self._waiting: list[_Asked] = []
        self._writing: asyncio.Task[None] | None = None

    async def write(self, work: Work[T]) -> T:
        self.refuse_if_closed()
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append((work, done))
        self._writing = self._writing or asyncio.create_task(self._write_all())
        return await done

    def refuse_if_closed(self) -> None:
        if self.closed:
            raise BadInput("The database is closed. Use a Runtime only inside its `async with`.")

    def turn_away(self, refusal: Callable[[], Exception]) -> None:
        """Refuse all the work that has not begun."""
        waiting, self._waiting = self._waiting, []
        _answer(waiting, [refusal() for _ in waiting])

    async def close(self) -> None:
        """What has been asked for is still written."""
        self.closed = True
        if self._writing:
            await asyncio.wait([self._writing])

    async def _write_all(self) -> None:
        while group := self._waiting[: self._largest]:
            del self._waiting[: self._largest]
            try:
                results = await self._transact([work for work, _ in group])
            except Exception as error:  # noqa: BLE001 - such as a failed rollback. Nobody must wait for ever
                results = [error] * len(group)
            _answer(group, results)
        self._writing = None


def _answer(group: list[_Asked], results: Iterable[Any]) -> None:
    for (_, done), result in zip(group, results, strict=True):
        if not done.cancelled():
            (done.set_exception if isinstance(result, Exception) else done.set_result)(result)
