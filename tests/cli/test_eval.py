import asyncio
import shlex
from pathlib import Path

import pytest

import headwaiter as package
from headwaiter import Runtime
from tests.cli import till
from tests.cli.harness import headwaiter

EXAMPLES = Path(package.__file__).parent / "examples"
LAZY = """
from dataclasses import replace
from headwaiter.examples.{}.team import team
from headwaiter.testing import ScriptedModel, finish, plan

verdict = dict(passed=False, problems=["No work was done."])
model = ScriptedModel(finish("No idea.", "cannot"), plan=plan(decision="ask_human"), review=verdict)
team = replace(team, model=model)
"""
TILL = "tests.cli.till:team"
TEAM = """
from headwaiter import Specialist, Team
from headwaiter.testing import ScriptedModel, call, finish
from tests.cli.till import look_up

def clerk(asked):
    if "Always look it up" in asked.text or "easy" in asked.text:
        return [call("look_up", order="A1"), finish("It is on its way.")]
    return finish("It is probably fine.")

def make(instructions):
    specialist = Specialist("clerk", "Orders", [look_up], instructions=instructions)
    return Team("till", [specialist], ScriptedModel(clerk=clerk))

good, worse = make("Always look it up."), make("Be quick.")
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HELPDESK_CRM", raising=False)
    Path("prompts.py").write_text(TEAM)
    goals = [f"easy {n}" for n in range(4)] + [f"hard {n}" for n in range(6)]
    Path("cases.yaml").write_text(
        "".join(f"- goal: {goal}\n  expect: {{tools: [look_up]}}\n" for goal in goals)
    )


def test_a_worse_prompt_fails_the_gate_and_names_the_cases_and_an_unchanged_team_passes():
    assert headwaiter("eval", "prompts.py:good", "cases.yaml", "--save", "before.json").status == 0
    same = headwaiter("eval", "prompts.py:good", "cases.yaml", "--baseline", "before.json", "--json")
    assert (same.status, same.json["pass_rate"], same.json["baseline"]["verdict"]) == (0, 1, "same")

    worse = headwaiter("eval", "prompts.py:worse", "cases.yaml", "--junit", "junit.xml")
    assert worse.status == 1
    assert [line[2:] for line in worse.out.splitlines() if line.startswith("✗")] == [
        f"hard {n}" for n in range(6)
    ]
    assert "ended early: It stopped without calling look_up." in worse.out
    assert 'failures="6"' in Path("junit.xml").read_text()
    look = next(line for line in worse.out.splitlines() if "runs show" in line)
    assert "It is probably fine." in headwaiter(*shlex.split(look)[1:]).out

    gated = headwaiter("eval", "prompts.py:worse", "cases.yaml", "--baseline", "before.json", "--min-pass", 0)
    assert gated.status == 1
    assert "6 worse, 0 better; worse by more than chance" in gated.out
    assert headwaiter("runs", "list", "--json").json == []


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["missing.yaml"], "Cannot read missing.yaml"),
        (["cases.yaml", "--baseline", "cases.yaml"], "not the report of an eval"),
        (["cases.yaml", "--save", "cases.yaml"], "cannot go to cases.yaml"),
        (["cases.yaml", "--junit", "no/such.xml"], "cannot go to no/such.xml"),
    ],
)
def test_bad_input_is_one_line(arguments, says):
    printed = headwaiter("eval", "prompts.py:good", *arguments)
    assert (printed.status, printed.err.count("\n")) == (2, 1)
    assert says in printed.err


def test_a_run_is_replayed_forked_and_made_a_case_and_its_write_is_made_once():
    run = headwaiter("run", TILL, "Please refund me", "--json").json
    headwaiter("inbox", "approve", run["inbox"][0]["id"])
    headwaiter("resume", TILL)

    replayed = headwaiter("runs", "replay", run["id"], "--team", TILL, "--full")
    assert replayed.status == 0
    for words in ('You are the specialist "clerk"', 'said refund({"amount":70})', "paid 70", "does the same"):
        assert words in replayed.out
    departed = headwaiter("runs", "replay", run["id"], "--team", "prompts.py:good", "--json")
    assert (departed.status, departed.json["today"]["departure"]["who"]) == (1, "clerk")

    forked = headwaiter("runs", "fork", run["id"], "--at", 1, "--team", TILL)
    assert forked.status == 3
    assert "refund(amount=70.0): ok" in forked.out
    assert headwaiter("runs", "fork", run["id"], "--at", 1, "--json").json["status"] == "queued"

    Path("new.yaml").write_text("- goal: Where is it?" + headwaiter("runs", "case", run["id"]).out)
    report = headwaiter("eval", TILL, "new.yaml", "--json").json
    assert [case["passes"] for case in report["cases"]] == [1, 1]
    assert Path("refunds").read_text() == "70.0\n"


def test_the_real_team_never_carries_on_what_an_eval_left_waiting():
    Path("refund.yaml").write_text("- goal: Please refund me")
    db = headwaiter("eval", TILL, "refund.yaml", "--json").json["db"]
    [item] = headwaiter("inbox", "list", "--json", "--db", db).json
    assert headwaiter("runs", "replay", item["run_id"], "--team", TILL, "--db", db).status == 0

    assert headwaiter("inbox", "approve", item["id"], "--db", db).status == 0
    assert headwaiter("resume", TILL, "--json", "--db", db).json == []
    assert not Path("refunds").exists()


def test_a_replay_keeps_its_order_past_the_end_of_a_run():
    async def disliked():
        async with Runtime(till.team, "runs.db") as runtime:
            run = await runtime.run("Where is it?")
            await runtime.feedback(run.id, False)
            return await runtime.wait(run.id)

    shown = headwaiter("runs", "replay", asyncio.run(disliked()).id, "--db", "runs.db").out
    assert shown.index("It ended done") < shown.index("audit")


def test_a_replay_shows_escapes_and_does_not_obey_them():
    run = headwaiter("run", TILL, "styled", "--json").json
    shown = headwaiter("runs", "replay", run["id"]).out
    assert "\x1b" not in shown
    assert "\\x1b[2J" in shown


@pytest.mark.parametrize("example", ["shop", "helpdesk"])
def test_an_example_that_needs_no_model_passes_its_own_cases(example):
    printed = headwaiter(
        "eval", f"headwaiter.examples.{example}.team:team", EXAMPLES / example / "cases.yaml", "--min-pass", 1
    )
    assert printed.status == 0, printed.out


@pytest.mark.parametrize("example", ["research", "pipeline"])
def test_a_model_that_does_no_work_fails_an_examples_cases(example):
    Path(f"lazy_{example}.py").write_text(LAZY.format(example))
    report = headwaiter("eval", f"lazy_{example}.py", EXAMPLES / example / "cases.yaml", "--json").json
    assert report["pass_rate"] < 0.2
    assert {"vague", "mixed", "adversarial"} <= {case["name"].split(":")[0] for case in report["cases"]}
