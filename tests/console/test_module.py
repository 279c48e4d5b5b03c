"""The JavaScript module in Chromium, on a page of another origin."""

import pytest
import pytest_asyncio
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from headwaiter.storage import keys
from tests.server.harness import ADMIN, served
from tests.server.teams import Desk, Story

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "headwaiter.db")


@pytest_asyncio.fixture(loop_scope="module")
async def page(new_tab):
    async def blank(request):
        return web.Response(text="<!doctype html><title>Shop</title>", content_type="text/html")

    async with RawTestServer(blank) as site:
        page = await new_tab()
        await page.goto(str(site.make_url("/")))
        yield page


async def load(page, server):
    await page.evaluate(
        "async (url) => { Object.assign(window, await import(url)); }", f"{server.url}/headwaiter.js"
    )


async def test_a_customer_confirms_a_reviewer_decides_and_an_ended_token_is_replaced(page, db):
    desk = Desk()
    async with served(desk.team(), db, origins=[page.url]) as server:
        write, makers = server.runtime.database.write, []

        async def fresh_token():
            id, key = await write(lambda sql: keys.create(sql, "default", keys.Role.CLIENT))
            makers.append(id)
            return await server.token("ann", key=key)

        await load(page, server)
        await page.expose_function("freshToken", fresh_token)
        await page.expose_function("endToken", lambda: write(lambda sql: keys.revoke(sql, makers[0])))
        seen = await page.evaluate(
            """async (admin) => {
              const team = new Headwaiter({ key: freshToken }), staff = new Headwaiter({ key: admin });
              const seen = {};
              for (const goal of ["move", "yes"]) {
                for await (const event of await team.start(goal, { thread: "t" })) {
                  seen[goal] = event.answer;
                  if (event.type === "run.waiting") break;
                }
              }

              const inbox = staff.watchInbox(), refund = await team.start("refund");
              const dropped = new Promise((heard) => team.addEventListener("status", heard, { once: true }));
              await Promise.all([dropped, endToken()]);
              for await (const event of inbox) {
                const item = event.item ?? event.data?.[0];
                if (item) await staff.resolve(item.id, "approve");
                if (event.type === "inbox.resolved") break;
              }
              for await (const event of refund) seen.refund = refund.text;

              const code = (request) => request.catch((error) => error.code);
              seen.errors = await Promise.all([
                team.get("nothing"),
                team.start("x".repeat(2 ** 20)),
                team.subscribe("nothing")[Symbol.asyncIterator]().next(),
                new Headwaiter({ key: "wrong" }).me(),
              ].map(code));
              return seen;
            }""",
            ADMIN,
        )
    errors = ["not_found", "too_large", "not_found", "unauthorized"]
    answers = {"move": "Move to 1 Sample Road?", "yes": "Move settled.", "refund": "Refund settled."}
    assert seen == answers | {"errors": errors}
    assert (desk.written, len(makers)) == (["move", "refund"], 2)


async def test_a_page_outlasts_a_server_that_restarts_mid_answer(page, db):
    story = Story()
    async with served(story.team(), db, origins=[page.url]) as server:
        await load(page, server)
        await page.evaluate(
            """(key) => new Promise((begun) => {
              const read = async () => {
                const run = await new Headwaiter({ key }).start("Tell me"), seqs = [], texts = [];
                for await (const event of run) {
                  if (event.seq) seqs.push(event.seq);
                  if (event.type === "text.delta") texts.push(run.text), begun();
                }
                return [seqs, texts];
              };
              window.reading = read();
            })""",
            ADMIN,
        )
    story.go_on.set()
    async with served(story.team(), db, origins=[page.url], port=server.port):
        seqs, texts = await page.evaluate("reading")
    assert seqs == list(range(1, len(seqs) + 1))
    assert texts[-1] == Story.WHOLE and all(map(Story.WHOLE.startswith, texts))


async def test_a_message_and_a_decision_whose_replies_are_lost_are_sent_again_and_happen_once(page, db):
    async with served(Desk().team(), db, origins=[page.url]) as server:
        run = await server.run("refund")
        await load(page, server)
        sent = await page.evaluate(
            """async ([key, run]) => {
              const { send } = WebSocket.prototype, sent = [];
              WebSocket.prototype.send = function (frame) {
                const { op } = JSON.parse(frame);
                if (op !== "auth" && !sent.includes(op)) this.onmessage = () => this.close();
                if (op !== "auth") sent.push(op);
                send.call(this, frame);
              };
              const team = new Headwaiter({ key });
              await team.send(run.id, "It was a gift.");
              await team.resolve(run.inbox[0].id, "approve");
              return sent;
            }""",
            [ADMIN, run],
        )
        await server.runtime.wait(run["id"])
        types = [event.type for event in await server.runtime.history(run["id"])]
    assert sent == ["send", "send", "resolve", "resolve"]
    assert (types.count("user.sent"), types.count("inbox.resolved")) == (1, 1)


async def test_a_page_that_was_too_slow_to_sign_in_tries_again(page, db, monkeypatch):
    monkeypatch.setattr("headwaiter.server.websocket.AUTH_SECONDS", 0.1)
    async with served(Desk().team(), db, origins=[page.url]) as server:
        await load(page, server)
        me = await page.evaluate(
            """(key) => {
              const { send } = WebSocket.prototype;
              WebSocket.prototype.send = () => (WebSocket.prototype.send = send);
              return new Headwaiter({ key }).me();
            }""",
            ADMIN,
        )
    assert me["role"] == "admin"
