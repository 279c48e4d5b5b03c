"""Server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from aiohttp import web

from headwaiter.errors import HeadwaiterError
from headwaiter.server.operation import Call

MEDIA_TYPE = "text/event-stream"
HEARTBEAT_SECONDS = 15


def is_wanted(request: web.Request) -> bool:
    return MEDIA_TYPE in request.headers.get("Accept", "")


@asynccontextmanager
async def stream(call: Call) -> AsyncIterator[web.StreamResponse]:
    """A stream that fails is cut off, not ended, so that its reader cannot take it for complete."""
    # The second header stops nginx from holding the stream back.
    response = web.StreamResponse(headers={"Content-Type": MEDIA_TYPE, "X-Accel-Buffering": "no"})
    beating = None
    try:
        async with call.gate.stay(call.caller):
            await response.prepare(call.request)
            beating = asyncio.create_task(_beat(response))
            yield response
    except BaseException as error:
        if response.prepared and call.request.transport:
            call.request.transport.abort()
        if not (beating and isinstance(error, HeadwaiterError | ConnectionError)):
            raise
    finally:
        if beating:
            beating.cancel()


async def _beat(response: web.StreamResponse) -> None:
    with suppress(ConnectionError):
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            await response.write(b":\n\n")
