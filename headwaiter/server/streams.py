"""Responses that are written a piece at a time: downloads, and server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from aiohttp import web

from headwaiter.errors import HeadwaiterError
from headwaiter.server.operation import Call

EVENT_STREAM = "text/event-stream"
HEARTBEAT_SECONDS = 15


@asynccontextmanager
async def stream(call: Call, headers: dict[str, str]) -> AsyncIterator[web.StreamResponse]:
    """A stream that fails is cut off, not ended, so that its reader cannot take it for complete."""
    response, began = web.StreamResponse(headers=headers), False
    try:
        async with call.gate.stay(call.caller):
            await response.prepare(call.request)
            began = True
            yield response
    except BaseException as error:
        if response.prepared and call.request.transport:
            call.request.transport.abort()
        if not (began and isinstance(error, HeadwaiterError | ConnectionError)):
            raise


@asynccontextmanager
async def event_stream(call: Call) -> AsyncIterator[web.StreamResponse]:
    # The second header stops nginx from holding the stream back.
    async with stream(call, {"Content-Type": EVENT_STREAM, "X-Accel-Buffering": "no"}) as response:
        beating = asyncio.create_task(_beat(response))
        try:
            yield response
        finally:
            beating.cancel()


async def _beat(response: web.StreamResponse) -> None:
    with suppress(ConnectionError):
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            await response.write(b":\n\n")
