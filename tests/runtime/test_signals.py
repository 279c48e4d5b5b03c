"""Decisions, messages, cancellations, feedback and forks: stored once, however often they are sent."""

import asyncio

import pytest

from headwaiter import Runtime
from headwaiter.errors import BadInput, Conflict, NotFound, Unavailable
from headwaiter.journal.journal import Journal
from headwaiter.protocol.events import Exchange
from headwaiter.runtime import following
from headwaiter.runtime.records import Records
from headwaiter.runtime.stored import Stored
from headwaiter.storage.runs import Scope
from headwaiter.testing import ScriptedModel, call, finish
from tests.bank import PAY, events_of, forever, solo, until

# Each request, and the event that it leaves.
SIGNALS = {
    "inbox.resolved": lambda to, run, **key: to.resolve(run.inbox[0].id, "approve", **key),
    "user.sent": lambda to, run, **key: to.send(run.id, "Be quick.", **key),
    "run.stopped": lambda to, run, **key: to.cancel(run.id, **key),
}


@pytest.mark.parametrize("type", SIGNALS)
async def test_a_signal_that_is_sent_again_with_its_key_is_stored_once(bank, db, type):
    async with Runtime(solo(ScriptedModel(clerk=PAY), bank.refund()), db) as runtime, Records(db) as other:
        run = await runtime.run("Refund A1")
        await asyncio.gather(*(SIGNALS[type](to, run, key="k") for to in (runtime, other)))
        settled = await runtime.wait(run.id)
        assert await SIGNALS[type](other, run, key="k") == settled
        assert len(await events_of(runtime, run, type)) == 1


async def test_feedback_and_a_fork_that_are_sent_again_with_their_keys_are_stored_once():
    async with Runtime(solo(ScriptedModel(finish("Hello.")))) as runtime:
        run = await runtime.run("Hi")
        for _ in range(2):
            await runtime.feedback(run.id, False, key="thumb")
        await runtime.wait(run.id)
        assert len(await events_of(runtime, run, "feedback")) == 1
        assert len({(await runtime.fork(run.id, 1, key="fork")).id for _ in range(2)}) == 1
        assert len(await runtime.runs()) == 2


async def test_a_yes_that_is_sent_again_with_its_key_does_not_confirm_the_next_call(bank):
    steps = [call("refund", order_id=order, amount=1) for order in ("A1", "A2")]
    async with Runtime(solo(ScriptedModel(clerk=steps), bank.refund(approver="user"))) as runtime:
        run = await runtime.run("Refund both", user="ann")
        for _ in range(2):
            await runtime.send(run.id, "yes", key="k")
            [asked] = (await runtime.wait(run.id)).inbox
        assert (bank.paid, asked.details["arguments"]["order_id"]) == ([("A1", 1)], "A2")


async def test_a_key_covers_one_request_of_one_sender_to_one_item(bank):
    async with Runtime(solo(ScriptedModel(clerk=PAY), bank.refund())) as runtime:
        [first], [second] = [(await runtime.run("Refund A1")).inbox for _ in range(2)]
        await runtime.resolve(first.id, "approve", key="k")
        with pytest.raises(BadInput, match="another request"):
            await runtime.resolve(first.id, "reject", text="No.", key="k")
        for other in ({"key": "new"}, {"key": "k", "by": "bob"}, {}):
            with pytest.raises(Conflict, match="already decided"):
                await runtime.resolve(first.id, "approve", **other)
        await runtime.resolve(second.id, "approve", key="k")
        await runtime.drain()
    assert len(bank.paid) == 2


@pytest.mark.parametrize("send", SIGNALS.values(), ids=SIGNALS)
async def test_a_key_neither_opens_nor_blocks_the_run_of_another_user_or_tenant(bank, send):
    scopes = [Scope("acme", "ann"), Scope("acme", "bob"), Scope("other", "ann")]
    async with Runtime(solo(ScriptedModel(clerk=PAY), bank.refund())) as runtime:
        runs = [await runtime.run("Refund A1", key="k", tenant=s.tenant, user=s.user) for s in scopes]
        assert len({run.id for run in runs}) == 3
        for run, scope in zip(runs, scopes, strict=True):
            assert (await send(runtime, run, key="k", scope=scope)).id == run.id
        for scope in scopes[1:]:
            with pytest.raises(NotFound):
                await send(runtime, runs[0], key="k", scope=scope)


