"""Who holds a run."""

import asyncio
import time
from functools import partial

import pytest

from headwaiter import Runtime, Specialist, Team
from headwaiter.errors import Unavailable
from headwaiter.storage import index, writes
from headwaiter.storage.index import statement
from headwaiter.testing import ScriptedModel, finish
from tests.bank import PAY, events_of, forever, solo, until
from tests.services import number_from


async def test_a_slow_healthy_step_outlasts_many_leases_and_is_not_started_again(bank, db, monkeypatch):
    monkeypatch.setattr("headwaiter.storage.claims.LEASE_SECONDS", 600)
    monkeypatch.setattr("headwaiter.runtime.floor.TICK_SECONDS", 0.02)

    async def spend_half_a_lease_four_times():
        holder = runtime.floor.holder
        ends = f"SELECT expires_at FROM holders WHERE id = '{holder.id}'"
        for _ in range(4):
            await runtime.database.write(statement("renew_lease", holder=holder.id, seconds=300))
            holder.safe_until -= 300
            while holder.should_renew:
                await asyncio.sleep(0.01)
            assert await asyncio.to_thread(number_from, db, ends) > time.time() + 400
            assert await other.floor.holder.free_orphans() == 0

    refund = bank.refund(spend_half_a_lease_four_times, approval=False, idempotent=True)
    team = solo(ScriptedModel(clerk=PAY), refund)
    async with Runtime(team, db) as runtime, Runtime(team, db) as other:
        run = await runtime.run("Refund A1")
        claims = await events_of(runtime, run, "run.claimed")
    assert (run.status, len(bank.paid), len(claims)) == ("done", 1, 1)


async def test_a_holder_that_was_taken_for_dead_appends_nothing_and_starts_no_write(bank, db):
    frozen, thaw = asyncio.Event(), asyncio.Event()

    async def freeze(**_):
        frozen.set()
        await thaw.wait()

    async with Runtime(
        solo(ScriptedModel(clerk=PAY), bank.refund(approval=freeze)), db, recover=False
    ) as old:
        run = await old.start("Refund A1")
        await frozen.wait()
        old.floor.lanes.clear()
        await old.floor.holder.renew()
        await old.database.write(statement("drop_holder", holder=old.floor.holder.id))
        async with Runtime(solo(ScriptedModel(clerk=PAY), bank.refund(approval=False)), db) as new:
            await until(new, run.id, "run.finished")
            before = await new.history(run.id)
            thaw.set()
            await old.drain()
            assert await new.history(run.id) == before
    assert len(bank.paid) == 1


async def test_a_process_claims_only_runs_of_its_own_team(db):
    async with Runtime(solo(ScriptedModel(forever)), db) as runtime:
        run = await runtime.start("Hello")
    async with Runtime(
        Team("other", [Specialist("clerk", "x")], ScriptedModel(finish("Wrong."))), db
    ) as other:
        assert await other.drain() == await other.runs() == []
    async with Runtime(solo(ScriptedModel(finish("Right."))), db) as runtime:
        assert (await runtime.wait(run.id)).answer == "Right."


async def test_a_failed_commit_pauses_everything_and_is_tried_again(bank, db):
    full, noticed = False, asyncio.Event()

    def fill_the_disk(asked):
        nonlocal full
        full = not noticed.is_set()
        return PAY

    async with Runtime(solo(ScriptedModel(fill_the_disk), bank.refund(approval=False)), db) as runtime:
        write = runtime.database.write

        async def write_unless_full(work):
            if full:
                raise Unavailable("The disk is full.")
            return await write(work)

        runtime.database.write = write_unless_full
        run = await runtime.start("Refund A1")
        while not runtime.trouble:
            await runtime.get(run.id)
        with pytest.raises(Unavailable, match="full"):
            await runtime.start("Another")
        assert bank.paid == []
        noticed.set()
        full = False
        assert (await runtime.wait(run.id)).answer == "Refunded." and len(bank.paid) == 1


async def test_a_turn_outlasts_its_runs_claim_but_not_its_process(db):
    def turn(run):
        return partial(writes.take_turn, resource="till", run_id=run.id, call_id="c", epoch=1)

    async def hold_a_turn(asked):
        [run] = await first.runs()
        assert await first.database.write(turn(run))
        return finish("Done.")

    async with Runtime(solo(ScriptedModel(forever)), db, recover=False) as second:
        async with Runtime(solo(ScriptedModel(hold_a_turn)), db, recover=False) as first:
            assert (await first.run("Hello")).status == "done"
            waiting = await second.start("Me too")
            assert not await second.database.write(turn(waiting))
        assert await second.database.write(turn(waiting))


async def test_a_process_that_hands_a_run_back_leaves_the_turn_of_another_that_still_writes(db):
    def turn(run, epoch):
        return partial(writes.take_turn, resource="till", run_id=run.id, call_id="c", epoch=epoch)

    async with Runtime(team := solo(ScriptedModel(forever)), db, concurrency=0) as writing:
        run, other = await writing.start("Hello"), await writing.start("Me too")
        holder, write = writing.floor.holder, writing.database.write
        [claim], [waiting] = await holder.claim(run.id), await holder.claim(other.id)
        assert await write(turn(run, claim.epoch))
        # As when a run waits for a person, and a thread that timed out goes on.
        await write(index.run(await writing.state(run.id), release=True))
        await writing.send(run.id, "Go on")
        async with Runtime(team, db) as passing:
            await until(passing, run.id, "model.started")
        assert not await write(turn(other, waiting.epoch))
