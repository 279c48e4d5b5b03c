"""A TCP proxy on loopback, whose connections can be cut at a chosen moment."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress


class Proxy:
    def __init__(self, to_port: int) -> None:
        self.port = 0
        self.refusing = False
        self.cut_before: bytes | None = None
        """The next request that holds these bytes is never delivered."""
        self.cut_after: bytes | None = None
        """The next request that holds these bytes is delivered, but its reply is not."""
        self._to_port = to_port
        self._ends: set[asyncio.StreamWriter] = set()

    @asynccontextmanager
    async def open(self) -> AsyncIterator["Proxy"]:
        async with await asyncio.start_server(self._join, "127.0.0.1", 0) as server:
            self.port = server.sockets[0].getsockname()[1]
            try:
                yield self
            finally:
                self.cut()

    def cut(self) -> int:
        """How many connections there were."""
        for end in self._ends:
            end.transport.abort()
        return len(self._ends) // 2

    async def _join(self, requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        ends, doomed = {client}, False

        async def carry(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
            nonlocal doomed
            with suppress(OSError):
                while (data := await source.read(2**16)) and not sink.is_closing():
                    if sink is client and doomed:
                        break
                    if sink is not client and self.cut_before and self.cut_before in data:
                        self.cut_before = None
                        break
                    if sink is not client and self.cut_after and self.cut_after in data:
                        self.cut_after, doomed = None, True
                    sink.write(data)
                    await sink.drain()
            for end in ends:
                end.close()

        with suppress(OSError):
            if not self.refusing:
                replies, server = await asyncio.open_connection("127.0.0.1", self._to_port)
                ends.add(server)
                self._ends |= ends
                await asyncio.gather(carry(requests, server), carry(replies, client))
        client.close()
        self._ends -= ends
