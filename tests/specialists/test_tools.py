import enum
import socket
from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from headwaiter import Limits, Rule, Specialist, Step, Team, ToolContext, ToolError, tool
from headwaiter.errors import BadInput


class Size(enum.Enum):
    SMALL = "small"


class Line(BaseModel):
    price: float


@tool
def order(
    ctx: ToolContext,
    sku: Annotated[str, Field(pattern=r"^S\d+$")],
    schema: Literal["a", "b"] = "a",
    count: int = Field(1, gt=0),
    on: date | None = None,
    size: Size = Size.SMALL,
    lines: list[Line] = [],  # noqa: B006
) -> None:
    """Place an order.

    Not for refunds.

    Args:
        sku: The product's code.

    Returns:
        Nothing.
    """


def test_the_schema_comes_from_hints_and_the_docstring():
    schema = order.signature.schema
    assert order.description == "Place an order.\n\nNot for refunds."
    assert (schema["required"], schema["additionalProperties"]) == (["sku"], False)
    assert schema["properties"]["sku"] == {
        "type": "string",
        "pattern": r"^S\d+$",
        "description": "The product's code.",
    }
    assert list(schema["properties"]) == ["sku", "schema", "count", "on", "size", "lines"]


def test_arguments_become_typed_values_and_plain_json_with_defaults():
    parsed = order.signature.parse('{"sku": "S1", "on": "2026-03-04", "lines": [{"price": 2}]}')
    assert (parsed.values["on"], parsed.values["lines"]) == (date(2026, 3, 4), [Line(price=2)])
    assert parsed.plain == {
        "sku": "S1", "schema": "a", "count": 1, "on": "2026-03-04", "size": "small", "lines": [{"price": 2}],
    }  # fmt: skip


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "sku: Field required"),
        ('{"sku": "x"}', "sku: String should match pattern"),
        ('{"sku": "S1", "count": 0}', "count: Input should be greater than 0"),
        ('{"sku": "S1", "colour": 1}', "colour: Extra inputs"),
        ('{"sku": "S1", "lines": [{"price": NaN}]}', "not valid JSON"),
        ('{"sku": "S1", "lines": [{"price": "inf"}]}', "infinity"),
        ('{"sku": "S', "not valid JSON"),
        ("[]", "not a JSON object"),
    ],
)
def test_invalid_arguments_get_an_error_that_a_model_can_act_on(text, complaint):
    with pytest.raises(ToolError, match=complaint):
        order.signature.parse(text)


def bare(order_id): ...
def starred(*ids: str): ...
def connected(line: socket.socket): ...
def fine(order_id: str): ...


def team(**options):
    return Team("t", [Specialist("a", "A")], **options)


@pytest.mark.parametrize(
    ("define", "complaint"),
    [
        (lambda: tool(bare), 'no type hint for "order_id"'),
        (lambda: tool(starred), "by name"),
        (lambda: tool(connected), "ctx.deps"),
        (lambda: tool(fine, readonly=True), 'no option "readonly"'),
        (lambda: tool(fine, resource="order:{id}"), "its parameters are: order_id"),
        (lambda: tool(fine, cache=5), "Only reads"),
        (lambda: tool(fine, approval="no"), "True, False or a function"),
        (lambda: tool(fine, name="finish"), "another name"),
        (
            lambda: Specialist("a", "A", [tool(fine, name=f"t{n}") for n in range(16)]),
            "16 tools; the limit is 15",
        ),
        (lambda: Specialist("a", "A", [order, order]), 'two tools named "order"'),
        (lambda: Specialist("a", "A", [fine]), "@tool"),
        (lambda: Team("t", []), "at least one"),
        (lambda: Team("t", [Specialist("a", "A")] * 2), 'two specialists named "a"'),
        (lambda: team(rules=[Rule("x", owner="b")]), 'rule for "b"'),
        (lambda: team(plan=[Step("s", owner="a", after=["s"])]), "cycle"),
        (lambda: Rule("(", reply="x"), "not a regular expression"),
        (lambda: Limits(min_confidence=70), "from 0 to 1"),
    ],
)
def test_a_bad_definition_is_refused_with_its_cause(define, complaint):
    with pytest.raises(BadInput, match=complaint):
        define()
