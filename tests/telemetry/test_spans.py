"""What spans say. The application has its own provider here; test_export.py covers the variables."""

import asyncio
import json
import random
import threading
from contextlib import suppress

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from headwaiter import Reviewer, Runtime, ToolError, tool
from headwaiter.errors import Conflict
from headwaiter.telemetry.content import SWITCH
from headwaiter.testing import ScriptedModel, call, calls, fail, finish, plan, task
from tests.bank import Bank, decide, forever, solo, until
from tests.telemetry.shop import CALLER, GOAL, make_team, query
from tests.telemetry.trees import WHOLE_RUN, outline


class Spans(InMemorySpanExporter):
    def named(self, name):
        return sorted((s for s in self.get_finished_spans() if s.name == name), key=lambda s: s.start_time)

    def one(self, name):
        [span] = self.named(name)
        return span.attributes

    def outline(self, root=None):
        spans = self.get_finished_spans()
        assert len({span.context.trace_id for span in spans}) == 1
        return outline(((s.context.span_id, s.parent and s.parent.span_id, s.name) for s in spans), root)

    def text(self):
        return "".join(span.to_json() for span in self.get_finished_spans())


@pytest.fixture
def db(tmp_path):
    """One kind of database will do, as these spans do not depend on it."""
    return str(tmp_path / "headwaiter.db")


@pytest.fixture
def spans(monkeypatch):
    provider, exporter = TracerProvider(shutdown_on_exit=False), Spans()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)  # The public setter works once a process.
    return exporter


async def whole_run(db, goal=GOAL, **options):
    async with Runtime(make_team(query), db) as runtime:
        return await decide(
            runtime, (await runtime.run(goal, **options)).inbox[0], "approve", by="sample-ann"
        )


async def test_a_run_with_an_approval_is_one_tree_with_the_tools_own_spans_inside(db, spans):
    run = await whole_run(db)
    assert spans.outline() == WHOLE_RUN
    assert f"{spans.named('plan')[0].context.trace_id:032x}" == run.trace_id


async def test_spans_carry_tokens_cost_confidence_owner_and_deadline(db, spans):
    run = await whole_run(db)
    for parts in (
        spans.named("chat scripted"),
        spans.named("invoke_workflow shop") + spans.named("resume shop"),
    ):
        assert sum(s.attributes["gen_ai.usage.input_tokens"] for s in parts) == run.usage.input_tokens > 0
        assert sum(s.attributes["gen_ai.usage.output_tokens"] for s in parts) == run.usage.output_tokens
        assert sum(s.attributes["headwaiter.cost_usd"] for s in parts) == pytest.approx(run.usage.cost_usd)
    asked, paid = (span.attributes for span in spans.named("invoke_agent billing"))
    assert (asked["headwaiter.status"], asked["headwaiter.escalation.kind"]) == ("waiting", "approval")
    assert (paid["headwaiter.owner"], paid["headwaiter.confidence"]) == ("billing", 0.8)
    assert paid["headwaiter.deadline"] > run.finished_at.isoformat()
    assert spans.one("wait_for_person approval")["headwaiter.inbox.action"] == "approve"
    assert spans.one("resume shop")["headwaiter.status"] == "done"
    assert "error.type" not in spans.text()


async def test_a_run_that_still_waits_is_already_a_whole_tree_that_shows_why(db, spans):
    team = solo(ScriptedModel(clerk=finish("Perhaps.", confidence=0.3)))
    await team.run("Guess", db=db)
    assert spans.outline()[:2] == ["invoke_workflow solo", "  invoke_agent clerk"]
    [clerk] = spans.named("invoke_agent clerk")
    assert clerk.attributes["error.type"] == clerk.status.description == "low_confidence"
    assert clerk.attributes["headwaiter.confidence"] == 0.3


async def test_failed_model_and_tool_calls_say_how_they_failed(db, spans):
    @tool(read_only=True)
    async def look() -> str:
        raise ToolError("No such thing.")

    script = [fail(503, retry_after=0), call("look"), call("invented"), finish("No.", status="cannot")]
    await solo(ScriptedModel(clerk=script, price=None), look).run("Look", db=db)
    first, *rest = spans.named("chat scripted")
    assert first.attributes["error.type"] and not first.status.is_ok
    assert all(span.status.is_ok and "headwaiter.cost_usd" not in span.attributes for span in rest)
    assert spans.one("execute_tool look")["error.type"] == "tool_error"
    assert spans.one("execute_tool invented")["error.type"] == "tool_error"
    assert spans.one("invoke_agent clerk")["headwaiter.escalation.kind"] == "requested"


