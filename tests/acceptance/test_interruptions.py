"""A run can be cut off after any event, and still keeps its promises."""

import asyncio
import itertools
from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from headwaiter import Limits, Runtime
from headwaiter.journal.journal import Journal, Parcel, Superseded
from headwaiter.protocol.fold import fold
from headwaiter.protocol.views import view
from headwaiter.testing import ScriptedModel, call, calls, fail, finish, plan, task
from tests.bank import LOOK_UP, Bank

QUICK = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
_files = itertools.count()


@contextmanager
def dying_after(count):
    """Of what a run records next, only the first `count` events reach the disk."""
    died, record, recorded = asyncio.Event(), Journal.record, itertools.count(1)

    def record_or_die(journal, event):
        record(journal, event)
        if next(recorded) == count:
            last, journal._next = journal._next, Parcel()
            stored = journal.stored

            def take():
                if not taken:
                    taken.append(last)
                    return last
                return None

            def die(receipt):
                if taken:
                    journal.abandon(Superseded())
                    died.set()
                else:
                    stored(receipt)

            taken = []
            journal.take, journal.stored = take, die

    with patch.object(Journal, "record", record_or_die):
        yield died


async def see_through(team, db, cuts, decide):
    """Run one goal to its end across these interruptions, and return it with its events."""
    run = None

    async def push(runtime):
        while (now := await runtime.wait(run.id)).inbox and (action := decide(now.inbox[0])):
            await runtime.resolve(now.inbox[0].id, action, text="Checked.")

    for cut in (*cuts, 0):
        with dying_after(cut) as died:
            async with Runtime(team, db) as runtime:
                run = run or await runtime.start("Go")
                racers = [asyncio.create_task(push(runtime)), asyncio.create_task(died.wait())]
                done, left = await asyncio.wait(racers, return_when="FIRST_COMPLETED")
                for racer in left:
                    racer.cancel()
                await asyncio.gather(*done)
                if not cut:
                    return await runtime.get(run.id), await runtime.history(run.id)
    raise AssertionError


def busy_team(bank):
    both = calls(call("refund", order_id="A1", amount=10), call("refund", order_id="A2", amount=90))
    model = ScriptedModel(
        plan=[
            plan(task("x", "nobody", "?")),
            plan(task("a", "billing", "Find"), task("b", "billing", "Pay")),
        ],
        billing=lambda asked: (
            finish("Not mine.", status="not_mine", suggest="orders")
            if "Your task:\nFind" in asked.text
            else [both, finish("Paid.")]
        ),
        orders=LOOK_UP,
        write_up="All done.",
    )
    return bank.team(
        model, bank.refund(approval=lambda amount, **_: amount > 50, resource="{order_id}")
    ), model


async def check_interrupted(folder, cuts):
    bank = Bank()
    team, model = busy_team(bank)

    def decide(item):
        if item.kind == "approval":
            return "approve"
        assert item.kind == "unknown_outcome"
        return "answer" if item.details["idempotency_key"] in bank.keys else "retry"

    run, events = await see_through(team, folder / f"{next(_files)}.db", cuts, decide)
    assert (run.status, run.answer) == ("done", "All done.")
    assert sorted(bank.paid) == [("A1", 10), ("A2", 90)]
    assert view(fold(events)) == run
    seen = Counter(event.type for event in events)
    assert seen["model.finished"] == 8, "a finished model call was made again"
    assert len(model.requests) <= seen["model.started"]
    assert [e.item.kind for e in events if e.type == "inbox.opened"].count("approval") == 1
    return len(events)


async def test_a_run_cut_off_after_each_of_its_events_ends_the_same(tmp_path):
    for cut in range(1, await check_interrupted(tmp_path, [])):
        await check_interrupted(tmp_path, [cut])


@settings(QUICK, max_examples=25)
@given(cuts=st.lists(st.integers(1, 20), min_size=2, max_size=3))
async def test_a_run_cut_off_again_and_again_ends_the_same(tmp_path, cuts):
    await check_interrupted(tmp_path, cuts)


@settings(QUICK, max_examples=30)
@given(
    fan_out=st.integers(1, 8),
    price=st.tuples(st.floats(1, 10), st.floats(1, 40)),
    budget=st.floats(0.002, 0.05),
    kind=st.sampled_from(["cost_usd", "tenant_usd_per_day", "tokens"]),
    failures=st.lists(st.booleans(), max_size=12),
    cuts=st.lists(st.integers(1, 40), max_size=2),
)
async def test_no_fan_out_price_failure_or_crash_spends_past_a_budget(
    tmp_path, no_backoff, fan_out, price, budget, kind, failures, cuts
):
    fails, ids = iter(failures), itertools.count()

    def for_ever(asked):
        return fail(500) if next(fails, False) else call("get_order", order_id=f"A{next(ids)}")

    graph = plan(*[task(f"t{n}", "orders", "Look") for n in range(fan_out)])
    model = ScriptedModel(for_ever, plan=graph, price=price, max_output_tokens=400)
    limit = int(budget * 300_000) if kind == "tokens" else budget
    team = Bank().team(model, limits=Limits(**{kind: limit}, steps=10_000))
    run, events = await see_through(team, tmp_path / f"{next(_files)}.db", cuts, lambda item: None)

    # What was spent, plus the most that the calls in flight could still cost, at every moment.
    size = (lambda charge: charge.tokens) if kind == "tokens" else (lambda charge: charge.cost_usd)
    spent, in_flight = 0, {}
    for event in events:
        if event.type == "model.started":
            in_flight[event.seq] = size(event.reserved)
        elif event.type == "model.finished":
            assert size(event.charge) <= in_flight.pop(event.attempt)
            spent += size(event.charge)
        elif event.type == "model.failed":
            spent += in_flight.pop(event.attempt) * event.charged
        assert spent + sum(in_flight.values()) <= limit * (1 + 1e-9)
    assert len(model.requests) <= sum(event.type == "model.started" for event in events)
    assert "budget" in [item.kind for item in run.inbox] or any(failures)
