"""A goal goes in, and an answer comes out by the cheapest route."""

import asyncio
from collections import defaultdict
from contextlib import asynccontextmanager

import pytest
from pydantic import BaseModel

from headwaiter import Rule, Runtime, Specialist, Step, Team, ToolContext, tool
from headwaiter.errors import BadInput, Busy, Conflict, NotFound
from headwaiter.protocol.codec import to_json
from headwaiter.schemas import validator
from headwaiter.storage.runs import Scope
from headwaiter.testing import ScriptedModel, call, calls, finish, plan, task
from tests.bank import LOOK_UP, PAY, asked, decide, events_of, forever, kinds, solo, until

BOTH = plan(task("a", "orders", "Find A1"), task("b", "billing", "Refund A1"))


async def test_a_goal_with_two_parts_is_planned_worked_and_written_up(bank, db):
    model = ScriptedModel(plan=BOTH, orders=LOOK_UP, billing=PAY, write_up="Shipped, and refunded.")
    run = await bank.team(model, bank.refund(approval=False)).run("Where is A1? Refund it.", db=db)

    assert (run.status, run.answer, run.confidence) == ("done", "Shipped, and refunded.", 0.9)
    assert [(t.id, t.owner, t.status, t.answer) for t in run.tasks] == [
        ("a", "orders", "done", "It has shipped."),
        ("b", "billing", "done", "Refunded."),
    ]
    assert bank.paid == [("A1", 80)]
    assert run.usage.model_calls == 6
    assert run.usage.cost_usd == pytest.approx((run.usage.input_tokens + 2 * run.usage.output_tokens) / 1e6)
    assert "Paid 80 for A1" in asked(model, "write_up")[0].text


async def test_every_message_event_item_and_run_fits_its_published_schema(bank, db, too_slow):
    model = ScriptedModel(plan=BOTH, orders=too_slow, billing=PAY, write_up="Both.")
    async with Runtime(bank.team(model), db) as runtime:
        run = await runtime.run("Where is A1? Refund it.")
        assert validator("run").problem(to_json(run)) is None
        for item in run.inbox:
            assert validator("inbox-item").problem(to_json(item)) is None
            await decide(runtime, item, "approve" if item.kind == "approval" else "answer", text="Shipped.")
        events = [to_json(event) async for event in runtime.events(run.id)]

    messages = [event["message"] for event in events if event["type"] == "message"]
    assert {message["type"] for message in messages} == {"dispatch", "result", "status", "error"}
    assert [validator("message").problem(message) for message in messages] == [None] * len(messages)
    assert [validator("event").problem(event) for event in events] == [None] * len(events)
    numbers = [event["seq"] for event in events if "seq" in event]
    assert numbers == list(range(1, len(numbers) + 1))


async def test_an_invalid_message_is_never_stored_and_fails_only_its_run(bank, db, monkeypatch):
    monkeypatch.setattr("headwaiter.specialists.finish._INTENTS", {"done": ""})
    team = solo(ScriptedModel(clerk=LOOK_UP), bank.get_order(), rules=[Rule("hours", reply="Nine to five.")])
    async with Runtime(team, db) as runtime:
        bad, good = await asyncio.gather(runtime.run("Where is A1?"), runtime.run("Your hours?"))
        assert (bad.status, good.status) == ("failed", "done")
        assert [event.message.type for event in await events_of(runtime, bad, "message")] == ["dispatch"]


async def test_a_rule_costs_no_model_call_and_one_specialist_costs_two(bank, db):
    model = ScriptedModel(orders=LOOK_UP)
    rules = [Rule("opening hours", reply="Nine to five."), Rule("parcel", owner="orders")]
    async with Runtime(bank.team(model, rules=rules), db) as runtime:
        hours, parcel = await runtime.run("OPENING HOURS?"), await runtime.run("My parcel A1?")
    assert (hours.answer, hours.usage.model_calls) == ("Nine to five.", 0)
    assert (parcel.answer, parcel.usage.model_calls) == ("It has shipped.", 2)