def hanging(entered, release=forever, **options):
    @tool(**options)
    async def hang() -> str:
        query("hang")
        entered.set()
        await release()
        return "Done"

    return solo(ScriptedModel(clerk=[call("hang"), finish("Done.")]), hang)


async def test_a_read_that_a_cancellation_cuts_short_still_has_its_span(db, spans):
    entered = asyncio.Event()
    async with Runtime(hanging(entered, read_only=True), db) as runtime:
        run = await runtime.start("Hang")
        await entered.wait()
        await runtime.cancel(run.id)
        await runtime.wait(run.id)
    assert spans.outline()[3:5] == ["    execute_tool hang", "      query for hang"]
    assert spans.one("execute_tool hang")["error.type"] == "cancelled"
    assert spans.one("invoke_workflow solo")["headwaiter.status"] == "cancelled"


async def test_a_write_that_ends_after_its_run_was_cancelled_has_its_real_outcome(db, spans):
    entered, release = asyncio.Event(), asyncio.Event()
    async with Runtime(hanging(entered, release.wait, approval=False), db) as runtime:
        run = await runtime.start("Pay")
        await entered.wait()
        await runtime.cancel(run.id)
        await until(runtime, run.id, "run.finished")
        release.set()
    assert "      query for hang" in spans.outline()
    assert spans.one("execute_tool hang")["headwaiter.status"] == "ok"


async def test_a_task_that_times_out_names_the_call_that_held_it_up(db, spans, too_slow):
    await hanging(asyncio.Event(), too_slow, read_only=True).run("Hang", db=db)
    assert spans.one("invoke_agent clerk")["error.type"] == "timeout"
    assert spans.one("execute_tool hang")["error.type"] == "timeout"


@pytest.fixture(params=["db", "postgres_db"])
def either_db(request):
    return request.getfixturevalue(request.param)


async def test_a_process_that_stops_exports_its_share_and_the_next_does_not_repeat_it(either_db, spans):
    db = either_db
    entered = asyncio.Event()
    async with Runtime(hanging(entered, read_only=True), db) as runtime:
        run = await runtime.start("Hang")
        await entered.wait()
    before = spans.outline()
    assert spans.one("execute_tool hang")["error.type"] == "interrupted"
    async with Runtime(hanging(entered, lambda: asyncio.sleep(0), read_only=True), db) as runtime:
        await runtime.wait(run.id)
    assert spans.outline()[: len(before) + 1] == [*before, "  resume solo"]


async def test_one_runtime_after_another_leaves_no_more_threads_behind(db, spans):
    def flushing():
        return sum(thread.name == "headwaiter-flush" for thread in threading.enumerate())

    before = flushing()
    for _ in range(3):
        await solo(ScriptedModel(clerk=finish("Yes."))).run("Well?", db=db)
    assert flushing() == before + 1


async def test_feedback_joins_the_trace_of_a_run_that_has_ended(db, spans):
    async with Runtime(solo(ScriptedModel(clerk=finish("Yes."))), db) as runtime:
        run = await runtime.run("Well?")
        await runtime.feedback(run.id, False)
        await runtime.wait(run.id)
    assert "  feedback" in spans.outline()
    assert spans.one("feedback")["gen_ai.evaluation.score.label"] == "bad"


async def test_a_fork_has_a_trace_of_its_own_without_what_it_copied(db, spans):
    async with Runtime(make_team(), db) as runtime:
        parent = await runtime.run(GOAL)
        spans.clear()
        fork = await runtime.fork(parent.id, (await until(runtime, parent.id, "plan.made")).seq)
        await runtime.wait(fork.id)
    assert "  plan" not in spans.outline() and "  invoke_agent orders" in spans.outline()
    assert spans.one("invoke_workflow shop")["headwaiter.run.parent"] == parent.id
    assert fork.trace_id != parent.trace_id


async def test_a_callers_traceparent_is_continued(db, spans):
    run = await whole_run(db, traceparent=CALLER)
    assert run.trace_id == CALLER.split("-")[1]
    assert spans.outline(root=0xB7AD6B7169203331) == WHOLE_RUN


async def test_a_run_started_inside_the_applications_span_nests_under_it(db, spans):
    with trace.get_tracer("app").start_as_current_span("checkout"):
        await whole_run(db)
    assert spans.outline() == ["checkout", *(f"  {line}" for line in WHOLE_RUN)]


async def test_a_caller_that_does_not_sample_gets_no_spans_even_from_tools(db, spans):
    await whole_run(db, traceparent=CALLER[:-1] + "0")
    assert not spans.get_finished_spans()


