"""No write is repeated blindly."""

import asyncio
import functools
import threading
from contextlib import suppress
from dataclasses import replace
from datetime import date
from decimal import Decimal
from unittest import mock

import pytest

from headwaiter import Runtime, ToolContext, ToolError, tool
from headwaiter.runtime.records import Records
from headwaiter.storage import writes
from headwaiter.testing import ScriptedModel, call, calls, finish
from tests.bank import PAY, decide, events_of, forever, kinds, solo, until

pytestmark = pytest.mark.usefixtures("no_backoff")


def nested(depth):
    return functools.reduce(lambda inner, _: {"a": inner}, range(depth), None)


def raising(*errors):
    left = list(errors)

    async def then():
        if left:
            raise left.pop(0)

    return then


@pytest.fixture
def late(timer):
    """For a write to await. Its task's deadline passes at once, and it goes on once `late.release` is set."""

    async def late():
        timer().reschedule(0)
        await late.release.wait()

    late.release = asyncio.Event()
    return late


async def gets_its_turn(runtime, goal):
    """Start a run. Returns it, and whether its write could go ahead when it first asked."""
    asked, take, loop = asyncio.Queue(), writes.take_turn, asyncio.get_running_loop()

    async def watched(*arguments):
        loop.call_soon_threadsafe(asked.put_nowait, taken := await take(*arguments))
        return taken

    with mock.patch.object(writes, "take_turn", watched):
        return await runtime.start(goal), await asked.get()


async def test_the_intent_is_on_disk_before_the_call(bank, db):
    on_disk = []

    async def look():
        async with Records(db) as records:
            (run,) = await records.runs()
            on_disk.append((await records.history(run.id))[-1].type)

    await solo(ScriptedModel(clerk=PAY), bank.refund(look, approval=False)).run("Refund A1", db=db)
    assert on_disk == ["tool.started"]


@pytest.mark.parametrize(("action", "payments"), [("answer", 1), ("retry", 2)])
async def test_a_write_that_raises_goes_to_a_person_who_says_whether_it_happened(bank, db, action, payments):
    refund = bank.refund(raising(ConnectionResetError("lost")), approval=False, fallback=lambda **_: 1 / 0)
    async with Runtime(solo(ScriptedModel(clerk=PAY), refund), db) as runtime:
        (item,) = (await runtime.run("Refund A1")).inbox
        assert (item.kind, len(bank.paid)) == ("unknown_outcome", 1)
        assert item.details["idempotency_key"] == bank.keys[0]
        run = await decide(runtime, item, action, text="It is on the statement.")
    assert (run.answer, len(bank.paid)) == ("Refunded.", payments)


async def test_an_idempotent_write_is_repeated_with_the_same_key_a_few_times(bank):
    refund = bank.refund(raising(OSError(), OSError()), approval=False, idempotent=True)
    assert (await solo(ScriptedModel(clerk=PAY), refund).run("Refund A1")).status == "done"
    assert len(bank.keys) == 3 and len(set(bank.keys)) == 1

    refund = bank.refund(raising(*[OSError()] * 9), approval=False, idempotent=True)
    assert kinds(await solo(ScriptedModel(clerk=PAY), refund).run("Refund A1")) == ["unknown_outcome"]
    assert len(bank.keys) == 6 and len(set(bank.keys)) == 2


async def test_a_refusal_after_an_unknown_attempt_is_still_unknown_and_has_no_fallback(bank):
    fell_back = []
    errors = raising(OSError(), *[ToolError("Busy.", kind="retry")] * 99)
    refund = bank.refund(errors, approval=False, idempotent=True, fallback=lambda **_: fell_back.append(1))
    assert kinds(await solo(ScriptedModel(clerk=PAY), refund).run("Refund A1")) == ["unknown_outcome"]
    assert not fell_back


async def test_a_tool_error_from_a_write_means_that_nothing_was_written(bank):
    model = ScriptedModel(clerk=[PAY[0], *PAY])
    run = await solo(model, bank.refund(raising(ToolError("Card expired.")), approval=False)).run("Refund A1")
    assert run.status == "done"
    assert "The call failed." in model.requests[1].results[0]


