"""Every run ends or reaches a person, who can always move it on."""

import asyncio
import itertools

import pytest

from headwaiter import Escalate, Limits, Runtime, Specialist, Team, ToolError, tool
from headwaiter.errors import BadInput, Conflict
from headwaiter.testing import ScriptedModel, call, fail, finish, plan, task
from tests.bank import LOOK_UP, PAY, asked, decide, events_of, forever, kinds, solo, until

ONE = plan(task("a", "billing", "Handle it"))
_ids = itertools.count()


@tool(read_only=True)
async def transfer() -> None:
    raise Escalate("The customer is threatening to sue.")


@tool(read_only=True)
async def broken() -> None:
    raise ToolError("The account is closed.", kind="fatal")


@tool(read_only=True)
async def page(number: int) -> str:
    return f"page {number}"


SLOW = object()
TROUBLES = {
    "timeout": ("timeout", {"plan": ONE, "billing": SLOW}),
    "planning timeout": ("timeout", {"plan": SLOW}),
    "steps": ("stuck", {"plan": ONE, "billing": lambda _: call("page", number=next(_ids))}),
    "fatal tool": ("stuck", {"plan": ONE, "billing": call("broken")}),
    "planner does not know": ("unroutable", {"plan": plan(decision="ask_human", text="Out of scope.")}),
    "nobody's": ("unroutable", {"plan": ONE, "billing": finish("No.", status="not_mine")}),
    "cannot": ("requested", {"plan": ONE, "billing": finish("Needs a manager.", status="cannot")}),
    "escalate": ("requested", {"plan": ONE, "billing": call("transfer")}),
    "doubt": ("low_confidence", {"plan": ONE, "billing": finish("Perhaps.", confidence=0.4)}),
    "bad key": ("model_unavailable", {"plan": fail(401)}),
}


@pytest.mark.parametrize("trouble", TROUBLES)
async def test_each_trouble_opens_an_item_whose_every_action_moves_the_run_on(bank, db, too_slow, trouble):
    kind, script = TROUBLES[trouble]
    script = {who: too_slow if reply is SLOW else reply for who, reply in script.items()}
    specialists = [
        Specialist("orders", "Orders", [bank.get_order()]),
        Specialist("billing", "Refunds", [transfer, broken, page]),
    ]
    limits = Limits(steps=4)
    team = Team(
        "t", specialists, ScriptedModel(orders=LOOK_UP, **script), limits=limits, waiting_reply="Hold on."
    )
    async with Runtime(team, db) as runtime:
        for action in (await runtime.run("Help")).inbox[0].actions:
            run = await runtime.run("Help")
            (item,) = run.inbox
            assert (run.status, run.answer, item.kind) == ("waiting", "Hold on.", kind)
            run = await decide(runtime, item, action, text="Sorted by hand.", owner="orders")
            if action in ("retry", "reject"):
                assert kinds(run) == [kind] and run.inbox[0].id != item.id
            else:
                answers = {"answer": "Sorted by hand.", "reassign": "It has shipped.", "approve": "Perhaps."}
                assert (run.status, run.answer, run.inbox) == (
                    "cancelled" if action == "cancel" else "done",
                    answers.get(action),
                    [],
                )
            with pytest.raises(Conflict, match=f"reviewer chose {action}"):
                await runtime.resolve(item.id, action, text="Again.", owner="orders")


async def test_two_specialists_that_point_at_each_other_stop_at_the_first_return(bank, db):
    model = ScriptedModel(
        plan=ONE,
        billing=finish("It is a delivery matter.", status="not_mine", suggest="orders"),
        orders=[finish("It is a money matter.", status="not_mine", suggest="billing")],
    )
    async with Runtime(bank.team(model), db) as runtime:
        (item,) = (await runtime.run("Help")).inbox
        assert (item.kind, len(model.requests)) == ("ping_pong", 3)
        assert "It is a delivery matter." in item.summary and "It is a money matter." in item.summary
        assert '.".' not in item.summary
        with pytest.raises(BadInput, match="orders, billing"):
            await runtime.resolve(item.id, "reassign", owner="legal")
        with pytest.raises(BadInput, match="answer is empty"):
            await runtime.resolve(item.id, "answer")


async def test_a_task_passed_along_too_often_is_ping_pong():
    script = {f"s{n}": finish("Next.", status="not_mine", suggest=f"s{n + 1}") for n in range(6)}
    model = ScriptedModel(plan=plan(task("a", "s0", "x")), **script)
    run = await Team("t", [Specialist(name, name) for name in script], model, limits=Limits(handoffs=2)).run(
        "Go"
    )
    assert (kinds(run), run.tasks[0].owner) == (["ping_pong"], "s2")


async def test_finished_work_is_kept_and_a_persons_answer_goes_into_the_write_up(bank, db):
    graph = plan(task("a", "orders", "Find"), task("b", "billing", "Refund"))
    model = ScriptedModel(
        plan=graph, orders=LOOK_UP, billing=finish("No.", status="cannot"), write_up="Both."
    )
    async with Runtime(bank.team(model), db) as runtime:
        run = await decide(runtime, (await runtime.run("Go")).inbox[0], "answer", text="Paid by cheque.")
    assert (run.answer, len(bank.looked_up)) == ("Both.", 1)
    assert "Paid by cheque." in asked(model, "write_up")[0].text


