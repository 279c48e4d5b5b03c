import asyncio
import json
import shutil

import aiohttp
import pytest

from headwaiter import Limits
from headwaiter.errors import BadInput
from headwaiter.schemas import validator
from tests.server.harness import ADMIN, eventually, on_every_database, seqs, served, text_of


async def test_a_run_is_accepted_at_once_and_can_be_waited_for(server, desk):
    reply = await server.call("POST /v1/runs", {"goal": "hold", "thread": None})
    path = f"GET /v1/runs/{reply.json['id']}"
    assert (reply.status, (await server.ok(f"{path}?wait=0.05"))["status"]) == (202, "running")
    desk.release.set()
    run = await server.ok(f"{path}?wait=60")
    assert (run["status"], run["answer"], validator("run").problem(run)) == ("done", "Held.", None)


async def test_a_run_joins_the_callers_trace(server):
    header = {"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"}
    assert (await server.ok("POST /v1/runs", {"goal": "hi"}, headers=header))["trace_id"] == "ab" * 16


@on_every_database
async def test_an_idempotency_key_starts_one_run_and_fits_one_body(server):
    def post(goal):
        return server.call("POST /v1/runs", {"goal": goal}, headers={"Idempotency-Key": "k"})

    assert len({reply.json["id"] for reply in await asyncio.gather(*(post("hi") for _ in range(8)))}) == 1
    assert (await post("something else")).status == 422


@on_every_database
async def test_a_decision_that_is_sent_again_with_its_key_is_no_conflict(server):
    (item,) = (await server.run("refund"))["inbox"]
    reviewer = await server.key("reviewer")

    async def decide(action, key):
        path, headers = f"POST /v1/inbox/{item['id']}", {"Idempotency-Key": key}
        return (await server.call(path, {"action": action}, key=reviewer, headers=headers)).status

    tries = [("approve", "k"), ("approve", "k"), ("reject", "k"), ("approve", "other")]
    assert [await decide(*each) for each in tries] == [200, 200, 422, 409]


@on_every_database
async def test_the_count_is_of_the_tenants_open_items_for_reviewers(server):
    decided, *_ = [await server.run(goal, user="ann") for goal in ("refund", "refund", "refund", "move")]
    await server.run("refund", key=await server.key("client", "other"))
    await server.ok(f"POST /v1/inbox/{decided['inbox'][0]['id']}", {"action": "reject"})
    assert await server.ok("GET /v1/inbox/count") == {"open": 2}


async def test_the_published_schema_of_a_request_has_its_fields_limits_and_defaults(server):
    published = (await server.ok("GET /v1/schemas/requests"))["$defs"]
    start, limit = published["start"], published["runs"]["properties"]["limit"]
    assert (start["required"], start["properties"]["goal"]["maxLength"]) == (["goal"], 200_000)
    assert limit == {"type": "integer", "minimum": 1, "maximum": 1000, "default": 50}
    assert published["subscribe"]["required"] == ["run_id"]


@on_every_database
async def test_lists_are_filtered_searched_and_paged(server):
    ids = [(await server.run(f"refund {n}", thread=f"t{n % 2}", user=f"u{n}"))["id"] for n in range(5)]
    done = await server.run("Zebra crossing")

    async def everything(path, field="id"):
        found, page = [], {"next": ""}
        while page["next"] is not None:
            page = await server.ok(f"GET {path}limit=2" + (page["next"] and f"&after={page['next']}"))
            found += [each[field] for each in page["data"]]
        return found

    assert await everything("/v1/runs?status=waiting&") == ids[::-1]
    assert await everything("/v1/runs?thread=t1&") == [ids[3], ids[1]]
    assert await everything("/v1/runs?user=u2&") == [ids[2]]
    assert await everything("/v1/runs?search=zebra&") == [done["id"]]
    assert await everything("/v1/inbox?kind=approval&", "run_id") == ids
    stored = await server.runtime.history(done["id"])
    assert await everything(f"/v1/runs/{done['id']}/events?", "seq") == [event.seq for event in stored]


