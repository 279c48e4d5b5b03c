"""Tenants and users see only their own, on every route and every op."""

import json
import re
from dataclasses import dataclass, field

import aiohttp
import pytest

from headwaiter.protocol.codec import UPDATES
from headwaiter.schemas import validator
from headwaiter.server.app import application
from headwaiter.server.browsers import Origins
from headwaiter.server.table import OPERATIONS
from headwaiter.server.visibility import EVENT_FIELDS
from tests.server.harness import on_every_database
from tests.server.teams import PRIVATE

THEIRS = "anns-own-words"
ROLES = ["token", "client", "reviewer", "admin"]


@dataclass
class Case:
    """A request aimed at Ann of tenant acme. `{run_id}` and `{item_id}` are hers."""

    role: str
    """The least that may call it."""
    outsiders_get: int
    fields: dict = field(default_factory=dict)


ROUTES = {
    "POST /v1/runs": Case("token", 202, {"goal": "yes", "thread": "chat", "key": "once"}),
    "GET /v1/runs": Case("token", 200),
    "GET /v1/runs/{run_id}": Case("token", 404),
    "GET /v1/runs/{run_id}/events": Case("token", 404),
    "POST /v1/runs/{run_id}/cancel": Case("token", 404),
    "POST /v1/runs/{run_id}/messages": Case("token", 404, {"text": "yes"}),
    "POST /v1/runs/{run_id}/feedback": Case("token", 404, {"good": False}),
    "GET /v1/inbox": Case("token", 200),
    "GET /v1/inbox/count": Case("reviewer", 200),
    "GET /v1/inbox/{item_id}": Case("token", 404),
    "POST /v1/inbox/{item_id}": Case("token", 404, {"action": "approve"}),
    "GET /v1/me": Case("token", 200),
    "POST /v1/tokens": Case("client", 200, {"user": "ann"}),
    "POST /v1/chat/completions": Case("token", 200, {"messages": [{"role": "user", "content": "yes"}]}),
    "GET /v1/models": Case("token", 200),
    "GET /v1/schemas/{name}": Case("token", 200),
    "GET /openapi.json": Case("token", 200),
    "POST /v1/jobs": Case("client", 422),
    "GET /v1/jobs": Case("client", 200),
    "GET /v1/jobs/{job_id}": Case("client", 404),
    "GET /v1/jobs/{job_id}/rows": Case("client", 404),
    "POST /v1/jobs/{job_id}/rows": Case("client", 404, {"rows": [{"row": 1, "label": "bug"}]}),
    "GET /v1/jobs/{job_id}/report": Case("client", 404),
    "GET /v1/jobs/{job_id}/summary": Case("client", 404),
    "GET /v1/jobs/{job_id}/labels": Case("client", 404),
    "GET /v1/jobs/{job_id}/output": Case("client", 404),
    "GET /metrics": Case("admin", 200),
    "GET /v1/health": Case("reviewer", 200),
    "GET /v1/tracing": Case("reviewer", 200),
    "GET /v1/audit": Case("reviewer", 200),
    "GET /v1/audit.csv": Case("reviewer", 200),
    "POST /v1/runs/{run_id}/fork": Case("admin", 404, {"at": 1}),
    "GET /v1/runs/{run_id}/case": Case("reviewer", 404),
    "GET /v1/calibration": Case("reviewer", 200),
    # Last, as it ends the token of the other tenant's Ann.
    "POST /v1/erase": Case("admin", 200, {"user": "ann"}),
}
OPS = {
    "auth": Case("token", 422, {"key": "another"}),
    "start": ROUTES["POST /v1/runs"],
    "subscribe": Case("token", 404, {"run_id": "{run_id}"}),
    "unsubscribe": Case("token", 200, {"run_id": "{run_id}"}),
    "watch_inbox": Case("reviewer", 200),
    "runs": Case("token", 200),
    "get": Case("token", 404, {"run_id": "{run_id}"}),
    "cancel": Case("token", 404, {"run_id": "{run_id}"}),
    "send": Case("token", 404, {"run_id": "{run_id}", "text": "yes"}),
    "feedback": Case("token", 404, {"run_id": "{run_id}", "good": False}),
    "erase": ROUTES["POST /v1/erase"],
    "inbox": Case("token", 200),
    "item": Case("token", 404, {"item_id": "{item_id}"}),
    "resolve": Case("token", 404, {"item_id": "{item_id}", "action": "approve"}),
    "me": Case("token", 200),
    "fork": Case("admin", 404, {"run_id": "{run_id}", "at": 1}),
    "token": ROUTES["POST /v1/tokens"],
}
NEED_NO_KEY = re.compile(r"(GET|HEAD) (/|/healthz|/readyz|/headwaiter\.js|/console/.+|/v1/ws)")


