"""Threads, questions, confirmations, messages during a run, and memory."""

import asyncio

import orjson
import pytest

from headwaiter import Runtime, Step, ToolContext, tool
from headwaiter.errors import Conflict
from headwaiter.testing import ScriptedModel, call, calls, fail, finish, plan, task
from tests.bank import LOOK_UP, PAY, asked, decide, kinds, solo, until

ANN = {"thread": "t", "user": "ann"}


def goal_of(request):
    return request.text.split("The user's words:\n")[1].split("\n")[1]


async def test_a_threads_runs_go_one_at_a_time_in_order_and_each_sees_those_before(db):
    model = ScriptedModel(lambda asked: finish(f"Re {goal_of(asked)}"))
    async with Runtime(solo(model), db) as one, Runtime(solo(model), db) as two:
        runs = [await (one, two)[n % 2].start(f"turn {n}", **ANN) for n in range(6)]
        await one.wait(runs[-1].id)
    assert [goal_of(request) for request in model.requests] == [f"turn {n}" for n in range(6)]
    assert all(f"Team: Re turn {n}" in model.requests[-1].text for n in range(5))


async def test_the_answer_to_a_question_goes_back_to_its_specialist_with_the_tasks_that_waited(bank, db):
    model = ScriptedModel(
        plan=plan(task("find", "orders", "Find it"), task("pay", "billing", "Refund it", ["find"])),
        orders=[LOOK_UP[0], finish("Which one?", status="need_input"), finish("A1.", evidence=["shipped"])],
        billing=PAY,
    )
    async with Runtime(bank.team(model, bank.refund(approval=False)), db) as runtime:
        run = await runtime.run("Refund my order", **ANN)
        assert (run.status, run.needs_input, run.answer, run.inbox) == ("done", True, "Which one?", [])
        run = await runtime.run("The blue one", **ANN)
    assert (run.answer, run.needs_input, len(asked(model, "plan"))) == ("Refunded.", False, 1)
    resumed = asked(model, "orders")[-1]
    assert "shipped" in resumed.results[0] and "The blue one" in resumed.messages[-1]["content"]
    assert len(bank.looked_up) == 1


@pytest.mark.parametrize("suggest", [None, "orders"])
async def test_a_user_who_changes_the_subject_gets_a_new_plan(bank, db, suggest):
    first = plan(task("a", "billing", "Refund"), task("b", "billing", "Close the account", ["a"]))
    plans = iter([first, plan(task("a", "orders", "Find"))])
    billing = [
        finish("Which one?", status="need_input"),
        finish("That is something else.", status="not_mine", suggest=suggest),
    ]
    async with Runtime(
        bank.team(ScriptedModel(plan=lambda _: next(plans), billing=billing, orders=LOOK_UP)), db
    ) as runtime:
        await runtime.run("Refund my order", **ANN)
        assert (await runtime.run("Never mind. Where is A1?", **ANN)).answer == "It has shipped."


@pytest.mark.parametrize("question", ["What is wrong?", "Which order? Please give its number."])
async def test_the_planner_meets_a_vague_goal_with_a_question(bank, question):
    run = await bank.team(ScriptedModel(plan=plan(decision="reply", text=question))).run("Help")
    assert (run.answer, run.needs_input) == (question, True)


@pytest.mark.parametrize(
    ("reply", "paid"),
    [("Yes, please!", 1), ("ok", 1), ("好的", 1), ("yes but only half", 0), ("yes?", 0), ("no", 0)],
)
async def test_the_threads_next_goal_answers_a_confirmation(bank, db, reply, paid):
    model = ScriptedModel(clerk=PAY)
    refund = bank.refund(approver="user", confirm=lambda ctx, amount, **_: f"Refund ${amount:g}?")
    async with Runtime(solo(model, refund), db) as runtime:
        waiting = await runtime.run("Refund A1", **ANN)
        assert (waiting.answer, await runtime.inbox()) == ("Refund $80?", [])
        run = await runtime.run(reply, **ANN)
        assert (run.id, run.status, len(await runtime.runs())) == (waiting.id, "done", 1)
    assert len(bank.paid) == paid
    assert paid or reply in model.requests[-1].results[0]


