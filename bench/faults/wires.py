"""Proxies in a process of their own. On the campaign's busy loop they would slow every query to a crawl."""

import asyncio
import threading
from contextlib import AsyncExitStack
from multiprocessing import get_context
from multiprocessing.managers import BaseManager

import uvloop

from tests.proxy import Proxy


class Wire:
    def __init__(self, to_port: int) -> None:
        self._loop, self._stack = uvloop.new_event_loop(), AsyncExitStack()
        self._proxy = self._loop.run_until_complete(self._stack.enter_async_context(Proxy(to_port).open()))
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def port(self) -> int:
        return self._proxy.port

    def cut(self) -> int:
        async def cut() -> int:
            return self._proxy.cut()

        return asyncio.run_coroutine_threadsafe(cut(), self._loop).result()

    def cut_at_commit(self, moment: str | None) -> bool:
        """`cut_before` or `cut_after` the next commit, or neither. True if it replaces one still to come."""
        proxy = self._proxy
        pending = bool(proxy.cut_before or proxy.cut_after)
        proxy.cut_before, proxy.cut_after = (
            b"COMMIT" if moment == name else None for name in ("cut_before", "cut_after")
        )
        return pending


class Wires(BaseManager):
    def __init__(self) -> None:
        super().__init__(ctx=get_context("spawn"))


Wires.register("to", Wire)
