"""No write runs unapproved."""

import asyncio
from types import SimpleNamespace
from typing import Annotated

import pytest
from pydantic import AfterValidator

from headwaiter import Escalate, Limits, Runtime, Specialist, Team, ToolError, tool
from headwaiter.errors import BadInput, Conflict
from headwaiter.runtime.records import Records
from headwaiter.testing import ScriptedModel, call, calls, finish, plan, task
from tests.bank import LOOK_UP, PAY, asked, decide, events_of, kinds, solo


async def test_a_write_waits_and_then_runs_as_approved_without_asking_the_model_again(bank, db):
    model = ScriptedModel(clerk=PAY)
    async with Runtime(solo(model, bank.refund()), db) as runtime:
        run = await runtime.run("Refund A1")
    (item,) = run.inbox
    assert (run.status, item.kind, item.actions) == ("waiting", "approval", ["approve", "reject", "cancel"])
    assert item.details["arguments"] == {"order_id": "A1", "amount": 80, "reason": "none"}
    assert bank.paid == []

    async with Records(db) as records:
        assert (await records.resolve(item.id, "approve", by="kim")).status == "queued"
    changed_its_mind = ScriptedModel(clerk=[call("refund", order_id="A1", amount=8000), finish("Refunded.")])
    async with Runtime(solo(changed_its_mind, bank.refund()), db) as runtime:
        (run,) = await runtime.drain()
        (decision,) = await events_of(runtime, run, "inbox.resolved")
    assert (run.answer, bank.paid, decision.by) == ("Refunded.", [("A1", 80)], "kim")
    assert len(changed_its_mind.requests) == 1


async def test_of_two_decisions_at_once_one_wins_and_the_tool_runs_once(bank, db):
    async with Runtime(solo(ScriptedModel(clerk=PAY), bank.refund()), db) as runtime, Records(db) as other:
        run = await runtime.run("Refund A1")
        deciders = (runtime, runtime, other, other)
        results = await asyncio.gather(
            *(d.resolve(run.inbox[0].id, "approve") for d in deciders), return_exceptions=True
        )
        assert sum(isinstance(result, Conflict) for result in results) == 3
        assert (await runtime.wait(run.id)).status == "done"
    assert bank.paid == [("A1", 80)]


async def test_approving_one_run_does_nothing_to_another_whose_call_has_the_same_id(bank, db, monkeypatch):
    monkeypatch.setattr("headwaiter.testing.wire.secrets", SimpleNamespace(token_hex=lambda _: "1"))
    async with Runtime(solo(ScriptedModel(clerk=PAY), bank.refund()), db) as runtime:
        one, two = await runtime.run("Refund A1"), await runtime.run("Refund A1")
        replies = [(await events_of(runtime, run, "model.finished"))[0].reply for run in (one, two)]
        assert replies[0].calls[0].id == replies[1].calls[0].id
        await decide(runtime, one.inbox[0], "approve")
        assert (await runtime.get(two.id)).status == "waiting"
    assert len(bank.paid) == 1


async def test_approving_one_of_two_refunds_runs_only_that_one(bank):
    both = calls(call("refund", order_id="A1", amount=10), call("refund", order_id="A2", amount=20))
    model = ScriptedModel(clerk=[both, finish("One of two.")])
    async with Runtime(solo(model, bank.refund())) as runtime:
        first, second = (await runtime.run("Refund both")).inbox
        run = await decide(runtime, second, "approve")
        assert (run.status, run.inbox, bank.paid) == ("waiting", [first], [("A2", 20)])
        run = await decide(runtime, first, "reject", text="Too late.")
    assert (run.answer, bank.paid) == ("One of two.", [("A2", 20)])
    rejected, paid = model.requests[-1].results
    assert "declined" in rejected and "Too late." in rejected and "Paid 20" in paid


async def test_others_finish_while_one_waits_and_are_not_run_again(bank):
    graph = plan(*[task(n, "orders", f"Find {n}") for n in "xyz"], task("pay", "billing", "Refund A1"))
    model = ScriptedModel(plan=graph, orders=LOOK_UP, billing=PAY, write_up="All four.")
    async with Runtime(bank.team(model)) as runtime:
        run = await runtime.run("Everything")
        assert [task.status for task in run.tasks] == ["done", "done", "done", "waiting"]
        assert not runtime.feeds.live
        run = await decide(runtime, run.inbox[0], "approve")
    assert (run.answer, len(bank.looked_up), run.usage.model_calls) == ("All four.", 3, 10)