@on_every_database
async def test_of_many_decisions_at_once_one_takes_effect_and_the_tool_runs_once(server, desk):
    run = await server.run("refund")
    keys = [await server.key("reviewer", name=f"reviewer-{n}") for n in range(6)]
    path = f"POST /v1/inbox/{run['inbox'][0]['id']}"
    replies = await asyncio.gather(*(server.call(path, {"action": "approve"}, key=key) for key in keys))
    statuses = [reply.status for reply in replies]
    assert sorted(statuses) == [200] + [409] * 5
    assert (await server.ok(f"GET /v1/runs/{run['id']}?wait=60"))["status"] == "done"
    assert desk.written == ["refund"]
    assert (
        f"reviewer-{statuses.index(200)} chose approve"
        in (await server.call(path, {"action": "reject"})).text
    )


async def test_a_message_joins_a_run_under_way_and_is_a_conflict_afterwards(server):
    run = await server.run("refund")
    path = f"/v1/runs/{run['id']}"
    await server.ok(f"POST {path}/messages", {"text": "It was a gift."})
    assert "It was a gift." in json.dumps((await server.ok(f"GET {path}?wait=60"))["inbox"])
    await server.ok(f"POST {path}/cancel")
    assert (await server.ok(f"GET {path}?wait=60"))["status"] == "cancelled"
    assert (await server.call(f"POST {path}/messages", {"text": "Hello?"})).status == 409


async def test_a_thumbs_down_opens_an_audit_item_that_the_user_does_not_see(server):
    token = await server.token("ann")
    path = f"/v1/runs/{(await server.run('look', key=token))['id']}"
    await server.ok(f"POST {path}/feedback", {"good": False, "text": "It has not."}, key=token)
    assert (await server.ok(f"GET {path}?wait=60", key=token))["inbox"] == []
    (item,) = (await server.ok("GET /v1/inbox"))["data"]
    assert (item["kind"], item["details"]["text"]) == ("audit", "It has not.")


async def test_a_user_sees_their_own_feedback_and_not_a_reviewers(server):
    token = await server.token("ann")
    path = f"/v1/runs/{(await server.run('look', key=token))['id']}"
    await server.ok(f"POST {path}/feedback", {"good": False})
    await server.ok(f"POST {path}/feedback", {"good": True}, key=token)
    await server.ok(f"GET {path}?wait=60")
    events = (await server.ok(f"GET {path}/events", key=token))["data"]
    assert [event["good"] for event in events if event["type"] == "feedback"] == [True]


@on_every_database
async def test_erasing_a_user_takes_their_runs_and_tokens_and_nobody_elses(server):
    token = await server.token("ann")
    hers, his = await server.run("refund", key=token), await server.run("look", user="bob")
    assert await server.ok("POST /v1/erase", {"user": "ann"}) == {"erased": 1}
    assert [(await server.call(f"GET /v1/runs/{run['id']}")).status for run in (hers, his)] == [404, 200]
    assert (await server.call("GET /v1/me", key=token)).status == 401
    assert await server.runtime.prune(0) == 1
    assert (await server.ok("GET /v1/runs"))["data"] == []


async def test_a_run_that_is_erased_while_at_work_has_no_events_left_to_read(server, desk):
    run = await server.ok("POST /v1/runs", {"goal": "hold", "user": "ann"})
    await desk.held.get()
    await server.ok("POST /v1/erase", {"user": "ann"})
    for accept in ("application/json", "text/event-stream"):
        assert (
            await server.call(f"GET /v1/runs/{run['id']}/events", headers={"Accept": accept})
        ).status == 404


@on_every_database
async def test_a_wait_that_nobody_answers_fails_the_run_and_approves_nothing(desk, db):
    async with served(desk.team(limits=Limits(wait=0.05)), db) as server, server.socket() as socket:
        await socket.ok("start", goal="refund")
        assert (await socket.until("run.finished"))[-1]["status"] == "failed"
        assert (desk.written, (await server.ok("GET /v1/inbox"))["data"]) == ([], [])


