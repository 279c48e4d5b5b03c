import asyncio
import os
from contextlib import suppress
from dataclasses import replace

import psutil
import pytest

from headwaiter import Runtime
from headwaiter.examples.pipeline.runner import run_tests
from headwaiter.examples.pipeline.team import team
from headwaiter.testing import ScriptedModel, call, finish
from tests.cli.harness import headwaiter
from tests.server.harness import eventually

SOURCE = "def double(n):\n    return 2 * n\n"
TESTS = """import unittest
from solution import double

class Double(unittest.TestCase):
    def test_two(self):
        self.assertEqual(double(2), 4)
"""


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr("headwaiter.examples.pipeline.runner.SECONDS", 120)


def scripted(source, tested=None):
    def tester(asked):
        if asked.step == 0:
            return call("run_tests", source=tested or source, tests=TESTS)
        return finish("Tested.", output={"passed": '"passed":true' in asked.results[0], "failures": []})

    def reviewer(asked):
        passed = 'Output: {"passed":true' in asked.text and "return 2 * n" in asked.text
        return finish("Reviewed.", output={"accepted": passed, "problems": []})

    drafts = [finish("Written.", evidence=["solution.py"], output={"source": s}) for s in ("def (", source)]
    return ScriptedModel(coder=drafts, tester=tester, reviewer=reviewer)


@pytest.mark.parametrize("action", ["approve", "reject"])
async def test_the_code_runs_only_once_it_is_approved(action, tmp_path):
    ran = tmp_path / "ran"
    model = scripted(f"open({str(ran)!r}, 'w').close()\n{SOURCE}")
    async with Runtime(replace(team, model=model)) as runtime:
        [item] = (await runtime.run("Write double(n).")).inbox
        assert (item.kind, item.details["arguments"]["tests"], ran.exists()) == ("approval", TESTS, False)

        await runtime.resolve(item.id, action, text="No." if action == "reject" else None)
        run = await runtime.wait(item.run_id)

    assert run.output["accepted"] == ran.exists() == (action == "approve")
    assert "line 1: invalid syntax" in model.requests[1].results[0]
    assert {asked.kind for asked in model.requests} == {"specialist"}


async def test_the_tester_cannot_mend_the_code_that_it_tests():
    model = scripted("def double(n): return n", tested=SOURCE)

    run = await replace(team, model=model).run("Write double(n).")

    assert (run.inbox, run.output["accepted"]) == ([], False)
    assert any("not the coder's source" in asked.text for asked in model.requests)


@pytest.mark.parametrize(
    ("source", "tests"),
    [("def double(n): return n", TESTS), (SOURCE, "import solution"), ("import os; os._exit(0)", TESTS)],
    ids=["a test fails", "there are no tests", "the code exits"],
)
async def test_it_does_not_pass_when(source, tests):
    assert (await run_tests(source, tests))["passed"] is False


async def test_the_code_inherits_no_secrets_and_its_output_is_cut(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sample-model-key")

    result = await run_tests(f"import os; print('x' * 10**6, os.environ)\n{SOURCE}", TESTS)

    assert result["passed"]
    assert "'HOME'" in result["output"]
    assert "sample-model-key" not in result["output"]
    assert len(result["output"]) == 4_000


async def test_code_that_never_ends_is_stopped_with_what_it_started(monkeypatch, tmp_path):
    os.mkfifo(started := tmp_path / "started")
    deadline = asyncio.Timeout(None)
    source = (
        f"import os, time\nwith open({str(started)!r}, 'w') as pipe:\n"
        "    if child := os.fork(): print(child, file=pipe)\ntime.sleep(200)"
    )

    with monkeypatch.context() as patch:
        patch.setattr(asyncio, "timeout", lambda seconds: deadline)
        running = asyncio.create_task(run_tests(source, TESTS))
        child = psutil.Process(int(await asyncio.to_thread(started.read_text)))
    deadline.reschedule(0)
    result = await running

    assert (result["passed"], result["output"].strip()) == (False, "Stopped after 120 seconds.")
    with suppress(psutil.NoSuchProcess):
        await eventually(lambda: child.status() == psutil.STATUS_ZOMBIE)


async def test_a_copy_works_as_its_readme_says(tmp_path, monkeypatch):
    await asyncio.to_thread(headwaiter, "init", "pipeline", tmp_path)

    def as_the_readme_says():
        waiting = headwaiter("run", "team.py", "Write double(n).", "--json", cwd=tmp_path)
        headwaiter("inbox", "approve", waiting.json["inbox"][0]["id"])
        return waiting.status, headwaiter("resume", "team.py", "--json", cwd=tmp_path).json

    async with scripted(SOURCE).serve() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("HEADWAITER_MODEL", "scripted")
        status, [run] = await asyncio.to_thread(as_the_readme_says)

    assert (status, run["output"]["accepted"], run["tasks"][0]["output"]) == (3, True, {"source": SOURCE})
