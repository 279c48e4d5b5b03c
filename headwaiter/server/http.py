"""Turns an HTTP request into an operation's fields, and its result into a response."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import orjson
from aiohttp import web

from headwaiter.errors import BadInput
from headwaiter.runtime.runtime import Runtime
from headwaiter.server import problems
from headwaiter.server.gate import Gate
from headwaiter.server.operation import Call, Operation

log = logging.getLogger("headwaiter")

Respond = Callable[[web.Request], Awaitable[web.StreamResponse]]

HEADERS = {"key": "Idempotency-Key", "traceparent": "traceparent"}
"""Fields that HTTP carries in headers."""
BODY_SECONDS = 30


def bearer(request: web.Request) -> str:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


def responder(operation: Operation, runtime: Runtime, gate: Gate) -> Respond:
    async def respond(request: web.Request) -> web.StreamResponse:
        caller = await gate.identify(bearer(request))
        gate.count_request(caller)
        result = await operation(Call(runtime, gate, caller, request), await _fields(operation, request))
        if isinstance(result, web.StreamResponse):
            return result
        return web.Response(
            status=operation.status, body=orjson.dumps(result), content_type="application/json"
        )

    return respond


async def _fields(operation: Operation, request: web.Request) -> dict[str, Any]:
    given = {**request.query, **request.match_info}
    for name, header in HEADERS.items():
        if name in operation.takes["properties"] and header in request.headers:
            given[name] = request.headers[header]
    if not all(text.isprintable() for pair in given.items() for text in pair):
        raise BadInput("The path, the query and the headers must be printable UTF-8.")
    body = await _body(request) if request.method == "POST" and not operation.upload else {}
    return body | {name: _typed(operation.type_of(name), text) for name, text in given.items()}


def _typed(kind: object, text: str) -> Any:
    if kind in ("integer", "number", "boolean"):
        with suppress(orjson.JSONDecodeError):
            value = orjson.loads(text)
            return value if isinstance(value, int | float) else text
    return text


async def _body(request: web.Request) -> dict[str, Any]:
    if (request.content_length or 0) > problems.LARGEST_BODY:
        raise web.HTTPRequestEntityTooLarge(problems.LARGEST_BODY, request.content_length or 0)
    try:
        async with asyncio.timeout(BODY_SECONDS):
            body = await request.read()
    except TimeoutError:
        raise web.HTTPRequestTimeout from None
    except web.RequestPayloadError:
        raise problems.Malformed("The body does not match its headers.") from None
    return problems.parse(body) if body else {}


_REFUSALS = {
    404: ("not_found", "There is no such route. /openapi.json lists them."),
    405: (
        "method_not_allowed",
        "This route does not take that method. The Allow header lists those it does.",
    ),
    408: ("timeout", f"The body did not arrive within {BODY_SECONDS} seconds."),
    413: ("too_large", f"A body may have {problems.LARGEST_BODY:,} bytes. Send less."),
}


@web.middleware
async def as_problems(request: web.Request, handler: Respond) -> web.StreamResponse:
    """Every refusal is a problem document, and every request a line in the log."""
    began = time.monotonic()
    try:
        response = await handler(request)
    except web.HTTPError as error:
        response = problems.response(
            request, problems.document(*_REFUSALS.get(error.status, ("malformed", error.reason)))
        )
        if "Allow" in error.headers:
            response.headers["Allow"] = error.headers["Allow"]
    except ConnectionError:
        return web.Response(status=499)  # The caller has gone, so nobody reads this.
    except Exception as error:  # noqa: BLE001 - `describe` logs what is not the caller's fault
        response = problems.response(request, problems.describe(error))
    # The route's pattern, since a path or a query may hold a user's words.
    route = resource.canonical if (resource := request.match_info.route.resource) else "(no route)"
    level = logging.DEBUG if route in ("/healthz", "/readyz") else logging.INFO
    facts: dict[str, object] = {"status": response.status, "ms": round((time.monotonic() - began) * 1000, 1)}
    if response.status < 400 and "run_id" in request.match_info:
        facts["run_id"] = request.match_info["run_id"]
    log.log(level, "%s %s", request.method, route, extra=facts)
    return response
