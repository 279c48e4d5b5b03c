import asyncio
from dataclasses import replace

import pytest

from headwaiter import Runtime
from headwaiter.examples.research.team import team
from headwaiter.protocol.events import TaskAccepted
from headwaiter.testing import ScriptedModel, call, finish, plan, task
from tests.cli.harness import headwaiter

GOAL, ADDED = "Should Sampleton buy electric buses?", "Also say what the passengers thought."
FOUND = {
    "What does a bus cost?": ("budget.md", "An electric bus costs $720,000"),
    "What was the range in winter?": ("trial.md", "fell to 170 kilometres"),
    "What did passengers think?": ("survey.md", "78% preferred the electric buses"),
}
PASSED = {"passed": True, "problems": []}


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def planner(asked):
    questions = list(FOUND)[: 3 if ADDED in asked.text else 2]
    tasks = [task(f"r{number}", "researcher", question) for number, question in enumerate(questions)]
    return plan(*tasks, task(f"report{len(tasks)}", "writer", "Report.", after=[t["id"] for t in tasks]))


def researcher(asked):
    question = next(question for question in FOUND if f"Your task:\n{question}" in asked.text)
    if asked.step == 0:
        return call("search_knowledge", query=question)
    source, quote = FOUND[question]
    findings = [{"claim": quote, "source": source, "quote": quote}]
    return finish("Found.", evidence=[quote], output={"findings": findings})


def writer(asked):
    return finish(" ".join(f"{quote} [{source}]." for source, quote in FOUND.values() if quote in asked.text))


def scripted(**changes):
    return ScriptedModel(
        **{"plan": planner, "researcher": researcher, "writer": writer, "review": PASSED, **changes}
    )


async def test_researchers_work_at_once_and_the_user_adds_a_question_halfway():
    both_began, added = asyncio.Barrier(2), asyncio.Event()

    async def in_step(asked):
        if asked.step == 0 and ADDED not in asked.text:
            await both_began.wait()
        elif "Your task:\nWhat was the range" in asked.text:
            await added.wait()
        return researcher(asked)

    def planning(asked):
        if ADDED in asked.text:
            added.set()
        return planner(asked)

    model = scripted(plan=planning, researcher=in_step)
    async with Runtime(replace(team, model=model)) as runtime:
        run = await runtime.start(GOAL)
        async for event in runtime.events(run.id):
            if isinstance(event, TaskAccepted):
                break
        await runtime.send(run.id, ADDED)
        run = await runtime.wait(run.id)

    assert run.status == "done"
    assert all(f"{quote} [{source}]" in run.answer for source, quote in FOUND.values())
    assert sum(asked.specialist == "researcher" and asked.step == 0 for asked in model.requests) == 3
    assert model.requests[-1].kind == "review"


async def test_an_invented_source_and_the_reviewers_objection_both_go_back_to_the_writer():
    drafts = ["They are cheap [prices.md].", "They are free [budget.md].", "They are dear [budget.md]."]
    objection = {"passed": False, "problems": ["Nothing says that they are free."]}
    model = scripted(
        writer=[finish(draft, evidence=["An electric bus costs $720,000"]) for draft in drafts],
        review=lambda asked: PASSED if drafts[2] in asked.text else objection,
    )

    run = await replace(team, model=model).run(GOAL)

    told = [asked.text for asked in model.requests if asked.specialist == "writer"]
    assert "There is no document" in told[1]
    assert objection["problems"][0] in told[2]
    assert run.answer == drafts[2]


async def test_a_copy_runs_on_a_model_and_says_so_when_it_has_none(monkeypatch):
    assert "HEADWAITER_MODEL" in (await asyncio.to_thread(headwaiter, "init", "research")).out
    command = ["run", "research/team.py", GOAL]
    assert "needs a model" in (await asyncio.to_thread(headwaiter, *command)).err

    async with scripted().serve() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("HEADWAITER_MODEL", "scripted")
        run = await asyncio.to_thread(headwaiter, *command, "--json")

    assert "[trial.md]" in run.json["answer"]