async def test_confirmations_come_one_at_a_time_and_a_resent_yes_approves_only_one(bank, db):
    both = calls(call("refund", order_id="A1", amount=10), call("refund", order_id="A2", amount=20))
    async with Runtime(
        solo(ScriptedModel(clerk=[both, finish("Both.")]), bank.refund(approver="user")), db
    ) as runtime:
        assert len((await runtime.run("Refund both", **ANN)).inbox) == 1
        assert (await runtime.run("yes", thread="t", user="bob")).status == "waiting" and not bank.paid
        for _ in range(2):
            run = await runtime.run("yes", key="first", **ANN)
            assert (bank.paid, len(run.inbox)) == ([("A1", 10)], 1)
        assert (await runtime.run("yes", key="second", **ANN)).answer == "Both."


async def test_a_run_that_waits_for_a_reviewer_holds_up_nothing_and_a_yes_does_not_approve_it(bank, db):
    model = ScriptedModel(lambda asked: PAY if goal_of(asked) == "Refund A1" else finish("Hi."))
    async with Runtime(solo(model, bank.refund()), db) as runtime:
        waiting = await runtime.run("Refund A1", **ANN)
        assert (await runtime.run("yes", **ANN)).answer == "Hi." and not bank.paid
        await runtime.send(waiting.id, "It arrived broken.")
        (item,) = (await runtime.wait(waiting.id)).inbox
        assert item.details["messages"] == ["It arrived broken."]
        assert (await decide(runtime, item, "approve")).answer == "Refunded."
        with pytest.raises(Conflict):
            await runtime.send(waiting.id, "Thanks.")


async def test_a_message_during_a_run_is_planned_for_and_finished_tasks_are_kept(bank, db):
    go_on = asyncio.Event()
    first = [
        task("a", "orders", "Find A1"),
        task("slow", "billing", "Think"),
        task("c", "billing", "Drop", ["slow"]),
    ]

    def planner(asked):
        if "Also A2" not in asked.text:
            return plan(*first)
        go_on.set()
        return plan(*first[:2], task("d", "orders", "Find A2", ["a"]))

    async def billing(asked):
        await go_on.wait()
        return finish("Thought.")

    model = ScriptedModel(plan=planner, orders=LOOK_UP, billing=billing, write_up="Everything.")
    async with Runtime(bank.team(model), db) as runtime:
        run = await runtime.start("Find A1")
        await until(runtime, run.id, "task.accepted")
        await runtime.send(run.id, "Also A2")
        run = await runtime.wait(run.id)
    assert (run.answer, [task.id for task in run.tasks]) == ("Everything.", ["a", "slow", "d"])
    assert len(bank.looked_up) == 2 and "Also A2" in asked(model, "write_up")[0].text


async def test_state_belongs_to_one_thread_of_one_user_and_survives_a_restart(db):
    @tool(read_only=True)
    async def visit(ctx: ToolContext) -> int:
        ctx.state["visits"] = ctx.state.get("visits", 0) + 1
        return ctx.state["visits"]

    team = solo(ScriptedModel(clerk=[call("visit"), finish("Hi.")]), visit)
    visitors = [ANN, ANN, {**ANN, "user": "bob"}, {**ANN, "tenant": "other"}, {"user": "ann"}, ANN]
    assert [(await team.run("Hi", db=db, **who)).tasks[0].evidence[0] for who in visitors] == list("121113")


@pytest.mark.parametrize("asks", [False, True])
async def test_a_thread_of_200_turns_grows_linearly_and_its_prompts_stay_bounded(asks):
    reply = finish("Noted, and what else?", status="need_input" if asks else "done")
    model = ScriptedModel(clerk=reply, summary={"summary": "The user is called Ann."})
    async with Runtime(solo(model)) as runtime:
        runs = [await runtime.run(f"This is turn {n:03}", **ANN) for n in range(200)]
        sizes = [len(orjson.dumps(await runtime.history(run.id))) for run in runs]
    prompts = [len(request.text) for request in asked(model, "clerk")]
    assert sum(sizes[150:]) < 1.1 * sum(sizes[50:100]) and max(prompts[150:]) < 1.1 * max(prompts[:50])
    last = asked(model, "clerk")[-1].text
    assert "The user is called Ann." in last and "turn 198" in last and "turn 100" not in last


async def test_one_users_memory_and_thread_never_reach_anothers_prompt(db):
    model = ScriptedModel(clerk=finish("Noted."))
    async with Runtime(solo(model, memory=True), db) as runtime:

        async def knows(**who):
            await runtime.run("What do I like?", **who)
            return "walnuts" in model.requests[-1].text

        await runtime.run("I am allergic to walnuts", **ANN)
        await runtime.run("I am allergic to walnuts")
        assert await knows(user="ann", thread="another")
        assert '<data source="memory">' in model.requests[-1].text
        assert not await knows(user="bob", thread="t")
        assert not await knows(tenant="other", **ANN)
        assert not await knows(thread="t") and not await knows()