async def test_a_clear_goal_skips_the_plan_and_one_with_two_requests_does_not(bank, db):
    model = ScriptedModel(plan=plan(decision="reply", text="Planned."), orders=LOOK_UP)
    orders = ["Where is my order?", "Has my parcel shipped?", "Track my delivery"]
    billing = ["I want a refund", "Give me my money back", "I was charged twice"]
    specialists = [
        Specialist("orders", "Order status", tools=[bank.get_order()], examples=orders),
        Specialist("billing", "Refunds", examples=billing),
    ]
    async with Runtime(Team("t", specialists, model), db) as runtime:
        assert (await runtime.run("Where is my parcel A1?")).answer == "It has shipped."
        assert not asked(model, "plan")
        assert (await runtime.run("Where is my parcel? Also, I want a refund.")).answer == "Planned."
    assert (
        await Team("t", specialists, model, shortcut=False).run("Where is my parcel?")
    ).answer == "Planned."


async def test_a_task_starts_when_its_own_dependencies_end_not_in_waves(bank, db):
    third_began = asyncio.Event()

    async def script(asked):
        if "Your task:\nslow" in asked.text:
            await third_began.wait()
        if "Your task:\nthird" in asked.text:
            assert "first answer" in asked.text
            third_began.set()
        return finish("first answer")

    graph = plan(
        task("1", "orders", "slow"), task("2", "orders", "quick"), task("3", "billing", "third", ["2"])
    )
    run = await bank.team(ScriptedModel(script, plan=graph, write_up="All.")).run("Go", db=db)
    assert run.answer == "All."


async def test_reads_of_one_turn_run_at_once(db):
    both = asyncio.Barrier(2)

    @tool(read_only=True)
    async def look(name: str) -> str:
        await both.wait()
        return name

    model = ScriptedModel(clerk=[calls(call("look", name="x"), call("look", name="y")), finish("Seen.")])
    assert (await solo(model, look).run("Look", db=db)).answer == "Seen."


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (plan(task("a", "nobody", "x")), '"nobody"'),
        (plan(task("a", "orders", "x", ["b"]), task("b", "orders", "y", ["a"])), "cycle"),
        (plan(task("a", "orders", "x", ["z"])), '"z"'),
        (plan(task("a", "orders", "x"), task("a", "billing", "y")), "Two tasks"),
        (plan(*[task(f"t{n}", "orders", "x") for n in range(17)]), "at most 16"),
        (plan(), "at least one"),
        ("I think that orders should do it", "not JSON"),
    ],
)
async def test_an_invalid_plan_gets_one_repair_and_then_a_person(bank, bad, complaint):
    model = ScriptedModel(plan=[bad, plan(task("a", "orders", "Find A1"))], orders=LOOK_UP)
    assert (await bank.team(model).run("Where is A1?")).answer == "It has shipped."
    assert complaint in asked(model, "plan")[1].messages[-1]["content"]

    model = ScriptedModel(plan=bad)
    assert kinds(await bank.team(model).run("Where is A1?")) == ["unroutable"]
    assert len(model.requests) == 2


async def test_a_task_that_is_handed_back_goes_to_the_suggested_colleague(bank, db):
    handed = finish("That is about delivery.", status="not_mine", suggest="orders")
    model = ScriptedModel(plan=plan(task("a", "billing", "Find A1")), billing=handed, orders=LOOK_UP)
    run = await bank.team(model).run("Where is A1?", db=db)
    assert (run.answer, run.tasks[0].owner) == ("It has shipped.", "orders")
    assert "That is about delivery." in asked(model, "orders")[0].text


async def test_a_fixed_plan_passes_typed_output_from_step_to_step(db):
    class Code(BaseModel):
        source: str
        lines: int

    @tool(read_only=True)
    def run_tests(ctx: ToolContext) -> str:
        return f"Ran {ctx.inputs['code']['source']}"

    wrong, right = {"source": "x = 1", "lines": "one"}, {"source": "x = 1", "lines": 1}
    model = ScriptedModel(
        coder=[finish("Written.", output=wrong), finish("Written.", output=right, evidence=["Write it"])],
        tester=[call("run_tests"), finish("Passes.", output=right, evidence=["Ran x = 1"])],
    )
    team = Team(
        "pipeline",
        [Specialist("coder", "Codes", output=Code), Specialist("tester", "Tests", [run_tests], output=Code)],
        model,
        plan=[Step("code", owner="coder"), Step("test", owner="tester", after=["code"])],
    )
    run = await team.run("Write it", db=db)
    assert (run.answer, run.output) == ("Passes.", right)
    assert "lines: Input should be a valid integer" in asked(model, "coder")[1].results[0]
    assert '{"source":"x = 1","lines":1}' in asked(model, "tester")[0].text
    assert not asked(model, "plan") and not asked(model, "write_up")


