"""Budgets, no progress, failing tools and the context window."""

import asyncio
import itertools

import aiohttp
import httpx2
import pytest

from headwaiter import Limits, Runtime, ToolError, tool
from headwaiter.errors import BadInput
from headwaiter.models import estimate_tokens
from headwaiter.testing import ScriptedModel, call, calls, fail, finish, plan, task
from tests.bank import LOOK_UP, PAY, decide, events_of, kinds, solo

pytestmark = pytest.mark.usefixtures("no_backoff")


def endless(tool, argument, values):
    return lambda asked: call(tool, **{argument: values(asked.step)})


async def test_a_budget_warns_at_four_fifths_stops_the_run_and_a_retry_grants_a_fresh_one(bank):
    ids = itertools.count()
    model = ScriptedModel(
        lambda _: call("get_order", order_id=f"A{next(ids)}"), price=(0, 1000), max_output_tokens=50
    )
    async with Runtime(solo(model, bank.get_order(), limits=Limits(cost_usd=0.3, steps=999))) as runtime:
        run = await runtime.run("Look")
        assert kinds(run) == ["budget"] and 0.24 < run.usage.cost_usd <= 0.3
        assert [event.budget for event in await events_of(runtime, run, "budget.warning")] == ["cost_usd"]
        assert 0.48 < (await decide(runtime, run.inbox[0], "retry")).usage.cost_usd <= 0.6


@pytest.mark.parametrize("limit", ["cost_usd", "tenant_usd_per_day"])
async def test_a_call_blocked_only_by_others_reservations_waits(bank, db, limit):
    graph = plan(*[task(f"t{n}", "orders", "Find") for n in range(6)])
    model = ScriptedModel(plan=graph, orders=LOOK_UP, write_up="All.", price=(0, 100))
    run = await bank.team(model, limits=Limits(**{limit: 1.0})).run("Go", db=db)  # One call reserves $0.82.
    assert run.answer == "All."


async def test_a_tenants_daily_budget_is_shared_by_its_runs_in_every_process(db):
    model = ScriptedModel(clerk=finish("Hi."), price=(0, 1000), max_output_tokens=100)
    team = solo(model, limits=Limits(tenant_usd_per_day=0.3))
    async with Runtime(team, db) as one, Runtime(team, db) as two:
        runs = await asyncio.gather(*(runtime.run("Hello", tenant="a") for runtime in (one, two) * 10))
        assert 0.2 <= sum(run.usage.cost_usd for run in runs) <= 0.3
        assert {tuple(kinds(run)) for run in runs} == {(), ("budget",)}
        assert (await one.run("Hello", tenant="b")).status == "done"


async def test_an_unknown_price_is_unknown_and_a_dollar_limit_then_refuses_to_start():
    model = ScriptedModel(clerk=finish("Hi."), price=None)
    async with Runtime(solo(model)) as runtime:
        run = await runtime.run("Hello")
        assert (run.status, run.usage.cost_usd) == ("done", None)
        assert "unknown" in (await events_of(runtime, run, "budget.warning"))[0].why
    assert kinds(await solo(model, limits=Limits(tokens=1000)).run("Hello")) == ["budget"]
    with pytest.raises(BadInput, match="price="):
        await solo(model, limits=Limits(cost_usd=2.0)).run("Hello")


@tool(read_only=True)
async def search(query: str) -> list:
    return ["the same old page"] if "policy" in query.lower() else []


WORDS = ["", "details", "please", "info", "rules", "terms", "again", "more", "now"]
LOOPS = {
    "the same call": (call("search", query="refund policy"), 5),
    "nearly the same": (endless("search", "query", lambda n: f"The refund POLICY {WORDS[n]}"), 5),
    "two in turn": (endless("search", "query", lambda n: ("policy", "policy 2")[n % 2]), 5),
    "empty results": (endless("search", "query", lambda n: f"thing {n}"), 6),
    "an unknown tool": (call("nope"), 5),
    "no tool at all": ("Let me think.", 5),
}


@pytest.mark.parametrize("loop", LOOPS)
async def test_a_model_that_goes_in_circles_is_told_once_and_then_stopped(loop):
    reply, most = LOOPS[loop]
    model = ScriptedModel(clerk=reply)
    run = await solo(model, search).run("Find it")
    assert kinds(run) == ["stuck"] and len(model.requests) <= most
    assert model.requests[-1].text.count("that path is dead") == 1


async def test_paging_many_ids_and_polling_are_progress_and_trip_no_brake(bank):
    ticks = itertools.count()

    @tool(read_only=True)
    async def poll() -> int:
        return next(ticks)

    @tool(read_only=True)
    async def in_stock(sku: str) -> bool:
        return True

    steps = [call("in_stock", sku=f"S{n}") for n in range(6)] + [call("poll")] * 5
    steps += [calls(call("get_order", order_id=f"B{n}") for n in range(9)), *LOOK_UP]
    async with Runtime(solo(ScriptedModel(clerk=steps), poll, in_stock, bank.get_order())) as runtime:
        run = await runtime.run("Look")
        assert (run.status, await events_of(runtime, run, "brake.fired")) == ("done", [])


async def test_late_in_its_steps_a_specialist_is_told_how_many_are_left(bank):
    model = ScriptedModel(endless("get_order", "order_id", lambda n: f"A{n}"))
    assert kinds(await solo(model, bank.get_order(), limits=Limits(steps=8)).run("Look")) == ["stuck"]
    assert ["3 steps left" in request.text for request in model.requests] == [False] * 5 + [True] * 3


