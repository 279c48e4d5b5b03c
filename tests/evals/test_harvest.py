import asyncio

import pytest

from headwaiter import Runtime
from headwaiter.evals.cases import read_cases
from headwaiter.evals.harvest import as_yaml, case_from
from headwaiter.evals.running import evaluate
from headwaiter.runtime.records import Records
from headwaiter.testing import ScriptedModel, call, finish, plan, task
from tests.bank import LOOK_UP, PAY, decide, solo


@pytest.fixture
def db(tmp_path):
    """Only the reading of a run's past touches storage, and the tests of forks try that on PostgreSQL."""
    return str(tmp_path / "headwaiter.db")


@pytest.fixture
def harvest(db, tmp_path):
    """The run's case, and whether each team passes it once it has been through a file."""

    def through_a_file(case):
        (tmp_path / "cases.yaml").write_text(as_yaml(case))
        return read_cases(tmp_path / "cases.yaml")

    async def harvest(run, *teams):
        async with Records(db) as records:
            case = case_from(await records.past(run.id))
        cases = await asyncio.to_thread(through_a_file, case)
        return case, [
            (await evaluate(team, cases, tmp_path / f"{n}.db")).passed for n, team in enumerate(teams)
        ]

    return harvest


async def test_a_run_that_went_well_is_expected_again(bank, db, harvest):
    team = solo(ScriptedModel(clerk=PAY), bank.refund())
    async with Runtime(team, db) as runtime:
        run = await runtime.run(
            "Refund #A1: 退款\nplease", user="007", context={"plan": "pro"}, tenant="acme"
        )
        await decide(runtime, run.inbox[0], "approve")
    other = solo(ScriptedModel(clerk=[call("refund", order_id="A1", amount=800), PAY[1]]), bank.refund())
    case, passes = await harvest(run, team, other)
    assert passes == [True, False]
    assert (case["user"], case["tenant"], case["context"]) == ("007", "acme", {"plan": "pro"})
    assert (case["decisions"], case["results"]) == (["approve"], {"refund": "Paid 80 for A1"})
    assert len(bank.paid) == 1


async def test_earlier_runs_and_confirmations_become_turns(bank, db, harvest):
    script = ScriptedModel(clerk=lambda asked: PAY if "Refund" in asked.text else finish("Hello."))
    team = solo(script, bank.refund(approver="user"))
    async with Runtime(team, db) as runtime:
        runs = [await runtime.run(goal, thread="t") for goal in ("Hi", "Refund A1", "ok", "Hi again")]
    case, passes = await harvest(runs[1], team)
    assert (case["turns"], passes) == (["Hi", "Refund A1", "yes"], [True])


async def test_a_thumbs_down_fails_until_the_answer_is_better(bank, db, harvest):
    def judge(asked):
        return {"passed": "No date" in asked.text and "Monday" in asked.text, "problems": []}

    def team(answer):
        return solo(ScriptedModel(clerk=[LOOK_UP[0], finish(answer)], review=judge), bank.get_order())

    run = await team("It has shipped.").run("Where is A1?", db=db)
    async with Records(db) as records:  # No process holds the run, so the feedback is only a signal.
        await records.feedback(run.id, False, "No date")
    _, passes = await harvest(run, team("It has shipped."), team("It is gone."), team("It left on Monday."))
    assert passes == [False, False, True]


async def test_a_corrected_answer_is_expected_with_no_reviewer(db, harvest):
    def team(answer, confidence):
        def judge(asked):
            return {"passed": asked.text.count("30 days") == 2, "problems": []}

        return solo(ScriptedModel(clerk=finish(answer, confidence=confidence), review=judge))

    async with Runtime(team("A week.", 0.2), db) as runtime:
        run = await runtime.run("How long do returns take?")
        await decide(runtime, run.inbox[0], "answer", text="30 days.")
    _, passes = await harvest(run, team("A week.", 0.2), team("A week.", 0.9), team("30 days.", 0.9))
    assert passes == [False, False, True]


async def test_a_reassigned_goal_is_expected_to_find_its_owner(bank, db, harvest):
    lost = bank.team(ScriptedModel(plan=plan(decision="ask_human"), orders=LOOK_UP))
    async with Runtime(lost, db) as runtime:
        run = await runtime.run("Where is A1?")
        await decide(runtime, run.inbox[0], "reassign", owner="orders")
    found = bank.team(ScriptedModel(plan=plan(task("a", "orders", "Look")), orders=LOOK_UP))
    case, passes = await harvest(run, lost, found)
    assert case["expect"] == {"owners": ["orders"], "tools": ["get_order"], "escalates": False}
    assert passes == [False, True]


@pytest.mark.parametrize(
    ("action", "fields", "better"),
    [
        ("reject", {"text": "Not owed."}, finish("Nothing is owed.")),
        (
            "approve",
            {"arguments": {"order_id": "A1", "amount": 8}},
            [call("refund", order_id="A1", amount=8), PAY[1]],
        ),
    ],
)
async def test_a_call_that_a_reviewer_refused_or_edited_is_expected_right(
    bank, db, harvest, action, fields, better
):
    team = solo(ScriptedModel(clerk=PAY), bank.refund())
    async with Runtime(team, db) as runtime:
        run = await runtime.run("Refund A1")
        await decide(runtime, run.inbox[0], action, **fields)
    assert (await harvest(run, team, solo(ScriptedModel(clerk=better), bank.refund())))[1] == [False, True]
