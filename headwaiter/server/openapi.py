"""The OpenAPI document and the requests' schema, from the table of operations and the published schemas."""

import inspect
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

import orjson

from headwaiter.schemas import SCHEMAS
from headwaiter.server.http import HEADERS
from headwaiter.server.operation import Operation

_PUBLISHED = ("run", "event", "inbox-item")
_PROBLEM = {
    "type": "object",
    "required": ["title", "status", "detail", "code"],
    "properties": {
        **{name: {"type": "string"} for name in ("type", "title", "detail", "code")},
        **{name: {"type": "integer"} for name in ("status", "retry_after")},
    },
}


def document(operations: Iterable[Operation]) -> dict[str, Any]:
    paths: dict[str, dict[str, Any]] = {}
    for operation in operations:
        if operation.route:
            method, path = operation.route.split()
            paths.setdefault(path, {})[method.lower()] = _describe(operation, method, path)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Headwaiter", "version": version("headwaiter")},
        "paths": paths,
        "security": [{"key": []}],
        "components": {
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
            "schemas": {"problem": _PROBLEM, **_components()},
        },
    }


def requests_schema(operations: Iterable[Operation]) -> dict[str, Any]:
    """It has the WebSocket's operations too, which OpenAPI has no place for."""
    return {
        "$schema": SCHEMAS["run"]["$schema"],
        "title": "Requests",
        "description": "The fields of each request, over HTTP or a WebSocket. A null counts as left out.",
        "$defs": {operation.perform.__name__: operation.takes for operation in operations},
    }


def _components() -> dict[str, Any]:
    """Generators look for every named schema in one flat list."""
    components: dict[str, Any] = {}
    for name in _PUBLISHED:
        schema = orjson.loads(orjson.dumps(SCHEMAS[name]).replace(b"#/$defs/", b"#/components/schemas/"))
        del schema["$schema"]
        components |= schema.pop("$defs", {}) | {name: schema}
    return components


def _describe(operation: Operation, method: str, path: str) -> dict[str, Any]:
    required = operation.takes["required"]
    parameters, body = [], {}
    for name, schema in operation.takes["properties"].items():
        if name in HEADERS:
            parameters.append({"name": HEADERS[name], "in": "header", "schema": schema})
        elif f"{{{name}}}" in path:
            parameters.append({"name": name, "in": "path", "required": True, "schema": schema})
        elif method == "GET" or name == "wait" or operation.upload:
            parameters.append({"name": name, "in": "query", "required": name in required, "schema": schema})
        else:
            body[name] = schema
    problem = {"application/problem+json": {"schema": _named("problem")}}
    described: dict[str, Any] = {
        "operationId": operation.perform.__name__,
        "description": f"{inspect.getdoc(operation.perform)}\n\nLeast role: {operation.role}.",
        "parameters": parameters,
        "responses": {
            str(operation.status): {"description": "Done.", "content": _content(operation.returns)},
            "default": {"description": "Refused.", "content": problem},
        },
    }
    if operation.upload:
        described["requestBody"] = _body("multipart/form-data", operation.upload)
    elif body:
        schema = operation.takes | {
            "properties": body,
            "required": [name for name in required if name in body],
        }
        described["requestBody"] = _body("application/json", schema)
    return described


def _body(media_type: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"required": True, "content": {media_type: {"schema": schema}}}


def _content(returns: str | None) -> dict[str, Any]:
    if returns and "/" in returns:
        return {returns: {}}
    schema: dict[str, Any] = _named(returns) if returns else {"type": "object"}
    if returns and returns.startswith("["):
        page = {
            "data": {"type": "array", "items": _named(returns[1:-1])},
            "next": {"type": ["string", "null"]},
        }
        schema = {"type": "object", "required": ["data", "next"], "properties": page}
    return {"application/json": {"schema": schema}}


def _named(name: str) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{name}"}