async def test_only_what_ended_well_is_remembered_and_a_thumbs_down_or_an_erasure_forgets(db):
    model = ScriptedModel(
        lambda asked: finish("Noted.", confidence=0.1 if "doubtful" in goal_of(asked) else 0.9)
    )
    async with Runtime(solo(model, memory=True), db) as runtime:

        async def remembered():
            await runtime.run("Hello", user="ann")
            return [word for word in ("doubtful", "disliked", "kept") if word in model.requests[-1].text]

        _, disliked, _ = [await runtime.run(goal, user="ann") for goal in ("doubtful", "disliked", "kept")]
        await runtime.feedback(disliked.id, good=False, text="Wrong.")
        assert await remembered() == ["kept"]
        run = await runtime.wait(disliked.id)
        assert (run.status, kinds(run)) == ("done", ["audit"])
        assert (await decide(runtime, run.inbox[0], "approve")).inbox == []
        assert await runtime.erase("ann") == 4
        assert await remembered() == [] and await runtime.inbox() == []


async def test_recall_picks_the_memories_that_bear_on_the_goal():
    model = ScriptedModel(clerk=finish("Noted."))
    facts = ["My dog is a beagle", "I fly out of Lisbon", "I am allergic to walnuts", "My shoe size is 44"]
    async with Runtime(solo(model, memory=True)) as runtime:
        for fact in [*facts, "I work nights", "My car is electric"]:
            await runtime.run(fact, user="ann")
        await runtime.run("Is this cake safe, given my nut allergy?", user="ann")
    assert "walnuts" in model.requests[-1].text and "Lisbon" not in model.requests[-1].text


async def test_a_new_plan_keeps_a_task_that_a_person_has_just_reassigned(bank):
    planning, go_on = asyncio.Event(), asyncio.Event()

    async def planner(asked):
        if "Also A2" not in asked.text:
            return plan(task("a", "billing", "Refund"), task("b", "orders", "Think"))
        planning.set()
        await go_on.wait()
        return plan()

    async def orders(asked):
        await go_on.wait()
        return finish("Done.")

    billing = [PAY[0], finish("It takes a person.", status="cannot")]
    model = ScriptedModel(plan=planner, orders=orders, billing=billing, write_up="Both.")
    async with Runtime(bank.team(model, bank.refund(approval=False))) as runtime:
        run = await runtime.start("Refund A1")
        item = (await until(runtime, run.id, "inbox.opened")).item
        await runtime.send(run.id, "Also A2")
        await planning.wait()
        await runtime.resolve(item.id, "reassign", owner="orders")
        await until(runtime, run.id, "inbox.resolved")
        go_on.set()
        run = await runtime.wait(run.id)
    assert [(task.id, task.owner, task.status) for task in run.tasks] == [
        ("a", "orders", "done"),
        ("b", "orders", "done"),
    ]


async def test_a_reply_to_a_further_message_keeps_the_tasks_that_the_planner_lists_again(bank):
    go_on = asyncio.Event()
    tasks = [task("find", "orders", "Find"), task("pay", "billing", "Refund", ["find"])]

    def planner(asked):
        if "Thanks!" not in asked.text:
            return plan(*tasks)
        go_on.set()
        return plan(tasks[1], decision="reply", text="You are welcome.")

    async def orders(asked):
        await go_on.wait()
        return LOOK_UP

    model = ScriptedModel(plan=planner, orders=orders, billing=PAY)
    async with Runtime(bank.team(model, bank.refund(approval=False))) as runtime:
        run = await runtime.start("Refund A1")
        await until(runtime, run.id, "plan.made")
        await runtime.send(run.id, "Thanks!")
        assert (await runtime.wait(run.id)).answer == "Refunded.\n\nYou are welcome."


async def test_a_message_sent_during_an_outage_is_planned_for(bank):
    def planner(asked):
        return plan(task("b", "orders", "Find") if "Also A2" in asked.text else task("a", "billing", "Think"))

    model = ScriptedModel(plan=planner, billing=[fail(401), finish("Hm.")], orders=LOOK_UP, write_up="Both.")
    async with Runtime(bank.team(model), recover=False) as runtime:
        run = await runtime.run("Think")
        await runtime.send(run.id, "Also A2")
        assert (await decide(runtime, run.inbox[0], "retry")).answer == "Both."


