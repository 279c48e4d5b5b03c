"""Puts the server together, and stops it in order."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web

from headwaiter.errors import BadInput, Unavailable
from headwaiter.runtime.chores import in_background
from headwaiter.runtime.runtime import Runtime
from headwaiter.server import browsers, http, problems, websocket
from headwaiter.server.gate import RATE, Gate
from headwaiter.server.table import OPERATIONS

LAST_REQUEST_SECONDS = 3


@asynccontextmanager
async def serving(
    runtime: Runtime,
    host: str = "127.0.0.1",
    port: int = 0,
    *,
    admin_key: str | None = None,
    origins: Iterable[str] = (),
    rate: float = RATE,
) -> AsyncIterator[str]:
    """Serve an open runtime, and yield the server's URL. Port 0 is any free one."""
    await runtime.telemetry.count_for_prometheus()
    gate = Gate(runtime.database, admin_key, rate)
    app = await asyncio.to_thread(application, runtime, gate, browsers.Origins(origins))
    runner = web.AppRunner(
        app, access_log=None, handler_cancellation=True, shutdown_timeout=LAST_REQUEST_SECONDS
    )
    await runner.setup()
    try:
        async with in_background(gate.keep_watch):
            yield await _listen(runner, host, port)
    finally:
        gate.close()
        await runner.cleanup()


async def _listen(runner: web.AppRunner, host: str, port: int) -> str:
    try:
        await web.TCPSite(runner, host, port, backlog=4096).start()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise BadInput(f"Cannot listen on {host}:{port}: {cause}. Choose another --host or --port.") from None
    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{f'[{reachable}]' if ':' in reachable else reachable}:{runner.addresses[0][1]}"


def application(runtime: Runtime, gate: Gate, origins: browsers.Origins) -> web.Application:
    app = web.Application(
        middlewares=[http.as_problems, origins.check], client_max_size=problems.LARGEST_BODY
    )
    app.on_response_prepare.append(origins.add_headers)
    for operation in OPERATIONS:
        if operation.route:
            method, path = operation.route.split()
            app.router.add_route(method, path, http.responder(operation, runtime, gate))
    on_sockets = {operation.op: operation for operation in OPERATIONS if operation.op}
    app.router.add_route("GET", "/v1/ws", websocket.responder(on_sockets, runtime, gate))
    app.add_routes([web.get("/healthz", _alive), web.get("/readyz", partial(_ready, runtime, gate))])
    app.add_routes(browsers.static_routes())
    return app


async def _alive(request: web.Request) -> web.StreamResponse:
    return web.json_response({"status": "alive"})


async def _ready(runtime: Runtime, gate: Gate, request: web.Request) -> web.StreamResponse:
    if gate.closing or runtime.trouble:
        raise Unavailable(runtime.trouble or "The server is stopping.")
    # An idle server learns that the disk is full only by writing to it.
    await runtime.floor.holder.renew()
    return web.json_response({"status": "ready"})
