"""Each page, driven in Chromium against a real server."""

import asyncio
import csv
import io
import re
from pathlib import Path

import pytest
import pytest_asyncio
from playwright.async_api import expect
from pydantic import BaseModel

from headwaiter import Escalate, Limits, Specialist, Team, tool
from headwaiter.testing import ScriptedModel, call, finish
from tests.bank import solo
from tests.console import team as goals
from tests.console.browser import PATIENCE_MS
from tests.console.team import MARKUP, Support
from tests.server.harness import ADMIN, served

pytestmark = pytest.mark.asyncio(loop_scope="module")
fixture = pytest_asyncio.fixture(loop_scope="module")

PHONE = {"viewport": {"width": 375, "height": 667}, "is_mobile": True, "has_touch": True}
expect.set_options(timeout=PATIENCE_MS)


@fixture
async def support():
    return Support()


@fixture
async def server(support, tmp_path):
    async with served(support.team(), str(tmp_path / "console.db")) as server:
        yield server


@fixture
async def visit(new_tab):
    async def visit(server, address="", key=ADMIN, **options):
        page = await new_tab(**options)
        if address:
            await page.add_init_script(f"sessionStorage.setItem('headwaiter.key', {key!r})")
            await page.goto(f"{server.url}/#/{address}")
        else:
            await page.goto(f"{server.url}/#key={key}" if key else server.url)
        return page

    return visit


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def say(page, text):
    await page.get_by_label("Message").fill(text)
    await page.keyboard.press("Enter")
    await expect(page.get_by_label("Message")).to_have_value("")


async def downloaded(page, control):
    async with page.expect_download() as download:
        await control.click()
    return Path(await (await download.value).path()).read_text("utf-8-sig")


async def settled(server, run):
    return await server.ok(f"GET /v1/runs/{run['id']}?wait=60")


async def shows_markup_as_text(page, part):
    await expect(part.first).to_contain_text("<b>bold</b><script>")
    assert await page.locator("main").locator("img, b, script").count() == 0


# Signing in


async def test_a_wrong_key_is_refused_and_a_right_one_lasts_until_signing_out(server, visit):
    page = await visit(server, key=None)
    await page.get_by_label("Key").fill("not-a-key")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert")).to_contain_text("key")

    await page.get_by_label("Key").fill(ADMIN)
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("heading", name="Chat")).to_be_visible()
    second_tab = await page.context.new_page()
    await second_tab.goto(f"{server.url}/#/runs")
    await expect(second_tab.get_by_text("No runs yet")).to_be_visible()

    await button(page, "Sign out").click()
    for tab in (page, second_tab):
        await expect(tab.get_by_role("heading", name="Sign in")).to_be_visible()


async def test_each_role_is_offered_only_the_pages_that_it_can_use_while_its_key_lasts(server, visit):
    everything = ["Chat", "Inbox", "Runs", "Jobs", "Health"]
    page = await visit(server)
    for key, pages, home in [
        (await server.key("reviewer"), everything, "Inbox"),
        (await server.key("client"), ["Chat", "Runs", "Jobs"], "Chat"),
        (await server.token("sam"), ["Chat"], "Chat"),
    ]:
        async with page.expect_event("load"):
            await page.goto(f"{server.url}/#key={key}")
        await expect(page.locator("h1")).to_have_text(home)
        await expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(pages)
        assert key not in page.url

    await page.goto(f"{server.url}/#/inbox")
    await expect(page).to_have_url(re.compile("#/chat/"))

    await server.ok("POST /v1/erase", {"user": "sam"})
    await expect(page.get_by_role("alert")).to_have_text("Your key has expired or was revoked.")


async def test_a_link_that_is_followed_just_as_signing_in_ends_still_signs_in(server, new_tab):
    page, key = await new_tab(), await server.key("reviewer", name="rae")
    await page.add_init_script(
        f"""const {{ text }} = Response.prototype;
        Response.prototype.text = async function () {{
          const body = await text.call(this);
          if (!sessionStorage.followed) sessionStorage.followed = location.hash = "key={key}";
          return body;
        }};"""
    )
    await page.goto(f"{server.url}/#key={ADMIN}", wait_until="commit")
    await expect(page.locator(".who")).to_contain_text("rae")


