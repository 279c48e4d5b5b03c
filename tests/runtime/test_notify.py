import asyncio
import base64
import hashlib
import hmac
import json
import time

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from headwaiter import Runtime, Webhook, tool
from headwaiter.errors import BadInput
from headwaiter.runtime.health import Alarm
from headwaiter.runtime.notify import tell_all
from headwaiter.testing import ScriptedModel, call
from tests.bank import solo
from tests.server.teams import Desk

KEY = b"a signing key for this test only"


@pytest.fixture
async def hook():
    """Answers with its `statuses`, then with 200."""

    async def receive(request):
        server.posts.put_nowait((request.headers, await request.read()))
        return web.Response(status=server.statuses.pop(0) if server.statuses else 200)

    async with RawTestServer(receive) as server:
        server.posts, server.statuses, server.address = asyncio.Queue(), [], str(server.make_url("/hook"))
        yield server


async def test_a_webhook_is_signed_and_its_text_is_safe_for_slack(hook, db):
    @tool(confirm=lambda ctx: "<!channel> pay 4242 4242 4242 4242 & go?")
    def pay() -> str:
        """Pay."""

    webhook = Webhook(hook.address, secret="whsec_" + base64.b64encode(KEY).decode())
    run = await solo(ScriptedModel(call("pay")), pay, notify=[webhook]).run("Pay", db=db)

    headers, body = hook.posts.get_nowait()  # `Team.run` has told someone before it returns.
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.{body.decode()}".encode()
    assert (
        headers["webhook-signature"]
        == "v1," + base64.b64encode(hmac.new(KEY, signed, hashlib.sha256).digest()).decode()
    )
    assert abs(int(headers["webhook-timestamp"]) - time.time()) < 300
    sent = json.loads(body)
    assert (sent["type"], sent["data"]["id"], headers["webhook-id"]) == (
        "inbox.opened",
        *[run.inbox[0].id] * 2,
    )
    assert "&lt;!channel&gt; pay [card ending 4242] &amp; go?" in sent["text"]
    assert hook.address not in repr(webhook) and "whsec" not in repr(webhook)


async def test_a_failed_delivery_is_repeated_after_a_restart_and_only_to_whoever_missed_it(hook, db, caplog):
    heard, hook.statuses = [], [500]
    team = Desk().team(notify=[heard.append, Webhook(hook.address)])
    run = await team.run("refund", db=db)
    async with Runtime(team, db):
        ids = [(await hook.posts.get())[0]["webhook-id"] for _ in range(2)]
    assert ids == [run.inbox[0].id] * 2 and heard == run.inbox
    assert "answered 500" in caplog.text and hook.address not in caplog.text


async def test_a_sender_that_never_finishes_loses_nothing(db, monkeypatch):
    monkeypatch.setattr("headwaiter.runtime.notify.LEASE_SECONDS", 0.2)
    began, heard = asyncio.Event(), asyncio.Queue()

    async def hang(item):
        began.set()
        await asyncio.Event().wait()

    async with Runtime(Desk().team(notify=[hang]), db) as runtime:
        run = await runtime.run("refund")
        await began.wait()
    async with Runtime(Desk().team(notify=[heard.put]), db):
        assert (await heard.get()).id == run.inbox[0].id


async def test_two_servers_tell_of_each_item_once_and_of_no_confirmation(db):
    heard = []
    team = Desk().team(notify=[heard.append])
    async with Runtime(team, db) as one, Runtime(team, db) as two:
        await one.run("move", user="ann")
        runs = await asyncio.gather(*(runtime.run("refund") for runtime in (one, two) * 20))
    assert sorted(item.run_id for item in heard) == sorted(run.id for run in runs)


def test_a_webhook_that_cannot_work_is_refused_at_once():
    with pytest.raises(BadInput, match="https://"):
        Webhook("hooks.example.com")
    with pytest.raises(BadInput, match="base64"):
        Webhook("https://hooks.example.com", secret="whsec_!")


async def test_an_alarm_goes_to_a_webhook_and_is_tried_again(hook, monkeypatch):
    monkeypatch.setattr("headwaiter.runtime.notify.ALARM_PAUSES", (0, 0, 0))
    hook.statuses = [503]
    alarm = Alarm(
        summary="Loops are up.", team="t", version="v", figure="loops", value=0.2, limit=0.1, runs=50
    )
    await tell_all([Webhook(hook.address)], alarm)
    (first, _), (second, body) = hook.posts.get_nowait(), hook.posts.get_nowait()
    assert hook.posts.empty() and first["webhook-id"] == second["webhook-id"]
    assert (json.loads(body)["type"], json.loads(body)["text"]) == ("health.crossed", "Loops are up.")