@pytest.mark.parametrize(
    ("policy", "waits"),
    [
        (lambda amount, **_: amount > 100, False),
        (lambda amount, **_: amount > 50, True),
        (lambda **_: 1 / 0, True),
        (False, False),
    ],
)
async def test_the_tools_policy_decides_and_one_that_raises_asks(bank, policy, waits):
    run = await solo(ScriptedModel(clerk=PAY), bank.refund(approval=policy)).run("Refund A1")
    assert (bool(run.inbox), bool(bank.paid)) == (waits, not waits)


async def test_edited_arguments_are_validated_again(bank):
    model = ScriptedModel(clerk=PAY)
    async with Runtime(solo(model, bank.refund())) as runtime:
        (item,) = (await runtime.run("Refund A1")).inbox
        for bad in ({"order_id": "A1", "amount": "lots"}, {"order_id": "A1", "amount": float("nan")}, {}):
            with pytest.raises(BadInput, match="amount"):
                await runtime.resolve(item.id, "approve", arguments=bad)
        with pytest.raises(BadInput, match="takes approve, reject, cancel"):
            await runtime.resolve(item.id, "retry")
        await decide(runtime, item, "approve", arguments={"order_id": "A1", "amount": 30})
    assert bank.paid == [("A1", 30)]
    assert "A reviewer changed the arguments" in model.requests[-1].results[0]


async def test_a_validator_that_converts_a_value_does_so_once():
    charged = []

    @tool
    def charge(cents: Annotated[int, AfterValidator(lambda dollars: dollars * 100)]) -> None:
        charged.append(cents)

    async with Runtime(
        solo(ScriptedModel(clerk=[call("charge", cents=5), finish("Ok.")]), charge)
    ) as runtime:
        (item,) = (await runtime.run("Charge")).inbox
        await decide(runtime, item, "approve")
    assert charged == [500] == [item.details["arguments"]["cents"]]


async def test_confirm_words_the_item_or_refuses_before_anyone_is_asked(bank):
    def confirm(ctx, order_id, amount, **_):
        if order_id != "A1":
            raise ToolError("That order is not yours.", hint="Ask for the number.")
        return f"Return ${amount:g} to your Visa?"

    model = ScriptedModel(clerk=[call("refund", order_id="B9", amount=1), *PAY])
    run = await solo(model, bank.refund(confirm=confirm)).run("Refund")
    assert [item.summary for item in run.inbox] == ["Return $80 to your Visa?"]
    assert "That order is not yours. Hint: Ask for the number." in model.requests[1].results[0]


def discreet(text, ctx):
    if "secret" in text:
        raise Escalate("It tells a secret.")
    return text.replace("Visa", "card")


@pytest.mark.parametrize(
    ("approver", "wording", "kind", "summary"),
    [
        ("user", "Refund your Visa?", "approval", "Refund your card?"),
        ("user", "A secret?", "requested", "A guard stopped a confirmation of refund: It tells a secret."),
        ("reviewer", "A secret Visa?", "approval", "A secret Visa?"),
    ],
)
async def test_output_guards_see_what_the_user_is_asked_to_confirm(bank, approver, wording, kind, summary):
    refund = bank.refund(approver=approver, confirm=lambda ctx, **_: wording)
    run = await solo(ScriptedModel(clerk=PAY), refund, output_guards=[discreet]).run("Refund A1")
    assert [(item.kind, item.summary) for item in run.inbox] == [(kind, summary)]
    assert not bank.paid and "secret" not in run.answer and "Visa" not in run.answer


async def test_a_tool_that_a_user_may_not_use_is_neither_offered_nor_run(bank):
    model = ScriptedModel(clerk=PAY)
    refund = bank.refund(approval=False, allow=lambda ctx: ctx.context["staff"])
    async with Runtime(solo(model, refund)) as runtime:
        for context in ({"staff": False}, {}):
            await runtime.run("Refund A1", context=context)
        assert bank.paid == [] and {tuple(request.tools) for request in model.requests} == {("finish",)}
        await runtime.run("Refund A1", context={"staff": True})
    assert len(bank.paid) == 1


