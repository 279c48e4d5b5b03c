import asyncio
from dataclasses import replace

import orjson
import pytest

from headwaiter import Limits, Reviewer, Rule, Runtime, ToolContext, ToolError, tool
from headwaiter.errors import BadInput
from headwaiter.evals.replay import replay
from headwaiter.evals.transcript import transcript
from headwaiter.testing import ScriptedModel, call, fail, finish, plan, task
from tests.bank import LOOK_UP, PAY, decide, forever, solo


@pytest.fixture
def db(tmp_path):
    """Only the reading of a run's past touches storage, and the tests of forks try that on PostgreSQL."""
    return str(tmp_path / "headwaiter.db")


def two_tasks():
    return ScriptedModel(
        plan=plan(task("a", "orders", "Look"), task("b", "billing", "Pay")),
        orders=LOOK_UP,
        billing=PAY,
        write_up="Shipped and refunded.",
        review={"passed": True, "problems": []},
    )


async def recorded(team, db, *goals):
    async with Runtime(team, db) as runtime:
        for goal in goals or ["Where is A1? Refund it."]:
            run = await runtime.run(goal, thread="t", user="ann")
            while run.inbox:
                run = await decide(runtime, run.inbox[0], "approve")
        return await runtime.past(run.id)


async def test_the_transcript_is_what_the_models_were_really_sent(bank, db):
    model = two_tasks()
    past = await recorded(bank.team(model, reviewer=Reviewer("Be right.")), db, "Hello there", "Refund A1.")
    steps = await asyncio.to_thread(list, transcript(past))
    assert sorted(step.who for step in steps) == ["billing"] * 2 + ["orders"] * 2 + [
        "plan",
        "review",
        "write_up",
    ]
    sent = {message["content"] for asked in model.requests[-7:] for message in asked.messages}
    assert all(step.saw and set(step.saw) <= sent for step in steps)
    assert "Hello there" in steps[0].saw[0]
    assert orjson.loads(steps[0].said.text)["decision"] == "delegate"


async def test_an_unchanged_team_does_the_same_and_nothing_is_called(bank, db):
    model = two_tasks()
    team = bank.team(model, reviewer=Reviewer("Be right."))
    past = await recorded(team, db)
    before = len(model.requests), list(bank.paid), list(bank.looked_up)
    played = await replay(past, team)
    assert (played.departure, played.version) == (None, past.state.version)
    assert (len(model.requests), bank.paid, bank.looked_up) == before


async def test_a_replay_needs_no_key(bank, db):
    team = bank.team(two_tasks())
    assert (await replay(await recorded(team, db), replace(team, model="gpt-5-mini"))).departure is None


@pytest.mark.parametrize(
    ("change", "who", "now"),
    [
        (lambda bank: {"rules": [Rule("refund", owner="billing")]}, "plan", "routes by rule to billing"),
        (lambda bank: {"refund": bank.refund(approval=False)}, "billing", "calls refund("),
        (lambda bank: {"refund": bank.refund(allow=lambda ctx: False)}, "billing", "is refused refund"),
        (lambda bank: {"limits": Limits(min_confidence=0.95)}, "orders", "opens low_confidence"),
        (
            lambda bank: {"output_guards": [lambda text, ctx: text.upper()]},
            "the run",
            "ends done, with 'SHIPPED",
        ),
        (lambda bank: {"reviewer": Reviewer("Be right.")}, "review", "asks the model for a reply"),
    ],
)
async def test_it_shows_where_a_changed_team_departs(bank, db, change, who, now):
    past = await recorded(bank.team(two_tasks()), db)
    departure = (await replay(past, bank.team(two_tasks(), **change(bank)))).departure
    assert (departure.who, departure.now[: len(now)]) == (who, now)
    assert len(bank.paid) == 1


async def test_a_later_turn_is_replayed_with_its_threads_state_question_and_writes(bank, db):
    @tool(read_only=True)
    async def sign_in(ctx: ToolContext) -> str:
        """Sign in."""
        ctx.state["in"] = True
        raise ToolError("Signed in, grudgingly.")

    refund = bank.refund(approval=False, allow=lambda ctx: ctx.state.get("in"))
    script = [call("sign_in"), PAY[0], finish("Again?", "need_input"), *PAY]
    team = solo(ScriptedModel(clerk=script), sign_in, refund)
    past = await recorded(team, db, "Refund me", "Yes, again")
    assert (past.state.route, past.state.opened) == ("thread", ["approval"])
    assert (await replay(past, team)).departure is None


async def test_a_check_that_looks_at_the_world_is_answered_from_the_recording(bank, db):
    def confirm(ctx, amount, **_):
        if bank.paid or amount > 100:
            raise ToolError("That is not owed.", hint="Look again.")

    model = ScriptedModel(clerk=[call("refund", order_id="A1", amount=800), *PAY])
    team = solo(model, bank.refund(confirm=confirm))
    assert (await replay(await recorded(team, db), team)).departure is None


async def test_another_team_is_refused(bank, db):
    past = await recorded(bank.team(two_tasks()), db)
    with pytest.raises(BadInput, match='of the team "bank"'):
        await replay(past, solo(ScriptedModel()))


@pytest.mark.parametrize("what", ["added a message", "stopped", "unknown_outcome", "model_unavailable"])
async def test_what_befell_a_run_ends_the_comparison_and_is_no_departure(bank, db, what):
    script = [LOOK_UP[0], fail(401)] if what == "model_unavailable" else [LOOK_UP[0], *PAY]
    refund = bank.refund(forever, approval=what != "unknown_outcome", timeout=0.01)
    team = solo(ScriptedModel(clerk=script), bank.get_order(), refund)
    async with Runtime(team, db) as runtime:
        run = await runtime.run("Refund A1")
        if what == "added a message":
            await runtime.send(run.id, "And quickly.")
        if what == "stopped":
            await runtime.cancel(run.id)
        await runtime.wait(run.id)
        past = await runtime.past(run.id)
    played = await replay(past, team)
    assert played.departure is None
    # An unknown outcome is in the recording, so it can be acted out.
    assert played.until is None if what == "unknown_outcome" else what in played.until.what
    changed = replace(team, specialists=solo(None, bank.get_order(approval=True), refund).specialists)
    assert (await replay(past, changed)).departure.now.startswith("opens approval for get_order")
