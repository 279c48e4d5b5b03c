"""A team with no language model, through `Runtime`."""

from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from headwaiter import Limits, Rule, Runtime, Specialist, Team, ToolContext, ToolError, tool
from headwaiter.examples.helpdesk.team import team as helpdesk
from headwaiter.examples.shop.team import team as after_sales

OrderId = Annotated[str, Field(pattern=r"#W\d{3}")]
STATUS = {"#W111": "shipped", "#W222": "pending"}


class Address(BaseModel):
    street: str


@tool(read_only=True, examples=["Where is my order?"], reply="Order {order_id} is {status}.")
async def get_order(order_id: OrderId) -> dict | None:
    """Look up one order. Not for refunds."""
    if order_id == "#W404":
        raise ToolError("There is no such order.", hint="Check the id.")
    if order_id == "#W500":
        raise RuntimeError("order table is on host db7")
    return {"status": STATUS[order_id]} if order_id in STATUS else None


@tool(examples=["I have moved house"])
async def change_address(address: Address) -> None:
    """Change the delivery address."""


@tool(approval=False, examples=["I want my money back"], reply="Refunded ${amount:.2f}.")
async def refund(ctx: ToolContext, order_id: OrderId, amount: float) -> None:
    """Pay money back for an order."""
    if amount > 100:
        raise ToolError("That is more than the order cost.")


@tool(read_only=True, examples=["My email is ann@example.com"], reply="Hello.")
async def sign_in(ctx: ToolContext, email: str) -> str | None:
    """Sign the customer in."""
    if not email.endswith("example.com"):
        return None
    ctx.state["customer"] = email
    return email


@tool(read_only=True, examples=["How many points do I have?"], reply="{who} has {points} points.")
async def get_points(ctx: ToolContext) -> dict:
    """Show loyalty points."""
    if "customer" not in ctx.state:
        raise ToolError("Please sign in first.")
    return {"who": ctx.state["customer"], "points": 5}


@tool(read_only=True, examples=["Is it raining?"], reply="Sunny in {city}.")
async def get_weather(city: str) -> str:
    """Tell the weather."""
    return "sunny"


ORDERS = Specialist("orders", "Order status and delivery", [get_order, change_address])
BILLING = Specialist("billing", "Refunds and charges", [refund])
TEAM = Team("shop", [ORDERS, BILLING, Specialist("sky", "The weather", [get_weather])])


@pytest.fixture
async def shop(db):
    async with Runtime(TEAM, db) as runtime:
        yield runtime


async def talk(runtime, *goals):
    return [await runtime.run(goal, thread="chat", user="ann") for goal in goals]


async def answers(runtime, *goals):
    return [run.answer for run in await talk(runtime, *goals)]


async def decide(runtime, run, action, **fields):
    await runtime.resolve(run.inbox[0].id, action, **fields)
    return await runtime.wait(run.id)


@pytest.mark.parametrize(
    ("goal", "answer"),
    [
        ("Where is #W111?", "Order #W111 is shipped."),
        ("Hi! I bought a lamp last week. Has w111 shipped? Can you help?", "Order #W111 is shipped."),
        ("Where are #W111 and #W222?", "Order #W111 is shipped.\nOrder #W222 is pending."),
        ("Thanks", "You are welcome."),
        ("Where is #W333?", "I found nothing for #W333."),
        ("Hello!", "I can help with:\n- Order status and delivery\n- Refunds and charges\n- The weather"),
    ],
)
async def test_a_goal_is_answered_with_no_model_call(shop, goal, answer):
    run = await shop.run(goal)
    assert (run.status, run.answer, run.usage.model_calls) == ("done", answer, 0)


async def test_a_write_waits_for_approval_whatever_its_policy_while_the_rest_goes_ahead(shop):
    run = await shop.run("Where is #W111 and refund $20 for #W222")
    assert [(task.owner, task.status) for task in run.tasks] == [("orders", "done"), ("billing", "waiting")]
    assert run.inbox[0].details["arguments"] == {"order_id": "#W222", "amount": 20}
    run = await decide(shop, run, "approve", arguments={"order_id": "#W222", "amount": 15})
    assert run.answer == "Order #W111 is shipped.\n\nRefunded $15.00."