async def test_a_thread_that_outlasts_its_timeout_is_never_overlapped():
    release, entered = threading.Event(), []

    @tool(approval=False, idempotent=True, timeout=0.05)
    def pay() -> None:
        entered.append(1)
        release.wait()

    run = await solo(ScriptedModel(clerk=call("pay")), pay).run("Pay")
    release.set()
    assert (kinds(run), entered) == (["unknown_outcome"], [1])


async def test_a_deadline_fires_during_a_write_whose_outcome_is_recorded_late(bank, db, late):
    async with Runtime(solo(ScriptedModel(clerk=PAY), bank.refund(late, approval=False)), db) as runtime:
        run = await runtime.run("Refund A1")
        assert kinds(run) == ["timeout"]
        late.release.set()
        assert (await until(runtime, run.id, "tool.finished")).outcome == "ok"
        assert (await decide(runtime, run.inbox[0], "retry")).answer == "Refunded."
    assert len(bank.paid) == 1


async def test_a_cancellation_is_prompt_and_the_writes_outcome_is_still_recorded(bank, db):
    entered, release = asyncio.Event(), asyncio.Event()

    async def slowly():
        entered.set()
        await release.wait()

    async with Runtime(solo(ScriptedModel(clerk=PAY), bank.refund(slowly, approval=False)), db) as runtime:
        run = await runtime.start("Refund A1")
        await entered.wait()
        await runtime.cancel(run.id)
        assert (await runtime.wait(run.id)).status == "cancelled"
        release.set()
    async with Records(db) as records:
        assert [event.outcome for event in await events_of(records, run, "tool.finished")] == ["ok"]


async def test_an_unknown_outcome_outlives_a_cancellation(bank, db):
    async with Runtime(
        solo(ScriptedModel(clerk=PAY), bank.refund(forever, approval=False, timeout=0.05)), db
    ) as runtime:
        run = await runtime.run("Refund A1")
        await runtime.cancel(run.id)
        run = await runtime.wait(run.id)
        assert (run.status, kinds(run)) == ("cancelled", ["unknown_outcome"])
        run = await decide(runtime, run.inbox[0], "retry")
    assert (run.status, run.inbox, len(bank.paid)) == ("cancelled", [], 1)


async def test_a_cancellation_from_another_process_stops_a_write_that_has_not_begun(bank, db):
    async with Records(db) as other:

        async def cancel_first(**_):
            await other.cancel((await other.runs())[0].id)

        async with Runtime(solo(ScriptedModel(clerk=PAY), bank.refund(approval=cancel_first)), db) as runtime:
            runtime.database.on_change = lambda: None  # Only the commit itself can tell it.
            run = await runtime.run("Refund A1")
    assert (run.status, bank.paid) == ("cancelled", [])


async def test_stopping_lets_a_write_finish_and_the_next_start_goes_on_from_there(bank, db):
    entered, release = asyncio.Event(), asyncio.Event()

    async def slowly():
        entered.set()
        await release.wait()

    team = solo(ScriptedModel(clerk=PAY), bank.refund(slowly, approval=False))
    async with Runtime(team, db) as runtime:
        run = await runtime.start("Refund A1")
        await entered.wait()
        asyncio.get_running_loop().call_later(0.1, release.set)
    async with Runtime(team, db) as runtime:
        assert (await runtime.wait(run.id)).answer == "Refunded."
    assert len(bank.paid) == 1


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        (
            {"n": Decimal("1.10"), "on": date(2026, 1, 2), "tags": {"a"}},
            {"n": "1.10", "on": "2026-01-02", "tags": ["a"]},
        ),
        (float("nan"), None),
        ("half \ud800", "half ?"),
        (b"\xff", "b'\\xff'"),
        ("nul \0", "nul \0"),
        pytest.param(nested(50_000), "[a dict that cannot be shown]", id="too deep"),
    ],
)
async def test_whatever_a_write_returns_is_recorded_as_plain_json(db, value, stored):
    @tool(approval=False)
    async def pay() -> object:
        return value

    async with Runtime(solo(ScriptedModel(clerk=[call("pay"), finish("Ok.")]), pay), db) as runtime:
        finished = (await events_of(runtime, await runtime.run("Pay"), "tool.finished"))[0]
    assert (finished.outcome, finished.result) == ("ok", stored)