async def test_a_server_that_goes_away_is_reported_and_then_found_again(support, visit, tmp_path):
    db = str(tmp_path / "console.db")
    async with served(support.team(), db) as server:
        page = await visit(server, "inbox")
        await expect(page.get_by_text("All clear")).to_be_visible()
    await expect(page.get_by_text("Reconnecting")).to_be_visible()
    await page.get_by_role("link", name="Runs").click()
    await expect(page.get_by_role("alert")).to_contain_text("The server cannot be reached.")

    async with served(support.team(), db, port=server.port) as server:
        await server.run(goals.REFUND)
        await expect(page.get_by_role("link", name="Inbox")).to_have_text("Inbox1")
        await expect(page.get_by_text(goals.REFUND)).to_be_visible()
        await expect(page.get_by_text("Reconnecting")).to_be_hidden()


# Chat


async def test_tasks_fan_out_live_and_the_answer_follows_a_reviewers_approval(support, server, visit):
    page = await visit(server)
    support.warehouse.clear()
    await say(page, goals.SEVERAL)

    tasks = page.locator(".task")
    await expect(tasks).to_have_text(
        [
            re.compile(r"orders.*Running.*get_order.*\d:\d\d left"),
            re.compile("billing.*Running"),
            re.compile("policies.*Done.*search_policies.*88%"),
        ]
    )
    support.warehouse.set()
    await page.get_by_role("link", name="Decide").click()
    await button(page, "Approve").click()
    await expect(page.get_by_text("All clear")).to_be_visible()

    await page.get_by_role("link", name="Chat", exact=True).click()
    await expect(page.locator(".answer")).to_have_text(goals.WRITE_UP)
    await expect(page.get_by_text("Approved by admin")).to_be_visible()


@pytest.mark.parametrize("role", ["token", "reviewer"])
async def test_a_user_confirms_a_change_and_gives_a_thumbs_down(support, server, visit, role):
    page = await visit(server, "chat", await (server.token("sam") if role == "token" else server.key(role)))
    await say(page, goals.CANCEL)
    await expect(page.get_by_label("Confirmation")).to_contain_text("Cancel order A-1043, and refund")
    await page.get_by_text("Details").click()
    await expect(page.get_by_label("Confirmation")).to_contain_text("Order idA-1043")
    assert support.written == []

    await button(page, "Confirm").click()
    await expect(page.locator(".answer")).to_have_text("That is settled.")
    assert support.written == [("cancel_order", "A-1043")]

    await button(page, "Bad answer").click()
    await page.keyboard.type("Too curt.")
    await button(page, "Send feedback").click()
    await expect(button(page, "Bad answer")).to_have_attribute("aria-pressed", "true")
    (run,) = (await server.ok("GET /v1/runs"))["data"]
    assert [item["details"]["text"] for item in (await settled(server, run))["inbox"]] == ["Too curt."]

    await page.reload()
    await expect(button(page, "Bad answer")).to_have_attribute("aria-pressed", "true")


async def test_other_words_decline_a_confirmation_and_a_run_can_be_stopped(support, server, visit):
    page = await visit(server)
    await say(page, goals.CANCEL)
    await expect(button(page, "Confirm")).to_be_visible()
    await say(page, "Wait, keep it.")
    await expect(page.get_by_text("You declined this.")).to_be_visible()
    await expect(button(page, "Good answer")).to_be_visible()

    support.warehouse.clear()
    await say(page, goals.WHERE)
    await button(page, "Stop").click()
    await expect(page.get_by_text("Stopped", exact=True)).to_be_visible()
    await expect(page.locator(".said")).to_have_text([goals.CANCEL, "Wait, keep it.", goals.WHERE])
    assert support.written == []


async def test_markup_in_a_goal_and_a_tool_result_stays_text_on_every_page(server, visit):
    page = await visit(server)
    await say(page, goals.MARKED_UP)
    await shows_markup_as_text(page, page.locator(".said"))
    await shows_markup_as_text(page, page.locator(".instruction"))

    await page.get_by_role("link", name="Decide").click()
    await page.locator(".result summary").click()
    await shows_markup_as_text(page, page.locator(".result pre"))
    await expect(page.get_by_label("Order id")).to_have_value(MARKUP)
    await button(page, "Approve").click()
    await expect(page.get_by_text("All clear")).to_be_visible()

    await page.get_by_role("link", name="Runs").click()
    await shows_markup_as_text(page, page.locator(".table .rows a"))
    await page.locator(".table .rows a").click()
    await page.get_by_text("get_order returned").click()
    await shows_markup_as_text(page, page.locator(".steps pre"))
    await page.get_by_role("link", name="Chat", exact=True).click()
    await shows_markup_as_text(page, page.locator(".answer"))
    assert await page.evaluate("window.ran") is None