async def test_a_rejected_write_is_told_without_the_reviewers_words(shop):
    run = await decide(shop, await shop.run("Refund $20 for #W222"), "reject", text="Looks like fraud")
    assert run.answer == '"Refund" was not approved, so it was not done.'


async def test_a_request_that_comes_in_place_of_a_yes_is_asked_for_again():
    @tool(approver="user", examples=["Cancel my subscription"])
    async def cancel_subscription() -> None:
        """Cancel the subscription."""

    async with Runtime(
        Team("desk", [Specialist("plans", "Subscriptions", [cancel_subscription])])
    ) as runtime:
        await runtime.run("Cancel my subscription", thread="t")
        run = await runtime.run("What does it cost?", thread="t")
    assert run.answer.startswith('"Cancel subscription" was not approved') and "ask again" in run.answer


async def test_a_write_that_fails_goes_to_a_person(shop):
    run = await decide(shop, await shop.run("Refund $200 for #W222"), "approve")
    assert "more than the order cost" in run.inbox[0].summary


@pytest.mark.parametrize(
    ("goal", "kind"),
    [
        ("Tell me a joke", "unroutable"),
        ("Where is #W111? " * 50, "unroutable"),
        ("Where is #W111 " + "x" * 5000, "unroutable"),
        ("Change my delivery address", "requested"),
        ("Please do not refund #W111", "unroutable"),
        ("I do NOT want to refund #W111", "unroutable"),
        ("What happens if I ask for my money back for #W111?", "unroutable"),
        ("Delete my order #W111", "unroutable"),
    ],
    ids=["unknown", "many parts", "long", "needs an object", "forbids", "declines", "supposes", "no lookup"],
)
async def test_what_it_cannot_do_goes_to_a_person(shop, goal, kind):
    assert [item.kind for item in (await shop.run(goal)).inbox] == [kind]


async def test_a_part_that_no_tool_serves_is_not_dropped(shop):
    run = await shop.run("Where is #W111? Also, what is the capital of France?")
    assert [item.kind for item in run.inbox] == ["unroutable"]
    run = await decide(shop, run, "answer", text="Paris.")
    assert run.answer == "Order #W111 is shipped.\n\nParis."


async def test_missing_arguments_are_asked_for_one_at_a_time(shop):
    first, second, third = await talk(shop, "I want a refund", "it's #W222", "12.50")
    assert (first.answer, first.needs_input) == ("What is the order id?", True)
    assert second.answer == "What is the amount?"
    assert third.inbox[0].details["arguments"] == {"order_id": "#W222", "amount": 12.5}


async def test_two_amounts_are_a_question_and_not_a_guess(shop):
    assert await answers(shop, "Refund 10 or 20 for #W222") == ["Which amount: 10 or 20?"]


async def test_plain_words_are_taken_from_the_answer(shop):
    assert await answers(shop, "What's the weather like?", "Oslo") == ["What is the city?", "Sunny in Oslo."]


async def test_an_order_named_earlier_still_holds_unless_another_is_meant(shop):
    said = await answers(shop, "Where is #W111?", "Has my order shipped?", "Where is my other order?")
    assert said[1:] == ["Order #W111 is shipped.", "What is the order id?"]


async def test_two_useless_answers_bring_in_a_person(shop):
    _, again, last = await talk(shop, "Where is my order?", "dunno", "purple")
    assert again.answer == "I could not find the order id in that. What is the order id?"
    assert [item.kind for item in last.inbox] == ["requested"]


@pytest.mark.parametrize(
    ("reply", "answer"), [("Never mind", "All right."), ("Where is #W111?", "Order #W111 is shipped.")]
)
async def test_the_user_may_drop_a_question(shop, reply, answer):
    assert (await answers(shop, "I want a refund", reply))[-1] == answer


async def test_a_refused_value_is_asked_for_again(shop):
    said = await answers(shop, "Where is #W404?", "#W111")
    assert said == ["There is no such order. What is the order id?", "Order #W111 is shipped."]


