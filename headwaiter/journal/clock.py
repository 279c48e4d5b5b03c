"""A task's deadline. It measures work, so it stops while the task waits its turn."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from headwaiter.journal.journal import Journal, now
from headwaiter.protocol.events import DeadlineMoved
from headwaiter.protocol.state import Task, TaskStatus


class Clock:
    """`async with clock` raises `TimeoutError` when the time is up."""

    def __init__(self, journal: Journal, task: Task, seconds: float | None) -> None:
        self._timeout = asyncio.timeout(seconds)
        self._journal = journal
        self._task = task

    async def __aenter__(self) -> None:
        await self._timeout.__aenter__()

    async def __aexit__(self, *failure: Any) -> None:
        await self._timeout.__aexit__(*failure)

    @property
    def expired(self) -> bool:
        return self._timeout.expired()

    @property
    def seconds_left(self) -> float:
        when = self._timeout.when()
        return float("inf") if when is None else when - asyncio.get_running_loop().time()

    @contextmanager
    def stopped(self) -> Iterator[None]:
        if self._timeout.when() is None or self.expired:
            yield
            return
        left = self.seconds_left
        self._timeout.reschedule(None)
        try:
            yield
        finally:
            self._timeout.reschedule(asyncio.get_running_loop().time() + left)
            if self._task.status is TaskStatus.RUNNING:
                deadline = now() + timedelta(seconds=left)
                self._journal.record(DeadlineMoved(task_id=self._task.id, deadline=deadline))