# Inbox


async def test_a_reviewer_works_through_the_inbox_from_the_keyboard(support, server, visit):
    refund, unsure, strange = [await server.run(goal) for goal in (goals.REFUND, goals.UNSURE, goals.STRANGE)]
    page = await visit(server, key=await server.key("reviewer", name="rae"))
    press, write, actions = page.keyboard.press, page.keyboard.type, page.locator(".decision button span")

    await expect(actions).to_have_text(["Approve", "Reject", "Cancel the run"])
    for key in ("e", "Tab", "Control+a", "6", "0", "Escape", "a"):
        await press(key)
    await expect(button(page, "Approve with edits")).to_be_focused()
    assert support.written == []
    await press("Enter")

    await expect(page.locator(".reader")).to_contain_text("45% confident, where 70% is needed")
    await expect(page.locator(".reader")).to_contain_text("two-year warranty")
    await press("j")
    await expect(actions).to_have_text(["Reassign", "Write the answer", "Cancel the run"])
    await press("w")
    await write("Gladly.")
    await press("Control+Enter")
    await expect(actions.nth(1)).to_have_text("Send back")
    await press("x")
    await press("Enter")
    await page.get_by_role("dialog").get_by_role("button", name="Cancel the run").press("Enter")

    await expect(page.get_by_text("All clear")).to_be_visible()
    assert (await settled(server, refund))["status"] == "done"
    assert support.written == [("refund", "A-1042", 60, "damaged")]
    assert (await settled(server, strange))["answer"] == "Gladly."
    assert (await settled(server, unsure))["status"] == "cancelled"


async def test_the_inbox_is_live_and_an_item_decided_elsewhere_goes_away(support, server, visit):
    page = await visit(server, "inbox")
    await expect(page.get_by_text("All clear")).to_be_visible()
    await server.run(goals.UNSURE)
    urgent = await server.run(goals.REFUND, priority=5)
    rows = page.locator(".queue .rows a")
    await expect(rows).to_contain_text(["Approval", "Low confidence"])

    await rows.first.click()
    await expect(button(page, "Approve")).to_be_visible()
    colleague = await server.key("reviewer", name="rae")
    await server.ok(f"POST /v1/inbox/{urgent['inbox'][0]['id']}", {"action": "reject"}, key=colleague)
    await expect(page.get_by_text("Rejected by rae.")).to_be_visible()
    await expect(rows).to_have_count(1)
    await expect(button(page, "Approve")).to_have_count(0)


async def test_an_item_shows_what_its_user_has_said_in_the_thread_since(server, visit):
    run = await server.run(goals.REFUND, thread="t", user="ann")
    await server.run(goals.UNSURE, thread="t", user="ann")
    page = await visit(server, "inbox")
    said = page.locator(".reader blockquote")
    await expect(said).to_contain_text([goals.REFUND, goals.UNSURE])
    await server.ok(f"POST /v1/runs/{run['id']}/messages", {"text": "Be quick."})
    await expect(said).to_contain_text([goals.REFUND, "Be quick.", goals.UNSURE])


async def test_an_item_that_is_being_read_says_when_a_deploy_takes_its_tool_away(visit, tmp_path):
    def team(name):
        async def write() -> str:
            """Pay money back."""
            return "Paid"

        write.__name__ = name
        return solo(ScriptedModel([call("refund"), finish("Done.")]), tool(write))

    db = str(tmp_path / "console.db")
    async with served(team("refund"), db) as server:
        await server.run("Refund me.")
        page = await visit(server, "inbox")
        await expect(page.locator(".reader h2").first).to_have_text("Approve refund()?")
    async with served(team("pay_back"), db, port=server.port):
        for part in (".reader", ".queue"):
            await expect(page.locator(part)).to_contain_text('no longer has the tool "refund"')


async def test_a_flagged_answer_shows_all_of_the_output_that_approving_would_release(visit, tmp_path):
    class Letter(BaseModel):
        body: str

    def guard(text, ctx):
        raise Escalate("This needs a look.")

    body = "Dear customer, " * 30 + "goodbye."
    clerk = Specialist("clerk", "Writes letters", output=Letter)
    model = ScriptedModel(finish("Here it is.", output={"body": body}))
    async with served(Team("post", [clerk], model, output_guards=[guard]), str(tmp_path / "a.db")) as server:
        await server.run("Write to them.")
        page = await visit(server, "inbox")
        await expect(page.locator(".reader .code")).to_contain_text(body)
        await expect(page.locator(".reader")).to_contain_text("Here it is.")


