"""The published JSON Schemas (draft 2020-12), and validation against them."""

from functools import cache
from importlib.resources import files
from typing import Any

import jsonschema_rs
import orjson

SCHEMAS: dict[str, dict[str, Any]] = {
    file.name.removesuffix(".json"): orjson.loads(file.read_bytes())
    for file in sorted(files(__name__).iterdir(), key=lambda file: file.name)
    if file.name.endswith(".json")
}


class Validator:
    """Build it once: a check then takes about a microsecond. It never fetches a remote `$ref`."""

    def __init__(self, schema: dict[str, Any]) -> None:
        self._compiled = jsonschema_rs.validator_for(schema, validate_formats=True, retriever=_refuse)

    def problem(self, value: Any) -> str | None:
        """What is wrong with the value, in words that a person or a model can act on."""
        if self._compiled.is_valid(value):
            return None
        problems = []
        for error, _ in zip(self._compiled.iter_errors(value), range(3), strict=False):
            place = ".".join(map(str, error.instance_path))
            problems.append(f"{place}: {_worded(error)}" if place else _worded(error))
        return "; ".join(problems)


def _worded(error: jsonschema_rs.ValidationError) -> str:
    """The library's message starts with the whole value, however long."""
    if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.MaxLength):
        return (
            f"it has {len(str(error.instance)):,} characters; the limit is {error.kind.limit:,}. Shorten it"
        )
    return error.message if len(error.message) < 300 else f"…{error.message[-200:]}"


def _refuse(uri: str) -> Any:
    raise ValueError(f"{uri} is outside the schema; put it in $defs")


@cache
def validator(name: str) -> Validator:
    return Validator(SCHEMAS[name])