async def test_a_repeated_write_needs_approval_whatever_the_policy_and_shows_the_earlier_one(bank):
    run = await solo(ScriptedModel(clerk=PAY[0]), bank.refund(approval=False)).run("Refund A1")
    assert (kinds(run), len(bank.paid)) == (["approval"], 1)
    assert run.inbox[0].details["earlier"]["outcome"] == "ok"


async def test_a_repeat_is_known_across_a_thread_by_its_resource_but_not_across_users(bank, db):
    amounts = iter((10, 20, 30))
    model = ScriptedModel(
        clerk=[lambda _: call("refund", order_id="A1", amount=next(amounts)), finish("Ok.")]
    )
    async with Runtime(solo(model, bank.refund(approval=False, resource="order:{order_id}")), db) as runtime:
        runs = [await runtime.run("Refund A1", thread="t", user=user) for user in ("ann", "ann", "bob")]
    assert [run.status for run in runs] == ["done", "waiting", "done"]
    assert runs[1].inbox[0].details["earlier"]["arguments"]["amount"] == 10


async def test_a_second_request_in_a_thread_shows_the_first_while_that_still_waits(bank, db):
    async with Runtime(solo(ScriptedModel(clerk=PAY), bank.refund()), db) as runtime:
        first, second = [await runtime.run("Refund A1", thread="t") for _ in range(2)]
        assert second.inbox[0].details["earlier"]["outcome"] == "pending"
        for run in (first, second):
            await decide(runtime, run.inbox[0], "reject")
        assert "earlier" not in (await runtime.run("Refund A1", thread="t")).inbox[0].details


@pytest.mark.parametrize(("after", "expected"), [([], ["conflict"]), (["a"], [])])
async def test_two_unordered_tasks_that_write_one_resource_conflict(bank, db, after, expected):
    @tool(approval=False, resource="order:{order_id}")
    async def ship(order_id: str) -> str:
        return "Shipped"

    model = ScriptedModel(
        plan=plan(task("a", "orders", "Ship A1"), task("b", "billing", "Refund A1", after)),
        orders=[call("ship", order_id="A1"), finish("Shipped.")],
        billing=PAY,
        write_up="Both.",
    )
    refund = bank.refund(approval=False, resource="order:{order_id}")
    team = Team("t", [Specialist("orders", "o", [ship]), Specialist("billing", "b", [refund])], model)
    async with Runtime(team, db) as runtime:
        run = await runtime.run("Both")
        assert kinds(run) == expected
        for item in run.inbox:
            run = await decide(runtime, item, "approve")
    assert (run.status, len(bank.paid)) == ("done", 1)


async def test_writes_to_one_resource_take_turns_across_runs_and_processes(bank, db):
    inside, most = 0, 0

    async def linger():
        nonlocal inside, most
        inside += 1
        most = max(most, inside)
        await asyncio.sleep(0.02)
        inside -= 1

    team = solo(ScriptedModel(clerk=PAY), bank.refund(linger, approval=False, resource="order:{order_id}"))
    async with Runtime(team, db) as one, Runtime(team, db) as two:
        await asyncio.gather(*(runtime.run("Refund A1") for runtime in (one, two) * 3))
    assert (len(bank.paid), most) == (6, 1)


async def test_a_wait_that_nobody_answers_fails_the_run_and_never_approves(bank, db):
    async with Runtime(
        solo(ScriptedModel(clerk=PAY), bank.refund(), limits=Limits(wait=0.05)), db
    ) as runtime:
        run = await runtime.start("Refund A1")
        last = [event async for event in runtime.events(run.id, through_waits=True)][-1]
        assert (last.status, bank.paid, await runtime.inbox()) == ("failed", [], [])
        assert "Limits.wait" in last.error


async def test_a_run_that_waited_resumes_under_a_team_that_has_lost_its_tool_or_specialist(bank):
    model = ScriptedModel(
        clerk=[PAY[0], finish("I can no longer do that.", status="cannot")], other=finish("Hi.")
    )
    async with Runtime(solo(model, bank.refund())) as runtime:
        one, two = await runtime.run("Refund A1"), await runtime.run("Refund A1")
    async with Runtime(solo(model, bank.refund(name="repay"))) as runtime:
        assert kinds(await decide(runtime, one.inbox[0], "approve")) == ["requested"]
        assert 'no tool named "refund"' in asked(model, "clerk")[-1].results[0]
    async with Runtime(Team("solo", [Specialist("other", "New")], model)) as runtime:
        (item,) = (await decide(runtime, two.inbox[0], "approve")).inbox
        assert item.kind == "unroutable"
        assert (await decide(runtime, item, "reassign", owner="other")).answer == "Hi."
    assert bank.paid == []


