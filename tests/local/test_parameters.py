from datetime import date
from enum import Enum
from typing import Annotated, Literal

import pytest
from pydantic import Field

from headwaiter import tool
from headwaiter.local.parameters import find, parameters_of
from headwaiter.local.wording import worded

Order = Annotated[str, Field(pattern=r"^#W\d{3}$")]


class Speed(Enum):
    SLOW = "standard"
    FAST = "next_day"


def refund(order_id: Order, amount: float, limit: int = 5): ...
def cancel(reason: Literal["no longer needed", "ordered by mistake"]): ...
def ship(speed: Speed, day: date, email: str | None = None): ...
def transfer(from_account: Order, to_account: Order): ...
def ticket(ticket_id: str, priority: Literal["high", "very high"]): ...
def pause(days: int): ...


def parameters(function):
    return parameters_of(tool(function).signature.schema)


@pytest.mark.parametrize(
    ("function", "text", "values"),
    [
        (refund, "Refund $1,200.50 on #W123.", {"order_id": ["#W123"], "amount": [1200.5]}),
        (refund, "w123 came 3 days ago, refund 20", {"order_id": ["#W123"], "amount": [20]}),
        (refund, "#W1234 and XW123", {}),
        (refund, "#W123, not #W456", {"order_id": ["#W123"]}),
        (refund, "refund 5 or 10, limit 2", {"amount": [5, 10], "limit": [2]}),
        (refund, "给订单#W123退款20元", {"order_id": ["#W123"], "amount": [20]}),
        (cancel, "I ordered it by mistake", {"reason": ["ordered by mistake"]}),
        (ship, "Next day on 2031-05-04", {"speed": ["next_day"], "day": ["2031-05-04"]}),
        (ship, "not standard, tell a.b+c@example.com.", {"email": ["a.b+c@example.com"]}),
        (transfer, "to #W111 from #W222", {"to_account": ["#W111"], "from_account": ["#W222"]}),
        (transfer, "between #W111 and #W222", {}),
        (ticket, "make T-1042 very high", {"ticket_id": ["T-1042"], "priority": ["very high"]}),
        (pause, "pause for 3 days at 5 pm", {"days": [3]}),
    ],
)
def test_arguments_are_found_by_their_schemas(function, text, values):
    assert find(parameters(function), text) == values


@pytest.mark.parametrize(
    ("answer", "values"), [("I don't need it any more", ["no longer needed"]), ("purple", [])]
)
def test_an_answer_may_name_a_choice_in_other_words(answer, values):
    assert parameters(cancel)[0].answered(answer) == values


@pytest.mark.parametrize(
    ("template", "result", "text"),
    [
        (
            "{id} goes to {to.city} for {total:.2f}",
            {"to": {"city": "{id}"}, "total": 5},
            "7 goes to {id} for 5.00",
        ),
        ("- {name}", [{"name": "lamp"}, {"name": "desk"}], "- lamp\n- desk"),
        ("You have {result}.", ["a", "b"], "You have a, b."),
        (None, {"order_status": "paid", "gift": False}, "order status: paid\ngift: no"),
        (None, None, "Done."),
    ],
)
def test_a_result_is_worded_by_its_template(template, result, text):
    assert worded(template, {"id": 7}, result) == text