@on_every_database
async def test_a_full_queue_refuses_one_tenant_and_takes_another(desk, db):
    async with served(desk.team(), db, concurrency=1, queue=2) as server:
        replies = [await server.call("POST /v1/runs", {"goal": "hold"}) for _ in range(4)]
        assert [reply.status for reply in replies] == [202, 202, 202, 429]
        assert replies[-1].headers["Retry-After"] == "1"
        await server.ok("POST /v1/runs", {"goal": "hold"}, key=await server.key("client", "other"))


@on_every_database
async def test_the_queue_goes_by_priority_and_takes_tenants_in_turn(desk, db):
    async with served(desk.team(), db, concurrency=1) as server:
        other = await server.key("client", "other")
        await server.ok("POST /v1/runs", {"goal": "hold first"})
        await desk.held.get()
        for goal, priority in [("a", 0), ("b", 0), ("c", 0), ("urgent", 5)]:
            await server.ok("POST /v1/runs", {"goal": f"hold {goal}", "priority": priority})
        await server.ok("POST /v1/runs", {"goal": "hold other"}, key=other)
        desk.release.set()
        order = [(await desk.held.get()).split()[1] for _ in range(5)]
    assert set(order[:2]) == {"urgent", "other"} and order[2:] == ["a", "b", "c"]


async def test_a_key_over_its_rate_is_told_when_to_return_and_others_go_on(desk, db):
    async with served(desk.team(), db, rate=0.01) as server:
        assert (await server.call("GET /v1/me")).status == 200
        refused = await server.call("GET /v1/me")
        assert refused.status == 429 and 1 < int(refused.headers["Retry-After"]) <= 100
        async with server.socket() as socket:
            assert (await socket.ask("me"))["error"]["code"] == "busy"
        await server.ok("GET /v1/me", key=await server.key("client"))


def nested(depth):
    return b'{"goal": "hi", "context": ' + b'{"a": ' * (depth - 1) + b"1" + b"}" * depth


async def test_bad_requests_get_problem_documents(server):
    async def chunks():
        for _ in range(17):
            yield b" " * 2**16

    cases = [
        ("POST /v1/runs", b"{", 400, "not JSON"),
        ("POST /v1/runs", b"[]", 400, "object"),
        ("POST /v1/runs", b'{"goal": "\\ud800"}', 400, "not JSON"),
        ("POST /v1/runs", nested(65), 400, "64 deep"),
        ("POST /v1/runs", b'{"goal": "hi", "context": {"id": %d}}' % 10**30, 400, "as a string"),
        ("POST /v1/runs", b"[" * 500_000, 400, "not JSON"),
        ("POST /v1/runs", b" " * (2**20 + 1), 413, "1,048,576"),
        ("POST /v1/runs", chunks(), 413, "1,048,576"),
        ("POST /v1/runs", b"", 422, "goal"),
        ("POST /v1/runs", b'{"goal": " "}', 422, "empty"),
        ("POST /v1/runs", b'{"goal": "hi", "tenant": "acme"}', 422, "tenant"),
        ("GET /v1/runs?limit=many", None, 422, "limit"),
        ("GET /v1/runs?stauts=done", None, 422, "stauts"),
        ("GET /v1/runs/%00", None, 422, "printable"),
        ("GET /v1/runs/nothing?wait=NaN", None, 422, "wait"),
        ("GET /v1/schemas/nothing", None, 404, "inbox-item"),
        ("GET /v1/ws", None, 400, "WebSocket"),
        ("GET /nowhere", None, 404, "openapi"),
        ("PUT /v1/runs", None, 405, "Allow"),
    ]
    for route, body, status, words in cases:
        reply = await server.call(route, data=body)
        assert (reply.status, reply.json["status"]) == (status, status), (route, reply.text)
        assert reply.headers["Content-Type"] == "application/problem+json" and words in reply.json["detail"]
    assert (await server.call("POST /v1/runs", data=nested(64))).status == 202