async def test_a_tools_crash_is_never_shown_to_the_user(shop):
    run = await shop.run("Where is #W500?")
    assert "db7" in run.inbox[0].summary
    assert "db7" not in run.answer


TOGETHER = [Specialist("account", "Accounts", [sign_in, get_points]), ORDERS]
APART = [Specialist("account", "Accounts", [sign_in]), Specialist("loyalty", "Loyalty", [get_points])]
SHARED = [Specialist("account", "Accounts", [sign_in]), Specialist("club", "Loyalty", [sign_in, get_points])]


@pytest.mark.parametrize("specialists", [TOGETHER, APART, SHARED], ids=["together", "apart", "shared"])
async def test_a_tool_that_wants_a_sign_in_gets_one_and_is_called_again(db, specialists):
    async with Runtime(Team("shop", specialists), db) as runtime:
        said = await answers(runtime, "How many points have I got?", "bo@example.com")
        at_once = await runtime.run("I am cy@example.com. How many points do I have?")
    assert said == ["Please sign in first. What is the e-mail address?", "bo@example.com has 5 points."]
    assert at_once.answer == "cy@example.com has 5 points."


async def test_a_sign_in_that_finds_nobody_is_asked_for_again(db):
    async with Runtime(Team("shop", TOGETHER), db) as runtime:
        said = await answers(runtime, "How many points have I got?", "bo@example.org", "bo@example.com")
    assert said[1] == "I found nothing for bo@example.org. What is the e-mail address?"
    assert said[2] == "bo@example.com has 5 points."


async def test_a_question_is_answered_after_a_restart(db):
    for goal in ("Where is my order?", "#W222"):
        async with Runtime(TEAM, db) as runtime:
            said = await answers(runtime, goal)
    assert said == ["Order #W222 is pending."]


async def test_a_rule_hands_a_goal_to_a_lone_tool(db):
    async with Runtime(Team("shop", [ORDERS, BILLING], rules=[Rule("oops", owner="billing")]), db) as runtime:
        assert await answers(runtime, "oops #W111") == ["What is the amount?"]


async def test_more_requests_than_a_run_may_have_tasks_go_to_a_person(db):
    async with Runtime(Team("shop", [ORDERS, BILLING], limits=Limits(tasks=1)), db) as runtime:
        run = await runtime.run("Where is #W111 and refund $20 for #W222")
    assert "at most 1" in run.inbox[0].summary


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"allow": lambda ctx: False}, "may not use"),
        ({"reply": "{typo}"}, "typo"),
        ({"needs_model": True}, "language model"),
    ],
)
async def test_a_tool_that_cannot_be_used_or_worded_goes_to_a_person(db, options, reason):
    lookup = tool(get_order.function, read_only=True, **options)
    async with Runtime(Team("shop", [Specialist("orders", "Order status", [lookup])]), db) as runtime:
        assert reason in (await runtime.run("Where is #W111?")).inbox[0].summary


async def test_a_long_result_is_still_good_evidence(db):
    @tool(read_only=True)
    async def list_orders() -> list[dict]:
        """List my orders."""
        return [
            {"order_id": f"#W{number}", "note": 'a "quoted"\nline', "total": 1200.5} for number in range(5000)
        ]

    async with Runtime(Team("shop", [Specialist("orders", "Orders", [list_orders])]), db) as runtime:
        run = await runtime.run("List my orders")
    assert run.status == "done"
    assert run.answer.endswith("4980 more")


async def test_a_question_about_nobodys_own_record_is_for_the_help_pages(db, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with Runtime(helpdesk, db) as runtime:
        assert "$8" in (await runtime.run("how much is the business plan")).answer
        assert "free plan" in (await runtime.run("what plan am i on? pat@example.org")).answer
        assert (await runtime.run("what plan is the customer on?")).answer == "What is the e-mail address?"


async def test_the_shop_takes_a_disputed_charge_to_a_person(db):
    run = await after_sales.run("I was charged twice for #W1000001. sam@example.com", db=db)
    assert [item.kind for item in run.inbox] == ["requested"]
