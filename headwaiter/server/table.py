"""Everything that the server does for a caller with a key."""

import asyncio

from headwaiter.errors import NotFound
from headwaiter.schemas import SCHEMAS
from headwaiter.server import callers, chat, forks, health, inbox, jobs, runs, websocket
from headwaiter.server.openapi import document
from headwaiter.server.operation import REQUESTS, Call, Operation
from headwaiter.storage.keys import Role


async def schema(call: Call, name: str) -> object:
    """A published JSON Schema."""
    if found := SCHEMAS.get(name.removesuffix(".json")):
        return found
    raise NotFound(f"There is no such schema. Use one of: {', '.join(SCHEMAS)}.")


async def openapi(call: Call) -> object:
    """This document."""
    return await asyncio.to_thread(document, OPERATIONS)


OPERATIONS = [
    *runs.OPERATIONS,
    *inbox.OPERATIONS,
    *forks.OPERATIONS,
    *callers.OPERATIONS,
    *chat.OPERATIONS,
    *jobs.OPERATIONS,
    *health.OPERATIONS,
    *websocket.OPERATIONS,
    Operation(schema, "GET /v1/schemas/{name}", REQUESTS["schema"], Role.TOKEN),
    Operation(openapi, "GET /openapi.json", REQUESTS["nothing"], Role.TOKEN),
]