async def test_a_tool_gets_the_lifespan_and_the_context_which_no_model_sees(db):
    seen = []

    @asynccontextmanager
    async def pool():
        yield "the pool"
        seen.append("closed")

    @tool(read_only=True)
    def whoami(ctx: ToolContext) -> str:
        seen.append((ctx.deps, ctx.context, ctx.user, ctx.tenant, ctx.thread))
        return "you"

    model = ScriptedModel(clerk=[call("whoami"), finish("You.")])
    await solo(model, whoami, lifespan=pool).run(
        "Who?", db=db, user="u", thread="t", context={"tier": "gold"}
    )
    assert seen == [("the pool", {"tier": "gold"}, "u", "default", "t"), "closed"]
    assert not any("gold" in request.text for request in model.requests)


async def test_the_write_up_streams_and_a_late_watcher_first_gets_the_text_so_far(bank, db):
    go_on = asyncio.Event()

    async def words(asked):
        yield "Hello "
        yield "there, "
        await go_on.wait()
        yield "friend."

    graph = plan(task("a", "orders", "x"), task("b", "orders", "y"))
    async with Runtime(bank.team(ScriptedModel(plan=graph, orders=LOOK_UP, write_up=words)), db) as runtime:
        run = await runtime.start("Go")
        await until(runtime, run.id, "text.delta")
        deltas = []
        async for event in runtime.events(run.id):
            if event.type == "text.delta":
                deltas.append((event.offset, event.text))
                go_on.set()
        assert deltas == [(0, "Hello there, "), (13, "friend.")]


async def test_a_lone_specialists_answer_streams_only_if_it_will_be_accepted(bank, db):
    async def text_of(confidence):
        model = ScriptedModel(clerk=[LOOK_UP[0], finish("It has shipped, at last.", confidence=confidence)])
        async with Runtime(solo(model, bank.get_order()), db) as runtime:
            shown = []
            runtime.floor._books.on_text = lambda journal: shown.append(journal.text)
            await runtime.run("Where is A1?")
            return shown

    shown = await text_of(0.9)
    assert len(shown) > 1 and shown[-1] == "It has shipped, at last."
    assert await text_of(0.2) == []


async def test_a_run_cancelled_mid_answer_keeps_its_text_and_closes_the_models_stream(bank, db):
    closed = asyncio.Event()

    async def words(asked):
        try:
            yield "So far "
            await forever()
        finally:
            closed.set()

    scripted = ScriptedModel(
        plan=plan(task("a", "orders", "x"), task("b", "orders", "y")), orders=LOOK_UP, write_up=words
    )
    async with scripted.serve() as server, Runtime(bank.team(server.model()), db) as runtime:
        run = await runtime.start("Go")
        await until(runtime, run.id, "text.delta")
        await runtime.cancel(run.id)
        run = await runtime.wait(run.id)
        await closed.wait()
        assert (run.status, run.answer, run.usage.estimated) == ("cancelled", "So far ", True)
        with pytest.raises(Conflict):
            await runtime.cancel(run.id)


async def test_an_idempotency_key_starts_one_run_for_each_user(bank, db):
    async with Runtime(solo(ScriptedModel(clerk=finish("Hi."))), db) as runtime:
        same = await asyncio.gather(*(runtime.start("Hello", key="k", user="a") for _ in range(5)))
        other = await runtime.start("Hello", key="k", user="b")
        with pytest.raises(BadInput, match="another request"):
            await runtime.start("Goodbye", key="k", user="a")
        assert len({run.id for run in same}) == 1 and other.id != same[0].id
        assert len(await runtime.runs()) == 2