async def test_edits_that_do_not_fit_are_refused_and_an_integer_is_never_rounded(visit, tmp_path):
    shipped = []

    @tool
    async def ship(parcel: int, items: list[str]) -> str:
        """Send a parcel."""
        shipped.append((parcel, items))
        return "Sent"

    def script(asked):
        return [
            call("ship", parcel=2**53 + 1 if "huge" in asked.text else 7, items=["lamp"]),
            finish("Sent."),
        ]

    async with served(solo(ScriptedModel(script), ship), str(tmp_path / "console.db")) as server:
        runs = await server.run("Send it."), await server.run("Send the huge one.")
        page = await visit(server, "inbox")
        await page.get_by_label("Items").fill('["lamp", ')
        await button(page, "Approve").click()
        await expect(page.locator("textarea:invalid")).to_be_focused()
        await page.get_by_label("Items").fill("3")
        await button(page, "Approve with edits").click()
        await expect(page.get_by_text("These arguments do not fit ship")).to_be_visible()
        await page.get_by_label("Items").fill('["lamp", "bulb"]')
        await button(page, "Approve with edits").click()

        await expect(page.get_by_label("Parcel")).to_have_value(str(2**53 + 1))
        await page.get_by_label("Items").fill("[]")
        await button(page, "Approve with edits").click()
        await expect(page.get_by_text("All clear")).to_be_visible()
        for run in runs:
            await settled(server, run)
    assert sorted(shipped) == [(7, ["lamp", "bulb"]), (2**53 + 1, [])]


async def test_a_double_click_approves_one_item(support, server, visit):
    first, second = await server.run(goals.REFUND), await server.run(goals.REFUND)
    page = await visit(server, key=await server.key("reviewer"))
    await button(page, "Approve").hover()
    await page.mouse.down()
    await page.mouse.up()
    await expect(page).to_have_url(re.compile(second["inbox"][0]["id"]))
    await expect(button(page, "Approve")).to_be_visible()
    await page.mouse.down(click_count=2)
    await page.mouse.up(click_count=2)

    # The connection carries requests in order, so an approval would have come before this rejection.
    await button(page, "Reject").click()
    await button(page, "Reject").click()
    await expect(page.get_by_text("All clear")).to_be_visible()
    await settled(server, first)
    await settled(server, second)
    assert len(support.written) == 1


async def test_a_long_inbox_is_counted_in_full_loads_as_it_is_scrolled_and_can_be_filtered(server, visit):
    await asyncio.gather(*(server.run(goals.STRANGE) for _ in range(55)))
    await server.run(goals.UNSURE)
    page = await visit(server, "inbox")
    rows = page.locator(".queue .rows a")
    await expect(rows).to_have_count(50)
    await expect(page.locator(".count")).to_have_text("56")
    await rows.last.scroll_into_view_if_needed()
    await expect(rows).to_have_count(56)
    await page.get_by_label("Kind").select_option("low_confidence")
    await expect(rows).to_have_count(1)
    await button(page, "Approve").click()
    await expect(page.locator(".count")).to_have_text("55")


async def test_on_a_phone_an_item_can_be_reassigned_and_no_page_is_too_wide(server, visit):
    marked_up, lost = await server.run(goals.MARKED_UP), await server.run(goals.BROKEN)
    page = await visit(server, "inbox", **PHONE)
    await page.get_by_role("link", name="Person requested").tap()
    await expect(page.locator(".queue")).to_be_hidden()
    await button(page, "Reassign").tap()
    await page.get_by_role("combobox", name="New owner").select_option("billing")
    await button(page, "Reassign").tap()
    await expect(page.get_by_text("Reassigned.")).to_be_visible()
    assert (await settled(server, lost))["tasks"][0]["owner"] == "billing"

    for address, part in [
        (f"inbox/{marked_up['inbox'][0]['id']}", ".result"),
        ("runs", ".table li"),
        (f"runs/{marked_up['id']}", ".steps li"),
        ("health", ".chart"),
        ("jobs", "hw-jobs .empty"),
        ("chat", ".specialists"),
    ]:
        await page.goto(f"{server.url}/#/{address}")
        await page.locator(part).first.wait_for()
        too_wide = "parts => parts.filter(part => part.scrollWidth > part.clientWidth).length"
        assert await page.locator("html, .page, .scroll").evaluate_all(too_wide) == 0, address


# Runs


