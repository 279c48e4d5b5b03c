import pytest

from headwaiter import Runtime, ToolContext, tool
from headwaiter.errors import BadInput, NotFound
from headwaiter.runtime.records import Records
from headwaiter.storage.runs import Scope
from headwaiter.testing import ScriptedModel, call, finish, plan, task
from tests.bank import LOOK_UP, PAY, asked, decide, events_of, kinds, solo


async def forked(runtime, run, at):
    return await runtime.wait((await runtime.fork(run.id, at)).id)


@pytest.mark.parametrize("policy", [{"approval": False}, {"approval": False, "idempotent": True}, {}])
async def test_no_fork_from_any_event_repeats_a_write_unapproved(bank, db, policy):
    tasks = plan(task("a", "orders", "Look"), task("b", "billing", "Pay"))
    model = ScriptedModel(plan=tasks, orders=LOOK_UP, billing=PAY, write_up="All done.")
    async with Runtime(bank.team(model, bank.refund(**policy)), db) as runtime:
        run = await runtime.run("Where is A1? Refund it.")
        if run.inbox:
            run = await decide(runtime, run.inbox[0], "approve")
        events = await runtime.history(run.id)
        paid_at = next(e.seq for e in events if e.type == "tool.finished" and e.tool == "refund")
        for event in events[:-1]:
            fork = await forked(runtime, run, event.seq)
            assert (fork.parent, len(bank.paid)) == (run.id, 1)
            if event.seq < paid_at:
                assert kinds(fork) == ["approval"], event
                assert fork.inbox[0].details["earlier"]["run_id"] == run.id
            else:
                assert fork.answer == "All done.", event
        assert await runtime.history(run.id) == events


async def test_a_fork_goes_on_under_todays_team_and_repeats_no_finished_work(bank, db):
    run = await solo(ScriptedModel(clerk=LOOK_UP), bank.get_order()).run("Where is A1?", db=db)
    async with Records(db) as records:
        queued = await records.fork(run.id, (await events_of(records, run, "tool.finished"))[0].seq)
    assert queued.status == "queued"
    async with Runtime(
        solo(ScriptedModel(clerk=finish("On its way.")), bank.get_order(), instructions="New"), db
    ) as runtime:
        fork = await runtime.wait(queued.id)
        assert {event.run_id for event in await runtime.history(fork.id)} == {fork.id}
    assert (fork.answer, fork.usage.model_calls, bank.looked_up) == ("On its way.", 1, ["A1"])
    assert fork.version != run.version
    assert fork.trace_id != run.trace_id


async def test_an_approved_repeat_is_made_under_a_new_key_even_if_the_parent_is_gone(bank, db):
    team = solo(ScriptedModel(clerk=PAY), bank.refund(approval=False))
    run = await team.run("Refund A1", db=db)
    async with Records(db) as records:
        fork = await records.fork(run.id, 1)
        assert await records.prune(0) == 1
    async with Runtime(team, db) as runtime:
        fork = await runtime.wait(fork.id)
        assert len(bank.paid) == 1
        assert (await decide(runtime, fork.inbox[0], "approve")).answer == "Refunded."
    assert len(set(bank.keys)) == 2


async def test_forks_do_not_repeat_each_others_writes(bank, db):
    run = await solo(ScriptedModel(clerk=finish("No."))).run("Refund A1", db=db)
    async with Runtime(solo(ScriptedModel(clerk=PAY), bank.refund(approval=False)), db) as runtime:
        first = await forked(runtime, run, 1)
        assert kinds(await forked(runtime, run, 1)) == kinds(await forked(runtime, first, 1)) == ["approval"]
    assert len(bank.paid) == 1


async def test_a_fork_has_the_thread_as_it_stood_and_leaves_it_alone(db):
    @tool(read_only=True)
    async def count(ctx: ToolContext) -> str:
        """Count the turns."""
        ctx.state["n"] = ctx.state.get("n", 0) + 1
        return f"{ctx.context['name']} {ctx.state['n']}"

    model = ScriptedModel(clerk=[call("count"), lambda asked: finish(asked.results[0].split("\n")[1])])
    who = {"thread": "t", "user": "ann", "context": {"name": "turn"}}
    async with Runtime(solo(model, count, memory=True), db) as runtime:
        runs = [await runtime.run(goal, **who) for goal in ("Alpha", "Beta", "Gamma")]
        fork = await forked(runtime, runs[1], 1)
        assert fork.answer == "turn 2"
        assert (
            'The latest turns:\n<data source="conversation">\nUser: Alpha\nTeam: turn 1\n<'
            in model.requests[-1].text
        )
        assert (await forked(runtime, fork, 1)).answer == "turn 2"
        assert (await runtime.run("Delta", **who)).answer == "turn 4"
        assert model.requests[-1].text.count("Beta") == 1
        assert await runtime.erase("ann") == 6


async def test_a_fork_of_the_answer_to_a_question_still_knows_the_question(db):
    model = ScriptedModel(clerk=[finish("Which order?", "need_input"), finish("Found it.", evidence=["A1"])])
    async with Runtime(solo(model), db) as runtime:
        await runtime.run("Find my order", thread="t")
        fork = await forked(runtime, await runtime.run("A1", thread="t"), 1)
    assert (fork.answer, asked(model, "clerk")[-1].step) == ("Found it.", 1)


async def test_a_fork_needs_an_event_before_the_end_of_a_run_that_the_caller_may_see(db):
    async with Runtime(solo(ScriptedModel(clerk=finish("Hello."))), db) as runtime:
        run = await runtime.run("Hi")
        end = (await runtime.history(run.id))[-1].seq
        for at in (0, end, "3"):
            with pytest.raises(BadInput, match=f"events 1 to {end - 1}"):
                await runtime.fork(run.id, at)
        with pytest.raises(NotFound):
            await runtime.fork(run.id, 1, scope=Scope("other"))


@pytest.mark.parametrize("thread", [None, "t"])
async def test_a_later_forks_write_is_not_repeated_by_the_parent_or_an_earlier_fork(bank, db, thread):
    model = ScriptedModel(clerk=[LOOK_UP[0], *PAY])
    team = solo(model, bank.get_order(approval=True), bank.refund(approval=False))
    async with Runtime(team, db) as runtime:
        parent = await runtime.run("Refund A1", thread=thread)
        earlier, later = await forked(runtime, parent, 1), await forked(runtime, parent, 1)
        assert (await decide(runtime, later.inbox[0], "approve")).answer == "Refunded."
        for run in (earlier, parent):
            run = await decide(runtime, run.inbox[0], "approve")
            assert len(bank.paid) == 1
            assert "already" in run.inbox[0].summary


async def test_a_fork_is_in_neither_its_users_list_nor_the_health_figures(db):
    async with Runtime(solo(ScriptedModel(clerk=finish("Hello."))), db) as runtime:
        run = await runtime.run("Hi", user="ann")
        await forked(runtime, run, 1)
        assert len(await runtime.runs()) == 2
        assert [each.id for each in await runtime.runs(scope=Scope("default", "ann"))] == [run.id]
        tallies = await runtime.database.read(lambda sql: sql("tally_runs", step=3600, first_id=""))
        assert sum(row["runs"] for row in tallies) == 1