def flaky(*errors, **options):
    left, made = list(errors), []

    @tool(read_only=True, **options)
    async def look() -> str:
        made.append(1)
        if left:
            raise left.pop(0)
        return "found"

    return look, made


LOOK = [call("look"), finish("Found.")]
PASSING = [
    ToolError("Busy.", kind="retry"),
    aiohttp.ServerDisconnectedError(),
    aiohttp.ClientResponseError(None, (), status=503),
    httpx2.ConnectTimeout("slow"),
    ConnectionResetError(),
]


@pytest.mark.parametrize("error", PASSING, ids=lambda error: type(error).__name__)
async def test_a_passing_fault_is_retried_without_troubling_the_model(error):
    look, made = flaky(error, error)
    run = await solo(ScriptedModel(clerk=LOOK), look).run("Look")
    assert (run.answer, len(made), run.usage.model_calls) == ("Found.", 3, 2)


async def test_a_bug_in_a_read_reaches_the_model_as_a_cause_and_the_answer_is_not_confident(caplog):
    look, made = flaky(KeyError("customer secret"))
    model = ScriptedModel(clerk=LOOK)
    run = await solo(model, look).run("Look")
    assert "KeyError" in model.requests[1].results[0] and "Traceback" not in model.requests[1].text
    assert (kinds(run), len(made)) == (["low_confidence"], 1)
    assert "KeyError" in caplog.text and "customer secret" not in caplog.text


async def test_a_tool_that_keeps_failing_falls_back_and_is_then_left_alone():
    look, made = flaky(*[ConnectionError()] * 999, retries=1, fallback=lambda: "from the copy")
    async with Runtime(solo(ScriptedModel(clerk=LOOK), look)) as runtime:
        runs = [await runtime.run("Look") for _ in range(30)]
        assert {tuple(run.tasks[0].evidence) for run in runs} == {("from the copy",)}
        assert len(made) < 40
        assert [event.brake for event in await events_of(runtime, runs[-1], "brake.fired")] == [
            "breaker",
            "fallback",
        ]


async def test_a_cached_read_belongs_to_its_thread_and_any_write_clears_it(bank, db):
    model = ScriptedModel(lambda asked: PAY if '"user">\nRefund' in asked.text else LOOK_UP)
    async with Runtime(solo(model, bank.get_order(cache=60), bank.refund(approval=False)), db) as runtime:

        async def lookups(goal, **who):
            before = len(bank.looked_up)
            assert (await runtime.run(goal, **{"thread": "t", "user": "ann", **who})).status == "done"
            return len(bank.looked_up) - before

        assert [await lookups("Where?"), await lookups("Where?")] == [1, 0]
        assert [await lookups("Where?", user="bob"), await lookups("Where?", tenant="other")] == [1, 1]
        assert [await lookups("Refund"), await lookups("Where?")] == [0, 1]


async def test_a_check_sends_a_result_back():
    def polite(result):
        if "please" not in result.answer:
            raise ToolError("Say please.")

    model = ScriptedModel(clerk=[finish("Pay."), finish("Pay, please.", evidence=["Remind them"])])
    assert (await solo(model, own={"check": polite}).run("Remind them")).answer == "Pay, please."


async def test_a_large_result_is_cut_to_a_preview_that_can_be_read_further():
    @tool(read_only=True)
    async def manual() -> str:
        return "filler " * 100_000 + "the code is 7741"

    def script(asked):
        if asked.step == 1:
            ref = asked.results[0].split('ref="')[1].split('"')[0]
            return call("read_context", ref=ref, find="the code")
        return call("manual") if asked.step == 0 else finish("7741.", evidence=["the code is 7741"])

    model = ScriptedModel(script)
    assert (await solo(model, manual).run("The code?")).answer == "7741."
    assert ["read_context" in request.tools for request in model.requests] == [False, True, True]
    assert max(len(request.text) for request in model.requests) < 20_000


async def test_a_long_task_stays_inside_its_window_and_keeps_its_goal_and_writes(bank):
    numbers = itertools.count()

    @tool(read_only=True)
    async def page(number: int) -> str:
        return f"page {number} " + "words " * 150

    def script(asked):
        number = next(numbers)
        return PAY[0] if number == 0 else call("page", number=number) if number < 120 else finish("Read.")

    model = ScriptedModel(script, context_window=4000)
    run = await solo(model, page, bank.refund(approval=False), limits=Limits(steps=200)).run(
        "Read the whole book"
    )
    assert run.answer == "Read."
    for request in model.requests[1:]:
        assert estimate_tokens(request.text) < 0.8 * 4000
        assert "Read the whole book" in request.text and "Paid 80 for A1" in request.text
        roles = [message["role"] for message in request.messages[2:]]
        assert roles == ["assistant", "tool"] * (len(roles) // 2)


async def test_a_prompt_that_proves_too_long_is_trimmed_and_sent_again():
    @tool(read_only=True)
    async def manual() -> str:
        return "words " * 2500

    def script(asked):
        if len(asked.text) > 8000:
            return fail(400, "This model's maximum context length is 2048 tokens.")
        return [call("manual"), finish("Read.")]

    assert (await solo(ScriptedModel(script), manual).run("Read")).answer == "Read."
    too_small = ScriptedModel(fail(400, "This model's maximum context length is 8 tokens."))
    assert kinds(await solo(too_small).run("Read")) == ["stuck"]