async def test_a_failed_step_is_found_by_search_and_filters(server, visit, monkeypatch):
    monkeypatch.setenv("HEADWAITER_TRACE_URL", "http://traces.example")
    await server.run(goals.WHERE)
    await server.run(goals.REFUND)
    broken = await server.run(goals.BROKEN)
    page = await visit(server, "runs")
    rows = page.locator(".table .rows a")
    await expect(rows).to_have_count(3)
    await page.get_by_role("searchbox").fill("where is")
    await expect(rows).to_have_count(2)
    await page.get_by_label("Status").select_option("waiting")
    await expect(rows).to_have_count(1)
    await rows.click()

    trace = f"http://traces.example/trace/{broken['trace_id']}"
    await expect(page.get_by_role("link", name="Trace")).to_have_attribute("href", trace)
    await button(page, "Problems").click()
    await expect(page.locator(".steps li").first).to_contain_text("The warehouse does not answer.")
    await button(page, "All events").click()
    events = (await server.ok(f"GET /v1/runs/{broken['id']}/events"))["data"]
    await expect(page.locator(".steps li")).to_have_count(len(events))
    await page.locator(".track .failed").click()
    await expect(page.locator(".steps [open]")).to_contain_text('"outcome": "error"')

    await page.go_back()
    await expect(page.get_by_role("searchbox")).to_have_value("where is")
    await page.goto(f"{server.url}/#/runs/run_gone")
    await expect(page.get_by_role("alert")).to_contain_text("Not found")


async def test_a_timeline_follows_its_run_and_the_audit_log_is_exported(server, visit):
    run = await server.run(goals.REFUND)
    page = await visit(server, f"runs/{run['id']}")
    await expect(page.locator(".overview")).to_contain_text("Waiting")
    await server.ok(f"POST /v1/inbox/{run['inbox'][0]['id']}", {"action": "approve"})
    await expect(page.locator(".steps")).to_contain_text(re.compile("Approved by admin.*refund returned"))
    await expect(page.locator(".overview")).to_contain_text(re.compile(r"Done.*Model calls4.*\$0\.00"))

    await page.keyboard.type("gr")
    log = csv.DictReader(io.StringIO(await downloaded(page, button(page, "Export the audit log"))))
    assert sorted((entry["type"], entry["tool"]) for entry in log) == [
        ("decision", "refund"),
        ("write", "refund"),
    ]


async def test_a_run_that_comes_to_wait_while_its_page_loads_is_shown_waiting(support, server, new_tab):
    support.warehouse.clear()
    run = await server.ok("POST /v1/runs", {"goal": goals.REFUND})
    page, held = await new_tab(), asyncio.Queue()
    # Whatever the page asks for along with the events is answered before the run may go on.
    await page.add_init_script(
        f"""sessionStorage.setItem("headwaiter.key", {ADMIN!r});
        const send = fetch;
        window.others = [];
        window.fetch = (address, options) => {{
          const reply = send(address, options);
          if (!String(address).includes("/events")) others.push(reply);
          return reply;
        }};"""
    )
    await page.route(f"**/v1/runs/{run['id']}/events*", lambda route: held.put_nowait(route), times=1)
    await page.goto(f"{server.url}/#/runs/{run['id']}")
    events = await held.get()
    await page.evaluate("Promise.all(others).then(() => {})")
    support.warehouse.set()
    assert (await settled(server, run))["status"] == "waiting"
    await events.continue_()
    await expect(page.locator(".overview")).to_contain_text("Waiting")
    await expect(page.get_by_role("link", name="Decide")).to_be_visible()


async def test_a_run_becomes_a_case_and_a_fork_shows_its_parents_writes(support, server, visit):
    run = await server.run(goals.REFUND)
    await server.ok(f"POST /v1/inbox/{run['inbox'][0]['id']}", {"action": "approve"})
    await settled(server, run)
    page = await visit(server, f"runs/{run['id']}")
    await button(page, "Make an eval case").click()
    assert goals.REFUND in await downloaded(page, button(page, "Download"))
    await page.keyboard.press("Escape")

    await page.get_by_text("get_order returned").click()
    await button(page, "Fork from here").click()
    await expect(page.get_by_role("dialog")).to_contain_text("refund(order_id: A-1042, amount: 80")
    await button(page, "Fork").click()
    await expect(page.get_by_role("link", name=run["id"])).to_be_visible()
    await expect(page.locator(".steps")).to_contain_text("The parent made 1 write.")
    await page.get_by_role("link", name="Decide").click()
    await expect(page.get_by_text("An earlier write like it")).to_be_visible()
    assert len(support.written) == 1


