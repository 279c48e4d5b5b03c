import json
from typing import Any, Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field

from headwaiter.models import Request, Shape, User
from headwaiter.testing import ScriptedModel, call


class Item(BaseModel):
    sku: str
    count: int = 1
    parts: list["Item"] = []


class Order(BaseModel):
    first: Item = Field(description="The main item.")
    default: Literal["post", "courier"] = "post"
    pattern: str | None = "plain"


SAID = {
    "first": {"sku": "a", "count": None, "parts": [{"sku": "b", "count": 2, "parts": None}]},
    "default": None,
    "pattern": None,
}
MEANT = {"first": {"sku": "a", "parts": [{"sku": "b", "count": 2}]}, "pattern": None}


def request(*schemas):
    return Request("", [User("Go")], tuple(Shape(f"t{n}", "", schema) for n, schema in enumerate(schemas)))


@pytest.mark.parametrize("tools", ["native", "json"])
async def test_nulls_that_stand_for_omitted_arguments_are_dropped(ask, tools):
    schema = Order.model_json_schema()
    reply = await ask(ScriptedModel(call("t0", **SAID), tools=tools), request(schema))
    assert json.loads(reply.calls[0].arguments) == MEANT
    assert schema == Order.model_json_schema()
    jsonschema.validate(MEANT, schema)


async def test_a_strict_schema_requires_everything_and_tells_the_defaults(ask):
    model = ScriptedModel(call("t0"))
    await ask(model, request(Order.model_json_schema()))
    function = model.requests[0].body["tools"][0]["function"]
    schema = function["parameters"]
    assert function["strict"]
    for part in (schema, schema["$defs"]["Item"]):
        assert (part["required"], part["additionalProperties"]) == ([*part["properties"]], False)
    assert schema["properties"]["first"] == {
        "anyOf": [{"$ref": "#/$defs/Item"}],
        "description": "The main item.",
    }
    assert schema["properties"]["pattern"]["description"] == 'Default: "plain".'
    assert schema["properties"]["default"]["description"] == 'Default: "post".'
    jsonschema.validate(SAID, schema)


async def test_json_tools_keep_each_tools_definitions_apart(ask):
    other = {
        "type": "object",
        "properties": {"x": {"$ref": "#/$defs/Item"}},
        "$defs": {"Item": {"enum": [1]}},
    }
    model = ScriptedModel(call("t0"), tools="json")
    await ask(model, request(Order.model_json_schema(), other))
    validator = jsonschema.Draft202012Validator(
        model.requests[0].body["response_format"]["json_schema"]["schema"]
    )
    assert validator.is_valid(
        {"calls": [{"name": "t0", "arguments": SAID}, {"name": "t1", "arguments": {"x": 1}}]}
    )
    assert not validator.is_valid({"calls": [{"name": "t1", "arguments": SAID}]})


@pytest.mark.parametrize("kind", [dict[str, int], dict, Any, set[int], tuple[int, str]])
async def test_a_schema_that_strict_mode_cannot_say_is_sent_as_it_is(ask, kind):
    class Arguments(BaseModel):
        value: kind

    model = ScriptedModel(call("t0"))
    await ask(model, request(Arguments.model_json_schema()))
    function = model.requests[0].body["tools"][0]["function"]
    assert function["parameters"] == Arguments.model_json_schema()
    assert "strict" not in function