async def test_a_rejected_answer_goes_back_with_the_reviewers_words(db):
    model = ScriptedModel(clerk=[finish("Perhaps.", confidence=0.4), finish("Surely.", evidence=["Help me"])])
    async with Runtime(solo(model), db) as runtime:
        run = await decide(
            runtime, (await runtime.run("Help me")).inbox[0], "reject", text="Check the terms."
        )
    assert run.answer == "Surely."
    assert "Check the terms." in model.requests[-1].messages[-1]["content"]


async def test_waiting_for_a_person_is_free_and_the_task_gets_what_it_had_left(bank, db):
    async def slowly(asked):
        await asyncio.sleep(0.2)
        return PAY

    async with Runtime(solo(ScriptedModel(slowly), bank.refund(), limits=Limits(deadline=60)), db) as runtime:
        run = await runtime.run("Refund A1")
        run = await decide(runtime, run.inbox[0], "approve")
        first, waited, second, _ = await events_of(runtime, run, "message")
    had_left = first.message.deadline - waited.at
    assert had_left.total_seconds() < 59.8
    assert abs((second.message.deadline - second.at - had_left).total_seconds()) < 0.1


@pytest.mark.parametrize("whose", [{"limits": Limits(deadline=0.05)}, {"own": {"deadline": 0.05}}])
async def test_a_task_that_outlasts_its_teams_or_its_specialists_real_deadline_is_stopped(whose):
    run = await solo(ScriptedModel(clerk=forever), **whose).run("Hello")
    assert kinds(run) == ["timeout"] and "within 0.05 s" in run.inbox[0].summary


async def test_waiting_for_a_rate_limit_is_free(timer):
    deadlines = []

    async def limited(asked):
        deadlines.append(timer().when())
        return fail(429, "Slow down", retry_after=0.3) if len(deadlines) == 1 else finish("Hi.")

    assert (await solo(ScriptedModel(limited)).run("Hello")).answer == "Hi."
    assert deadlines[1] - deadlines[0] > 0.25


async def test_after_a_timeout_the_next_request_has_a_result_for_every_call(db, too_slow):
    attempts = itertools.count()

    @tool(read_only=True)
    async def slow() -> str:
        return "found" if next(attempts) else await too_slow()

    model = ScriptedModel(clerk=[call("slow"), finish("Found.")])
    async with Runtime(solo(model, slow), db) as runtime:
        (item,) = (await runtime.run("Look")).inbox
        assert "waiting for slow" in item.summary
        assert (await decide(runtime, item, "retry")).answer == "Found."
    assert [message["role"] for message in model.requests[-1].messages] == [
        "system",
        "user",
        "assistant",
        "tool",
    ]


async def test_cancelling_a_run_withdraws_its_items(bank, db):
    async with Runtime(solo(ScriptedModel(clerk=PAY), bank.refund()), db) as runtime:
        run = await runtime.run("Refund A1")
        await runtime.cancel(run.id)
        assert (await runtime.wait(run.id)).inbox == await runtime.inbox() == []
        with pytest.raises(Conflict, match="no longer needs"):
            await runtime.resolve(run.inbox[0].id, "approve")
    assert bank.paid == []


async def test_the_inbox_lists_the_most_urgent_first_and_then_the_oldest(bank, db):
    async with Runtime(solo(ScriptedModel(clerk=PAY), bank.refund()), db) as runtime:
        runs = [await runtime.run("Refund A1", priority=priority) for priority in (0, 5, 0, -3)]
        first = await runtime.inbox(limit=3)
        items = first + await runtime.inbox(after=first.next)
    assert [item.run_id for item in items] == [runs[n].id for n in (1, 0, 2, 3)]


async def test_runs_go_on_by_themselves_when_a_model_answers_again(db, no_backoff, monkeypatch):
    monkeypatch.setattr("headwaiter.runtime.sweeper._SETTLE_SECONDS", 0.5)
    monkeypatch.setattr("headwaiter.journal.inbox.FIRST_RETRY_SECONDS", 0.1)
    down = True
    model = ScriptedModel(lambda _: fail(503) if down else finish("Back."))
    async with Runtime(solo(model), db) as runtime:
        run = await runtime.run("Hello")
        assert kinds(run) == ["model_unavailable"]
        down = False
        assert (await until(runtime, run.id, "run.finished")).answer == "Back."


@pytest.mark.parametrize(
    ("goal", "wants_one"),
    [
        ("Can I talk to a real person?", True),
        ("This is useless. I want to speak to a manager", True),
        ("agent", True),
        ("Please transfer me to a human", True),
        ("请转人工", True),
        ("I tried to talk to an agent yesterday about A1", False),
        ("I don't want to talk to a human, just help", False),
        ("I need to talk to human resources about leave", False),
        ("Is this a gift for a person?", False),
    ],
)
async def test_a_user_who_asks_for_a_person_gets_one(goal, wants_one):
    run = await solo(ScriptedModel(clerk=finish("Hi."))).run(goal)
    assert kinds(run) == (["requested"] if wants_one else [])


async def test_a_colleague_may_be_named_in_any_letter_case(bank):
    hand_back = finish("Not mine.", status="not_mine", suggest="Orders")
    run = await bank.team(ScriptedModel(plan=ONE, billing=hand_back, orders=LOOK_UP)).run("Where is A1?")
    assert run.answer == "It has shipped."
