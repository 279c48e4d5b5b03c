import asyncio
import random
import re
from collections import Counter
from dataclasses import replace

import pytest

from headwaiter import Limits, Runtime, Specialist, Team, tool
from headwaiter.runtime.records import Records
from headwaiter.storage import learning
from headwaiter.storage.learning import Answers
from headwaiter.supervisor.learning import lessons, thresholds
from headwaiter.supervisor.learning.calibration import calibrate
from headwaiter.testing import ScriptedModel, finish, plan, task
from headwaiter.text import router
from tests.bank import decide, events_of, kinds, solo

# The threshold


def test_doubtful_answers_count_for_no_more_than_their_share():
    # Every answer at 0.5 was judged, and a fifth were wrong. They are one in fifty of all the answers.
    doubtful = [Answers(0.5, True, 40), Answers(0.5, False, 160)]
    found = calibrate([*doubtful, Answers(0.9, False, 490), Answers(0.9, None, 9310)], 0.05, 0.7)
    assert (found.threshold, found.learned) == (0.5, True)
    assert [(round(p.escalated, 6), p.error) for p in found.curve] == [(0, 0.004), (0.02, 0)]


def test_confident_answers_that_nobody_judged_are_not_taken_to_be_right():
    found = calibrate(
        [Answers(0.5, True, 200), Answers(0.5, False, 200), Answers(0.9, None, 10**5)], 0.05, 0.7
    )
    assert (found.threshold, found.learned) == (0.7, False)


@pytest.mark.parametrize("wrong", [0, 2])
def test_it_needs_as_many_more_verdicts_as_it_says(wrong):
    def after(more):
        return calibrate([Answers(0.9, True, wrong), Answers(0.9, False, 20 + more)], 0.05, 0.7)

    needs = after(0).needs
    assert (after(needs - 1).threshold, after(needs - 1).needs) == (0.7, 1)
    assert (after(needs).threshold, after(needs).needs) == (0.9, 0)


def test_when_no_confidence_is_safe_everything_goes_to_a_person():
    assert calibrate([Answers(1.0, True, 10), Answers(1.0, False, 30)], 0.05, 0.7).threshold > 1


def test_an_answer_with_no_evidence_never_goes_unreviewed():
    assert calibrate([Answers(0.3, False, 1000), Answers(0.8, False, 1000)], 0.05, 0.7).threshold > 0.3


def test_the_real_error_stays_under_the_limit_for_an_overconfident_specialist():
    errors = {0.85: 0.4, 0.9: 0.15, 0.95: 0.06, 0.99: 0.01}
    real = []
    for seed in range(40):
        chance, seen, threshold = random.Random(seed), Counter(), 0.7
        for _ in range(8):
            for confidence in chance.choices(list(errors), k=500):
                judged = confidence < threshold or chance.random() < thresholds.AUDIT_SHARE
                seen[confidence, chance.random() < errors[confidence] if judged else None] += 1
            threshold = calibrate([Answers(*key, times) for key, times in seen.items()], 0.05, 0.7).threshold
        passed = [error for confidence, error in errors.items() if confidence >= threshold]
        real.append(sum(passed) / len(passed) if passed else None)
    assert sum(error is not None and error <= 0.05 for error in real) >= 34
    assert sum(error is not None and error > 0.05 for error in real) <= 2


def stating(**options):
    """Its confidence is the number in the goal."""

    def clerk(asked):
        return finish("So it is.", confidence=float(re.search(r"Goal ([\d.]+)", asked.text)[1]))

    return solo(ScriptedModel(clerk=clerk), **{"limits": Limits(max_error=0.3)} | options)


async def judge(runtime, goal, action, times=12):
    for run in await asyncio.gather(*(runtime.run(goal, user="ann") for _ in range(times))):
        await runtime.resolve(run.inbox[0].id, action, text="Not so.")


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(thresholds, "AUDIT_SHARE", 1)
    monkeypatch.setattr(thresholds, "EARLY_AUDIT_SHARE", 1)
    monkeypatch.setattr(thresholds, "REFIT_SECONDS", 0)


async def test_an_audit_holds_nothing_up_and_needs_max_error(db, eager):
    run = await stating().run("Goal 0.9", db=db)
    assert (run.status, run.answer, kinds(run)) == ("done", "So it is.", ["audit"])
    assert (await stating(limits=Limits()).run("Goal 0.9", db=db)).inbox == []


async def test_verdicts_lower_the_threshold_for_one_tenant_and_version_until_they_are_erased(db, eager):
    async with Runtime(stating(), db) as runtime:
        await judge(runtime, "Goal 0.5", "approve")
        run = await runtime.run("Goal 0.5")
        assert (await events_of(runtime, run, "task.accepted"))[0].threshold == 0.5
        assert kinds(await runtime.run("Goal 0.5", tenant="other")) == ["low_confidence"]
    assert kinds(await stating(instructions="New").run("Goal 0.5", db=db)) == ["low_confidence"]
    async with Runtime(stating(), db) as runtime:
        assert (await runtime.run("Goal 0.5")).status == "done"
        await runtime.erase("ann")
        assert kinds(await runtime.run("Goal 0.5")) == ["low_confidence"]


