import asyncio
from dataclasses import replace

import aiohttp
import pytest

from headwaiter import Runtime
from headwaiter.examples.helpdesk.crm import Crm, open_crm
from headwaiter.examples.helpdesk.team import team
from headwaiter.testing import ScriptedModel, call, finish
from tests.cli.harness import headwaiter

TICKET = call("open_ticket", email="Pat@example.org", summary="Uploads fail.", impact="a team")
MAIL = call("send_email", ticket_id="T-1001", reply="It is fixed.")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch, no_backoff):
    monkeypatch.chdir(tmp_path)


def making(*calls):
    """The team, with the specialists' tools in the hands of one scripted model."""
    clerk = replace(team.specialists[1], tools=[*team.specialists[1].tools, team.specialists[2].tools[1]])
    return replace(team, specialists=[clerk], model=ScriptedModel([*calls, finish("Done.")]))


def lose_the_first_response(monkeypatch, name):
    serve, served = getattr(Crm, name), asyncio.Event()

    async def losing(self, request):
        response = await serve(self, request)
        if not served.is_set():
            served.set()
            request.transport.abort()
        return response

    monkeypatch.setattr(Crm, name, losing)
    return served


async def stored(path, **query):
    async with open_crm() as session, session.get(path, params=query) as response:
        return (await response.json())[0]


async def test_a_ticket_whose_response_is_lost_is_opened_once(monkeypatch):
    lost = lose_the_first_response(monkeypatch, "add_ticket")

    run = await making(TICKET).run("Open a ticket.")

    assert (run.status, lost.is_set()) == ("done", True)
    assert (await stored("/customers", email="pat@example.org"))["tickets"] == ["T-1001"]
    assert (await stored("/tickets", id="T-1001"))["priority"] == "normal"


@pytest.mark.parametrize(("action", "sent"), [("approve", ["It is fixed."]), ("reject", [])])
async def test_mail_goes_only_once_it_is_approved(action, sent):
    async with Runtime(making(TICKET, MAIL)) as runtime:
        [item] = (await runtime.run("Open a ticket and reply.")).inbox
        assert "to pat@example.org" in item.summary
        assert (await stored("/tickets", id="T-1001"))["replies"] == []

        await runtime.resolve(item.id, action, text="No." if action == "reject" else None)
        await runtime.wait(item.run_id)

    assert (await stored("/tickets", id="T-1001"))["replies"] == sent


async def test_mail_whose_response_is_lost_is_not_sent_again(monkeypatch):
    lose_the_first_response(monkeypatch, "add_mail")
    async with Runtime(making(TICKET, MAIL)) as runtime:
        [item] = (await runtime.run("Open a ticket and reply.")).inbox
        await runtime.resolve(item.id, "approve")
        run = await runtime.wait(item.run_id)

    assert [item.kind for item in run.inbox] == ["unknown_outcome"]
    assert (await stored("/tickets", id="T-1001"))["replies"] == ["It is fixed."]


async def test_an_unknown_customer_or_ticket_is_refused():
    stranger = call("open_ticket", email="nobody@example.com", summary="Help.", impact="everyone")
    clerks = making(stranger, MAIL)

    run = await clerks.run("Open a ticket and reply.")

    assert "approval" not in [item.kind for item in run.inbox]
    no_customer, no_ticket = clerks.model.requests[-1].results[:2]
    assert "No customer has the address" in no_customer
    assert "There is no ticket T-1001" in no_ticket


async def test_the_crm_serves_only_the_team():
    async with open_crm() as session:
        with pytest.raises(aiohttp.ClientResponseError, match="401"):
            await session.get("/customers", headers={"Authorization": "Bearer other"})


def test_the_demo_needs_no_key_and_leaves_nothing_behind(tmp_path):
    demo = headwaiter("demo", "helpdesk")

    assert demo.status == 0
    assert "Source: syncing.md" in demo.out
    assert "is on the business plan" in demo.out
    assert "Opened T-1001 for sam@example.com, with urgent priority." in demo.out
    assert demo.out.index("Send this reply") < demo.out.index("The reply was sent to sam@example.com.")
    assert list(tmp_path.iterdir()) == []


def test_a_copy_answers_from_a_page_that_its_owner_adds(tmp_path):
    headwaiter("init", "helpdesk")
    (tmp_path / "helpdesk/help/printing.md").write_text("# Printing\n\nTo print a file, press Ctrl-P.")

    run = headwaiter("run", "team.py", "How do I print a file?", "--json", cwd=tmp_path / "helpdesk")

    assert "press Ctrl-P" in run.json["answer"]
