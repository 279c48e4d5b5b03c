"""A request's fields are its operation's parameters. These types give them their published limits."""

import inspect
from collections.abc import Callable, Iterable
from types import NoneType
from typing import Annotated, Any, get_args

from pydantic import Field, TypeAdapter

from headwaiter.runtime.requests import LONGEST_NAME, LONGEST_TEXT, PRIORITIES

Name = Annotated[str, Field(min_length=1, max_length=LONGEST_NAME)]
Text = Annotated[str, Field(max_length=LONGEST_TEXT)]
Index = Annotated[int, Field(ge=0, le=2**31 - 1)]
Limit = Annotated[int, Field(ge=1, le=1000)]
Cursor = Annotated[Name, Field(description="The `next` of the page before.")]
Seq = Annotated[Index, Field(description="The `seq` of an event.")]
Key = Annotated[Name, Field(description="An idempotency key: the same request again takes effect once.")]
Context = Annotated[dict[str, Any], Field(description="JSON for tools, as `ctx.context`. No model sees it.")]
Priority = Annotated[
    int, Field(ge=PRIORITIES[0], le=PRIORITIES[-1], description="Higher runs leave the queue sooner.")
]
Wait = Annotated[
    float,
    Field(ge=0, le=3600, description="Seconds to hold the reply, until the run ends or waits for a person."),
]


def one_of(choices: Iterable[str]) -> Any:
    return Field(json_schema_extra={"enum": [str(choice) for choice in choices]})


def schema_of(perform: Callable[..., object]) -> dict[str, Any]:
    """The JSON Schema of the parameters after the first. With `**`, unknown fields are let pass."""
    _, *parameters = inspect.signature(perform).parameters.values()
    named = [each for each in parameters if each.kind is not each.VAR_KEYWORD]
    return {
        "type": "object",
        "properties": {each.name: _described(each) for each in named},
        "required": [each.name for each in named if each.default is each.empty],
        "additionalProperties": len(named) < len(parameters),
    }


def _described(parameter: inspect.Parameter) -> dict[str, Any]:
    kind, default = parameter.annotation, parameter.default
    if default is None:
        # A null counts as left out, so it never reaches the schema.
        (kind,) = (each for each in get_args(kind) if each is not NoneType)
    schema = TypeAdapter(kind).json_schema()
    return schema if default in (None, parameter.empty) else schema | {"default": default}