async def test_a_retry_may_come_while_its_task_is_still_at_work(bank):
    begun, go_on = asyncio.Event(), asyncio.Event()

    @tool
    async def slow() -> bool:
        begun.set()
        return await go_on.wait()

    model = ScriptedModel(clerk=[calls(PAY[0], call("slow")), PAY[1]])
    async with Runtime(solo(model, bank.refund(raising(OSError()), approval=False), slow)) as runtime:
        run = await runtime.run("Refund A1")
        approval, in_doubt = run.inbox
        await runtime.resolve(approval.id, "approve")
        await begun.wait()
        await runtime.resolve(in_doubt.id, "retry")
        async for event in runtime.events(run.id):
            if event.type == "inbox.resolved" and event.action == "retry":
                go_on.set()
        assert ((await runtime.wait(run.id)).status, len(bank.paid)) == ("done", 2)


async def test_a_late_write_that_ends_during_an_earlier_call_is_not_started_again(bank, late):
    made = []

    @tool(approval=False)
    async def slow() -> None:
        await late()
        made.append("slow")

    async def let_it_end():
        late.release.set()
        await until(runtime, run.id, "tool.finished")

    model = ScriptedModel(clerk=[calls(PAY[0], call("slow")), finish("Both.", evidence=["Paid 80"])])
    async with Runtime(solo(model, bank.refund(let_it_end), slow)) as runtime:
        run = await runtime.run("Refund A1")
        for item in run.inbox:
            await runtime.resolve(item.id, item.actions[0])
        assert ((await runtime.wait(run.id)).answer, made) == ("Both.", ["slow"])


async def test_a_run_that_goes_on_while_its_late_write_is_under_way_is_listed_as_running(bank, db, late):
    async with Runtime(solo(ScriptedModel(clerk=PAY), bank.refund(late, approval=False)), db) as runtime:
        run = await runtime.run("Refund A1")
        await runtime.resolve(run.inbox[0].id, "retry")
        await until(runtime, run.id, "inbox.resolved")
        statuses = [listed.status for listed in await runtime.runs()]
        late.release.set()
    assert statuses == ["running"]


async def test_a_persons_retry_neither_overlaps_nor_repeats_a_thread_that_outlasted_its_timeout():
    go_on, threads = threading.Event(), []

    @tool(approval=False, timeout=0.05)
    def pay() -> str:
        threads.append(threading.current_thread())
        go_on.wait(30)
        return "Paid."

    async with Runtime(solo(ScriptedModel(clerk=[call("pay"), finish("Refunded.")]), pay)) as runtime:
        run = await decide(runtime, (await runtime.run("Pay")).inbox[0], "retry")
        go_on.set()
        await asyncio.to_thread(threads[0].join)
        assert len(threads) == 1 and "still running" in run.inbox[0].summary
        run = await decide(runtime, run.inbox[0], "retry")
    assert (run.answer, run.tasks[0].evidence, len(threads)) == ("Refunded.", ["Paid."], 1)


async def test_a_same_key_retry_has_the_resource_to_itself(bank):
    again, go_on = asyncio.Event(), asyncio.Event()

    async def then():
        if len(bank.paid) == 1:
            raise ConnectionError
        again.set()
        await go_on.wait()

    refund = bank.refund(then, approval=False, idempotent=True, resource="{order_id}")
    async with Runtime(solo(ScriptedModel(clerk=PAY), refund)) as runtime:
        await runtime.start("Refund A1")
        await again.wait()
        other, at_once = await gets_its_turn(runtime, "Refund A1")
        go_on.set()
        assert (at_once, (await runtime.wait(other.id)).status) == (False, "done")


class Stock:
    """A plain function whose first call outlasts its timeout, until it is released."""

    def __init__(self):
        self.release, self.log = threading.Event(), []
        self.model = ScriptedModel(clerk=[call("count", sku="S1"), finish("Counted.")])

    def team(self, name, timeout):
        @tool(approval=False, timeout=timeout, resource="stock:{sku}")
        def count(sku: str) -> str:
            self.log.append(f"{name} began")
            if name == "first":
                self.release.wait(30)
            self.log.append(f"{name} ended")
            return "Counted."

        return replace(solo(self.model, count), name=name)


async def test_a_thread_that_outlasts_its_timeout_keeps_its_resource_until_it_ends(db):
    stock = Stock()
    async with Runtime(stock.team("first", 0.01), db) as one, Runtime(stock.team("next", 30), db) as two:
        assert kinds(await one.run("Count")) == ["unknown_outcome"]
        run, at_once = await gets_its_turn(two, "Count")
        stock.release.set()
        assert (at_once, (await two.wait(run.id)).status) == (False, "done")
    assert stock.log == ["first began", "first ended", "next began", "next ended"]