async def test_content_is_left_out_unless_asked_for(db, spans):
    await whole_run(db, user="sample-bob")
    assert spans.outline() == WHOLE_RUN
    for words in ("Where is", "Find order", "shipped", "Paid 80", "order_id", "refunded", "sample-"):
        assert words not in spans.text()


async def test_content_that_is_asked_for_has_no_secrets_or_card_numbers(db, spans, monkeypatch):
    monkeypatch.setenv(SWITCH, "SPAN_ONLY")
    monkeypatch.setenv("SHOP_API_KEY", 'sample"key-123')
    await whole_run(db, 'Use sample"key-123 and 4111 1111 1111 1111.')
    [asked] = json.loads(spans.one("invoke_workflow shop")["gen_ai.input.messages"])
    assert asked["parts"] == [{"type": "text", "content": "Use [secret] and [card ending 1111]."}]
    refund = spans.one("execute_tool refund")
    assert json.loads(refund["gen_ai.tool.call.arguments"]) == {"order_id": "B2", "amount": 80}
    assert refund["gen_ai.tool.call.result"] == "Paid 80 for B2"
    assert "refund" in spans.one("wait_for_person approval")["headwaiter.escalation.summary"]


async def test_a_large_job_makes_a_small_trace_with_the_whole_cost(db, spans, tmp_path, monkeypatch):
    monkeypatch.setattr("headwaiter.telemetry.trail.MOST_CHATS", most := 3)
    rows, labels = tmp_path / "rows.csv", tmp_path / "labels.txt"
    rows.write_text("text\n" + "".join(f"Sample parcel {n} came late\n" for n in range(200)))
    labels.write_text("delivery\nbilling\n")

    def label(asked):
        rows_asked = json.loads(asked.messages[-1]["content"])["rows"]
        given = {"label": "delivery", "confidence": 0.9, "severity": "low", "quote": "came late"}
        return {"rows": [{"id": row["id"], **given} for row in rows_asked]}

    model = ScriptedModel(labels=label, actions={"summary": "Late.", "actions": ["Ship sooner."]})
    async with Runtime(Bank().team(model), db) as runtime:
        job = await runtime.classify(rows, labels=labels, agreement=1)
    assert spans.outline() == ["invoke_workflow bank", "  job", *["    chat scripted"] * most]
    assert spans.one("job")["headwaiter.spans_left_out"] == job.usage.model_calls - most > 0
    assert spans.one("job")["headwaiter.cost_usd"] == pytest.approx(job.usage.cost_usd)


def erratic_team(chance):
    def specialist(_):
        paying = call("refund", order_id="A1", amount=chance.randrange(3))
        replies = [call("get_order", order_id="A1"), paying, calls(paying, call("get_order")), fail(401)]
        replies += [finish("Done.", confidence=0.2), finish("No.", status="not_mine", suggest="billing")]
        return chance.choice([*replies, finish("Done."), finish("Done.")])

    model = ScriptedModel(
        specialist,
        plan=lambda _: chance.choice(
            [plan(task("a", "orders", "Look"), task("b", "billing", "Pay")), plan()]
        ),
        review=lambda _: {"passed": chance.random() < 0.5, "problems": ["Too short."]},
        write_up="Both done.",
    )
    return Bank().team(model, reviewer=Reviewer("Be right."), input_guards=[lambda text, ctx: text])


@pytest.mark.parametrize("seed", range(8))
async def test_whatever_happens_to_a_run_it_is_one_tree_with_every_model_call(db, spans, caplog, seed):
    chance, run = random.Random(seed), None
    for _ in range(4):
        async with Runtime(erratic_team(chance), db) as runtime:
            run = run or await runtime.start("Look and pay")
            if chance.random() < 0.4:  # Stop in the middle.
                await until(runtime, run.id, "model.started")
                continue
            with suppress(Conflict):
                await runtime.send(run.id, "And another thing.")
            for item in (await runtime.wait(run.id)).inbox:
                with suppress(Conflict):
                    await runtime.resolve(
                        item.id, chance.choice(item.actions[:-1]), text="So.", owner="orders"
                    )
            await runtime.wait(run.id)
    async with Runtime(erratic_team(chance), db) as runtime:
        with suppress(Conflict):
            await runtime.cancel(run.id)
        await runtime.wait(run.id)
        types = [event.type for event in await runtime.history(run.id)]
    names = [line.split()[0] for line in spans.outline()]
    assert names.count("chat") == types.count("model.started")
    assert names.count("wait_for_person") == types.count("inbox.opened")
    assert "observer failed" not in caplog.text