async def test_only_named_origins_and_the_servers_own_may_call(desk, db):
    shop = "https://shop.example.com"
    async with served(desk.team(), db, origins=[shop + "/"]) as server:
        for origin, status, allowed in [
            (shop, 200, shop),
            (server.url, 200, None),
            (shop + ".evil", 403, None),
        ]:
            reply = await server.call("GET /v1/me", headers={"Origin": origin})
            assert (reply.status, reply.headers.get("Access-Control-Allow-Origin")) == (status, allowed)
        assert (await server.call("GET /v1/ws", key=None, headers={"Origin": "null"})).status == 403
        asked = await server.call("OPTIONS /v1/runs", key=None, headers={"Origin": shop})
        assert "Authorization" in asked.headers["Access-Control-Allow-Headers"]
    with pytest.raises(BadInput, match="not an origin"):
        async with served(desk.team(), db, origins=["*"]):
            pass


async def test_health_and_the_browser_module_need_no_key(server):
    for path in ("/healthz", "/readyz", "/headwaiter.js"):
        reply = await server.call(f"GET {path}", key=None)
        assert reply.status == 200 and "default-src 'none'" in reply.headers["Content-Security-Policy"]
    assert "javascript" in reply.headers["Content-Type"]


async def test_me_says_who_is_asking_and_who_answers(server):
    me = await server.ok("GET /v1/me", key=await server.key("reviewer", "acme", "night-shift"))
    assert (me["name"], me["role"], me["tenant"], me["team"]) == ("night-shift", "reviewer", "acme", "desk")
    assert me["language_model"] and "refund" in me["specialists"][0]["tools"]
    assert (await server.ok("GET /v1/me", key=await server.token("ann")))["specialists"] == [
        {"name": "clerk"}
    ]


async def test_curl_follows_a_run_through_its_wait_and_resumes_by_last_event_id(server):
    program = shutil.which("curl") or pytest.skip("install curl")
    run = await server.run("refund")

    async def curl(*headers):
        headers = [f"Authorization: Bearer {ADMIN}", "Accept: text/event-stream", *headers]
        address = f"{server.url}/v1/runs/{run['id']}/events"
        command = [program, "-sN", "--noproxy", "*", *(f"-H{header}" for header in headers), address]
        return await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)

    async def events_of(process, start=b""):
        lines = (start + (await process.communicate())[0]).decode().splitlines()
        events = [json.loads(line[6:]) for line in lines if line.startswith("data: ")]
        assert process.returncode == 0
        assert [int(line[4:]) for line in lines if line.startswith("id: ")] == seqs(events)
        return events

    following = await curl()
    start = await following.stdout.readuntil(b"event: run.waiting")
    await server.ok(f"POST /v1/inbox/{run['inbox'][0]['id']}", {"action": "approve"})
    events = await events_of(following, start)
    assert seqs(events) == list(range(1, events[-1]["seq"] + 1)) and text_of(events) == "Refund settled."
    assert seqs(await events_of(await curl("Last-Event-ID: 5"))) == seqs(events)[5:]


async def test_a_quiet_event_stream_has_a_heartbeat_and_is_forgotten_when_its_reader_goes(
    server, monkeypatch
):
    monkeypatch.setattr("headwaiter.server.streams.HEARTBEAT_SECONDS", 0.01)
    run = await server.run("refund")
    reader, writer = await asyncio.open_connection(*server.url.removeprefix("http://").split(":"))
    headers = f"Host: x\r\nAuthorization: Bearer {ADMIN}\r\nAccept: text/event-stream"
    writer.write(f"GET /v1/runs/{run['id']}/events HTTP/1.1\r\n{headers}\r\n\r\n".encode())
    await reader.readuntil(b"\r\n:\n\n")
    writer.close()
    await eventually(lambda: not server.runtime.feeds._watching)


async def test_a_reader_that_goes_before_its_stream_begins_is_no_error(server, monkeypatch, caplog):
    run = await server.run("refund")

    async def gone(*_):
        raise ConnectionResetError

    with monkeypatch.context() as patch, pytest.raises(aiohttp.ClientError):
        patch.setattr("aiohttp.web.StreamResponse._write_headers", gone)
        await server.call(f"GET /v1/runs/{run['id']}/events", headers={"Accept": "text/event-stream"})
    await server.ok("GET /v1/me")
    assert "failed" not in caplog.text
