"""A deploy renames a tool while a call to it waits for approval."""

import subprocess
import sys
from pathlib import Path

import pytest

from headwaiter import Runtime
from headwaiter.cli.teams import load_team
from tests.cli.harness import PROGRAM, headwaiter

BEFORE = "tests.cli.till:team"
AFTER = """
from dataclasses import replace
from headwaiter import Specialist, Team
from headwaiter.testing import ScriptedModel, call, finish
from tests.cli.till import look_up, refund

clerk = Specialist("clerk", "Orders", [look_up, replace(refund, name="pay_back")])
model = ScriptedModel(clerk=[None, call("pay_back", amount=70), finish("That is settled.")])
team = Team("till", [clerk], model)
"""
GONE = 'clerk no longer has the tool "refund"'


@pytest.fixture
def item(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("after.py").write_text(AFTER)
    return headwaiter("run", BEFORE, "refund me", "--json").json["inbox"][0]


@pytest.mark.parametrize("command", ["resume", "doctor"])
def test_a_command_that_knows_the_team_says_that_the_tool_is_gone(item, command):
    before, after = (headwaiter(command, team) for team in (BEFORE, "after.py"))
    assert "Out of date" not in before.out + before.err
    assert f"Out of date in the inbox, 1 item: {GONE}" in after.out + after.err
    assert after.status == 0


def test_a_server_says_so_as_it_starts(item):
    with subprocess.Popen([*PROGRAM, "serve", "after.py", "--port", "0"], stdout=subprocess.PIPE) as server:
        server.stdout.peek()
        server.terminate()
        assert GONE in server.stdout.read().decode()
    assert server.returncode == 0


@pytest.fixture
def teams(item):
    return load_team(BEFORE), load_team("after.py")


async def test_a_reviewer_reads_it_on_the_item_until_the_deploy_is_rolled_back(item, teams):
    before, after = teams
    async with Runtime(after) as runtime:
        [listed] = await runtime.inbox()
        assert listed.summary.startswith(f"Out of date. {GONE}")
        assert await runtime.item(item["id"]) == listed
    async with Runtime(before) as runtime:
        assert (await runtime.item(item["id"])).summary == item["summary"]


def test_approving_it_runs_nothing_and_the_new_tool_needs_its_own_approval(item):
    headwaiter("inbox", "approve", item["id"])
    resumed = headwaiter("resume", "after.py")
    assert resumed.status == 3
    assert 'There is no tool named "refund"' in resumed.out
    assert "Approve pay_back(amount=70.0)?" in resumed.out
    assert not Path("refunds").exists()
