"""Schemas in the subset that providers enforce, and values taken back out of it.

That subset has no optional property: one is made nullable instead, and its null is dropped from the reply.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import orjson

from headwaiter.models.request import Shape

Schema = dict[str, Any]

ENFORCED = {
    *("type", "enum", "const", "anyOf", "$ref", "$defs", "description"),
    *("properties", "required", "additionalProperties", "items", "minItems", "maxItems"),
    *("pattern", "format", "minLength", "maxLength"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}
FORMATS = {None, "date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
ANNOTATIONS = {"title", "default", "examples", "deprecated", "$schema", "$id", "$comment"}
# Grammar compilers refuse most patterns and long repeats. The caller validates them all the same.
NOT_IN_GRAMMARS = ("pattern", "format", "minLength", "maxLength")


class Inexpressible(Exception):
    """The subset cannot say what the schema says."""


def rewrite(schema: Any, change: Callable[[Any], Any]) -> Any:
    """A copy with `change` applied to each schema within it, innermost first."""
    if isinstance(schema, dict):
        schema = dict(schema)
        for key in schema.keys() & {"properties", "$defs"}:
            schema[key] = {name: rewrite(inner, change) for name, inner in schema[key].items()}
        for key in schema.keys() & {"anyOf", "oneOf", "allOf", "prefixItems"}:
            schema[key] = [rewrite(inner, change) for inner in schema[key]]
        for key in schema.keys() & {"items", "additionalProperties"}:
            if isinstance(schema[key], dict):
                schema[key] = rewrite(schema[key], change)
    return change(schema)


@lru_cache(maxsize=4096)
def without_patterns(shape: Shape) -> Shape:
    """For a server that compiles schemas into grammars."""

    def describe(node: Any) -> Any:
        if isinstance(node, dict) and node.keys() & NOT_IN_GRAMMARS:
            rules = [f"({key}: {node.pop(key)})" for key in NOT_IN_GRAMMARS if key in node]
            node["description"] = " ".join([node.get("description", ""), *rules]).lstrip()
        if isinstance(node, dict) and isinstance(node.get("type"), list) and "anyOf" not in node:
            said = {key: node.pop(key) for key in node.keys() & {"description", "default", "$defs"}}
            kinds = [{"type": kind} if kind == "null" else node | {"type": kind} for kind in node["type"]]
            return {"anyOf": kinds, **said}
        return node

    return replace(shape, schema=rewrite(shape.schema, describe))


@lru_cache(maxsize=4096)
def wire_schema(shape: Shape, strict: bool) -> tuple[Schema, bool]:
    """The schema to send, and whether it is strict."""
    if strict and shape.schema.get("type") == "object":
        try:
            return rewrite(shape.schema, lambda node: _tighten(node, shape.schema)), True
        except Inexpressible:
            pass
    return shape.schema, False


def _tighten(node: Any, root: Schema) -> Schema:
    if not isinstance(node, dict) or not _expressible(node):
        raise Inexpressible
    tight = {key: value for key, value in node.items() if key in ENFORCED}
    if node.get("default") is not None:
        default = orjson.dumps(node["default"]).decode()
        tight["description"] = f"{node.get('description', '')} Default: {default}.".lstrip()
    if "$ref" in tight and len(tight) > 1:
        tight["anyOf"] = [{"$ref": tight.pop("$ref")}]
    if _allows(node, "object"):
        required = node.get("required", ())
        tight["properties"] = {
            name: inner if name in required or _nullable(inner, root) else _or_null(inner)
            for name, inner in node.get("properties", {}).items()
        }
        tight |= {"required": list(tight["properties"]), "additionalProperties": False}
    return tight


def _or_null(node: Schema) -> Schema:
    # The description stays on the property, which is the only place where chat templates look for one.
    said = {"description": node.pop("description")} if "description" in node else {}
    return {"anyOf": [node, {"type": "null"}], **said}


def _expressible(node: Schema) -> bool:
    if node.keys() - ENFORCED - ANNOTATIONS or node.get("format") not in FORMATS:
        return False
    if _allows(node, "object"):
        return node.get("additionalProperties", "properties" not in node) is False
    if _allows(node, "array"):
        return isinstance(node.get("items"), dict)
    return bool(node.keys() & {"type", "anyOf", "$ref", "enum", "const"})


def _allows(node: Schema, kind: str) -> bool:
    kinds = node.get("type", ())
    return kind == kinds if isinstance(kinds, str) else kind in kinds


def _branches(node: Any, root: Schema) -> list[Schema]:
    """The plain schemas of which a value may match any."""
    if not isinstance(node, dict):
        return []
    if ref := node.get("$ref"):
        return _branches(root if ref == "#" else root.get("$defs", {}).get(ref.rpartition("/")[2]), root)
    if "anyOf" in node:
        return [branch for inner in node["anyOf"] for branch in _branches(inner, root)]
    return [node]


def _nullable(node: Any, root: Schema) -> bool:
    return any(
        None in branch["enum"] if "enum" in branch else _allows(branch, "null") or "type" not in branch
        for branch in _branches(node, root)
    )


def loosen(text: str, shape: Shape) -> str:
    """The JSON without the nulls that stand for properties left out. Invalid JSON stays as it is."""
    if "null" not in text or not _has_optional(shape):
        return text
    try:
        value = orjson.loads(text)
        loose = _loosen(value, shape.schema, shape.schema)
        return text if loose == value else orjson.dumps(loose).decode()
    except (orjson.JSONDecodeError, orjson.JSONEncodeError, RecursionError):
        return text


@lru_cache(maxsize=4096)
def _has_optional(shape: Shape) -> bool:
    nodes: list[Any] = []
    rewrite(shape.schema, nodes.append)
    return any(
        isinstance(node, dict) and node.get("properties", {}).keys() - node.get("required", ())
        for node in nodes
    )


def _loosen(value: Any, node: Any, root: Schema) -> Any:
    if not isinstance(value, list | dict):
        return value
    for branch in _branches(node, root):
        if isinstance(value, list) and "items" in branch:
            return [_loosen(item, branch["items"], root) for item in value]
        if isinstance(value, dict) and _describes(branch, value):
            properties, required = branch["properties"], branch.get("required", ())
            return {
                name: _loosen(item, properties[name], root)
                for name, item in value.items()
                if item is not None or name in required or _nullable(properties[name], root)
            }
    return value


def _describes(branch: Schema, value: dict[str, Any]) -> bool:
    properties = branch.get("properties")
    if properties is None or not value.keys() <= properties.keys():
        return False
    tags = (
        (name, inner) for name, inner in properties.items() if isinstance(inner, dict) and "const" in inner
    )
    return all(value.get(name) in (inner["const"], None) for name, inner in tags)