@pytest.fixture
async def acme(server):
    """The keys of Ann's tenant, and her token."""
    keys = {role: await server.key(role, "acme") for role in ROLES[1:]}
    return keys | {"token": await server.token("ann", key=keys["client"])}


@pytest.fixture
async def targets(server, acme):
    """One run that waits for a reviewer and one that waits for Ann, each with a job under way."""
    await server.run(f"refund {THEIRS}", key=acme["token"])
    await server.ok(
        "POST /v1/runs?wait=60",
        {"goal": f"move {THEIRS}", "thread": "chat", "key": "once"},
        key=acme["token"],
    )
    runs = (await server.ok("GET /v1/runs", key=acme["admin"]))["data"]
    paid = await server.run(f"refund {THEIRS}", key=acme["admin"], user="ann")
    await server.runtime.resolve(paid["inbox"][0]["id"], "reject", text=THEIRS)  # For the audit log.
    await server.runtime.wait(paid["id"])
    form = aiohttp.FormData()
    form.add_field("file", b"text\nIt broke\n", filename=f"{THEIRS}.csv")
    form.add_field("labels", b"bug\npraise\n", filename="labels.txt")
    job = await server.ok("POST /v1/jobs", data=form, key=acme["client"])
    return [
        {"run_id": run["id"], "item_id": run["inbox"][0]["id"], "job_id": job["id"], "name": "run"}
        for run in runs
    ]


@pytest.fixture
async def outsiders(server, acme):
    """Every role of another tenant, with an Ann of its own, and another user of the same tenant."""
    keys = [(role, await server.key(role, "rival")) for role in ROLES[1:]]
    other_ann = await server.token("ann", key=keys[0][1])
    return [("token", other_ann), ("token", await server.token("bob", key=acme["client"])), *keys]


def expected(case, role):
    return case.outsiders_get if ROLES.index(role) >= ROLES.index(case.role) else 403


async def assert_untouched(server, desk, targets, replies):
    for secret in (THEIRS, *(target[name] for target in targets for name in ("run_id", "item_id", "job_id"))):
        assert secret not in replies
    for target in targets:
        run = await server.runtime.wait(target["run_id"])
        assert (run.status, [item.id for item in run.inbox]) == ("waiting", [target["item_id"]])
    assert desk.written == []


def test_the_tables_leave_out_no_route_and_no_op():
    app = application(None, None, Origins([]))
    routes = {f"{route.method} {route.resource.canonical}" for route in app.router.routes()}
    assert {route for route in routes if not NEED_NO_KEY.fullmatch(route)} == ROUTES.keys()
    assert {operation.op for operation in OPERATIONS if operation.op} == OPS.keys()


@on_every_database
async def test_no_route_shows_or_changes_what_is_anothers(server, desk, acme, targets, outsiders):
    replies = ""
    for route, case in ROUTES.items():
        for target in targets if "{" in route else targets[:1]:
            request = route.format(**target)
            for key in (None, "hw_unknown"):
                assert (await server.call(request, case.fields or None, key=key)).status == 401, route
            if route.startswith("GET"):
                assert (await server.call(request, key=acme["admin"])).status in (200, 409), route
            for role, key in outsiders:
                reply = await server.call(request, case.fields or None, key=key)
                assert reply.status == expected(case, role), (route, role, reply.text)
                replies += reply.text if reply.status < 400 else ""
    await assert_untouched(server, desk, targets, replies)


async def test_no_op_shows_or_changes_what_is_anothers(server, desk, targets, outsiders):
    replies = ""
    for role, key in outsiders:
        async with server.socket(key) as socket:
            for op, case in OPS.items():
                for target in targets:
                    fields = {name: target.get(name, value) for name, value in case.fields.items()}
                    frame = await socket.ask(op, **fields)
                    status = frame["error"]["status"] if "error" in frame else case.outsiders_get
                    assert (status, "error" in frame) == (expected(case, role), status >= 400), (op, role)
                    replies += json.dumps(frame.get("result"))
            replies += json.dumps(socket.unread)
    await assert_untouched(server, desk, targets, replies)


async def test_an_outsider_cannot_stream_a_run_that_is_under_way(server, desk, acme, outsiders):
    run = await server.ok("POST /v1/runs", {"goal": "hold"}, key=acme["token"])
    await desk.held.get()
    for _, key in outsiders:
        reply = await server.call(
            f"GET /v1/runs/{run['id']}/events", key=key, headers={"Accept": "text/event-stream"}
        )
        assert reply.status == 404


