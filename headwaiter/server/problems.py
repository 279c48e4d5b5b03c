"""Reads JSON within the server's limits, and words refusals as RFC 9457 problem documents."""

import logging
import math
from http import HTTPStatus
from typing import Any

import orjson
from aiohttp import web

from headwaiter.errors import BadInput, Busy, HeadwaiterError

log = logging.getLogger("headwaiter")

LARGEST_BODY = 2**20
DEEPEST_JSON = 64
_OPENAI_PATHS = ("/v1/chat/completions", "/v1/models")

STATUSES = {
    "malformed": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "timeout": 408,
    "conflict": 409,
    "too_large": 413,
    "bad_input": 422,
    "busy": 429,
    "internal": 500,
    "unavailable": 503,
}


class Malformed(BadInput):
    code = "malformed"


class TooLarge(BadInput):
    code = "too_large"


def parse(body: bytes | str) -> dict[str, Any]:
    try:
        value = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise Malformed(f"This is not JSON: {error}.") from None
    if not isinstance(value, dict):
        raise Malformed("Send a JSON object.")
    return value


def check_limits(fields: dict[str, Any]) -> None:
    level: list[Any] = [fields]
    for _ in range(DEEPEST_JSON):
        values = [
            inner for outer in level for inner in (outer.values() if isinstance(outer, dict) else outer)
        ]
        # The parser has rounded a whole number this large, which may have been an id.
        if any(isinstance(value, float) and abs(value) >= 2**63 for value in values):
            raise Malformed("A number here does not fit in 64 bits. Send it as a string.")
        if not (level := [value for value in values if isinstance(value, dict | list)]):
            return
    raise Malformed(f"This JSON is nested more than {DEEPEST_JSON} deep. Flatten it.")


def document(code: str, detail: str) -> dict[str, Any]:
    status = HTTPStatus(STATUSES.get(code, 400))
    return {"type": "about:blank", "title": status.phrase, "status": status, "detail": detail, "code": code}


def describe(error: Exception) -> dict[str, Any]:
    """An error that is not the caller's to put right is logged, and its text is kept from them."""
    if not isinstance(error, HeadwaiterError):
        log.error("A request failed.", exc_info=error)
        return document("internal", "The server failed. Its log says where.")
    problem = document(error.code, str(error))
    if isinstance(error, Busy) or error.code == "unavailable":
        problem["retry_after"] = math.ceil(error.retry_after) if isinstance(error, Busy) else 1
    return problem


def response(request: web.Request, problem: dict[str, Any]) -> web.Response:
    if request.path in _OPENAI_PATHS:
        # OpenAI's clients show nothing else of an error.
        problem = problem | {"error": {"message": problem["detail"], "code": problem["code"]}}
    reply = web.Response(
        status=problem["status"], body=orjson.dumps(problem), content_type="application/problem+json"
    )
    if "retry_after" in problem:
        reply.headers["Retry-After"] = str(problem["retry_after"])
    if problem["code"] == "unauthorized":
        reply.headers["WWW-Authenticate"] = "Bearer"
    return reply