async def test_a_full_house_queues_fairly_between_tenants_and_then_refuses(db):
    reached, may_end = asyncio.Queue(), defaultdict(asyncio.Event)

    async def script(asked):
        goal = asked.text.split('"user">\n')[1].split("\n")[0]
        reached.put_nowait(goal)
        await may_end[goal].wait()
        return finish("Done.")

    async def next_after(goal):
        may_end[goal].set()
        return await reached.get()

    async with Runtime(solo(ScriptedModel(script)), db, concurrency=2, queue=4) as runtime:
        for n in range(2):
            await runtime.start(f"big {n}", tenant="big")
            assert await reached.get() == f"big {n}"
        queued = [await runtime.start(f"big {n}", tenant="big", priority=n == 5) for n in range(2, 6)]
        with pytest.raises(Busy):
            await runtime.start("one too many", tenant="big")
        queued.append(await runtime.start("small", tenant="small"))
        assert {run.status for run in queued} == {"queued"}
        await runtime.cancel(queued[0].id)
        assert (await runtime.wait(queued[0].id)).status == "cancelled"

        assert await next_after("big 0") == "small"
        assert await next_after("big 1") == "big 5"
        assert await next_after("small") == "big 3"


async def test_a_scope_hides_other_tenants_and_users_runs_and_items(bank, db):
    async with Runtime(solo(ScriptedModel(clerk=PAY), bank.refund()), db) as runtime:
        run = await runtime.run("Refund A1", tenant="acme", user="ann")
        for stranger in (Scope("other"), Scope("acme", "bob")):
            assert await runtime.runs(scope=stranger) == await runtime.inbox(scope=stranger) == []
            for attempt in (runtime.get, runtime.cancel, runtime.history, runtime.wait):
                with pytest.raises(NotFound):
                    await attempt(run.id, scope=stranger)
            with pytest.raises(NotFound):
                await runtime.resolve(run.inbox[0].id, "approve", scope=stranger)
        assert (await runtime.get(run.id, scope=Scope("acme", "ann"))).status == "waiting"


async def test_lists_page_filter_and_search(db):
    async with Runtime(solo(ScriptedModel(clerk=finish("Hi."))), db) as runtime:
        for goal in ("100% Wool", "cotton", "linen"):
            await runtime.run(goal, thread="t" if goal != "linen" else None)
        first = await runtime.runs(limit=2)
        rest = await runtime.runs(limit=2, after=first.next)
        assert [run.goal for run in first + rest] == ["linen", "cotton", "100% Wool"] and rest.next is None
        assert [run.goal for run in await runtime.runs(search="% wool")] == ["100% Wool"]
        assert len(await runtime.runs(thread="t", status="done")) == 2


async def test_pruning_keeps_what_still_waits(bank, db):
    team = solo(ScriptedModel(clerk=PAY), bank.refund(), rules=[Rule("hours", reply="Nine.")])
    async with Runtime(team, db) as runtime:
        waiting, _ = await runtime.run("Refund A1"), await runtime.run("hours")
        assert await runtime.prune(3600) == 0
        assert await runtime.prune(0) == 1
        assert [run.id for run in await runtime.runs()] == [waiting.id]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"goal": " "}, "goal is empty"),
        ({"goal": "x" * 200_001}, "limit is 200,000"),
        ({"goal": "\ud800"}, "not valid Unicode"),
        ({"goal": "x", "user": ""}, "user must be"),
        ({"goal": "x", "context": {"a": object()}}, "not JSON"),
        ({"goal": "x", "priority": 50}, "from -9 to 9"),
    ],
)
async def test_a_bad_request_is_refused_and_stores_nothing(options, complaint):
    async with Runtime(solo(ScriptedModel())) as runtime:
        with pytest.raises(BadInput, match=complaint):
            await runtime.start(**options)
        assert await runtime.runs() == []


def test_run_sync_needs_no_loop(bank):
    assert solo(ScriptedModel(clerk=LOOK_UP), bank.get_order()).run_sync("A1?").answer == "It has shipped."