async def test_a_message_does_not_repeat_a_step_of_a_fixed_plan_that_was_handed_on(bank):
    go_on = asyncio.Event()

    async def orders(asked):
        await go_on.wait()
        return finish("Done.")

    model = ScriptedModel(orders=orders, billing=finish("No.", status="not_mine", suggest="orders"))
    async with Runtime(bank.team(model, plan=[Step("a", "billing"), Step("b", "orders", ["a"])])) as runtime:
        run = await runtime.start("Go")
        await until(runtime, run.id, "task.moved")
        await runtime.send(run.id, "Be brief.")
        await until(runtime, run.id, "user.sent")
        go_on.set()
        assert [task.id for task in (await runtime.wait(run.id)).tasks] == ["a", "b"]


@pytest.mark.parametrize(
    ("goal", "expected"),
    [
        ("Get me the operator manual", []),
        ("Can you get me the agent performance report?", []),
        ("Get me a manager now!", ["requested"]),
        ("Please get me a human agent.", ["requested"]),
        ("get me someone who can help", ["requested"]),
    ],
)
async def test_asking_for_a_thing_is_not_asking_for_a_person(goal, expected):
    assert kinds(await solo(ScriptedModel(clerk=finish("Here."))).run(goal)) == expected


async def test_a_yes_to_the_latest_question_does_not_confirm_an_earlier_runs_write(bank, db):
    def clerk(asked):
        if goal_of(asked) == "Refund A1":
            return [finish("It takes a person.", status="cannot")] if not released else PAY
        return [finish("Is that all?", status="need_input"), finish("Goodbye.")]

    released = False
    async with Runtime(solo(ScriptedModel(clerk), bank.refund(approver="user")), db) as runtime:
        waiting = await runtime.run("Refund A1", **ANN)
        assert (await runtime.run("Thanks", **ANN)).needs_input
        released = True
        waiting = await decide(runtime, waiting.inbox[0], "reassign", owner="clerk")
        run = await runtime.run("yes", **ANN)
        assert run.id != waiting.id and not bank.paid
        await runtime.send(waiting.id, "yes")
        assert (await runtime.wait(waiting.id)).answer == "Refunded."


async def test_an_ok_after_another_runs_answer_does_not_confirm_an_older_question(bank, db):
    model = ScriptedModel(lambda asked: PAY if goal_of(asked) == "Refund A1" else finish("Nine to five."))
    async with Runtime(solo(model, bank.refund(approver="user")), db, concurrency=0) as door:
        runs = [await door.start(goal, **ANN) for goal in ("Refund A1", "Your hours?")]
    async with Runtime(solo(model, bank.refund(approver="user")), db) as runtime:
        assert [(await runtime.wait(run.id)).status for run in runs] == ["waiting", "done"]
        assert (await runtime.run("ok", **ANN)).id != runs[0].id and not bank.paid


async def test_a_message_to_a_reassigned_run_does_not_replace_its_task_with_the_last_runs(db):
    working, go_on = asyncio.Event(), asyncio.Event()

    async def slowly(asked):
        working.set()
        await go_on.wait()
        return finish("Done.")

    async def reassigned(runtime):
        run = await runtime.run("Let me talk to a person", thread="t")
        await runtime.resolve(run.inbox[0].id, "reassign", owner="clerk")
        return run.id

    replies = iter([finish("Which order?", "need_input")])
    model = ScriptedModel(clerk=lambda asked: next(replies, slowly))
    async with Runtime(solo(model), db) as runtime:
        assert (await runtime.wait(await reassigned(runtime))).needs_input
        run_id = await reassigned(runtime)
        await working.wait()
        await runtime.send(run_id, "And my invoice")
        async for event in runtime.events(run_id):
            if event.type == "plan.made":
                go_on.set()
        run = await runtime.get(run_id)
    assert (run.status, [task.answer for task in run.tasks]) == ("done", ["Done.", "Done."])


async def test_a_task_for_a_later_message_never_takes_the_id_of_a_reassigned_one():
    working = asyncio.Queue()

    async def slowly(asked):
        working.put_nowait(go_on := asyncio.Event())
        await go_on.wait()
        return finish("Done.")

    async with Runtime(solo(ScriptedModel(clerk=slowly))) as runtime:
        run = await runtime.run("Let me talk to a person")
        await runtime.resolve(run.inbox[0].id, "reassign", owner="clerk")
        for _ in range(8):
            go_on, seen = await working.get(), (await runtime.history(run.id))[-1].seq
            await runtime.send(run.id, "One more thing")
            async for event in runtime.events(run.id, after=seen):
                if event.type == "plan.made":
                    break
            go_on.set()
        (await working.get()).set()
        assert [task.status for task in (await runtime.wait(run.id)).tasks] == ["done"] * 9