async def test_a_starts_key_covers_its_history():
    async with Runtime(solo(ScriptedModel(finish("Hello.")))) as runtime:
        await runtime.run("Go on", thread="t", key="k", history=[Exchange("Hi", "Hello.")])
        with pytest.raises(BadInput, match="another request"):
            await runtime.start("Go on", thread="t", key="k", history=[Exchange("Bye", "Bye.")])


async def test_an_ended_run_is_not_at_rest_while_its_new_holder_has_yet_to_record_a_signal(db, monkeypatch):
    claimed, go_on, take_signals = asyncio.Event(), asyncio.Event(), Journal.take_signals

    async def slowly(journal):
        claimed.set()
        await go_on.wait()
        await take_signals(journal)

    async with Runtime(solo(ScriptedModel(finish("Hello."))), db) as runtime, Records(db) as other:
        run = await runtime.run("Hi")
        monkeypatch.setattr(Journal, "take_signals", slowly)
        await runtime.feedback(run.id, False)
        await claimed.wait()
        stored = await other.database.read(lambda sql: Stored.read(sql, run.id, Scope()))
        at_rest = stored.is_at_rest(await stored.view())
        seen, read = await other.history(run.id), following._read

        async def read_then_go_on(*arguments):
            try:
                return await read(*arguments)
            finally:
                go_on.set()

        monkeypatch.setattr(following, "_read", read_then_go_on)
        later = [event.type async for event in other.events(run.id, after=seen[-1].seq)]
        assert not at_rest and "feedback" in later
        assert len((await other.wait(run.id)).inbox) == 1


async def test_thumbs_down_that_come_together_open_one_audit_item(db):
    async with Runtime(solo(ScriptedModel(finish("Hello."))), db) as runtime, Records(db) as other:
        run = await runtime.run("Hi")
        for _ in range(2):
            await asyncio.gather(*(to.feedback(run.id, False) for to in (runtime, other) * 2))
            assert len((await runtime.wait(run.id)).inbox) == 1


@pytest.mark.parametrize(
    "ask", [*SIGNALS.values(), lambda to, run: to.start("yes", thread="t")], ids=[*SIGNALS, "confirmation"]
)
async def test_a_signal_that_was_stored_is_acknowledged_though_the_database_then_fails(bank, ask):
    async def refuse(work):
        raise Unavailable("The database has gone.")

    async def write_and_go(work):
        result = await write(work)
        database.read = refuse
        return result

    team = solo(ScriptedModel(clerk=PAY), bank.refund(approver="user"))
    async with Runtime(team, recover=False) as runtime:
        run = await runtime.run("Refund A1", thread="t")
        await runtime.drain()
        database, write = runtime.database, runtime.database.write
        database.write = write_and_go
        answered = await ask(runtime, run)
        del database.read, database.write
    assert (answered.id, answered.status) == (run.id, "queued")


async def test_what_starts_no_work_waits_for_no_room(bank):
    model = ScriptedModel(lambda asked: forever() if "Hang" in asked.text else PAY)
    async with Runtime(solo(model, bank.refund()), concurrency=1) as runtime:
        stopped, dropped, approved = [await runtime.run("Refund A1") for _ in range(3)]
        await until(runtime, (await runtime.start("Hang")).id, "model.started")

        await runtime.resolve(approved.inbox[0].id, "approve")
        await runtime.resolve(dropped.inbox[0].id, "cancel")
        await runtime.cancel(stopped.id)
        assert [(await runtime.wait(run.id)).status for run in (stopped, dropped)] == ["cancelled"] * 2
        await runtime.feedback(stopped.id, False)
        assert len((await runtime.wait(stopped.id)).inbox) == 1
        assert ((await runtime.get(approved.id)).status, bank.paid) == ("queued", [])


async def test_an_open_approval_shows_what_its_user_has_said_in_the_thread_since(bank, db):
    model = ScriptedModel(lambda asked: finish("Noted.") if "after all" in asked.text else PAY)
    async with Runtime(solo(model, bank.refund()), db) as runtime, Records(db) as other:
        [item] = (await runtime.run("Refund A1", thread="t", user="ann")).inbox
        await runtime.wait((await runtime.send(item.run_id, "Be quick.")).id)
        await runtime.run("Not mine after all", thread="t", user="bob")
        await runtime.run("Do not refund it after all", thread="t", user="ann")
        for shown in (await other.item(item.id), *await other.inbox(kind="approval")):
            assert shown.details["messages"] == ["Be quick.", "Do not refund it after all"]