@on_every_database
async def test_a_watcher_hears_only_of_its_own_tenants_items(server, acme):
    rival = await server.key("reviewer", "rival")
    async with server.socket(rival) as socket:
        await socket.ok("watch_inbox")
        await server.run("refund", key=acme["token"])
        own = await server.run("refund", key=rival)
        assert (await socket.frame())["event"]["run_id"] == own["id"]


@pytest.mark.parametrize("role", ["token", "client"])
async def test_a_token_or_a_client_sees_progress_and_the_answer_but_nothing_inside(server, acme, role):
    key, seen = acme[role], []
    async with server.socket(key) as socket:
        run = await socket.ok("start", goal="refund", user="ann")
        seen += await socket.until("run.waiting")
        waiting = await server.ok(f"GET /v1/runs/{run['id']}", key=key)
        (item,) = (await server.ok("GET /v1/inbox", key=acme["reviewer"]))["data"]
        assert PRIVATE in json.dumps(item)
        assert waiting["inbox"] == (await server.ok("GET /v1/inbox", key=key))["data"] == []
        assert (await server.call(f"GET /v1/inbox/{item['id']}", key=key)).status == 404
        assert (await socket.ask("resolve", item_id=item["id"], action="approve"))["error"]["status"] == 404
        await server.ok(
            f"POST /v1/inbox/{item['id']}", {"action": "reject", "text": PRIVATE}, key=acme["reviewer"]
        )
        seen += await socket.until("run.finished")
    path = f"GET /v1/runs/{run['id']}"
    done, listed = await server.ok(path, key=key), await server.ok(f"{path}/events", key=key)
    streamed = await server.call(f"{path}/events", key=key, headers={"Accept": "text/event-stream"})

    shown = json.dumps([seen, waiting, done, listed, streamed.text, await server.ok("GET /v1/runs", key=key)])
    assert PRIVATE not in shown and item["id"] not in shown
    assert done["answer"] == seen[-1]["answer"] == "Refund settled."
    assert [(task["owner"], task["answer"], task["evidence"]) for task in done["tasks"]] == [
        ("clerk", None, [])
    ]
    assert listed["data"] == [event for event in seen if "seq" in event]
    assert [validator("event").problem(event) for event in seen] == [None] * len(seen)
    assert validator("run").problem(done) is None
    assert PRIVATE in (await server.call(f"{path}/events", key=acme["reviewer"])).text


def test_only_events_that_exist_are_listed_as_visible():
    for type, fields in EVENT_FIELDS.items():
        assert set(fields) <= set(UPDATES[type].__dataclass_fields__)


async def test_a_confirmation_is_for_its_user_and_not_for_a_reviewer(server, desk, acme):
    run = await server.run("move", key=acme["token"])
    (item,) = run["inbox"]
    path = f"POST /v1/inbox/{item['id']}"
    assert item["details"] == {"tool": "move", "arguments": {"street": "1 Sample Road"}}
    assert (await server.ok("GET /v1/inbox", key=acme["token"]))["data"] == [item]
    assert (await server.ok("GET /v1/inbox", key=acme["reviewer"]))["data"] == []
    refused = await server.call(path, {"action": "approve"}, key=acme["reviewer"])
    assert refused.status == 403 and "only the run's user can give" in refused.json["detail"]
    edited = {"action": "approve", "arguments": {"street": "Elsewhere"}}
    assert (await server.call(path, edited, key=acme["token"])).status == 422

    await server.ok(path, {"action": "approve"}, key=acme["token"])
    await server.runtime.wait(run["id"])
    events = (await server.ok(f"GET /v1/runs/{run['id']}/events", key=acme["token"]))["data"]
    assert [event["by"] for event in events if event["type"] == "inbox.resolved"] == ["ann"]
    assert desk.written == ["move"]


async def test_a_token_carries_its_user_and_context_and_sets_neither(server, acme):
    token = await server.token("ann", key=acme["client"], context={"plan": "gold"})
    for forged in ({"user": "bob"}, {"context": {"plan": "root"}}, {"priority": 9}):
        assert (await server.call("POST /v1/runs", {"goal": "look"} | forged, key=token)).status == 403
    assert (await server.call("GET /v1/runs?user=bob", key=token)).status == 403

    run = await server.run("look", key=token)
    started = (await server.runtime.history(run["id"]))[0]
    assert (started.tenant, started.user, started.context) == ("acme", "ann", {"plan": "gold"})
    assert "gold" not in (await server.call(f"GET /v1/runs/{run['id']}/events", key=token)).text