async def test_a_validator_that_breaks_fails_the_call_and_not_the_run():
    @tool
    async def pay(currency: Annotated[str, AfterValidator(lambda code: {"usd": "USD"}[code])]) -> None:
        raise AssertionError

    model = ScriptedModel(clerk=[call("pay", currency="eur"), finish("Dollars only.")])
    assert (await solo(model, pay).run("Pay")).answer == "Dollars only."
    assert "KeyError" in model.requests[-1].results[0]


async def test_a_set_is_the_same_argument_in_whatever_order_it_is_stored():
    """The order of a set of strings changes with the process. That of 0 and 8 does with the call."""

    @tool(approval=False)
    async def cancel(items: set[int]) -> None: ...

    model = ScriptedModel(clerk=[call("cancel", items=[0, 8]), call("cancel", items=[8, 0]), finish("Done.")])
    assert kinds(await solo(model, cancel).run("Cancel")) == ["approval"]


async def test_a_read_that_was_interrupted_is_not_resumed_as_a_write(bank, too_slow):
    model = ScriptedModel(clerk=[PAY[0], PAY[0]])
    async with Runtime(solo(model, bank.refund(too_slow, read_only=True))) as runtime:
        (item,) = (await runtime.run("Refund A1")).inbox
    async with Runtime(solo(model, bank.refund())) as runtime:
        run = await decide(runtime, item, "retry")
    assert (item.kind, kinds(run), len(bank.paid)) == ("timeout", ["approval"], 1)


@pytest.mark.parametrize(
    ("rule", "approver"),
    [
        (lambda amount, **_: "user" if amount < 100 else "reviewer", "user"),
        (lambda **_: "customer", "reviewer"),
        (lambda **_: 1 / 0, "reviewer"),
    ],
)
async def test_a_rule_picks_the_approver_and_a_broken_one_picks_a_reviewer(bank, rule, approver):
    run = await solo(ScriptedModel(clerk=PAY), bank.refund(approver=rule)).run("Refund A1")
    assert ([item.approver for item in run.inbox], bank.paid) == ([approver], [])


async def test_a_confirm_that_breaks_asks_nobody_and_runs_nothing(bank):
    model = ScriptedModel(clerk=PAY)
    run = await solo(model, bank.refund(confirm=lambda ctx, **_: 1 / 0)).run("Refund A1")
    assert "approval" not in kinds(run) and not bank.paid
    assert "could not be checked. ZeroDivisionError" in model.requests[1].results[0]


async def test_an_approval_does_not_cover_an_argument_that_the_tool_has_gained_since(bank):
    @tool
    async def refund(order_id: str, amount: float, reason: str = "none", currency: str = "EUR") -> None:
        bank.paid.append(currency)

    model = ScriptedModel(clerk=PAY)
    (item,) = (await solo(model, bank.refund()).run("Refund A1")).inbox
    async with Runtime(solo(model, refund)) as runtime:
        await decide(runtime, item, "approve")
    assert not bank.paid and "The tool has changed" in model.requests[1].results[0]


@pytest.mark.parametrize(("kept", "status"), [(False, "waiting"), (True, "done")])
async def test_a_repeat_is_known_after_its_tool_is_renamed(bank, db, kept, status):
    """While the team has both tools, they are two kinds of change to one resource."""
    old = bank.refund(approval=False, resource="order:{order_id}")
    new = bank.refund(approval=False, resource="order:{order_id}", name="repay")
    await solo(ScriptedModel(clerk=PAY), old).run("Refund A1", thread="t", db=db)
    model = ScriptedModel(clerk=[call("repay", order_id="A1", amount=70), finish("Refunded.")])
    run = await solo(model, new, *[old] * kept).run("Refund A1", thread="t", db=db)
    assert (run.status, len(bank.paid)) == (status, 1 + kept)
