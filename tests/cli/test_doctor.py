import asyncio
import sys
import threading
from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest

from headwaiter import Specialist, Team, knowledge, tool
from headwaiter.testing import ScriptedModel, call, fail, finish
from tests.cli.harness import headwaiter


@pytest.fixture
def doctor(monkeypatch):
    def examine(*tools, model, arguments=()):
        team = Team("t", [Specialist("clerk", "Orders", list(tools))], model)
        monkeypatch.setitem(sys.modules, "patient", SimpleNamespace(team=team))
        printed = headwaiter("doctor", "patient", "--json", *arguments)
        return printed.status, [check for check in printed.json if check["level"] != "ok"]

    return examine


@pytest.fixture
def served():
    """A model behind a socket, which the doctor takes for a real one."""
    loop, servers = asyncio.new_event_loop(), AsyncExitStack()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    def serve(script, **options):
        opening = servers.enter_async_context(ScriptedModel(script, **options).serve())
        return asyncio.run_coroutine_threadsafe(opening, loop).result().model()

    yield serve
    asyncio.run_coroutine_threadsafe(servers.aclose(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def healthy(asked):
    return call("get_weather", city="Paris") if asked.tools else {"city": "Paris"}


def described(name, description):
    return tool(lambda: None, name=name, description=description)


def test_a_healthy_team_has_no_findings(doctor, served):
    tools = described("get_order", "Look up an order."), described("cancel_order", "Cancel an order.")
    assert doctor(*tools, model=served(healthy)) == (0, [])


def test_tools_that_say_the_same_are_pointed_out_unless_one_names_the_other(doctor, served):
    get, model = described("get_order", "Get order information."), served(healthy)
    status, [finding] = doctor(get, described("fetch_order", "Fetch the details of an order."), model=model)
    assert (status, finding["level"]) == (0, "advice")
    assert "get_order and fetch_order" in finding["what"]
    assert doctor(get, described("fetch_order", "Fetch an old order that get_order lacks."), model=model) == (
        0,
        [],
    )


def test_a_model_that_ignores_native_tools_is_told_the_fix(doctor, served):
    model = served(lambda asked: "Sunny." if "tools" in asked.body else healthy(asked))
    status, [finding] = doctor(model=model)
    assert status == 1
    assert 'tools="json"' in finding["fix"]


def test_a_fallback_is_checked_too_and_an_unknown_price_is_only_advice(doctor, served):
    model = served(healthy, price=None, fallback=served(fail(401), name="spare"))
    status, findings = doctor(model=model)
    assert status == 1
    assert [(f["subject"], f["level"]) for f in findings] == [
        ("Model scripted", "advice"),
        ("Model spare", "problem"),
    ]


def test_a_file_that_is_no_database_is_a_problem(doctor, served, tmp_path):
    (tmp_path / "notes.txt").write_text("Buy milk. " * 100)
    status, [finding] = doctor(model=served(healthy), arguments=["--db", tmp_path / "notes.txt"])
    assert status == 1
    assert "--db" in finding["fix"]


def test_a_scripted_model_needs_no_reply_for_the_doctor(doctor):
    model = ScriptedModel(clerk=finish("Done."))
    status, [finding] = doctor(model=model)
    assert (status, finding["level"], model.requests) == (0, "advice", [])
    assert "scripted" in finding["what"]


def test_with_no_team_and_no_model_it_says_so():
    printed = headwaiter("doctor")
    assert printed.status == 0
    assert "No language model is in use" in printed.out


def test_a_knowledge_folder_needs_no_examples(doctor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hours.md").write_text("We open at nine.")
    _, findings = doctor(knowledge(tmp_path), described("get_order", "Look up an order."), model=None)
    assert [found["what"].split()[0] for found in findings if "no examples" in found["what"]] == ["get_order"]