async def test_a_client_reads_a_run_without_its_insides(server, visit):
    run = await server.run(goals.WHERE)
    page = await visit(server, f"runs/{run['id']}", await server.key("client"))
    await expect(page.locator(".steps")).to_contain_text("delivered on Tuesday")
    await page.get_by_text("Planned 1 task").click()
    await expect(page.locator(".steps pre")).to_be_visible()
    await expect(page.locator("main")).not_to_contain_text(re.compile("get_order|Fork|eval case"))


# Jobs


def label_rows(asked):
    rows = re.findall(r'"id": ?"?(\w+)"?, ?"text": ?"(\w+)', asked.messages[-1]["content"])
    labels = {"Late": ("delivery", 0.95), "Charged": ("billing", 0.95), "Unclear": ("billing", 0.2)}
    return {
        "rows": [
            {
                "id": id,
                "label": labels[word][0],
                "confidence": labels[word][1],
                "severity": "low",
                "quote": word,
            }
            for id, word in rows
        ]
    }


async def test_a_table_is_uploaded_labelled_corrected_and_reported_on(visit, tmp_path):
    def upload(name, text):
        return {"name": name, "mimeType": "text/plain", "buffer": text.encode()}

    table = io.StringIO()
    csv.writer(table).writerows([["comment"], ["Late again"], ["Charged twice"], [f"Unclear {MARKUP}"]])
    model = ScriptedModel(labels=label_rows, actions={"summary": "Some trouble.", "actions": ["Look."]})
    async with served(solo(model), str(tmp_path / "console.db")) as server:
        page = await visit(server, "jobs")
        await page.get_by_label("Table to label").set_input_files(upload("comments.csv", table.getvalue()))
        await page.get_by_label("Labels").set_input_files(upload("labels.txt", "billing\ndelivery\n"))
        await page.get_by_text("More options").click()
        await page.get_by_label("Text column").fill("remark")
        await button(page, "Start the job").click()
        await expect(page.get_by_role("alert")).to_contain_text("remark")
        await page.get_by_label("Text column").fill("")
        await button(page, "Start the job").click()

        await shows_markup_as_text(page, page.locator(".labelled"))
        await page.get_by_label("Label of row 3").select_option("delivery")
        await button(page, "Confirm").click()
        await expect(page.get_by_text("Checked by a person")).to_be_visible()
        await expect(page.locator(".overview")).to_contain_text("Doubtful0")
        rows = list(csv.DictReader(io.StringIO(await downloaded(page, button(page, "CSV")))))
        assert (rows[2]["label"], rows[2]["source"]) == ("delivery", "person")

        async with page.expect_popup() as popup:
            await page.get_by_role("link", name="Open the report").click()
        report = (await popup.value).frame_locator("iframe")
        await expect(report.locator("body")).to_contain_text("comments.csv")
        await expect(report.locator("body")).to_have_css("margin", "0px")


# Health


async def test_health_shows_which_figures_cross_their_thresholds(server, visit):
    page = await visit(server, "health")
    await expect(page.get_by_text("No runs in this period")).to_be_visible()
    await expect(page.get_by_text("The confidence threshold is fixed at 70%")).to_be_visible()
    await server.run(goals.WHERE)
    await button(page, "30 days").click()
    await expect(page.get_by_text("1 run. Fewer than 20 say little, and raise no alarm.")).to_be_visible()
    for goal in [goals.WHERE] * 13 + [goals.STRANGE] * 6:
        run = await server.run(goal)
        for item in run["inbox"]:
            await server.ok(f"POST /v1/inbox/{item['id']}", {"action": "answer", "text": "Gladly."})
            await settled(server, run)

    await button(page, "24 hours").click()
    await expect(page.locator(".figures .chart")).to_have_count(6)
    await expect(page.locator(".figures li", has_text="Too high")).to_contain_text("30% aim: 20% or less")


async def test_health_charts_error_against_the_share_escalated(support, visit, tmp_path):
    async with served(support.team(limits=Limits(max_error=0.05)), str(tmp_path / "console.db")) as server:
        for action in ("approve", "answer"):
            run = await server.run(goals.UNSURE)
            await server.ok(f"POST /v1/inbox/{run['inbox'][0]['id']}", {"action": action, "text": "No."})
            await settled(server, run)
        page = await visit(server, "health")
        await expect(page.get_by_role("img", name="Error of policies against the share")).to_be_visible()
        await expect(page.get_by_text("Learning: 2 verdicts")).to_be_visible()