async def test_such_a_thread_keeps_its_resource_even_after_its_runtime_has_closed(monkeypatch):
    stock, take, asked = Stock(), writes.take_turn, []
    assert kinds(await stock.team("first", 0.01).run("Count")) == ["unknown_outcome"]

    def release_when_asked_again(*arguments):
        asked.append(arguments)
        if asked[1:]:
            stock.release.set()
        return take(*arguments)

    monkeypatch.setattr(writes, "take_turn", release_when_asked_again)
    assert (await stock.team("next", 30).run("Count")).status == "done"
    assert stock.log == ["first began", "first ended", "next began", "next ended"]


async def test_a_turn_is_not_kept_by_a_process_that_is_gone(bank, db):
    release = asyncio.Event()

    async def refuse_to_stop():
        with suppress(asyncio.CancelledError):
            await forever()
        await release.wait()

    refund = bank.refund(refuse_to_stop, approval=False, resource="A1", timeout=0.01)
    assert kinds(await solo(ScriptedModel(clerk=PAY), refund).run("Refund A1", db=db)) == ["unknown_outcome"]
    refund = bank.refund(approval=False, resource="A1")
    assert (await solo(ScriptedModel(clerk=PAY), refund).run("Refund A1", db=db)).status == "done"
    release.set()


async def test_a_write_that_outlives_its_deadline_keeps_its_resource_until_it_ends(bank, late):
    refund = bank.refund(lambda: asyncio.sleep(0) if bank.paid[1:] else late(), approval=False, resource="A1")
    async with Runtime(solo(ScriptedModel(clerk=PAY), refund)) as runtime:
        assert kinds(await runtime.run("Refund A1")) == ["timeout"]
        other, at_once = await gets_its_turn(runtime, "Refund A1")
        late.release.set()
        assert (at_once, (await runtime.wait(other.id)).status) == (False, "done")


@pytest.mark.parametrize("value", [lambda: "x" * 10_000_000, lambda: nested(300)], ids=["large", "deep"])
async def test_state_that_cannot_be_stored_exactly_is_refused_with_its_limit(value):
    @tool(approval=False)
    async def remember(ctx: ToolContext) -> None:
        ctx.state["cart"] = value()

    (item,) = (await solo(ScriptedModel(clerk=call("remember")), remember).run("Remember")).inbox
    assert "ctx.state['cart'] was not stored. Keep a value to 10 MB" in item.summary


async def test_state_that_cannot_be_stored_does_not_switch_the_deadline_off(too_slow):
    @tool(read_only=True)
    async def remember(ctx: ToolContext) -> None:
        ctx.state["cart"] = nested(300)
        await too_slow()

    model = ScriptedModel(clerk=[call("remember"), finish("Done.")])
    assert kinds(await solo(model, remember).run("Remember")) == ["timeout"]


async def test_a_write_that_succeeds_after_its_timeout_keeps_its_changes_to_the_state():
    release, seen = asyncio.Event(), []

    @tool(approval=False, timeout=0.01)
    async def sign_in(ctx: ToolContext) -> str:
        with suppress(asyncio.CancelledError):
            await forever()
        await release.wait()
        ctx.state["signed_in"] = True
        return "Signed in."

    @tool(read_only=True)
    async def look(ctx: ToolContext) -> None:
        seen.append(ctx.state)

    model = ScriptedModel(clerk=[call("sign_in"), call("look"), finish("Done.")])
    async with Runtime(solo(model, sign_in, look)) as runtime:
        (item,) = (await runtime.run("Sign in")).inbox
        release.set()
        await decide(runtime, item, "retry")
    assert seen == [{"signed_in": True}]


async def test_a_task_that_is_retried_during_its_late_write_waits_for_that_write(bank, late):
    async with Runtime(solo(ScriptedModel(clerk=PAY), bank.refund(late, approval=False))) as runtime:
        run = await runtime.run("Refund A1")
        await runtime.resolve(run.inbox[0].id, "retry")
        await until(runtime, run.id, "inbox.resolved")
        late.release.set()
        assert ((await runtime.wait(run.id)).answer, len(bank.paid)) == ("Refunded.", 1)
