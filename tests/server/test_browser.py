"""The JavaScript module in Chromium, on a page of another origin."""

import asyncio
import shutil

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from playwright.async_api import async_playwright

from tests.server.harness import ADMIN, Process, served
from tests.server.teams import Story

pytestmark = pytest.mark.parametrize("db", ["sqlite"], indirect=True)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]


@pytest.fixture
async def page():
    chromium = shutil.which("chromium") or pytest.skip("needs Chromium")

    async def blank(request):
        return web.Response(text="<!doctype html><title>Shop</title>", content_type="text/html")

    async with RawTestServer(blank) as site, async_playwright() as playwright:
        page = await (await playwright.chromium.launch(executable_path=chromium, args=QUIET)).new_page()
        await page.goto(str(site.make_url("/")))
        yield page


async def load(page, server):
    await page.evaluate(
        "async (url) => { Object.assign(window, await import(url)); }", f"{server.url}/headwaiter.js"
    )


async def test_a_customer_confirms_a_reviewer_decides_and_an_expired_token_is_replaced(page, desk, db):
    async with served(desk.team(), db, origins=[page.url]) as server:
        await load(page, server)
        await page.expose_function("freshToken", lambda: server.token("ann", expires_in=3))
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
              await new Promise((dropped) => team.addEventListener("status", dropped, { once: true }));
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
    assert desk.written == ["move", "refund"]


async def test_a_page_outlasts_a_server_that_is_killed_mid_answer(page, db, tmp_path):
    options = {"env": {"STORY_PAUSES": "1"}}
    with Process("tests.server.teams:story", db, tmp_path, "--origin", page.url, **options) as server:

        async def restart():
            if server.env.pop("STORY_PAUSES", None):
                server.kill()
                await asyncio.to_thread(server.start)

        await load(page, server)
        await page.expose_function("restart", restart)
        seqs, texts = await page.evaluate(
            """async (key) => {
              const run = await new Headwaiter({ key }).start("Tell me"), seqs = [], texts = [];
              for await (const event of run) {
                if (event.seq) seqs.push(event.seq);
                if (event.type === "text.delta") texts.push(run.text), await restart();
              }
              return [seqs, texts];
            }""",
            ADMIN,
        )
    assert seqs == list(range(1, len(seqs) + 1))
    assert texts[-1] == Story.WHOLE and all(map(Story.WHOLE.startswith, texts))