async def test_audits_raise_the_threshold_and_what_is_under_it_is_not_streamed(db, eager):
    async with Runtime(stating(), db) as runtime:
        await judge(runtime, "Goal 0.95", "approve")
        await judge(runtime, "Goal 0.99", "approve", 1)
        for run in await asyncio.gather(*(runtime.run("Goal 0.8") for _ in range(6))):
            await runtime.resolve(run.inbox[0].id, "answer", text="Not so.")
        run = await runtime.start("Goal 0.8")
        assert "text.delta" not in [event.type async for event in runtime.events(run.id)]
        assert (await runtime.get(run.id)).inbox[0].details["threshold"] == 0.95
        assert (await runtime.run("Goal 0.95")).status == "done"


async def test_the_early_share_of_audits_ends_once_the_threshold_is_learned(db, eager, monkeypatch):
    monkeypatch.setattr(thresholds, "AUDIT_SHARE", 0)
    async with Runtime(stating(), db) as runtime:
        await judge(runtime, "Goal 0.9", "approve")
        assert kinds(await runtime.run("Goal 0.9")) == []
        assert kinds(await runtime.run("Goal 0.9", tenant="other")) == ["audit"]


# The router

ODD = "My gizmo hums at night"
LIKE_IT = "My gizmo hums all night"


def helpdesk(model, **options):
    @tool(read_only=True, examples=["Send me my invoice", "Why was I charged twice?", "Show my last bill"])
    async def invoice() -> str:
        """Find an invoice."""
        return "Invoice 7"

    @tool(read_only=True, examples=["The app crashes", "I cannot log in", "The page shows an error"])
    async def diagnose() -> str:
        """Diagnose a software fault."""
        return "Restart it"

    specialists = [Specialist("billing", "Invoices", [invoice]), Specialist("support", "Faults", [diagnose])]
    return Team("desk", specialists, model, **options)


def planning(reply=None, support=None):
    reply = reply or plan(task("a", "support", "Help"))
    return helpdesk(ScriptedModel(plan=reply, support=support or finish("Restart it.")))


async def route(runtime, goal, **who):
    run = await runtime.run(goal, **who)
    return (await runtime.state(run.id)).route


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(lessons, "PATIENCE_SECONDS", 120)


async def test_a_plan_that_ended_well_spares_the_next_one_for_that_tenant_alone(db):
    async with Runtime(planning(), db) as runtime:
        assert [await route(runtime, goal) for goal in (ODD, LIKE_IT)] == ["model", "shortcut"]
        assert await route(runtime, LIKE_IT, tenant="other") == "model"
    async with Runtime(planning(), db) as runtime:
        assert await route(runtime, LIKE_IT) == "shortcut"


@pytest.mark.parametrize("how", ["thumbs-down", "erase"])
async def test_a_lesson_that_another_process_deletes_stops_counting_at_once(db, how):
    async with Runtime(planning(), db) as runtime, Records(db) as elsewhere:
        run = await runtime.run(ODD, user="ann")
        assert await route(runtime, LIKE_IT) == "shortcut"
        await (elsewhere.erase("ann") if how == "erase" else elsewhere.feedback(run.id, False))
        assert await route(runtime, LIKE_IT) == "model"


async def test_a_plan_that_ended_in_a_persons_answer_teaches_nothing(db):
    async with Runtime(planning(support=finish("No idea.", "cannot")), db) as runtime:
        await decide(runtime, (await runtime.run(ODD)).inbox[0], "answer", text="Unplug it.")
        assert await route(runtime, LIKE_IT) == "model"


async def test_a_goal_that_leans_on_its_conversation_teaches_nothing(db):
    async with Runtime(planning(), db) as runtime:
        await runtime.run("The app crashes", thread="t")
        assert [await route(runtime, ODD, thread="t"), await route(runtime, LIKE_IT)] == ["model", "model"]


@pytest.mark.parametrize("model", [True, False])
async def test_a_reviewers_reassign_is_followed_next_time(db, model):
    team = planning(plan(decision="ask_human"))
    async with Runtime(team if model else replace(team, model=None), db) as runtime:
        run = await runtime.run(ODD)
        assert (await decide(runtime, run.inbox[0], "reassign", owner="support")).status == "done"
        again = await runtime.run(LIKE_IT)
        assert (again.status, again.tasks[0].owner) == ("done", "support")
        assert kinds(await runtime.run("Who won the football?")) == ["unroutable"]


async def test_one_user_teaches_only_so_much(db, monkeypatch):
    monkeypatch.setattr(learning, "LESSONS_A_USER", 1)
    async with Runtime(planning(), db) as runtime:
        assert await route(runtime, "Who won the football?", user="eve") == "model"
        routes = [await route(runtime, ODD, user=user) for user in ("eve", "eve", "ann", "ann")]
    assert routes == ["model", "model", "model", "shortcut"]


async def test_lessons_never_make_a_team_with_no_examples_load_the_embedding_model(bank, db, monkeypatch):
    loads = []
    monkeypatch.setattr(router, "load_embedder", lambda: loads.append(1))

    def choose(asked):
        return plan(task("a", "orders" if "parcel" in asked.text else "billing", "Help"))

    team = bank.team(ScriptedModel(plan=choose, orders=finish("Soon."), billing=finish("Soon.")))
    async with Runtime(team, db) as runtime:
        goals = [f"Where is {thing} {number}?" for number in range(4) for thing in ("parcel", "payment")]
        assert {await route(runtime, goal) for goal in goals} == {"model"}
    assert loads == []
