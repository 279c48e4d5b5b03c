"""What one WebSocket follows.

Each subscription is a task that reads from its own cursor and waits for the socket to drain. So a slow
reader holds up only itself, and nothing queues for it.
"""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

from headwaiter.errors import Busy
from headwaiter.server import problems

MOST_SUBSCRIPTIONS = 1000


class Subscriptions:
    def __init__(self, send: Callable[[object], Awaitable[None]]) -> None:
        self._send = send
        self._relays: dict[str, asyncio.Task[None]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._relays

    def check_room(self, name: str | None = None) -> None:
        if len(self._relays) >= MOST_SUBSCRIPTIONS and name not in self._relays:
            raise Busy(
                f"A connection may have {MOST_SUBSCRIPTIONS:,} subscriptions. End one, or open another."
            )

    def begin(self, name: str, frames: AsyncGenerator[object]) -> None:
        """No frame is sent before the caller next waits, so its result goes out ahead of them."""
        self.end(name)
        self._relays[name] = task = asyncio.create_task(self._relay(name, frames))
        task.add_done_callback(lambda _: self._relays.get(name) is task and self._relays.pop(name))

    def end(self, name: str) -> None:
        if task := self._relays.pop(name, None):
            task.cancel()

    def end_all(self) -> None:
        for task in self._relays.values():
            task.cancel()

    async def _relay(self, name: str, frames: AsyncGenerator[object]) -> None:
        try:
            async with aclosing(frames):
                async for frame in frames:
                    await self._send(frame)
        except Exception as error:  # noqa: BLE001 - `describe` logs what is not the caller's fault
            await self._send({"unsubscribed": name, "error": problems.describe(error)})
